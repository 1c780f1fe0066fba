"""The `lle score niqe` metric."""

import io
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from lle_cli.api import DataError, Image, Method, Undefined, accepts_arrays, hookimpl
from lle_cli.errors import about
from lle_plugins.blocks.averages import require_min_size
from lle_plugins.blocks.scene_statistics import (
    BLOCK_SIZE,
    FEATURE_COUNT,
    Doubles,
    compute_block_features,
)
from lle_weights import FOLDER

_BUNDLED_MODEL_PATH = FOLDER / "niqe" / "default.npz"


@accepts_arrays
def niqe(image: Image, *, params: Path | None = None) -> float:
    """Distance from natural scene statistics, with no reference; lower is better.

    The variant of the authors' MATLAB release. Scores are comparable with published ones only with
    the authors' model, whose terms do not allow bundling it.

    Parameters
    ----------
    params
        Path of a model, as .npz or .mat. Defaults to the bundled model, whose scale differs.

    References
    ----------
    Mittal, Soundararajan and Bovik, "Making a Completely Blind Image Quality Analyzer", SPL 2013.
    """
    mean, covariance = _load_model(params or _BUNDLED_MODEL_PATH)
    require_min_size(image, BLOCK_SIZE)
    features, _ = compute_block_features(image)
    valid_features = features[~np.isnan(features).any(1)]
    if len(valid_features) < 2:
        raise Undefined(
            f"the image has fewer than two {BLOCK_SIZE}×{BLOCK_SIZE} blocks that are not flat"
        )
    mean_difference = mean - np.nanmean(features, 0)
    return float(
        np.sqrt(
            mean_difference
            @ np.linalg.pinv((covariance + np.cov(valid_features.T)) / 2)
            @ mean_difference
        )
    )


@cache
def _load_model(path: Path) -> tuple[Doubles, Doubles]:
    with about(path):
        file = io.BytesIO(path.read_bytes())
        try:
            if path.suffix.lower() == ".mat":
                from scipy.io import loadmat

                arrays = loadmat(file)
            else:
                arrays = np.load(file, allow_pickle=False)
            # The authors' key is mu_prisparam, and the ports' key is mu_pris_param.
            names = {name.replace("_", ""): name for name in arrays}
            mean = np.asarray(arrays[names["muprisparam"]], np.float64).reshape(FEATURE_COUNT)
            covariance = np.asarray(arrays[names["covprisparam"]], np.float64).reshape(
                FEATURE_COUNT, FEATURE_COUNT
            )
            return np.asarray_chkfinite(mean), np.asarray_chkfinite(covariance)
        except Exception as error:  # Both readers raise many exception types for a corrupt file.
            raise DataError(
                "is not a NIQE model; expected mu_pris_param (36) and cov_pris_param (36×36)"
            ) from error


def _get_labels(options: Mapping[str, Any]) -> dict[str, str]:
    # An invalid model should fail once, not for each image.
    _load_model(options.get("params", _BUNDLED_MODEL_PATH))
    return {"niqe_model": str(options.get("params", "bundled (not the standard model)"))}


@hookimpl
def lle_method() -> Method:
    return Method(niqe, api=1, labels=_get_labels, better="lower", decimals=2)
