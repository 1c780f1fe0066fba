"""Select the output format of a clip, and open its file and its writer."""

import os
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from io import BufferedWriter, FileIO
from pathlib import Path
from typing import BinaryIO, Protocol, Self

from lle_cli.arrays.samples import Depth, depth_of
from lle_cli.codecs import Picture, containers, encode, registry
from lle_cli.errors import OutputExists, UsageError, about
from lle_cli.files.images import WriteOptions
from lle_cli.files.streams import is_standard_output, stat_sources
from lle_cli.system import posix
from lle_cli.system.atomic import IfExists, open_atomically
from lle_cli.system.permissions import restrict_file
from lle_cli.video.clip import Clip, ClipFrame
from lle_cli.video.options import Codec


class Writer(Protocol):
    def write(self, result: Picture, source: ClipFrame) -> None: ...

    def finish_output(self) -> None: ...

    def list_omissions(self) -> list[str]:
        """Return the content of the frames so far, and of other tracks, that was not written."""


@dataclass(frozen=True)
class Output:
    path: str
    display_name: str
    write_options: WriteOptions
    codec: Codec | None
    container: str | None
    """The container's file extension, or None for a stream of concatenated images."""
    image_format: str | None = None
    """The format of concatenated images, or None to select it by their depth."""

    @classmethod
    def from_options(
        cls,
        path: str,
        write_options: WriteOptions,
        codec: Codec | None,
        clip: Clip,
        *,
        produces_maps: bool,
    ) -> Self:
        container, image_format = write_options.select_container(path), None
        if container in containers.MJPEG.muxers:
            container, image_format = None, "jpeg"
        elif not container and (format := write_options.select_format(path)):
            image_format = format.name
            is_stream = is_standard_output(path) and not clip.video_format
            if not format.end_finder:
                raise UsageError(f"{format} cannot hold a clip; write mp4, mkv, mov or y4m")
            if not (
                write_options.format or is_stream or (produces_maps and image_format == "tiff")
            ):
                raise UsageError(
                    f"{clip.name} is a clip; write mp4, mkv, mov or y4m, "
                    f"or use --format {image_format} for a stream of concatenated images"
                )
        elif (
            not container
            and clip.video_format
            and not produces_maps
            and write_options.depth != "float"
        ):
            container = "y4m"
        if container and write_options.depth == "float":
            raise UsageError("--depth float is not valid for video; use 8, or 16 for 10-bit video")
        if codec and container in (None, "y4m"):
            raise UsageError("--codec needs a video container; use -o out.mp4 or --format mp4")
        display_name = "standard output" if is_standard_output(path) else path
        return cls(path, display_name, write_options, codec, container, image_format)

    def select_depth(self, default_depth: Depth) -> Depth:
        format = registry.find_writable_format(self.image_format or "tiff")
        depths: tuple[Depth, ...] = format.depths if format and not self.container else ("8", "16")
        return self.write_options.depth or (
            default_depth if default_depth in depths else depths[-1]
        )

    @contextmanager
    def open_file(
        self, sources: Iterable[str], if_exists: IfExists, modified_ns: int | None
    ) -> Iterator[BinaryIO]:
        """Open the output with permissions no wider than those of `sources`.

        An `OSError` raised in the context is attributed to this output.
        """
        source_stats = stat_sources(sources, self.path)
        try:
            if not is_standard_output(self.path):
                with (
                    open_atomically(
                        Path(self.path), source_stats, if_exists, modified_ns
                    ) as temporary_file,
                    _open_descriptor(temporary_file.fileno()) as file,
                ):
                    yield file
                return
            restrict_file(sys.stdout.fileno(), source_stats)
            posix.enlarge_pipe(sys.stdout.fileno())
            with _open_descriptor(sys.stdout.fileno()) as file:
                yield file
        except OSError, OutputExists:
            with about(self.display_name):
                raise

    def create_writer(
        self,
        file: BinaryIO,
        clip: Clip,
        first_image: Picture,
        cleanup: ExitStack,
        *,
        produces_maps: bool,
    ) -> Writer:
        """Return a writer for frames like `first_image`. `produces_maps` disables retiming."""
        if clip.tracks and not self.holds_tracks:
            clip.tracks.discard_packets()
        if not self.container:
            format = self.image_format or (
                "tiff" if depth_of(first_image.samples) == "float" else "png"
            )
            return _ImageStreamWriter(file, format, self.write_options)

        from lle_cli.video import encoding, y4m
        from lle_cli.video.pixels import VideoFormat

        video_format = clip.video_format or VideoFormat.from_image(first_image)
        video_format = replace(video_format, bits=8 if depth_of(first_image.samples) == "8" else 10)
        if self.container == "y4m":
            return y4m.Writer(file, clip, video_format, retime=not produces_maps)
        writer = encoding.Writer(
            file, clip, video_format, first_image, self.container, self.codec, self.write_options
        )
        cleanup.callback(writer.abort_output)
        return writer

    @property
    def holds_tracks(self) -> bool:
        return self.container not in (None, "y4m")

    def list_omissions(self, clip: Clip, writer: Writer) -> list[str]:
        """Return what this output, written by `writer`, lacks of `clip`."""
        omissions = clip.omissions + writer.list_omissions()
        if (
            self.container
            and clip.tracks
            and clip.tracks.bit_depth > 10
            and not self.write_options.depth
        ):
            omissions.append(f"the {clip.tracks.bit_depth}-bit depth, which becomes 10")
        if self.holds_tracks:
            return omissions
        if clip.tracks:
            omissions += clip.tracks.list_omissions(strip=self.write_options.strip)
            omissions += ["the HDR mastering metadata"] * bool(clip.tracks.hdr_metadata)
        if clip.video_format and clip.video_format.is_hdr:
            omissions.append(
                "the HDR tags, which only lle reads from Y4M"
                if self.container
                else "the HDR highlights and colours"
            )
        return omissions


def _open_descriptor(descriptor: int) -> BinaryIO:
    """Return a file for `descriptor`, seekable only if it is empty, regular and not appended to.

    Muxers and the copy of an unchanged clip seek, which would overwrite any earlier content.
    """
    file_stat = os.fstat(descriptor)
    is_empty_file = stat.S_ISREG(file_stat.st_mode) and not (
        file_stat.st_size or posix.is_append_mode(descriptor)
    )
    return (BufferedWriter if is_empty_file else _UnseekableWriter)(
        FileIO(descriptor, "w", closefd=False)
    )


class _UnseekableWriter(BufferedWriter):
    def seekable(self) -> bool:
        return False


@dataclass
class _ImageStreamWriter:
    file: BinaryIO
    format: str
    write_options: WriteOptions

    def write(self, result: Picture, source: ClipFrame) -> None:
        quality, strip = self.write_options.quality, self.write_options.strip
        self.file.writelines(encode(result, self.format, quality=quality, strip=strip))

    def finish_output(self) -> None:
        """A stream has no trailer."""

    def list_omissions(self) -> list[str]:
        return []
