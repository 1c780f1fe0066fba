"""Read and write an image by path, and select the format and depth of an output."""

import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

from lle_cli.api import Option
from lle_cli.arrays.samples import Depth, depth_of, same_samples, to_depth
from lle_cli.codecs import Picture, containers, decode, encode, registry
from lle_cli.codecs.builtin import PNG, TIFF
from lle_cli.codecs.format import Format
from lle_cli.codecs.picture import SourceFile
from lle_cli.codecs.selection import list_omissions
from lle_cli.errors import UsageError, about
from lle_cli.files.omissions import check_omissions
from lle_cli.files.streams import (
    STDIO_PATH,
    check_standard_output,
    get_input_name,
    is_standard_output,
    read_input,
    stat_sources,
    write_standard_output,
)
from lle_cli.system import posix
from lle_cli.system.atomic import IfExists, check_writable, write_atomically


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """Options for reading images.

    Parameters
    ----------
    page
        The page or frame to read from a file that has several.
    max_pixels
        Reject an image with more pixels than this.
    """

    page: Annotated[int | None, Option(at_least=1)] = None
    max_pixels: Annotated[int, Option(at_least=1)] = 250_000_000

    def read(self, path: str, *, stacks: bool = False, raw: bool = False) -> Picture:
        """Read and decode the image at `path`. `stacks` and `raw` are as for `codecs.decode`."""
        with about(get_input_name(path)):
            data = read_input(path)
            return self.decode_image(data, stacks=stacks, raw=raw, is_named_file=path != STDIO_PATH)

    def decode_image(
        self,
        data: bytes | memoryview,
        *,
        stacks: bool = False,
        raw: bool = False,
        is_named_file: bool = False,
    ) -> Picture:
        """Decode `data`. Unless a page is selected, the image keeps `data` for `can_copy`."""
        image = decode(
            data,
            page=self.page,
            max_pixels=self.max_pixels,
            stacks=stacks,
            raw=raw,
            is_named_file=is_named_file,
        )
        return image if self.page else replace(image, file=SourceFile(data, image.samples))


def _list_format_names() -> list[str]:
    return [*registry.list_writable_names(), *containers.MUXERS]


