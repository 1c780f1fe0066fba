"""A `Gain` on Y, U and V planes, against the same rendering on RGB and FFmpeg's conversion."""

import cv2
import numpy as np
import pytest
from ffmpeg_helpers import decode_frames
from helpers import run_shell, save
from skimage import data

from lle_plugins.score.psnr import psnr

pytestmark = pytest.mark.usefixtures("working_directory")


@pytest.mark.parametrize(
    ("filters", "options"),
    [
        ("null", ""),
        ("scale=out_color_matrix=bt709", "-colorspace bt709"),
        ("scale=out_range=full", "-color_range pc"),
        ("crop=96:40,pad=96:64:0:12", ""),
    ],
    ids=["bt601", "bt709", "full range", "letterbox"],
)
def test_planes_give_the_result_of_rgb(filters, options):
    save("dark.png", 0.3 * cv2.resize(data.coffee(), (96, 64), interpolation=cv2.INTER_AREA) / 255)
    encoding = f"-vf {filters},format=yuv420p {options} -c:v ffv1"
    run_shell(f"ffmpeg -loop 1 -i dark.png -frames:v 3 {encoding} in.mkv")
    command = "lle enhance --denoise 0 --scene under-exposed in.mkv"
    run_shell(f"{command} --codec ffv1 -o planes.mkv && {command} --format png > rgb.bin")

    result, expected = decode_frames("planes.mkv") / 255, decode_frames("rgb.bin") / 255

    assert result.mean() > 2 * decode_frames("in.mkv").mean() / 255
    assert abs((result - expected).mean((0, 1, 2))).max() < 2 / 255
    assert psnr(np.float32(result[-1]), np.float32(expected[-1])) > 32  # Chroma is subsampled.
