"""Write a web page that shows many images before and after processing.

Each image is a JSON block that is parsed only when the viewer needs it. The viewer's script
precedes the blocks, so it works while the browser is still loading them.
"""

import hashlib
import io
import json
import math
import os
from base64 import b64encode
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from importlib.resources import files
from string import Template
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from lle_cli.arrays.samples import Floats, to_depth, to_float
from lle_cli.codecs import Metadata, Picture, spaces
from lle_cli.reports import manifest
from lle_cli.reports.comparison import Variant
from lle_cli.reports.detail import Crop, find_detail_window
from lle_cli.tiles import Window

Record = Mapping[str, Any]

_DETAIL_SIZE = 240, 360
_THUMBNAIL_SIZE, _ANALYSIS_SIZE = 160, 256
_VIEW_QUALITY, _DETAIL_QUALITY = 82, 92
_MAX_JPEG_SIZE = 65500
_SCRIPT_NAMES = "dom.js", "choices.js", "stage.js", "manifest.js", "gallery.js"
_BACKGROUND_COLOUR = "#303030"
"""The colour over which transparent images are composited."""


def select_max_size(image_count: int) -> int:
    """Return the maximum width and height that keep a page of `image_count` images loadable."""
    return min(max(round(24_000 / math.sqrt(image_count or 1)), 720), 2000)


class _DisplayImage(NamedTuple):
    """An image in 8-bit sRGB, at full resolution and downscaled."""

    full: Image.Image
    view: Image.Image


@dataclass(frozen=True, kw_only=True)
class PageData:
    """What the viewer needs before it loads any record."""

    title: str
    file_paths: Sequence[str]
    """The existing files that are compared. In each record, they precede the chains' results."""
    chains: Sequence[str]
    notes: Sequence[str]
    photo_paths: Sequence[str]
    run_arguments: str
    has_full_size: bool


@dataclass(frozen=True)
class Gallery:
    max_size: int
    crop: Crop | None
    quality: int | None
    write_full_size: Callable[[bytes], str] | None
    """Stores a full-size JPEG and returns its URL. If None, the page has no full-size images."""

    def create_record(self, path: str, name: str, variants: Iterator[Variant]) -> Record:
        """Return the viewer's record for `path`. The first of `variants` is the input."""
        source = next(variants)
        before, window, results = self._convert_for_display(source.image), None, []
        for variant in variants:
            is_unchanged = _has_equal_pixels(variant.image, source.image)
            after = before if is_unchanged else self._convert_for_display(variant.image)
            if window is None:
                window, thumbnail = (
                    self._select_window(before, after),
                    _downscale_image(after.view, _THUMBNAIL_SIZE),
                )
            encoded_images = {} if is_unchanged else self._encode_images(after, window)
            results.append(
                {**encoded_images, "seconds": variant.seconds, "facts": _format_details(variant)}
            )
        assert window
        return {
            **_describe_paths(path, name),
            "size": before.full.size,
            "viewWidth": before.view.width,
            "window": _convert_to_box(window),
            "thumbnail": _to_data_url(_encode_jpeg(thumbnail, _VIEW_QUALITY)),
            "before": {**self._encode_images(before, window), "facts": _format_details(source)},
            "results": results,
        }

    def _convert_for_display(self, image: Picture) -> _DisplayImage:
        """Convert `image` to 8-bit sRGB, discarding its metadata so that none reaches the page."""
        tagged = Picture(to_depth(image.samples, "8"), None, Metadata(icc=image.metadata.icc))
        full = Image.fromarray(spaces.to_srgb(tagged).samples)
        if image.alpha is not None:
            alpha = Image.fromarray(to_depth(image.alpha, "8"))
            full = Image.composite(full, Image.new(full.mode, full.size, _BACKGROUND_COLOUR), alpha)
        return _DisplayImage(full, _downscale_image(full, self.max_size))

    def _select_window(self, before: _DisplayImage, after: _DisplayImage) -> Window:
        shape = before.full.height, before.full.width
        if self.crop:
            return self.crop.get_window(shape)
        size = _downscale_image(before.view, _ANALYSIS_SIZE).size

        def convert_to_grey(image: _DisplayImage) -> Floats:
            return to_float(np.asarray(image.view.convert("L").resize(size)))

        return find_detail_window(
            convert_to_grey(before), convert_to_grey(after), shape, _DETAIL_SIZE
        )

    def _encode_images(self, image: _DisplayImage, window: Window) -> Record:
        # No chroma subsampling at 100%, because chroma noise must be visible there.
        encode_detail = partial(
            _encode_jpeg, quality=self.quality or _DETAIL_QUALITY, subsampling="4:4:4"
        )
        urls = {
            "view": _to_data_url(_encode_jpeg(image.view, self.quality or _VIEW_QUALITY)),
            "detail": _to_data_url(encode_detail(image.full.crop(_convert_to_box(window)))),
        }
        if self.write_full_size and max(image.full.size) <= _MAX_JPEG_SIZE:
            urls["full"] = self.write_full_size(encode_detail(image.full))
        return urls


