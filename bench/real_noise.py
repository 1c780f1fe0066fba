"""Measure the denoisers' PSNR on real high-ISO noise, and on noise-free photos."""

import numpy as np
from harness import DATA, print_header, print_row

from lle_cli.chains import apply
from lle_cli.files.directories import index_images_by_stem
from lle_cli.files.images import ReadOptions
from lle_cli.training.corpus import load_corpus, split_corpus
from lle_plugins.score.psnr import psnr

noisy, clean = (index_images_by_stem(DATA / "noise" / subset) for subset in ("noisy", "clean"))
pairs = [
    [ReadOptions().read(str(subset[stem])).samples for subset in (noisy, clean)] for stem in noisy
]
photos = [
    e.high for e in split_corpus(load_corpus(None, None, [DATA / "photos"]), 0.1, {})[1].photos[0]
]

print_header("Chain", "Real noise, dB", "Clean photos, median dB", "Minimum")
print_row("none", np.mean([psnr(*pair) for pair in pairs]), "", "")
for chain in ("denoise cnn", "denoise nlm", "denoise guided"):
    noisy_psnr = np.mean([psnr(apply(chain, image), truth) for image, truth in pairs])
    clean_psnrs = [psnr(apply(chain, photo), photo) for photo in photos]
    print_row(f"`{chain}`", noisy_psnr, np.median(clean_psnrs), min(clean_psnrs))
