"""Measure the rank correlation between the bundled and the standard NIQE model."""

import cv2
import numpy as np
from harness import DATA, print_header, print_row
from scipy.stats import spearmanr

from lle_cli.arrays.samples import to_float
from lle_cli.chains import apply
from lle_cli.files.directories import find_images
from lle_cli.files.images import ReadOptions
from lle_plugins.score.niqe import niqe

STANDARD = DATA / "iqa" / "niqe_pris_params.npz"


def generate_variants(image):
    yield "as shot", image
    yield "brightened", apply("curve gamma --target 0.45", image)
    yield "brightened", apply("enhance", image)
    yield "damaged", cv2.GaussianBlur(image, (0, 0), 1.2)
    yield "damaged", cv2.imdecode(cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 30])[1], 1)


images = [ReadOptions().read(str(path)).samples for path in find_images(DATA / "unpaired")]
variants = [
    (kind, to_float(version)) for image in images for kind, version in generate_variants(image)
]
scores = np.array([(niqe(image), niqe(image, params=STANDARD)) for _, image in variants])

print_header("Images", "Count", "Spearman correlation")
for title, excluded_kind in (("all", None), ("as shot and brightened", "damaged")):
    selected_scores = scores[[kind != excluded_kind for kind, _ in variants]]
    print_row(title, len(selected_scores), f"{spearmanr(selected_scores).statistic:.3f}")
