"""Find the image and video files in directories."""

import os
import stat
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from enum import Enum
from pathlib import Path
from typing import NamedTuple

from lle_cli.codecs import containers, registry
from lle_cli.errors import DataError, about, escape_controls

# Image and video formats that lle does not read, or reads only in a batch.
_OTHER_MEDIA_EXTENSIONS = frozenset().union(
    (".afphoto", ".clip", ".kra", ".ora", ".psb", ".psd", ".xcf"),
    (".cin", ".dcm", ".dpx", ".exr", ".fit", ".fits", ".fts", ".hdr", ".pic", ".xisf"),
    (".bpg", ".j2c", ".j2k", ".jp2", ".jpf", ".jph", ".jpx", ".jxr", ".qoi", ".wdp"),
    (".dds", ".dib", ".ico", ".pam", ".pcx", ".ras", ".sgi", ".svg", ".tga"),
    (".ari", ".bay", ".cap", ".eip", ".fff", ".gpr", ".k25", ".ori", ".raw", ".srf", ".x3f"),
    (".avifs", ".braw", ".dv", ".heics", ".insv", ".r3d"),
    containers.EXTENSIONS - {".ts"},  # Most .ts files are TypeScript.
)


class SkipReason(Enum):
    """Each value is the message that follows the path."""

    UNSUPPORTED = "is skipped: its format is not supported"
    VIDEO = "is skipped: it is a video, but images are required"
    MISNAMED = "is skipped: it contains an image, but has no image extension"
    SPECIAL = "is not a regular file"
    UNREADABLE = "cannot be searched"
    SUBDIRECTORY = "is skipped: it is a subdirectory; name it to include its frames"
    EXCLUDED = "is not searched"


class SkippedPath(NamedTuple):
    """A path that may be or contain an image, and that `find_images` does not yield."""

    path: Path
    reason: SkipReason
    detail: str | None = None

    @property
    def is_failure(self) -> bool:
        return self.reason in (SkipReason.SPECIAL, SkipReason.UNREADABLE)

    def __str__(self) -> str:
        return ": ".join(filter(None, [str(self.path), self.reason.value, self.detail]))


SkipHandler = Callable[[SkippedPath], None]


def report_skipped_path(skipped: SkippedPath) -> None:
    """Raise `DataError` if `skipped` is a failure, or else print it to standard error."""
    if skipped.is_failure:
        raise DataError(str(skipped))
    print(escape_controls(f"lle: {skipped}"), file=sys.stderr)


def find_images(
    directory: Path,
    on_skip: SkipHandler = report_skipped_path,
    excluded_directory: Path | None = None,
    *,
    include_clips: bool = False,
    recursive: bool = True,
) -> Iterator[Path]:
    """Yield the image files below `directory`, sorted by name. Hidden entries are ignored."""
    excluded_stat = None
    if excluded_directory and excluded_directory.exists():
        excluded_stat = excluded_directory.stat()

    def walk_directory(directory: Path, ancestors: list[os.stat_result]) -> Iterator[Path]:
        try:
            names = sorted(os.listdir(directory))  # noqa: PTH208 (a Path needs far more memory)
        except OSError as error:
            on_skip(SkippedPath(directory, SkipReason.UNREADABLE, error.strerror))
            return
        for path in (directory / name for name in names if not name.startswith(".")):
            is_supported = is_supported_input(path, include_clips=include_clips)
            try:
                status = path.stat()
            except OSError as error:
                if is_supported:  # The caller gets the error when it reads the file.
                    yield path
                elif not isinstance(error, FileNotFoundError):
                    on_skip(SkippedPath(path, SkipReason.UNREADABLE, error.strerror))
                continue
            if stat.S_ISDIR(status.st_mode):
                if excluded_stat and os.path.samestat(status, excluded_stat):
                    on_skip(SkippedPath(path, SkipReason.EXCLUDED))
                elif not recursive:
                    if next(find_images(path, lambda _: None), None):
                        on_skip(SkippedPath(path, SkipReason.SUBDIRECTORY))
                # A symbolic link to an ancestor would recurse forever.
                elif not any(os.path.samestat(status, ancestor) for ancestor in ancestors):
                    yield from walk_directory(path, [*ancestors, status])
            elif is_supported and stat.S_ISREG(status.st_mode):
                yield path
            elif is_supported:
                on_skip(SkippedPath(path, SkipReason.SPECIAL))
            elif path.suffix.lower() in _OTHER_MEDIA_EXTENSIONS:
                reason = SkipReason.VIDEO if is_clip(path) else SkipReason.UNSUPPORTED
                on_skip(SkippedPath(path, reason))
            elif _has_image_signature(path):
                on_skip(SkippedPath(path, SkipReason.MISNAMED))

    with about(directory):
        root_stat = directory.stat()
    return walk_directory(directory, [root_stat])


def list_images_with_stems(
    directory: Path,
    on_skip: SkipHandler = report_skipped_path,
    excluded_directory: Path | None = None,
) -> list[tuple[str, Path]]:
    """Return the stem (the relative path without extension) and the path of each image."""
    paths = list(find_images(directory, on_skip, excluded_directory))
    if not paths:
        raise DataError(f"{directory}: contains no images")
    return [(path.relative_to(directory).with_suffix("").as_posix(), path) for path in paths]


def index_images_by_stem(
    directory: Path,
    on_skip: SkipHandler = report_skipped_path,
    excluded_directory: Path | None = None,
) -> dict[str, Path]:
    """Return `list_images_with_stems` as a mapping. Raise `DataError` for a duplicate stem."""
    paths_by_stem: dict[str, Path] = {}
    for stem, path in list_images_with_stems(directory, on_skip, excluded_directory):
        if paths_by_stem.setdefault(stem, path) != path:
            raise DataError(f"{paths_by_stem[stem]} and {path} have the same stem")
    return paths_by_stem


def is_supported_input(path: Path, *, include_clips: bool) -> bool:
    """Return whether the extension of `path` makes it an input when its directory is one."""
    return registry.is_readable(path.suffix) or (
        include_clips and path.suffix.lower() in containers.EXTENSIONS and is_clip(path)
    )


def is_media_file(path: Path) -> bool:
    """Return whether `path` is an image or a video, by its extension, link target or content."""
    extensions = {path.suffix.lower(), path.resolve().suffix.lower()}
    return (
        bool(extensions & _OTHER_MEDIA_EXTENSIONS)
        or any(map(registry.find_format_by_extension, extensions))
        or _has_image_signature(path)
    )


def is_clip(path: Path) -> bool:
    """Return whether `path` has the signature of a video container, or an MJPEG extension."""
    return has_mjpeg_extension(path) or bool(containers.detect_container(_read_signature(path)))


def has_mjpeg_extension(path: Path) -> bool:
    """MJPEG has the signature of a JPEG image, so only its extension identifies it."""
    return path.suffix[1:].lower() in containers.MJPEG.muxers


def _has_image_signature(path: Path) -> bool:
    return bool(registry.detect_format(_read_signature(path)))


def _read_signature(path: Path) -> memoryview:
    """Return the first bytes of `path`, or none if it is not a readable regular file."""
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return memoryview(file.read(containers.SIGNATURE_SIZE))
    return memoryview(b"")
