"""Inspect the source code of a method, so that help can list methods without importing them."""

import ast
from contextlib import suppress
from importlib.machinery import PathFinder
from importlib.util import find_spec, resolve_name
from pathlib import Path

from lle_cli.plugins.discovery import get_plugin_registry


def read_summary(name: str) -> str:
    """Return the first docstring paragraph of the method `name`, or "" if it cannot be found."""
    with suppress(Exception):
        if function := _find_method_function(name):
            docstring = ast.get_docstring(function) or ""
            return " ".join(docstring.partition("\n\n")[0].split())
    return ""


def declares_raw(name: str) -> bool:
    """Return whether the source of the method `name` annotates its first parameter as `Raw`."""
    with suppress(Exception):
        function = _find_method_function(name)
        if function and (annotation := function.args.args[0].annotation):
            return ast.unparse(annotation).split(".")[-1] == "Raw"
    return False


def may_have_network(name: str) -> bool:
    """Return False only if the source of the method `name` calls `Method` without `network=`."""
    call = _find_method_call(name)
    return not call or any(keyword.arg in ("network", None) for keyword in call.keywords)


def _get_module_name(name: str) -> str:
    return get_plugin_registry().entries[name][0].module


def _find_method_call(name: str) -> ast.Call | None:
    """Return the first `Method(...)` call in the entry point's module of the method `name`."""
    # A broken plugin is still listed, and reports its error when it is loaded.
    with suppress(Exception):
        for node in ast.walk(_parse_module(_get_module_name(name))[0]):
            if isinstance(node, ast.Call) and ast.unparse(node.func).split(".")[-1] == "Method":
                return node
    return None


def _find_method_function(name: str) -> ast.FunctionDef | None:
    if not (call := _find_method_call(name)):
        return None
    function, *_ = *call.args, *(k.value for k in call.keywords if k.arg == "function")
    return _find_definition(_get_module_name(name), ast.unparse(function))


def _find_definition(module_name: str, function_name: str) -> ast.FunctionDef | None:
    """Return the definition of `function_name` in `module_name`, following `from` imports."""
    tree, package = _parse_module(module_name)
    for node in tree.body:
        if isinstance(node, ast.FunctionDef) and node.name == function_name:
            return node
        if isinstance(node, ast.ImportFrom):
            for alias in node.names:
                if (alias.asname or alias.name) == function_name:
                    origin = resolve_name("." * node.level + (node.module or ""), package)
                    return _find_definition(origin, alias.name)
    return None


def _parse_module(module_name: str) -> tuple[ast.Module, str]:
    """Return the syntax tree of `module_name`, and the base package of its relative imports."""
    # With a dotted name, `find_spec` would import the parent packages.
    top_level_name, *parts = module_name.split(".")
    spec = find_spec(top_level_name)
    for part in parts:
        spec = spec and PathFinder.find_spec(part, list(spec.submodule_search_locations or ()))
    if not (spec and spec.origin):
        raise ModuleNotFoundError(module_name)
    package = module_name if spec.submodule_search_locations else module_name.rpartition(".")[0]
    return ast.parse(Path(spec.origin).read_bytes()), package
