"""Run a network in eager torch on the full image: METHOD WEIGHTS OUT IN."""

import sys

import numpy as np
import torch
from PIL import Image
from torch.nn import functional

from lle_cli.files.images import ReadOptions
from lle_cli.networks.weights import load_net
from lle_cli.plugins.plugin import load_plugin

name, weights, output_path, source = sys.argv[1:]
network = load_plugin(f"net {name}").method.network
net, _ = load_net(network.import_net_class(), name, network.locate(weights))
if name == "sid":
    raw = ReadOptions().read(source, raw=True).mosaic.scale_exposure(100)
    pixels = raw.levels()[..., None]
else:
    pixels = np.asarray(Image.open(source), np.float32) / 255
image = torch.from_numpy(pixels).permute(2, 0, 1)[None]
with torch.no_grad():
    if name == "sclm":
        luma = 0.299 * image[0, 0] + 0.587 * image[0, 1] + 0.114 * image[0, 2]
        result = net(image, torch.stack([luma.min(), luma.median(), luma.max()]).view(1, 3, 1, 1))
    elif name == "zero-dce-pp":
        curves = net.curves(functional.interpolate(image, scale_factor=1 / 12, mode="bilinear"))
        curves = functional.interpolate(
            curves, image.shape[2:], mode="bilinear", align_corners=True
        )
        result = net.bend(image, curves)
    else:
        rows, columns = image.shape[2:]
        multiple = max(network.tiling.multiple, net.multiple)
        padding = 0, -columns % multiple, 0, -rows % multiple
        extra_inputs = (raw.balance, raw.matrix) if name == "sid" else ()
        extra_inputs = [torch.tensor(values).reshape(1, -1, 1, 1) for values in extra_inputs]
        result = net(functional.pad(image, padding, "reflect"), *extra_inputs)[..., :rows, :columns]
samples = (result[0].permute(1, 2, 0).clamp(0, 1) * 255 + 0.5).byte().numpy()
Image.fromarray(samples).save(output_path, quality=95)
