"""The reference image of --tone-from, whose analysis is applied to other images."""

from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from lle_cli.api import State
from lle_cli.errors import UsageError, about
from lle_cli.files.images import ReadOptions
from lle_cli.files.streams import STDIO_PATH
from lle_cli.plugins.declaration import Parameter

TONE_FROM = Parameter(
    "tone_from",
    Path,
    help="Apply the scene, exposure and colour that are decided for this image to every input, "
    "so that a series matches.",
)


@dataclass(frozen=True)
class ToneReference:
    data: bytes
    """The content of the file. It is decoded only for an analysis that `states` lacks."""
    read_options: ReadOptions
    states: dict[tuple[str, ...], State] = field(default_factory=dict)
    """The state of a chain's last step, by the serialised steps of that chain."""


def read_tone_reference(path: str, read_options: ReadOptions) -> ToneReference:
    """Return the reference at `path`. A process reuses it while the file is unchanged."""
    with about(f"{TONE_FROM.flag} {path}"):
        if path == STDIO_PATH or (Path(path).exists() and not Path(path).is_file()):
            raise UsageError("must be a regular file")
        status = Path(path).stat()
        return _read_version(path, read_options, (status.st_ino, status.st_ctime_ns))


@lru_cache(maxsize=4)
def _read_version(path: str, read_options: ReadOptions, version: object) -> ToneReference:
    return ToneReference(Path(path).read_bytes(), read_options)
