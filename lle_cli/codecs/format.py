"""The description of a file format."""

import re
from dataclasses import KW_ONLY, dataclass
from typing import Literal

from lle_cli.arrays.samples import DTYPES, Depth
from lle_cli.errors import PluginError


@dataclass(frozen=True)
class Format:
    """A file format, as an `lle_formats` hook returns it. Its codec is imported on first use."""

    name: str
    """The lower-case name that `--format` accepts."""
    extensions: tuple[str, ...]
    """Lower-case extensions with the dot. The first is the default."""
    _: KW_ONLY
    title: str = ""
    """The name in messages. The default is `name` in upper case."""

    reader: str | None = None
    """A function (memoryview, Request) -> Stored, as "module:function"."""
    signature: bytes = b""
    """A regular expression for the start of a file, within its first 64 bytes."""
    read_only_extensions: tuple[str, ...] = ()
    """The extensions of variants that are read but not written."""
    batch_format: str = "png"
    """The batch output format for a file whose own format has no writer."""

    writer: str | None = None
    """A function (Picture, quality) -> chunks of bytes, as "module:function"."""
    depths: tuple[Depth, ...] = ("8",)
    """The depths that the writer accepts, in ascending order."""
    alpha: bool = False
    profile: bool = False
    """Whether the writer stores an ICC profile. If not, it receives sRGB samples."""
    max_side: int = 2**31 - 1
    omits: tuple[Literal["exif", "xmp", "iptc"], ...] = ()
    """The `Metadata` fields that the writer does not store. The host reports their omission."""
    stores: tuple[Literal["comment", "png-chunks", "attachments"], ...] = ()
    """The further metadata that the writer stores. The host reports the omission of the others."""
    hdr: bool = False
    """Whether the writer stores 16-bit PQ and HLG samples. If not, it receives SDR."""
    any_channels: bool = False
    """Whether the writer accepts channel counts other than 1 and 3."""
    resolution_in_exif: bool = False
    """Whether the host must add the resolution to the EXIF, for lack of a header field."""

    pixels_per_byte: float = 0.5
    """A batch's estimate for a file whose header Pillow cannot read, to limit its memory."""
    end_finder: str | None = None
    """For the built-in formats that can be concatenated into a clip: a function of `boundaries`."""
    frame_matcher: str | None = None
    """A function that tells two consecutive frames from an image with an embedded image."""

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[a-z0-9-]+", self.name):
            raise PluginError(f"the format name {self.name!r} must be one word in lower case")
        if not self.extensions or not all(re.fullmatch(r"\.[a-z0-9]+", e) for e in self.suffixes):
            raise PluginError(f"{self} needs a tuple of extensions in lower case, with the dot")
        if not (self.reader or self.writer):
            raise PluginError(f"{self} needs a reader or a writer")
        if self.reader and self.matches(memoryview(b"")):
            raise PluginError(f"{self} needs a signature for its reader")
        if not self.depths or not set(self.depths) <= DTYPES.keys():
            raise PluginError(f"{self} needs depths from {', '.join(map(repr, DTYPES))}")

    def __str__(self) -> str:
        return self.title or self.name.upper()

    @property
    def suffixes(self) -> tuple[str, ...]:
        """The union of `extensions` and `read_only_extensions`."""
        return *self.extensions, *self.read_only_extensions

    def matches(self, data: memoryview) -> bool:
        """Return whether the format has a reader and `data` matches its `signature`."""
        return bool(self.reader and re.match(self.signature, data, re.DOTALL))
