"""Draw a contact sheet."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from lle_cli.arrays.samples import to_depth
from lle_cli.codecs import Metadata, Picture, spaces
from lle_cli.tiles import Window

Cell = Image.Image

_GAP, _LINE_HEIGHT, _MIN_CELL_WIDTH = 8, 20, 240
_BACKGROUND_COLOUR, _TEXT_COLOUR = "#202020", "#f0f0f0"


@dataclass(frozen=True)
class Sheet:
    profile: bytes | None
    """The ICC profile that all images have, or None to convert each one to sRGB."""
    max_image_width: int
    detail_window: Window | None
    """The window that is shown under each image, at 100% zoom."""

    def draw_cell(self, image: Picture, *captions: str) -> Cell:
        samples = to_depth((image if self.profile else spaces.to_srgb(image)).samples, "8")
        overview = Image.fromarray(samples)
        overview.thumbnail((self.max_image_width, 2 * self.max_image_width))
        views = (
            [overview, Image.fromarray(samples[self.detail_window])]
            if self.detail_window
            else [overview]
        )
        width = max(_MIN_CELL_WIDTH, *(view.width for view in views))
        font = ImageFont.load_default(15)
        wrapped_lines = [part for line in captions for part in _wrap_text(line, font, width)]
        top = _LINE_HEIGHT * len(wrapped_lines) + _GAP // 2
        cell = Image.new(
            "RGB", (width, top + sum(v.height + _GAP for v in views) - _GAP), _BACKGROUND_COLOUR
        )
        for index, line in enumerate(wrapped_lines):
            ImageDraw.Draw(cell).text((0, index * _LINE_HEIGHT), line, _TEXT_COLOUR, font)
        for view in views:
            cell.paste(view, (0, top))
            top += view.height + _GAP
        return cell

    def arrange_cells(self, cells: Sequence[Cell]) -> Picture:
        columns = len(cells) if len(cells) < 4 else math.ceil(math.sqrt(len(cells)))
        width, height = (
            max(lengths) + _GAP for lengths in zip(*(c.size for c in cells), strict=True)
        )
        size = columns * width + _GAP, math.ceil(len(cells) / columns) * height + _GAP
        sheet = Image.new("RGB", size, _BACKGROUND_COLOUR)
        for index, cell in enumerate(cells):
            row, column = divmod(index, columns)
            # Align cells at the bottom, so that images line up whatever the caption height.
            sheet.paste(cell, (column * width + _GAP, (row + 1) * height - cell.height))
        return Picture(np.asarray(sheet), metadata=Metadata(icc=self.profile))


def _wrap_text(
    text: str, font: ImageFont.FreeTypeFont | ImageFont.ImageFont, width: int
) -> list[str]:
    lines = [""]
    for word in text.split():
        if lines[-1] and font.getlength(lines[-1] + word) > width:
            lines.append("")
        lines[-1] += f"{word} "
    return lines
