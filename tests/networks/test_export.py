"""`lle export`. A trace takes seconds, so most graphs are compared as torch runs them."""

import json
import pkgutil
from pathlib import Path

import cv2
import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from helpers import (
    DATA,
    ROOT,
    SAMPLE,
    assert_command_fails,
    load,
    make_test_image,
    needs_data,
    run_shell,
    save,
)

from lle_cli.commands.program import run_program
from lle_cli.errors import DataError
from lle_cli.networks import sessions, standalone
from lle_cli.networks.method_module import list_graph_options
from lle_cli.networks.weights import load_net
from lle_cli.plugins.plugin import load_plugin
from lle_plugins.enhance import enhance
from lle_plugins.net import sci
from lle_plugins.net.onnx import onnx as run_model
from lle_plugins.score.psnr import psnr

pytestmark = pytest.mark.usefixtures("working_directory")
TUNGSTEN = np.float32([1, 0.6, 0.25])


def run_session(session, image):
    return session.run(["result"], {"image": image.transpose(2, 0, 1)[None]})[0][0].transpose(
        1, 2, 0
    )


def make_test_images():
    """Return one image for each operation that `enhance` performs outside its networks."""
    black = make_test_image(75, 101)
    black[:20, :30] = 0
    bands = np.round(np.linspace(2, 14, 300, dtype=np.float32)) / 255
    return [
        black,
        make_test_image(70, 90) * TUNGSTEN,
        np.dstack([make_test_image(40, 50)[..., 0]] * 3),
        np.tile(bands[:, None, None], (1, 260, 3)),
        np.float32(load(SAMPLE))[:401, :417],
        make_test_image(1, 1),
    ]


def test_exported_enhance_matches_method_at_any_size():
    """One test, since each process of a parallel run would export for itself."""
    run_program(["export", "enhance", "-o", "model.onnx"])
    onnx.checker.check_model("model.onnx", full_check=True)
    assert str(ROOT).encode() not in Path("model.onnx").read_bytes()
    session = onnxruntime.InferenceSession("model.onnx")
    signature = [(end.name, end.shape) for end in (*session.get_inputs(), *session.get_outputs())]
    assert signature == [(name, ["batch", 3, "height", "width"]) for name in ("image", "result")]

    for photo in make_test_images():
        assert psnr(run_session(session, photo), enhance(photo).clip(0, 1)) > 60

    # The graph's denoiser sees mirrored content past the border, where the method's sees padding.
    framed = np.pad(make_test_image(64, 96), [(12, 20), (16, 16), (0, 0)], constant_values=1)
    assert psnr(run_session(session, framed), enhance(framed)) > 48

    opencv_net = cv2.dnn.readNet("model.onnx")
    for photos in [framed], [make_test_image(75, 101, level=level) for level in (0.1, 0.25)]:
        opencv_net.setInput(cv2.dnn.blobFromImages(photos))
        for result, photo in zip(opencv_net.forward(), photos, strict=True):
            assert psnr(result.transpose(1, 2, 0), run_session(session, photo)) > 80

    # Tiles would each get an exposure of their own.
    wide = make_test_image(40, 1500) * np.linspace(0.2, 2, 1500, dtype=np.float32)[:, None]
    save("wide.tif", wide)
    run_shell("lle net onnx --weights model.onnx wide.tif -o out.tif")
    expected = run_session(session, wide)
    assert psnr(load("out.tif"), expected) > 80
    assert psnr(run_model(wide, weights=Path("model.onnx"), tile=1024), expected) < 40

    with pytest.MonkeyPatch.context() as patch, pytest.raises(DataError, match="full image"):
        patch.setattr(sessions, "get_available_memory", lambda: 50 * 40 * 1500)
        run_model(wide, weights=Path("model.onnx"))


def compute_eager_psnr(name, images, **overrides):
    """Return the minimum PSNR between the method `name` and its graph, run eagerly in torch."""
    plugin = load_plugin(name)
    network, graph = plugin.method.network, plugin.method.graph
    net, _ = load_net(network.import_net_class(), network.name, network.locate("default"))
    defaults = {option.name: option.default for option in plugin.declaration.options}
    options = {key: defaults[key] for key in list_graph_options(graph)} | overrides
    run = pkgutil.resolve_name(graph)(net, **options).run
    with torch.inference_mode():
        results = [run(torch.tensor(image).permute(2, 0, 1)[None])[0] for image in images]
    return min(
        psnr(result.permute(1, 2, 0).numpy(), plugin.call_method(image, **overrides))
        for result, image in zip(results, images, strict=True)
    )


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("enhance", {"strength": 3.0, "denoise": 0.5}),
        ("enhance", {"scene": "backlit", "exposure": -0.7}),
        ("enhance", {"strength": 0.0, "shadows": 0.7, "white_balance": 1.0, "denoise": 0.0}),
        ("denoise cnn", {"strength": 3.0}),
        ("net enlightengan", {}),
        ("net iat", {}),
        ("net iat", {"range_": "signed"}),
        ("net retinexformer", {}),
        ("net ruas", {"denoise": "no"}),
        ("net sclm", {}),
        ("net zero-dce-pp", {"scale": 5}),
    ],
)
def test_graph_matches_method(name, options):
    assert (
        compute_eager_psnr(
            name, [make_test_image(37, 50) * TUNGSTEN, make_test_image(2, 9, level=0.9)], **options
        )
        > 60
    )


@needs_data
def test_enhance_graph_matches_method_on_real_photos():
    directories = [*(DATA / "real").glob("*/"), DATA / "lol" / "train" / "low"]
    files = [
        min(directory.iterdir(), key=lambda file: file.stat().st_size) for directory in directories
    ]
    images = [np.float32(load(file)) for file in (*files, DATA / "hard" / "tungsten.png")]
    assert compute_eager_psnr("enhance", images) > 40


def test_plain_network_exports_without_builder_and_keeps_file_mode():
    run_shell(f"install -m 600 {sci.NETWORK.locate('default')} mine.safetensors")
    run_program(["export", "sci", "--weights", "mine.safetensors", "-o", "model.onnx"])

    session, image = onnxruntime.InferenceSession("model.onnx"), make_test_image(33, 47)
    assert psnr(run_session(session, image), sci.sci(image).clip(0, 1)) > 80
    assert "Loop" not in {node.op_type for node in onnx.load("model.onnx").graph.node}
    assert not json.loads(session.get_modelmeta().custom_metadata_map["lle.whole_picture"])
    assert Path("model.onnx").stat().st_mode & 0o077 == 0
    with pytest.raises(DataError, match="differs from the method"):
        standalone.check_model(Path("model.onnx").read_bytes(), lambda image: sci.sci(image) ** 1.2)


def test_unexportable_method_is_rejected():
    assert_command_fails("lle export sid -o model.onnx", 2, "raw")
    assert_command_fails("lle export curve gamma -o model.onnx", 2, "no network")
    with pytest.raises(ValueError, match="has an image extension"):
        run_program(["export", "sci", "-o", "in.png"])
    assert not Path("model.onnx").exists()