@dataclass(frozen=True, kw_only=True)
class WriteOptions:
    """Options for writing images.

    Parameters
    ----------
    format
        The output format. It overrides the extension of the output file.
    depth
        Bits per sample. By default, images keep the depth of their input, and maps are float.
    quality
        The quality of lossy formats. The default is 95 for images and 80 for video.
    max_size
        Reduce an image to at most this many pixels on its longer side. Clips are not supported.
    strip
        Remove EXIF, XMP and IPTC, and a video's location and other tags.
    """

    format: Annotated[str | None, Option(suggest=_list_format_names)] = None
    depth: Depth | None = None
    quality: Annotated[int | None, Option(at_least=1, at_most=100)] = None
    max_size: Annotated[int | None, Option(at_least=1)] = None
    strip: bool = False

    def __post_init__(self) -> None:
        if self.format is None or self.format.lower() in containers.MUXERS:
            return
        if not registry.find_writable_format(self.format):
            names = ", ".join(_list_format_names())
            message = f"--format must be one of {names}, not {self.format!r}"
            raise UsageError(registry.append_plugin_errors(message))

    def filter_format(self, *, for_clip: bool) -> WriteOptions:
        """Return the options for a clip or an image in a batch: `format` applies to only one."""
        is_video_format = (self.format or "").lower() in containers.MUXERS
        return self if is_video_format == for_clip else replace(self, format=None)

    def select_container(self, path: str) -> str | None:
        """Return the video extension that `format` or the output `path` specifies, if any."""
        requested_format = (self.format or _get_output_extension(path)[1:]).lower()
        return requested_format if requested_format in containers.MUXERS else None

    def select_format(self, path: str) -> Format | None:
        """Return the image format that `format` or the output `path` specifies, if any."""
        if container := self.select_container(path):
            raise UsageError(f"{container} is for clips, but the input is a single image")
        extension = _get_output_extension(path)
        requested_format = self.format or extension[1:]
        format = registry.find_writable_format(requested_format) if requested_format else None
        # A redirection may have any unknown extension, such as .log. With -o, that is an error.
        is_media_extension = not format and (
            registry.is_readable(extension) or extension in containers.EXTENSIONS
        )
        if is_media_extension or (not format and Path(path).suffix):
            names = ", ".join(_list_format_names())
            message = f"cannot write {extension} files; use {names} or --format"
            raise UsageError(registry.append_plugin_errors(message))
        if format and self.depth and self.depth not in format.depths:
            depths = " and ".join(format.depths)
            raise UsageError(f"{format.name} has no --depth {self.depth}, only {depths}")
        return format

    def select_depth(self, path: str, default_depth: Depth) -> Depth:
        """Return `depth`, else `default_depth` if the format supports it, else its maximum."""
        format = self.select_format(path)
        depths = format.depths if format else (default_depth,)
        return self.depth or (default_depth if default_depth in depths else depths[-1])

    def check_output(self, path: str, *, allow_video: bool = False) -> None:
        """Raise an error, before any processing, if a result cannot be written to `path`."""
        if not is_standard_output(path):
            check_output_file(path)
        elif sys.stdout.isatty():
            raise UsageError("will not send an image to a terminal; redirect it or use -o FILE")
        else:
            check_standard_output()
        if not (allow_video and self.select_container(path)):
            self.select_format(path)

    def can_copy(self, image: Picture, path: str) -> bool:
        """Return whether `write` copies the source file of `image`, avoiding a lossy re-encode.

        It does if no pixel has changed and no option requires encoding.
        """
        format = self._resolve_format(image, path)
        return bool(
            image.file
            and image.metadata.format == format.name
            and not (self.strip or self.quality)
            and not (self.max_size and max(image.samples.shape[:2]) > self.max_size)
            and (not self.depth or format.depths == (self.depth,))
            and depth_of(image.samples) in format.depths
            and same_samples(image.samples, image.file.samples)
        )

    def _resolve_format(self, image: Picture, path: str) -> Format:
        is_float = (self.depth or depth_of(image.samples)) == "float"
        return self.select_format(path) or (TIFF if is_float else PNG)

    def check_omissions(self, image: Picture, path: str, source_paths: Sequence[str]) -> list[str]:
        """Return what `write` omits of `image`. Raise if `path` would replace a source with it."""
        if self.can_copy(image, path):
            return []
        depth = self.select_depth(path, depth_of(image.samples))
        format = self._resolve_format(image, path)
        omissions = list_omissions(image, format, depth, strip=self.strip)
        with about(path):
            for source_path in source_paths:
                check_omissions(omissions, source_path, path)
        return omissions

    def encode_image(self, image: Picture, path: str) -> Iterable[bytes | memoryview]:
        """Return the chunks of the file that `write` creates at `path`."""
        if image.file and self.can_copy(image, path):
            return [image.file.data]
        depth = self.select_depth(path, depth_of(image.samples))
        return encode(
            replace(image, samples=to_depth(image.samples, depth)),
            self._resolve_format(image, path).name,
            quality=self.quality,
            strip=self.strip,
            attach=True,
            max_size=self.max_size,
        )

    def write(
        self,
        image: Picture,
        path: str,
        source_paths: Sequence[str] = (),
        if_exists: IfExists = "replace",
        modified_ns: int | None = None,
    ) -> list[str]:
        """Write `image` to `path`, no more readable than `source_paths`. Return the omissions."""
        omissions = self.check_omissions(image, path, source_paths)
        statuses = stat_sources(source_paths, path)
        is_stdout = is_standard_output(path)
        with about("standard output" if is_stdout else path):
            chunks = self.encode_image(image, path)
            if is_stdout:
                write_standard_output(chunks, statuses)
                return omissions
        write_atomically(
            Path(path), chunks, sources=statuses, if_exists=if_exists, modified_ns=modified_ns
        )
        return omissions


def _get_output_extension(path: str) -> str:
    """Return the extension of `path`, or of the file that standard output is redirected to."""
    extension = Path(path).suffix
    if not extension and is_standard_output(path):
        extension = Path(posix.get_descriptor_path(sys.stdout.fileno())).suffix
    return extension.lower()


def check_output_file(path: str) -> None:
    """Raise an error if `path` is not writable. It is a `str`, as `Path` drops a trailing slash."""
    if path.endswith(("/", "/.")):
        raise UsageError(f"{path} names a directory, but the output must be a file")
    check_writable(Path(path))
