"""`lle_cli.chains` inside other programs: encoded files, frame loops and torch batches."""

import copy
import io
import re
import threading
import urllib.error
import urllib.request
from pathlib import Path
from wsgiref.simple_server import make_server

import numpy as np
import pytest
import torch
from helpers import ROOT, SAMPLE, load, make_test_image, run_shell, save
from numpy.testing import assert_array_equal
from PIL import Image

from lle_cli.chains import apply, load_module, process_frames
from lle_cli.errors import DataError, OmissionWarning, UsageError
from lle_plugins.enhance import enhance
from lle_plugins.refine.guided import guided
from lle_plugins.score.psnr import psnr

pytestmark = pytest.mark.usefixtures("working_directory")
ARTIST_TAG, ORIENTATION_TAG = 315, 274


def make_jpeg():
    exif = Image.Exif()
    exif.update({ARTIST_TAG: "Ada", ORIENTATION_TAG: 6})
    Image.fromarray(np.uint8(255 * make_test_image())).save("in.jpg", exif=exif)
    return Path("in.jpg").read_bytes()


def run_recipe(title, **variables):
    """Execute the first code block under `title` in docs/python.md, and return its variables."""
    text = (ROOT / "docs" / "python.md").read_text()
    exec(re.search(rf"## {title}\n.*?```python\n(.*?)```", text, re.S)[1], variables)
    return variables


def test_apply_returns_the_file_that_the_command_writes():
    data = make_jpeg()
    run_shell("lle curve gamma in.jpg -o out.jpg")
    expected = Path("out.jpg").read_bytes()

    assert apply("curve gamma", data) == expected
    assert apply("curve gamma", ["in.jpg", Path("in.jpg"), bytearray(data)]) == [expected] * 3
    result = Image.open(io.BytesIO(expected))
    assert (result.size, result.getexif()[ARTIST_TAG]) == ((48, 64), "Ada")
    assert apply("curve gamma -g 1", data) == data


def test_apply_uses_the_file_options_of_the_call_and_of_the_chain():
    data = make_jpeg()
    result = Image.open(io.BytesIO(apply("curve gamma --strip", data, format="webp")))
    assert (result.format, ARTIST_TAG in result.getexif()) == ("WEBP", False)
    assert Image.open(io.BytesIO(apply("illum max-rgb", data))).mode == "F"
    with pytest.warns(OmissionWarning, match="EXIF"):
        apply("curve gamma", data, format="bmp")
    with pytest.raises(DataError, match=r"image\[1\]"):
        apply("curve gamma", [data, b"not an image"])
    with pytest.raises(DataError, match="pixels"):
        apply("curve gamma --max-pixels 100", data)
    with pytest.raises(UsageError, match="only to a file"):
        apply("curve gamma", make_test_image(), quality=50)


def test_web_service_recipe_enhances_an_upload_and_rejects_other_data():
    with make_server("127.0.0.1", 0, run_recipe("A web service")["application"]) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        open_url = urllib.request.build_opener(urllib.request.ProxyHandler({})).open
        try:
            with open_url(url, make_jpeg()) as response:
                Path("out.jpg").write_bytes(response.read())
            with pytest.raises(urllib.error.HTTPError, match="400") as error:
                open_url(url, b"in.jpg")
            error.value.close()
        finally:
            server.shutdown()
    assert load("out.jpg").mean() > 1.5 * make_test_image().mean()


@pytest.mark.parametrize(
    ("method", "options", "message"),
    [
        (enhance, {"strength": 9}, "strength must be a finite number from 0 to 4, not 9"),
        (enhance, {"exposure": float("nan")}, "exposure must be a finite number"),
        (enhance, {"scene": "dusk"}, "scene must be one of 'auto'"),
        (guided, {"radius": 2.5}, "radius must be an integer from 1"),
    ],
)
def test_direct_call_rejects_invalid_option(method, options, message):
    with pytest.raises(UsageError, match=message):
        method(make_test_image()[..., 0], **options)


