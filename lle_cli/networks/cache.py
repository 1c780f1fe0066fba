"""Cache converted weights and exported graphs, so that later calls need not import torch."""

import hashlib
import os
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from importlib.util import find_spec
from pathlib import Path

from lle_cli import __version__
from lle_cli.errors import DataError
from lle_cli.system.atomic import write_atomically


def get_or_create(
    module: str, key: Iterable[bytes], suffix: str, create_content: Callable[[], bytes]
) -> bytes:
    """Return `create_content()`, cached by `key`, the source of `module` and lle's version."""
    entry = _get_entry_path(module, key).with_suffix(suffix)
    if content := _read_entry(entry):
        return content
    from filelock import FileLock

    with ExitStack() as lock:
        # The lock prevents all processes that xargs starts from importing torch at once.
        with suppress(OSError, NotImplementedError):  # Without a cache, calls are only slower.
            lock.enter_context(FileLock(entry.with_name("lock")))
        if content := _read_entry(entry):
            return content
        content = create_content()
        with suppress(DataError):
            write_atomically(entry, [hashlib.sha256(content).digest(), content])
        return content


def _get_entry_path(module: str, key: Iterable[bytes]) -> Path:
    from platformdirs import user_cache_path

    sources = _list_source_files(module.partition(":")[0])
    # An upgrade rewrites every file, so the mtime also covers the modules that these import.
    modified_ns = max(file.stat().st_mtime_ns for file in sources)
    digest = hashlib.sha256(f"{__version__} {module} {modified_ns}".encode())
    for content in (*key, *map(Path.read_bytes, sources)):
        digest.update(content)
    return Path(os.environ.get("LLE_CACHE") or user_cache_path("lle")) / digest.hexdigest()


def _read_entry(entry: Path) -> bytes | None:
    """Return the content of the cache `entry`, or None if it is missing or damaged."""
    with suppress(OSError):
        stored = entry.read_bytes()
        if hashlib.sha256(content := stored[32:]).digest() == stored[:32]:
            return content
    return None


def _list_source_files(module: str) -> list[Path]:
    """Return the source files of the package of `module`, without importing it and torch."""
    spec = find_spec(module)
    assert spec and spec.origin
    file = Path(spec.origin)
    return sorted(file.parent.rglob("*.py")) if spec.parent else [file]
