"""Find a format by its name, extension or signature.

Built-in formats are searched first. Third-party plugins are imported only if none of those
matches, so that they can neither slow nor break work on other files.
"""

import pkgutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.metadata import EntryPoint
from typing import Any, NamedTuple

from lle_cli.codecs import builtin
from lle_cli.codecs.format import Format
from lle_cli.errors import DataError, LleError, PluginError
from lle_cli.system.entry_points import (
    describe_plugin,
    find_entry_points,
    wrap_plugin_errors,
)
from lle_cli.system.hooks import call_hook
from lle_cli.system.prints import redirect_stdout_to_stderr

GROUP = "lle.formats"


class PluginFormats(NamedTuple):
    formats: dict[Format, EntryPoint]
    errors: dict[str, str]
    """The error message of each plugin that failed to load, by entry point name."""


def _call_formats_hook(plugin: object) -> list[Format]:
    return list(call_hook(plugin, "lle_formats") or ())


BUILT_IN = _call_formats_hook(builtin)


@cache
def load_plugin_formats() -> PluginFormats:
    loaded = PluginFormats({}, {})
    for entry in sorted(
        find_entry_points(GROUP).entries, key=lambda entry: (entry.name, entry.value)
    ):
        if any(entry.value == other.value for other in loaded.formats.values()):
            continue  # Its distribution is on the path twice.
        try:
            loaded.formats.update(
                dict.fromkeys(_load_entry_point(entry, [*BUILT_IN, *loaded.formats]), entry)
            )
        except LleError as error:
            has_plugin_name = str(error).startswith(describe_plugin(entry))
            loaded.errors[entry.name] = (
                str(error) if has_plugin_name else f"{describe_plugin(entry)}: {error}"
            )
    return loaded


def _load_entry_point(entry: EntryPoint, known: list[Format]) -> list[Format]:
    owners = {key: other for other in known for key in (other.name, *other.suffixes)}
    with redirect_stdout_to_stderr(), wrap_plugin_errors(entry):
        formats = _call_formats_hook(entry.load())
        if not formats or not all(isinstance(format, Format) for format in formats):
            raise PluginError("has no lle_formats hook that returns a list of Format")
        for format in formats:
            if conflicts := owners.keys() & {format.name, *format.suffixes}:
                raise PluginError(f"{min(conflicts)} belongs to {owners[min(conflicts)]} already")
            if not any(f.writer and f.name == format.batch_format for f in (*BUILT_IN, *formats)):
                raise PluginError(f"its batch_format {format.batch_format!r} cannot be written")
    return formats


def iter_formats() -> Iterator[Format]:
    yield from BUILT_IN
    yield from load_plugin_formats().formats


def list_writable_names() -> list[str]:
    return [format.name for format in iter_formats() if format.writer]


def find_writable_format(name: str) -> Format | None:
    """Return the writable format whose name or extension (without the dot) is `name`, or None."""
    name = name.lower()
    matches = (
        f for f in iter_formats() if f.writer and (name == f.name or f".{name}" in f.extensions)
    )
    return next(matches, None)


def find_format_by_extension(extension: str) -> Format | None:
    matches = (format for format in iter_formats() if extension.lower() in format.suffixes)
    return next(matches, None) if extension else None


def is_readable(extension: str) -> bool:
    """Return whether `extension` has a reader or a broken plugin, whose error must be reported."""
    if format := find_format_by_extension(extension):
        return bool(format.reader)
    return bool(extension) and extension[1:].lower() in load_plugin_formats().errors


def detect_format(data: memoryview) -> Format | None:
    return next((format for format in iter_formats() if format.matches(data)), None)


def require_format(data: memoryview) -> Format:
    if not data:
        raise DataError("empty file")
    if format := detect_format(data):
        return format
    *titles, last = (str(format) for format in iter_formats() if format.reader)
    raise DataError(append_plugin_errors(f"not a {', '.join(titles)} or {last} image"))


def append_plugin_errors(message: str) -> str:
    """Return `message` with the errors of broken plugins, which can cause an unknown format."""
    return "; ".join([message, *load_plugin_formats().errors.values()])


@contextmanager
def load_codec(format: Format, function: str | None) -> Iterator[Any]:
    """Yield the imported `function` of `format`. Errors in the block name its plugin."""
    assert function
    if format in BUILT_IN:
        yield pkgutil.resolve_name(function)
    else:
        with redirect_stdout_to_stderr(), wrap_plugin_errors(load_plugin_formats().formats[format]):
            yield pkgutil.resolve_name(function)
