"""`lle net onnx`, with small models whose output is known."""

from pathlib import Path

import numpy as np
import onnx.parser
import pytest
from helpers import DATA, assert_command_fails, load, make_test_image, needs_data, run_shell
from numpy.testing import assert_allclose

from lle_plugins.net.onnx import onnx as run_onnx
from lle_plugins.score.psnr import psnr


def write_model(signature, body):
    text = f'<ir_version: 8, opset_import: ["" : 17]> g {signature} {{ {body} }}'
    onnx.save(onnx.parser.parse_model(text), "m.onnx")
    return Path("m.onnx")


@pytest.mark.parametrize("shape", [(1, 1, 3), (37, 90, 3), (131, 45)])
@pytest.mark.parametrize(
    "kind",
    ["float[N,3,H,W]", "float[1,H,W,3]", "float[1,3,32,48]", "double[24,40,3]", "float[1,1,H,W]"],
)
def test_every_layout_accepts_any_image_size(working_directory, kind, shape):
    image = np.random.default_rng(0).random(shape, np.float32)
    weights = write_model(f"({kind} x) => ({kind} y)", "y = Sqrt(x)")
    assert_allclose(run_onnx(image, weights=weights, tile=40), np.sqrt(image), atol=1e-5)


def test_input_is_padded_to_model_stride(working_directory):
    body = """
        small = MaxPool<kernel_shape=[8,8], strides=[8,8]>(x)
        scales = Constant<value=float[4]{1,1,8,8}>()
        large = Resize(small, , scales)
        y = Min(x, large)
    """
    weights, image = (
        write_model("(float[1,3,H,W] x) => (float[1,3,H,W] y)", body),
        make_test_image(37, 50),
    )
    assert_allclose(run_onnx(image, weights=weights), image, atol=1e-6)


def test_value_range_is_inferred_unless_set_by_option(working_directory):
    image, signature = make_test_image(level=1), "(float[1,3,H,W] x) => (float[1,3,H,W] y)"
    weights = write_model(signature, "y = Tanh(x)")
    assert_allclose(run_onnx(image, weights=weights), np.tanh(2 * image - 1) / 2 + 0.5, atol=1e-5)
    assert_allclose(run_onnx(image, weights=weights, range_="unit"), np.tanh(image), atol=1e-5)

    write_model(signature.replace("float", "uint8"), "y = Identity(x)")
    run_shell("lle net onnx --weights m.onnx < in.png > out.png")
    assert_allclose(load("out.png"), load("in.png"))


def test_input_and_output_ranges_follow_their_dtypes(working_directory):
    body = "f = Cast<to=1>(x) white = Constant<value=float{255}>() y = Div(f, white)"
    weights, image = (
        write_model("(uint8[1,3,H,W] x) => (float[1,3,H,W] y)", body),
        make_test_image(),
    )
    assert_allclose(run_onnx(image, weights=weights), image, atol=0.5 / 255)


def test_invalid_or_non_image_model_is_rejected(working_directory):
    command = "lle net onnx in.png --weights"
    assert_command_fails(f"{command} in.png", 1, "in.png", "cannot load the ONNX model")
    assert_command_fails(f"{command} absent", 1, "absent")
    write_model("(float[1,3,H,W] x) => (float[1,3,1,1] y)", "y = GlobalMaxPool(x)")
    assert_command_fails(f"{command} m.onnx", 1, "[1, 3, 1, 1]")
    write_model("(float[1,3,H,W] x, float z) => (float[1,3,H,W] y)", "y = Mul(x, z)")
    assert_command_fails(f"{command} m.onnx", 1, "expected one image tensor")


@needs_data
def test_fixed_size_lyt_net_enhances_larger_photo():
    low, high = (
        np.float32(load(min((DATA / "lol" / "train" / subset).iterdir())))
        for subset in ("low", "high")
    )
    result = run_onnx(low, weights=DATA / "checkpoints" / "lyt-net" / "lyt_net_lolv1_320x240.onnx")
    assert psnr(result, high) > max(18, psnr(low, high) + 5)


@pytest.mark.parametrize("axes", ["n,h,w,c", "a,b,d,e", "n,24,40,e", "b,d,e"])
def test_channels_last_is_detected_with_dynamic_channel_axis(working_directory, axes):
    body = "gains = Constant<value=float[3]{1,2,3}>() y = Mul(x, gains)"
    weights, image = write_model(f"(float[{axes}] x) => (float[{axes}] y)", body), make_test_image()
    assert_allclose(run_onnx(image, weights=weights), image * [1, 2, 3], atol=1e-6)


def test_axis_name_selects_layout_when_both_are_valid(working_directory):
    body = "y = Softmax<axis=3>(x)"
    weights, image = (
        write_model("(float[N,H,W,C] x) => (float[N,H,W,C] y)", body),
        make_test_image(),
    )
    assert_allclose(run_onnx(image, weights=weights).sum(2), 1, atol=1e-5)
