"""Apply a `Gain` rendering to the Y, U and V planes of a frame, with no full-size RGB copy."""

from typing import Any

import cv2
import numpy as np
from av import VideoFrame
from av.video.reformatter import ColorRange

from lle_cli.arrays.gain import Gain, halve_image, restore_detail
from lle_cli.arrays.samples import Floats, Samples
from lle_cli.tiles import Tile, Window, in_threads
from lle_cli.video.pixels import BT601, BT709, VideoFormat

_RED_AND_BLUE_WEIGHTS = {BT709: (0.2126, 0.0722), 5: (0.299, 0.114), BT601: (0.299, 0.114)}
"""By the matrix number of ITU-T H.273."""


def apply_gain_to_planes(
    gain: Gain[Any], frame: VideoFrame, video_format: VideoFormat
) -> VideoFrame | None:
    """Return the rendered `frame`, or None unless it is 8-bit 4:2:0 with an even window."""
    window = gain.window or np.s_[0 : frame.height, 0 : frame.width]
    edges = [
        frame.height,
        frame.width,
        *(edge for span in window for edge in (span.start, span.stop)),
    ]
    is_plain = frame.format.name == video_format.format == "yuv420p" and not video_format.is_hdr
    if (
        not is_plain
        or video_format.effective_matrix not in _RED_AND_BLUE_WEIGHTS
        or any(edge % 2 for edge in edges)
    ):
        return None
    to_yuv = _make_yuv_matrix(video_format)
    to_rgb = np.linalg.inv(np.vstack([to_yuv, [0, 0, 0, 1]]))[:3]
    luma_scale, black_level = to_yuv[0, :3].sum(), to_yuv[0, 3]
    output = VideoFrame(frame.width, frame.height, "yuv420p")
    sources, targets = _get_planes(frame), _get_planes(output)
    if sources[0][window].shape != sources[0].shape:
        for target, source in zip(targets, sources, strict=True):
            target[...] = source
    sources, targets = _crop_planes(sources, window), _crop_planes(targets, window)
    shape = (*sources[0].shape, 3)

    def normalise_luma(levels: Samples) -> Floats:
        return np.asarray(
            cv2.addWeighted(
                levels, 1 / luma_scale, levels, 0, -black_level / luma_scale, dtype=cv2.CV_32F
            ),
            np.float32,
        )

    def render_tile(tile: Tile) -> None:
        y, u, v = _crop_planes(sources, tile.padded)
        luma = normalise_luma(y)
        half = halve_image(luma)
        yuv = cv2.merge(
            [
                half * np.float32(luma_scale) + np.float32(black_level),
                u.astype(np.float32),
                v.astype(np.float32),
            ]
        )
        rgb = np.clip(cv2.transform(yuv, to_rgb), 0, 1, dtype=np.float32)
        result, gains = gain.render_half(rgb, tile.padded, shape)
        result_y, result_u, result_v = cv2.split(cv2.transform(result, to_yuv))
        luma = restore_detail(luma, half, normalise_luma(result_y), gains, "float")
        planes = [
            cv2.convertScaleAbs(luma, alpha=luma_scale, beta=black_level),
            *map(cv2.convertScaleAbs, (result_u, result_v)),
        ]
        for target, plane in zip(
            _crop_planes(targets, tile.core), _crop_planes(planes, tile.crop), strict=True
        ):
            target[...] = plane

    in_threads(render_tile, gain.get_tiles(shape))
    return video_format.set_colour_tags(output)


def _make_yuv_matrix(video_format: VideoFormat) -> Any:
    """Return the 3×4 affine map from RGB in 0..1 to the 8-bit levels of `video_format`."""
    red, blue = _RED_AND_BLUE_WEIGHTS[video_format.effective_matrix]
    luma = np.array([red, 1 - red - blue, blue])
    chroma = (np.eye(3)[[2, 0]] - luma) / (2 - 2 * np.array([[blue], [red]]))
    black_level, luma_scale, chroma_scale = (
        (0, 255, 255) if video_format.range == ColorRange.JPEG else (16, 219, 224)
    )
    return np.column_stack(
        [np.vstack([luma_scale * luma, chroma_scale * chroma]), [black_level, 128, 128]]
    )


def _get_planes(frame: VideoFrame) -> list[Samples]:
    """Return views of the planes of `frame`, without the padding of their rows."""
    return [
        np.ndarray(
            (plane.height, plane.width), np.uint8, memoryview(plane), strides=(plane.line_size, 1)
        )
        for plane in frame.planes
    ]


def _crop_planes(planes: list[Any], window: Window) -> list[Samples]:
    half_window = tuple(slice(span.start // 2, span.stop // 2) for span in window)
    return [planes[0][window], planes[1][half_window], planes[2][half_window]]
