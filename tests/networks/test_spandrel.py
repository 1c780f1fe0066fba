"""`lle net spandrel`, with small random checkpoints of spandrel's own architectures."""

import importlib
import re
import sys
from importlib.util import find_spec
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from descriptors import NETWORKS
from helpers import SAMPLE, load, make_test_image, run_shell, save
from numpy.testing import assert_allclose
from safetensors.torch import load_file, save_file

from lle_cli.errors import DataError, UsageError
from lle_plugins.net.spandrel import spandrel
from lle_plugins.net.spandrel.adapter import import_spandrel
from lle_plugins.score.psnr import psnr

pytestmark = [
    pytest.mark.usefixtures("working_directory"),
    pytest.mark.skipif(not find_spec("spandrel"), reason="needs the spandrel extra"),
]
SMALL_CONFIGS = {
    "HVICIDNet": {"channels": [4, 4, 8, 8], "heads": [1, 1, 2, 2]},
    "RetinexFormer": {"n_feat": 4, "stage": 1},
    "NAFNet": {"width": 4, "enc_blk_nums": [1], "dec_blk_nums": [1]},
    "SCUNet": {"config": [1] * 7, "dim": 64},
}


def save_random_network(name, **options):
    import_spandrel()
    torch.manual_seed(0)
    architecture = getattr(importlib.import_module(f"spandrel.architectures.{name}"), name)
    net = architecture(**options).eval()
    torch.save(net.state_dict(), "net.pth")
    return net


def run_in_torch(net, image):
    with torch.no_grad():
        result = net(torch.tensor(np.atleast_3d(image)).permute(2, 0, 1)[None])
    return result[0].permute(1, 2, 0).clamp(0, 1).numpy().reshape(image.shape)


@pytest.mark.parametrize("name", SMALL_CONFIGS)
def test_checkpoint_output_matches_its_torch_module(name):
    image = make_test_image(64, 64, level=0.6)
    expected = run_in_torch(save_random_network(name, **SMALL_CONFIGS[name]), image)
    assert expected.std() > 0.005
    assert_allclose(spandrel(image, weights="net.pth"), expected, atol=1e-5)
    for shape in (1, 1), (5, 19):
        assert spandrel(make_test_image(*shape)[..., 0], weights="net.pth").shape == shape


def test_nested_training_checkpoint_runs_in_pipe():
    net = save_random_network("NAFNet", **SMALL_CONFIGS["NAFNet"])
    tensors = {f"module.{name}": tensor for name, tensor in net.state_dict().items()}
    torch.save({"epoch": 3, "params_ema": tensors}, "run.ckpt")
    save("in.tif", make_test_image())
    run_shell("lle net spandrel --weights run.ckpt < in.tif > out.tif")
    assert_allclose(load("out.tif"), run_in_torch(net, make_test_image()), atol=1e-5)


def test_tiled_single_channel_network_matches_untiled():
    net = save_random_network(
        "Compact", num_in_ch=1, num_out_ch=1, num_feat=4, num_conv=1, upscale=1
    )
    image = make_test_image(150, 200, level=0.8)
    expected = np.dstack([run_in_torch(net, image[..., channel]) for channel in range(3)])
    assert_allclose(spandrel(image, weights="net.pth", tile=64), expected, atol=0.5 / 255)


def test_tiled_network_with_global_attention_is_close_to_untiled():
    tensors = load_file(NETWORKS["net retinexformer"].locate("default"))
    renamed_tensors = {
        "body.0." + re.sub(r"\.net\.", ".fn.net.", name): t for name, t in tensors.items()
    }
    save_file(renamed_tensors, "net.safetensors")
    image = cv2.resize(load(SAMPLE).astype(np.float32) / 3, (256, 160))

    untiled, tiled = (
        spandrel(image, weights="net.safetensors", tile=tile, overlap=16) for tile in (256, 96)
    )

    assert psnr(tiled, untiled) > 30


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("Compact", {"num_feat": 4, "num_conv": 1, "upscale": 2}, "scale factor 2"),
        ("RetinexFormer", {"n_feat": 4, "in_channels": 4, "out_channels": 4}, "maps 4 channels"),
    ],
)
def test_upscaling_or_four_channel_model_is_rejected(name, options, message):
    save_random_network(name, **options)
    with pytest.raises(DataError, match=message):
        spandrel(make_test_image(), weights="net.pth")


class MaliciousPickle:
    def __reduce__(self):
        return Path("executed").touch, ()


def test_invalid_checkpoint_errors_name_file_and_cause():
    tensors = save_random_network("NAFNet", **SMALL_CONFIGS["NAFNet"]).state_dict()
    torch.save({**tensors, "intro.bias": torch.zeros(9)}, "misshapen")
    torch.save({**tensors, "intro.weight": torch.zeros(1500, 1, 1, 1)}, "oversized")
    torch.save({"other.weight": torch.zeros(2)}, "foreign")
    torch.save({**tensors, "extra": MaliciousPickle()}, "malicious")
    for file, message in {
        "misshapen": "cannot load the checkpoint.*intro.bias",
        "oversized": "network with more than 16 times",
        "foreign": "does not recognise the architecture",
        "malicious": "plain tensors",
        "in.png": "plain tensors",
        "absent": "No such file",
    }.items():
        with pytest.raises(DataError, match=f"{file}: .*{message}"):
            spandrel(make_test_image(), weights=file)
    assert not Path("executed").exists()


def test_missing_spandrel_error_names_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "spandrel", None)
    with pytest.raises(UsageError, match=r"\[spandrel\]"):
        spandrel(make_test_image(), weights="net.pth")
