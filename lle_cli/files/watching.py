"""Watch a directory for input files, and report each once it is completely written."""

import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import watchfiles

from lle_cli.errors import DataError, about
from lle_cli.files.directories import SkipHandler, SkipReason, find_images, is_supported_input
from lle_cli.files.streams import stat_input_file
from lle_cli.system import posix

_MIN_IDLE_SECONDS = 1
"""A file is complete when it is closed and has not changed for this long."""
_MAX_IDLE_SECONDS = 60
"""After this long, it is complete even if it seems to be open."""
_POLL_INTERVAL_MS = 200


class DirectoryWatcher:
    """Stores only the files that are still being written, so its memory does not grow."""

    def __init__(self, directory: Path, excluded_directory: Path, on_skip: SkipHandler) -> None:
        self._directory, self._excluded_directory = directory, excluded_directory
        self._on_skip = on_skip
        self._pending: dict[Path, tuple[tuple[int, int] | None, float]] = {}
        """For each file, its last size and ctime, and the monotonic time when they were seen."""

    def iterate_groups(self) -> Iterator[Iterator[Path]]:
        """Yield the files that exist already, and then each group of newly completed files."""
        root, excluded_root = self._directory.resolve(), self._excluded_directory.resolve()
        start_time: float | None = time.time()
        events = watchfiles.watch(
            root,
            watch_filter=None,
            debounce=_POLL_INTERVAL_MS,
            rust_timeout=_POLL_INTERVAL_MS,
            yield_on_timeout=True,
            ignore_permission_denied=True,
        )
        with about(self._directory):
            for changes in events:
                for change, name in changes:
                    if Path(name).is_relative_to(root) and not Path(name).is_relative_to(
                        excluded_root
                    ):
                        self._handle_change(change, Path(name).relative_to(root))
                if start_time:  # The watch has begun, so no file can fall between the two.
                    yield self._scan_directory(start_time)
                    start_time = None
                elif paths := sorted(filter(self._check_pending, list(self._pending))):
                    yield iter(paths)

    def _find_files(self, directory: Path) -> Iterator[Path]:
        return find_images(
            directory,
            lambda item: None if item.reason is SkipReason.EXCLUDED else self._on_skip(item),
            self._excluded_directory,
            include_clips=True,
        )

    def _scan_directory(self, start_time: float) -> Iterator[Path]:
        """Yield the files that were complete at `start_time`, and mark the others as pending."""
        for path in self._find_files(self._directory):
            status = stat_input_file(str(path))
            if (
                status
                and path not in self._pending
                and _is_complete(path, start_time - status.st_ctime)
            ):
                yield path
            else:
                self._pending[path] = None, 0

    def _handle_change(self, change: watchfiles.Change, name: Path) -> None:
        if change is watchfiles.Change.deleted or any(part.startswith(".") for part in name.parts):
            return
        path = self._directory / name
        with suppress(OSError, DataError):  # `path` was removed again.
            if not path.is_dir():
                self._pending[path] = None, 0
            elif change is watchfiles.Change.added:  # A directory that is moved in is one event.
                self._pending |= dict.fromkeys(self._find_files(path), (None, 0))

    def _check_pending(self, path: Path) -> bool:
        """Update or remove the entry of `path`, and return whether to process it now."""
        last_version, last_time = self._pending.pop(path)
        if not (status := stat_input_file(str(path))):
            return False
        version, now = (status.st_size, status.st_ctime_ns), time.monotonic()
        if version == last_version and _is_complete(path, now - last_time):
            return is_supported_input(path, include_clips=True)
        self._pending[path] = version, last_time if version == last_version else now
        return False


def _is_complete(path: Path, idle_seconds: float) -> bool:
    return idle_seconds >= _MAX_IDLE_SECONDS or (
        idle_seconds >= _MIN_IDLE_SECONDS and not posix.is_open_for_writing(path)
    )
