"""`lle net mbllen`, and the Keras files that it reads."""

from pathlib import Path

import h5py
import numpy as np
import pytest
from descriptors import in_torch, run
from helpers import DATA, load, make_test_image, needs_data
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose

from lle_cli.errors import DataError
from lle_plugins.score.psnr import psnr


def run_keras_network(image, group, first=1):
    """Run a random network as Keras defines its layers, and save it in `group` as Keras does."""
    rng, numbers = np.random.default_rng(0), {"conv2d": first, "conv2d_transpose": first}

    def make_variables(kind, shape, outputs):
        name = f"{kind}_{numbers[kind]}".removesuffix("_0")
        numbers[kind] += 1
        kernel = rng.normal(0, (outputs / np.prod(shape)) ** 0.5, shape).astype(np.float32)
        bias = rng.uniform(0.1, 0.4, outputs).astype(np.float32)
        group[f"{name}/{name}/kernel:0"], group[f"{name}/{name}/bias:0"] = kernel, bias
        return kernel, bias

    def apply_convolution(maps, outputs, kernel_size, pad=0):
        kernel, bias = make_variables(
            "conv2d", (kernel_size, kernel_size, maps.shape[2], outputs), outputs
        )
        maps = np.pad(maps, [(pad, pad), (pad, pad), (0, 0)])
        windows = sliding_window_view(maps, (kernel_size, kernel_size), (0, 1))
        return np.maximum(np.einsum("yxiuv,uvio->yxo", windows, kernel) + bias, 0)

    def apply_transposed_convolution(maps, outputs):
        rows, columns, inputs = maps.shape
        kernel, bias = make_variables("conv2d_transpose", (5, 5, outputs, inputs), outputs)
        result = np.zeros((rows + 4, columns + 4, outputs))
        for y, x in np.ndindex(5, 5):
            result[y : y + rows, x : x + columns] += maps @ kernel[y, x].T
        return np.maximum(result + bias, 0)

    branch_outputs = []
    for _ in range(10):
        image = apply_convolution(image, 8, 3, pad=1)
        code = apply_convolution(
            apply_convolution(apply_convolution(apply_convolution(image, 2, 3, pad=1), 2, 5), 4, 5),
            8,
            5,
        )
        branch_outputs.append(
            apply_transposed_convolution(
                apply_transposed_convolution(apply_transposed_convolution(code, 4), 2), 3
            )
        )
    return apply_convolution(np.dstack(branch_outputs), 3, 1)


@pytest.mark.parametrize(("group", "first"), [("/", 1), ("model_weights", 0)])
def test_keras_file_matches_numpy_implementation(working_directory, group, first):
    image = make_test_image(20, 27, level=1)
    with h5py.File("weights", "w") as file:
        expected = run_keras_network(image, file.require_group(group), first)
        if group == "model_weights":
            file["optimizer_weights/Adam/iterations:0"] = 7
    assert expected.std((0, 1)).max() > 0.02
    result = run("net mbllen", image, weights=in_torch("net mbllen", "weights"))
    assert_allclose(result, expected, atol=1e-5)


def test_invalid_keras_file_errors_name_cause(working_directory):
    name = "conv2d_1/conv2d_1/bias:0"
    Path("elsewhere").write_bytes(bytes(32))
    for path, options in {
        "foreign": {"data": np.zeros(8)},
        "huge": {"shape": 1 << 40, "dtype": "f4"},
        "external": {"shape": 8, "dtype": "f4", "external": "elsewhere"},
    }.items():
        with h5py.File(path, "w") as file:
            file.create_dataset(name, **options)
    Path("cut").write_bytes(Path("foreign").read_bytes()[:-50])

    with pytest.raises(DataError, match="conv2d_1/bias; expected weights for mbllen"):
        in_torch("net mbllen", "foreign")
    with pytest.raises(DataError, match="arrays expand to more than 16 times the file size"):
        in_torch("net mbllen", "huge")
    for path in ("external", "cut"):
        with pytest.raises(DataError, match="HDF5 file that is damaged or does not hold"):
            in_torch("net mbllen", path)


@needs_data
def test_published_checkpoint_reproduces_psnr():
    model = in_torch("net mbllen", DATA / "checkpoints" / "mbllen" / "LOL_img_lowlight.h5")
    scores = []
    for low in (DATA / "lol" / "test" / "low").iterdir():
        result = run("net mbllen", np.float32(load(low)), weights=model).clip(0, 1)
        high = load(next(low.parents[1].glob(f"high/{low.stem}.*")))
        scores.append(psnr(np.round(result * 255) / 255, high))
    assert np.mean(scores) == pytest.approx(18.76, abs=0.01)
