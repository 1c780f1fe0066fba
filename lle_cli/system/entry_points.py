"""Find the entry points of installed distributions, and attribute errors to their plugins."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import Distribution, EntryPoint, distributions
from typing import NamedTuple

from lle_cli.errors import LleError, PluginError, one_line


class EntryPointScan(NamedTuple):
    entries: list[EntryPoint]
    errors: list[str]
    """One message for each distribution whose entry points could not be read."""


def find_entry_points(group: str) -> EntryPointScan:
    """Return the entry points of `group`.

    Each distribution is read separately, because `importlib.metadata.entry_points` fails for all
    of them if one has a malformed entry_points.txt.
    """
    scan = EntryPointScan([], [])
    for distribution in distributions():
        try:
            # A syntax error in a distribution without this group does not concern lle.
            if f"[{group}]" in (distribution.read_text("entry_points.txt") or ""):
                scan.entries.extend(distribution.entry_points.select(group=group))
        except (OSError, TypeError, ValueError) as error:  # TypeError: a line has no "=".
            name = _read_metadata(distribution, "Name")
            scan.errors.append(f"{name}: invalid entry_points.txt: {one_line(error)}")
    return scan


def get_distribution_name(entry_point: EntryPoint) -> str:
    return _read_metadata(entry_point.dist, "Name")


def describe_distribution(entry_point: EntryPoint) -> str:
    """Return the name and version of the distribution of `entry_point`. This parses METADATA.

    For a file from --plugin, which has no distribution, return its path.
    """
    if entry_point.dist is None:
        return str(sys.modules[entry_point.module].__file__)
    return f"{get_distribution_name(entry_point)} {_read_metadata(entry_point.dist, 'Version')}"


def describe_plugin(entry_point: EntryPoint) -> str:
    if entry_point.dist is None:
        return f"plugin {describe_distribution(entry_point)}"
    return f"plugin {entry_point.value} of {describe_distribution(entry_point)}"


@contextmanager
def wrap_plugin_errors(entry_point: EntryPoint) -> Iterator[None]:
    """Raise an unexpected exception or exit as a `PluginError` that names `entry_point`."""
    try:
        yield
    except LleError, MemoryError:
        raise
    except (Exception, SystemExit) as error:
        raise PluginError(f"{describe_plugin(entry_point)} failed: {one_line(error)}") from error


def _read_metadata(distribution: Distribution | None, field: str) -> str:
    with suppress(OSError, ValueError):
        if distribution and (value := distribution.metadata.get(field)):
            return value
    return "unknown"