def test_process_frames_steadies_exposure_and_keeps_bgr_order_with_a_reused_buffer():
    background = np.uint8(255 * make_test_image(96, 128) * np.float32([1, 0.7, 0.4]))
    frames = [background.copy() for _ in range(12)]
    for frame in frames[3::2]:
        frame[:40, :64] += 40
    buffer = np.empty_like(background)

    def read_camera():
        for frame in frames:
            buffer[:] = frame[..., ::-1]
            yield buffer

    def measure_largest_step(results):
        return np.abs(np.diff([result[48:].mean() for result in results])).max()

    results = list(process_frames("curve he", read_camera(), frame_rate=30, bgr=True))
    expected = list(process_frames("curve he", frames, frame_rate=30))
    assert_array_equal(np.flip(results, 3), expected)
    assert measure_largest_step(results) < 1 < 4 < measure_largest_step(apply("curve he", frames))


def test_process_frames_denoises_over_time():
    random = np.random.default_rng(0)
    frames = np.float32(make_test_image(64, 96) + random.normal(0, 0.01, (10, 64, 96, 3))).clip(
        0, 1
    )
    results = list(process_frames("enhance", frames, frame_rate=30))
    stills = apply("enhance", list(frames[-2:]))
    assert np.std(results[-1] - results[-2]) < 0.6 * np.std(stills[1] - stills[0])


def test_process_frames_rejects_invalid_frame_rate_and_size_change():
    with pytest.raises(UsageError, match="frame_rate"):
        process_frames("curve gamma", [], frame_rate=0)
    with pytest.raises(DataError, match=r"frames\[1\]: .* but the first frame"):
        list(
            process_frames(
                "curve gamma", [make_test_image(), make_test_image(20, 30)], frame_rate=30
            )
        )


def test_opencv_recipe_writes_every_frame_brighter():
    save("in.png", make_test_image())
    run_shell("ffmpeg -v error -loop 1 -i in.png -frames:v 3 -pix_fmt yuv420p night.mp4")
    Path("frames").mkdir()
    run_recipe("An OpenCV loop")
    means = [load(path).mean() for path in Path("frames").iterdir()]
    assert len(means) == 3
    assert min(means) > 1.5 * make_test_image().mean()


@pytest.mark.parametrize("chain", ["enhance -s 1.3", "net sci | denoise cnn", "net iat"])
def test_module_matches_apply_and_has_finite_gradients(chain):
    dark, well_lit = make_test_image(40, 56), np.float32(load(SAMPLE))[:40, :56]
    dark[:10, :10], dark[-5:, -5:] = 0, 1
    images = torch.tensor(np.stack([dark, well_lit, 0 * dark])).permute(0, 3, 1, 2)
    module = load_module(chain).train().requires_grad_()

    results = module(images.requires_grad_())
    results.square().sum().backward()

    expected = apply(chain, images[:2]).clamp(0, 1)
    assert psnr(results[:2].detach().numpy().reshape(-1, 56), expected.numpy().reshape(-1, 56)) > 55
    assert images.grad.isfinite().all()
    assert (images.grad[:2] != 0).float().mean() > 0.9
    gradients = torch.cat([p.grad.flatten() for p in module.parameters() if p.grad is not None])
    assert gradients.isfinite().all()
    assert gradients.any()


@pytest.mark.parametrize("chain", ["enhance", "net zero-dce-pp | net sclm | net ruas"])
def test_copy_of_module_runs_on_another_device(chain):
    """The meta device has no data, so any CPU operand or transfer to the CPU raises an error."""
    module = copy.deepcopy(load_module(chain)).to("meta")
    result = module(torch.empty(1, 3, 40, 56, device="meta", dtype=torch.float16))
    assert (result.shape, result.dtype, result.is_meta) == ((1, 3, 40, 56), torch.float16, True)


def test_torch_recipe_passes_gradients_to_the_input():
    assert run_recipe("A torch module")["images"].grad.abs().mean() > 0


def test_load_module_rejects_method_without_network():
    with pytest.raises(UsageError, match="curve gamma: has no network"):
        load_module("net sci | curve gamma")
