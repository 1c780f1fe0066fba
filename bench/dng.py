"""A camera simulator that writes DNG files, independent of the one that lle trains with."""

import numpy as np
import tifffile

BAYER = np.array([[0, 1], [1, 2]])
X_TRANS = np.array([["RGB".index(c) for c in row] for row in [
    "GGRGGB", "GGBGGR", "BRGRBG", "GGBGGR", "GGRGGB", "RBGBRG"
]])  # fmt: skip
BLACK, WHITE = 1024, 16383
_SRGB_TO_XYZ = [[0.4124, 0.3576, 0.1805], [0.2126, 0.7152, 0.0722], [0.0193, 0.1192, 0.9505]]
_XYZ_TO_CAMERA = np.array([[0.69, -0.2, -0.06], [-0.55, 1.33, 0.24], [-0.1, 0.17, 0.62]])


def write_dng(
    path,
    photo,
    pattern=BAYER,
    ratio=1,
    *,
    noise=True,
    orientation=1,
    clips=WHITE,
    margin=(0, 0),
    extra=(),
):
    """Write sRGB `photo` to `path`, underexposed by `ratio`, at 1.5 counts per electron.

    `clips` is the saturation level, `margin` the masked rows and columns before the active area,
    and `extra` a sequence of additional TIFF tags.
    """
    rng, (rows, columns, _) = np.random.default_rng(0), photo.shape
    linear = np.where(photo <= 0.04045, photo / 12.92, ((photo + 0.055) / 1.055) ** 2.4)
    to_camera = _XYZ_TO_CAMERA @ _SRGB_TO_XYZ
    to_camera /= to_camera.sum(1).max()
    row_indices, column_indices = np.indices((rows, columns))
    filters = pattern[row_indices % len(pattern), column_indices % len(pattern)]
    counts = (
        (linear @ to_camera.T)[row_indices, column_indices, filters].clip(0)
        * (WHITE - BLACK)
        / ratio
    )
    if noise:
        counts = 1.5 * rng.poisson(counts / 1.5) + rng.normal(0, 3, counts.shape)
        counts += rng.normal(0, 0.3, (rows, 1))

    def to_rationals(values):
        return [part for value in values.flat for part in (round(value * 10000), 10000)]

    tags = [
        (274, "H", 1, orientation),
        (33421, "H", 2, pattern.shape),  # CFARepeatPatternDim
        (33422, "B", pattern.size, pattern.ravel().tolist()),  # CFAPattern
        (50706, "B", 4, (1, 4, 0, 0)),  # DNGVersion
        (50714, "H", 1, BLACK),
        (50717, "H", 1, WHITE),
        (50721, "2i", 9, to_rationals(_XYZ_TO_CAMERA)),  # ColorMatrix1
        (50728, "2I", 3, to_rationals(to_camera.sum(1))),  # AsShotNeutral
        (50778, "H", 1, 21),  # The matrix is for D65.
        (271, "s", 0, "Simulated"),
        (272, "s", 0, "Camera"),
        *extra,
    ]
    if any(margin):
        counts = np.pad(counts, [(margin[0], 0), (margin[1], 0)])
        tags.append((50829, "I", 4, (*margin, *counts.shape)))  # ActiveArea
    mosaic = np.round(counts + BLACK).clip(0, clips).astype(np.uint16)
    tifffile.imwrite(path, mosaic, photometric="cfa", extratags=tags, metadata=None)
