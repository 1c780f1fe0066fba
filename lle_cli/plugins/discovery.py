"""List the entry points of the group `lle`, without importing any."""

from collections import defaultdict
from functools import cache
from importlib.metadata import EntryPoint
from typing import Any, NamedTuple

from lle_cli.plugins.stages import STAGES
from lle_cli.system.entry_points import (
    describe_distribution,
    find_entry_points,
    get_distribution_name,
)

ENTRY_POINT_GROUP = "lle"
_BUILT_IN_DISTRIBUTION = "lle"


class PluginRegistry(NamedTuple):
    entries: dict[str, list[EntryPoint]]
    """The entry points by "stage method". Several under one name conflict, and none is loaded."""
    errors: list[str]
    """One message for each entry point or distribution that was ignored."""


@cache
def get_plugin_registry() -> PluginRegistry:
    """Return all installed methods. A built-in one takes precedence over others of its name."""
    candidates: dict[str, dict[str, EntryPoint]] = defaultdict(dict)
    entry_points, errors = find_entry_points(ENTRY_POINT_GROUP)
    for entry_point in entry_points:
        if entry_point.name.partition(".")[0] in STAGES:
            # A distribution is found once for each occurrence of its directory in `sys.path`.
            name = entry_point.name.replace(".", " ", 1)
            candidates[name].setdefault(entry_point.value, entry_point)
        else:
            distribution = describe_distribution(entry_point)
            errors.append(f"{distribution}: {entry_point.name} does not start with a stage name")

    entries = {name: list(candidates[name].values()) for name in sorted(candidates)}
    for name, conflicting in entries.items():
        if len(conflicting) > 1 and (built_in := list(filter(_is_built_in, conflicting))):
            ignored = (entry_point for entry_point in conflicting if entry_point not in built_in)
            errors += [f"{describe_distribution(e)}: {name} is built in" for e in ignored]
            entries[name] = built_in
    return PluginRegistry(entries, errors)


def list_methods(stage: str) -> list[str]:
    """Return the method names of `stage`, without the stage prefix."""
    names = get_plugin_registry().entries
    return [name.partition(" ")[2] for name in names if name.startswith(f"{stage} ")]


def index_by_short_name(*stages: str) -> dict[str, str]:
    """Map the last word to the full name, for one-word methods and for the methods of `stages`."""
    one_word_names = {name: name for name in get_plugin_registry().entries if " " not in name}
    return one_word_names | {m: f"{stage} {m}" for stage in stages for m in list_methods(stage)}


def load_selection(name: str) -> tuple[Any, ...]:
    """Return the default "chains", "metrics" or "exposure", which the built-in plugins declare."""
    entry_points = find_entry_points(f"{ENTRY_POINT_GROUP}.selection").entries
    return tuple(next(e for e in entry_points if e.name == name and _is_built_in(e)).load())


def _is_built_in(entry_point: EntryPoint) -> bool:
    return get_distribution_name(entry_point) == _BUILT_IN_DISTRIBUTION
