"""The directory beside a web page that holds its full-size images."""

import hashlib
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

from lle_cli.errors import about
from lle_cli.system.atomic import write_atomically
from lle_cli.system.permissions import Sources, restrict_mode

_FILE_NAME_PATTERN = re.compile(r"lle-[0-9a-f]{16}\.jpg")


class FullSizeDirectory:
    """Files are named by their content, so the previous page works until it is replaced."""

    def __init__(self, page_path: Path) -> None:
        self._path = page_path.with_name(f"{page_path.stem}_files")
        self._written_names: set[str] = set()
        self._created_names: set[str] = set()

    def contains_file(self, path: Path) -> bool:
        """Return whether `path` is an image that was written for this page or a previous one."""
        return bool(_FILE_NAME_PATTERN.fullmatch(path.name)) and (
            path.parent.resolve() == self._path.resolve()
        )

    def write_image(self, jpeg: bytes, sources: Sources) -> str:
        """Write `jpeg`, no more readable than `sources`, and return its relative URL."""
        with about(self._path):
            self._path.mkdir(restrict_mode(0o777, sources), exist_ok=True)
        name = f"lle-{hashlib.sha256(jpeg).hexdigest()[:16]}.jpg"
        if not (self._path / name).exists():
            self._created_names.add(name)
        write_atomically(self._path / name, [jpeg], sources=sources)
        self._written_names.add(name)
        return f"{quote(os.fsencode(self._path.name))}/{name}"

    def remove_previous_images(self) -> None:
        """Remove the images that only a previous page used."""
        names = (path.name for path in self._path.glob("*") if self.contains_file(path))
        self._remove_files(set(names) - self._written_names)

    def remove_new_images(self) -> None:
        """Restore the directory after the page could not be written."""
        self._remove_files(self._created_names)

    def _remove_files(self, names: Iterable[str]) -> None:
        for name in names:
            with suppress(OSError):
                (self._path / name).unlink()
        with suppress(OSError):  # Succeeds only if the directory is empty.
            self._path.rmdir()