def create_failure_record(path: str, name: str, message: str) -> Record:
    return {**_describe_paths(path, name), "failure": _replace_undecodable(message)}


def generate_page(data: PageData, records: Iterable[Record]) -> Iterator[bytes]:
    """Yield the page in chunks. `records` has an item for each photo, and is read lazily."""

    def read_viewer_file(name: str) -> str:
        return (files(__package__) / "viewer" / name).read_text("utf-8")

    template, style = map(read_viewer_file, ("gallery.html", "gallery.css"))
    script = "\n".join(map(read_viewer_file, _SCRIPT_NAMES))
    control = manifest.load_exposure_control()
    page_data = {
        "title": _replace_undecodable(data.title),
        "variants": [
            *({"label": _replace_undecodable(path)} for path in data.file_paths),
            *(
                {
                    "label": _replace_undecodable(chain),
                    "chain": chain,
                    "exposurePrefix": manifest.build_exposure_prefix(chain, control),
                }
                for chain in data.chains
            ),
        ],
        "notes": list(map(_replace_undecodable, data.notes)),
        "storageKeys": list(map(manifest.compute_storage_key, data.photo_paths)),
        "exposure": manifest.describe_exposure_curves(control),
        "runArguments": _replace_undecodable(data.run_arguments),
    }
    yield (
        Template(template)
        .substitute(
            image_sources="data: file: 'self'" if data.has_full_size else "data:",
            style=style,
            script=script,
            style_hash=_compute_digest(style),
            script_hash=_compute_digest(script),
            page_data=_encode_script_json(page_data),
        )
        .encode()
    )
    for record in records:
        yield f'<script type="application/json">{_encode_script_json(record)}</script>\n'.encode()


def _describe_paths(path: str, name: str) -> Record:
    """Return `name` for display, and both values for the manifest, with any surrogate escapes."""
    return {"name": _replace_undecodable(name), "path": path, "outputName": name}


def _has_equal_pixels(first: Picture, second: Picture) -> bool:
    return first.metadata.icc == second.metadata.icc and np.array_equal(
        first.interleave_alpha(), second.interleave_alpha()
    )


def _format_details(variant: Variant) -> list[tuple[str, str]]:
    """Return the estimated parameters and the scores of `variant`, as (label, text) pairs."""
    facts = []
    for decision in variant.decisions:
        prefix = f"{decision['stage']}: " if len(variant.decisions) > 1 else ""
        for name, value in decision.items():
            if name != "stage" and value is not None:
                text = ("no", "yes")[value] if isinstance(value, bool) else value
                facts.append(
                    (
                        prefix + name.replace("_", " "),
                        text if isinstance(text, str) else f"{text:.3g}",
                    )
                )
    return [*facts, *variant.scores.items()]


def _downscale_image(image: Image.Image, max_size: int) -> Image.Image:
    scale = min(max_size / max(image.size), 1)
    width, height = (max(round(length * scale), 1) for length in image.size)
    return image.resize((width, height), Image.Resampling.LANCZOS, reducing_gap=2)


def _convert_to_box(window: Window) -> tuple[int, int, int, int]:
    rows, columns = window
    return columns.start, rows.start, columns.stop, rows.stop


def _encode_jpeg(image: Image.Image, quality: int, subsampling: str = "4:2:0") -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, "jpeg", quality=quality, subsampling=subsampling)
    return buffer.getvalue()


def _to_data_url(jpeg: bytes) -> str:
    return f"data:image/jpeg;base64,{b64encode(jpeg).decode()}"


def _replace_undecodable(text: str) -> str:
    return os.fsencode(text).decode(errors="replace")


def _encode_script_json(record: Record) -> str:
    """Return `record` as JSON with "<" escaped, so that no string can close its script element."""
    return json.dumps(record, separators=(",", ":")).replace("<", "\\u003c")


def _compute_digest(text: str) -> str:
    return b64encode(hashlib.sha256(text.encode()).digest()).decode()
