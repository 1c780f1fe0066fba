"""The `lle train niqe` method."""

import io
from collections.abc import Iterable
from typing import Annotated

import numpy as np

from lle_cli.api import DataError, Image, Method, Option, accepts_arrays, hookimpl
from lle_plugins.blocks.scene_statistics import BLOCK_SIZE, FEATURE_COUNT, compute_block_features


@accepts_arrays
def fit_niqe(
    photos: Iterable[Image], *, sharpness: Annotated[float, Option(at_least=0, at_most=1)] = 0.75
) -> bytes:
    """Fit a NIQE model to pristine photos, as an .npz file for lle score niqe --params.

    Parameters
    ----------
    sharpness
        Minimum sharpness of a selected block, as a fraction of the maximum in its photo.
    """
    selected = [np.empty((0, FEATURE_COUNT))]
    for photo in photos:
        if min(photo.shape[:2]) >= BLOCK_SIZE:
            features, block_sharpness = compute_block_features(photo)
            selected.append(
                features[
                    (block_sharpness >= sharpness * block_sharpness.max())
                    & ~np.isnan(features).any(1)
                ]
            )
    blocks = np.vstack(selected)
    if len(blocks) <= FEATURE_COUNT:
        raise DataError(
            f"found {len(blocks)} sharp blocks; a model requires more than {FEATURE_COUNT}"
        )
    file = io.BytesIO()
    np.savez(file, mu_pris_param=blocks.mean(0), cov_pris_param=np.cov(blocks.T))
    return file.getvalue()


@hookimpl
def lle_method() -> Method:
    return Method(fit_niqe, api=1)
