"""Compare an exported model with its method: `python bench/exported.py CHAIN MODEL PATH...`."""

import sys
from pathlib import Path

import numpy as np

from lle_cli import chains
from lle_cli.colour import as_rgb
from lle_cli.files.directories import find_images
from lle_cli.files.images import ReadOptions
from lle_cli.networks import open_session


def compute_export_psnr(chain, session, file):
    """Return the PSNR between the 8-bit results of `chain` and `session` for `file`."""
    photo = as_rgb(ReadOptions().read(str(file)).samples)
    (result,) = session.run(None, {"image": photo.transpose(2, 0, 1)[None] / np.float32(255)})
    assert np.isfinite(result).all(), file
    error = (255 * result[0].transpose(1, 2, 0)).round() - chains.apply(chain, photo)
    with np.errstate(divide="ignore"):
        return 10 * np.log10(255**2 / np.square(error).mean())


if __name__ == "__main__":
    chain, model, *paths = sys.argv[1:]
    session = open_session(Path(model), "cpu", concurrent=False)
    for path in map(Path, paths):
        files = find_images(path) if path.is_dir() else [path]
        scores = sorted((compute_export_psnr(chain, session, file), file.name) for file in files)
        (minimum, name), (median, _) = scores[0], scores[len(scores) // 2]
        print(f"{path}: {len(scores)} photos, min {minimum:.1f} dB ({name}), median {median:.1f}")
