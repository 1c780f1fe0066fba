"""Register a method from a Python file that is not installed: `lle --plugin FILE`."""

import re
import sys
import zlib
from importlib.machinery import SourceFileLoader
from importlib.metadata import EntryPoint
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from threading import Lock
from typing import NamedTuple

from lle_cli.errors import DataError, PluginError, UsageError, about
from lle_cli.plugins.declaration import Declaration
from lle_cli.plugins.discovery import ENTRY_POINT_GROUP, get_plugin_registry
from lle_cli.plugins.plugin import load_method, load_plugin
from lle_cli.plugins.stages import METHOD_STAGES, STAGES
from lle_cli.system.entry_points import describe_distribution, wrap_plugin_errors
from lle_cli.system.prints import redirect_stdout_to_stderr


class PluginFile(NamedTuple):
    """Identifies one version of a plugin file to another process."""

    path: str
    sha256: str


_files_by_method: dict[str, PluginFile] = {}
_registration_lock = Lock()
"""A Dask worker runs jobs on several threads."""


def get_plugin_file(method_name: str) -> PluginFile | None:
    """Return the file of `method_name`, such as "curve idea", or None if it is installed."""
    return _files_by_method.get(method_name)


def register_plugin_file(path: Path, expected_sha256: str | None = None) -> None:
    """Execute `path`, and add its method to every stage that its signature fits.

    The method is named after the file. A worker passes the `expected_sha256` of its job, so that it
    uses neither a version from an earlier batch nor one that was edited during this batch.
    """
    import hashlib  # Loading OpenSSL would slow the start of every stage.

    path = path.absolute()
    if not re.fullmatch(r"\w[\w-]*\.py", path.name, re.ASCII):
        raise UsageError(f"{path}: a plugin file's name must be letters, digits, - or _, then .py")
    with _registration_lock:
        if (str(path), expected_sha256) in _files_by_method.values():
            return
        with about(path):
            source = path.read_bytes()
            file = PluginFile(str(path), hashlib.sha256(source).hexdigest())
            if expected_sha256 not in (None, file.sha256):
                raise DataError("changed while the batch was running")
        entry_point = _execute_module(path, source)
        stages = _list_matching_stages(load_method(entry_point)[1])
        if not stages:
            raise PluginError(f"{path}: the annotations of its method fit no stage")
        names = [f"{stage} {entry_point.name}" for stage in stages]
        entries = get_plugin_registry().entries
        for name in names:
            previous = _files_by_method.get(name)
            is_replaceable = previous and (expected_sha256 or previous.path == file.path)
            if name in entries and not is_replaceable:
                owner = describe_distribution(entries[name][0])
                raise UsageError(f"{path}: {owner} already defines {name}; rename the file")
        entries |= {name: [entry_point] for name in names}
        _files_by_method.update(dict.fromkeys(names, file))
        load_plugin.cache_clear()


def _execute_module(path: Path, source: bytes) -> EntryPoint:
    """Execute `source` as a module, and return an entry point that is named after `path`."""
    # pluggy registers each module name once, so every version of every file needs its own.
    module_name = f"{path.stem.replace('-', '_')}_{zlib.crc32(bytes(path) + source):08x}"
    entry_point = EntryPoint(path.stem.lower().replace("_", "-"), module_name, ENTRY_POINT_GROUP)
    if module_name in sys.modules:
        return entry_point
    loader = SourceFileLoader(module_name, str(path))
    spec = spec_from_file_location(module_name, path, loader=loader)
    assert spec
    sys.modules[module_name] = module = module_from_spec(spec)
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))  # Last, so that its files shadow no installed module.
    try:
        with redirect_stdout_to_stderr(), wrap_plugin_errors(entry_point):
            # Cached bytecode would hide an edit that keeps the size, within the same second.
            exec(loader.source_to_code(source, str(path)), vars(module))
    except BaseException:
        del sys.modules[module_name]
        raise
    return entry_point


def _list_matching_stages(declaration: Declaration) -> list[str]:
    if declaration.result.type is float:
        return ["score"]
    if declaration.result.type is bytes:
        return ["train"]
    return [stage for stage in METHOD_STAGES if STAGES[stage].kinds == declaration.kinds]
