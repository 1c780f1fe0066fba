"""The process's pluggy manager, and the specifications of the hooks that plugins implement."""

from threading import RLock
from typing import Any, Literal

import pluggy

_hookspec = pluggy.HookspecMarker("lle")


class _HookSpecs:
    @_hookspec
    def lle_method(self) -> Any:
        """Return the `lle_cli.api.Method` that an entry point of the group "lle" names."""

    @_hookspec
    def lle_formats(self) -> Any:
        """Return an iterable of the `lle_cli.formats.Format` objects that the plugin adds."""


_manager = pluggy.PluginManager("lle")
_manager.add_hookspecs(_HookSpecs)
_manager_lock = RLock()


def call_hook(plugin: object, hook_name: Literal["lle_method", "lle_formats"]) -> Any:
    """Register `plugin`, and return the result of its hook `hook_name`, or None if it has none.

    The hooks of other plugins are not called, so an error in one cannot affect another.
    """
    with _manager_lock:
        if not _manager.is_registered(plugin):
            try:
                _manager.register(plugin)
            except pluggy.PluginValidationError:
                _manager.unregister(plugin)  # pluggy leaves it partially registered.
                raise
        other_plugins = [other for other in _manager.get_plugins() if other is not plugin]
        results = _manager.subset_hook_caller(hook_name, remove_plugins=other_plugins)()
    return results[0] if results else None
