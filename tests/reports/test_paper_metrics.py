"""LPIPS, MS-SSIM and CIEDE2000 against other implementations."""

import os
import socket
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import assert_command_fails, make_test_image, run_shell, save
from huggingface_hub import try_to_load_from_cache
from pytest import approx
from safetensors.torch import save_file
from skimage.color import deltaE_ciede2000, rgb2lab

from lle_cli.errors import DataError, Undefined, UsageError
from lle_plugins.score.delta_e import compute_ciede2000, delta_e
from lle_plugins.score.lpips import lpips, model
from lle_plugins.score.ms_ssim import ms_ssim

pytestmark = pytest.mark.usefixtures("working_directory")
RGB = slice(None)
VGG = try_to_load_from_cache("timm/vgg16.tv_in1k", "model.safetensors")


def make_image_pair(rows, columns):
    image = make_test_image(rows, columns, level=0.9)
    return image, 0.6 * image + 0.3 * make_test_image(rows, columns, seed=1, level=0.9)


def test_ciede2000_matches_sharma_test_data_in_both_orders():
    first, second, (expected,) = np.split(
        np.loadtxt(Path(__file__).with_name("ciede2000.txt")).T, [3, 6]
    )
    assert len(expected) == 33
    for colours in (first, second), (second, first):
        # The reference values have four decimals.
        assert compute_ciede2000(*colours) == approx(expected, abs=5e-5)


@pytest.mark.parametrize("level", [0.05, 1])
def test_delta_e_matches_scikit_image(level):
    a, b = level * np.random.default_rng(0).random((2, 300, 250, 3), np.float32)
    # Its white point differs slightly from its matrix's, giving greys a chroma of up to 0.005.
    assert delta_e(a, b) == approx(deltaE_ciede2000(rgb2lab(a), rgb2lab(b)).mean(), abs=2e-3)
    grey = rgb2lab(a[..., [0, 0, 0]])
    assert delta_e(a[..., 0], b) == approx(deltaE_ciede2000(grey, rgb2lab(b)).mean(), abs=5e-3)
    assert delta_e(a, a) == 0


@pytest.mark.parametrize(
    ("shape", "channels", "expected"),
    [((176, 256), RGB, 0.818625), ((161, 299), RGB, 0.827674), ((203, 170), 0, 0.824671)],
)
def test_ms_ssim_matches_pytorch_msssim(shape, channels, expected):
    """`expected` is `ms_ssim(a, b, data_range=1)` of pytorch-msssim 1.0.0, in float64."""
    a, b = (image[..., channels] for image in make_image_pair(*shape))
    assert ms_ssim(a, b) == approx(expected, abs=1e-5)


def test_ms_ssim_range_is_0_to_1_and_minimum_size_is_161():
    image, _ = make_image_pair(161, 161)
    assert (ms_ssim(image, image), ms_ssim(image, 1 - image)) == (approx(1), 0)
    with pytest.raises(Undefined, match="161×161"):
        ms_ssim(image[1:], image[1:])


def make_random_vgg_tensors():
    """Return a VGG-16 state dict with random weights that preserve the scale of the features."""
    rng, tensors, input_channels = np.random.default_rng(0), {}, 3
    widths = [64] * 2 + [128] * 2 + [256] * 3 + [512] * 6
    for layer, width in zip((0, 2, 5, 7, 10, 12, 14, 17, 19, 21, 24, 26, 28), widths, strict=True):
        for name, shape in ("weight", (width, input_channels, 3, 3)), ("bias", width):
            values = (rng.random(shape, np.float32) - 0.5) * (8 / 3 / input_channels) ** 0.5
            tensors[f"features.{layer}.{name}"] = torch.tensor(values)
        input_channels = width
    return tensors


@pytest.fixture(scope="module")
def vgg_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("vgg") / "random.pth"
    torch.save(make_random_vgg_tensors(), path)
    return path


@pytest.mark.parametrize(
    ("shape", "channels", "expected"),
    [((64, 70), RGB, 0.0405315), ((65, 64), 0, 0.0446210), ((67, 331), RGB, 0.0430760)],
)
def test_tiled_lpips_matches_authors_package(monkeypatch, vgg_path, shape, channels, expected):
    """`expected` is `LPIPS(net="vgg")(a, b, normalize=True)` of lpips 0.1.4, with this VGG."""
    monkeypatch.setattr(model, "TILE", 176)
    a, b = (image[..., channels] for image in make_image_pair(*shape))
    assert lpips(a, b, vgg=vgg_path) == approx(expected, rel=1e-5)


@pytest.mark.skipif(not VGG, reason="needs VGG-16 in the hub's cache, from any `lle score lpips`")
def test_lpips_with_pretrained_vgg_matches_authors_package():
    assert lpips(*make_image_pair(64, 70)) == approx(0.133859, abs=1e-5)


def test_lpips_errors_name_invalid_file_and_missing_extra(monkeypatch):
    save_file({"features.0.weight": torch.zeros(64, 3, 11, 11)}, "alexnet")
    for name, message in {
        "alexnet": "VGG-16",
        "in.png": "not a weight file",
        "absent": "No such file",
    }.items():
        with pytest.raises(DataError, match=f"{name}: .*{message}"):
            lpips(*make_image_pair(64, 64), vgg=Path(name))
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(UsageError, match=r"pip install '\.\[lpips\]'"):
        lpips(*make_image_pair(64, 64))


@pytest.fixture
def mock_hub(working_directory, monkeypatch):
    """Yield a local Hugging Face mock that serves `content` and records its `requests`."""

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            server.requests.append((self.path, self.headers["Authorization"]))
            self.send_response(200)
            self.send_header("X-Repo-Commit", "0" * 40)
            self.send_header("ETag", "1" * 40)
            self.send_header("Content-Length", len(server.content))
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(server.content)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests = []
        for name in [name for name in os.environ if name.startswith("HF_")]:
            monkeypatch.delenv(name)
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("HF_HOME", str(working_directory / "hub"))
        monkeypatch.setenv("HF_TOKEN", "private")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_only_lpips_scoring_downloads_vgg_and_only_once(mock_hub, vgg_path):
    mock_hub.content = vgg_path.read_bytes()
    for name, image in zip(("a.tif", "b.tif"), make_image_pair(64, 70), strict=True):
        save(name, image)
    run_shell("lle score lpips --help; python -m lle_cli.plugins.checks 'score lpips'")
    with socket.socket() as unlistening_socket:
        unlistening_socket.bind(("127.0.0.1", 0))
        offline = f"HF_ENDPOINT=http://127.0.0.1:{unlistening_socket.getsockname()[1]}"
        assert_command_fails(
            f"{offline} lle score psnr,lpips a.tif --ref b.tif", 1, "cannot fetch", "--vgg"
        )
    assert not mock_hub.requests

    process = run_shell("lle score lpips a.tif --ref b.tif")

    assert float(process.out) == approx(0.0405315, rel=1e-5)
    assert set(mock_hub.requests) == {("/timm/vgg16.tv_in1k/resolve/main/model.safetensors", None)}
    mock_hub.requests.clear()
    run_shell("python -c 'from lle_plugins.score.lpips import _download_vgg; _download_vgg()'")
    assert not mock_hub.requests
