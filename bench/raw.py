"""Compare SID with amplified rawpy output, on simulated DNG files of held-out photos."""

import numpy as np
from dng import BAYER, X_TRANS, write_dng
from harness import DATA, WORK, print_header, print_row

from lle_cli.arrays.samples import to_float
from lle_cli.colour import as_rgb, from_srgb, to_srgb
from lle_cli.files.images import ReadOptions
from lle_cli.training.corpus import load_corpus, split_corpus
from lle_plugins.net.sid import sid
from lle_plugins.score.psnr import psnr

held_out = split_corpus(load_corpus(None, None, [DATA / "photos"]), 0.1, {})[1].photos[0]
photos = [as_rgb(to_float(example.high[:512, :512])) for example in held_out]
file = str(WORK / "dark.dng")

print_header("Sensor", "Ratio", "rawpy, amplified, dB", "SID, dB", "Gain")
for title, pattern in (("Bayer", BAYER), ("X-Trans", X_TRANS)):
    for ratio in (100, 300):
        scores = []
        for photo in photos:
            write_dng(file, photo, pattern, ratio)
            amplified = to_srgb(ratio * from_srgb(to_float(ReadOptions().read(file).samples))).clip(
                0, 1
            )
            restored = sid(ReadOptions().read(file, raw=True).mosaic, ratio=ratio)
            scores.append((psnr(amplified, photo), psnr(restored, photo)))
        amplified, restored = np.mean(scores, 0)
        print_row(title, ratio, amplified, restored, restored - amplified)
