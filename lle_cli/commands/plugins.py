"""`lle plugins`."""

import subprocess
import sys

from lle_cli.codecs.registry import load_plugin_formats
from lle_cli.plugins.command import Command, OptionGroup
from lle_cli.plugins.declaration import Parameter, RawOptions, read_declaration
from lle_cli.plugins.discovery import get_plugin_registry
from lle_cli.plugins.plugin_files import get_plugin_file
from lle_cli.system.entry_points import describe_distribution
from lle_cli.tiles import in_threads

_CHECK_TIMEOUT_SECONDS = 300
_CHECK = Parameter("check", bool, False, "Load each method and run it on edge-case images.")


def build_command() -> Command:
    declaration, examples = read_declaration(_list_plugins), ["lle plugins", "lle plugins --check"]
    return Command(declaration, [], {OptionGroup.COMMAND: [_CHECK]}, examples, _list_plugins)


def _list_plugins(raw_options: RawOptions) -> int:
    """List every method with its source, or check them.

    File formats that plugins add are listed too. Listing imports no method. --check runs each
    method in a separate process on black, white, greyscale and tiny images. The method must return
    a finite result of the expected shape, and must not modify its input.
    """
    entries, method_errors = get_plugin_registry()
    should_check = _CHECK.name in raw_options
    results = in_threads(_run_plugin_check, list(entries)) if should_check else [""] * len(entries)
    rows = [
        (name, describe_distribution(entry_point), entry_point.value, result)
        for (name, entry_points), result in zip(entries.items(), results, strict=True)
        for entry_point in entry_points
    ]
    formats, format_errors = load_plugin_formats()
    rows += [
        (f"format {format.name}", describe_distribution(entry), entry.value, "loads" * should_check)
        for format, entry in formats.items()
    ]
    errors = [*method_errors, *format_errors.values()]
    column_widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.ljust, row, column_widths, strict=True)).rstrip())
    for error in errors:
        print(f"lle plugins: {error}", file=sys.stderr)
    return int(should_check and (bool(errors) or set(results) != {"ok"}))


def _run_plugin_check(name: str) -> str:
    """Check the method `name` in a subprocess, and return "ok" or the reason for its failure."""
    arguments = [sys.executable, "-P", "-m", "lle_cli.plugins.checks", name]
    if plugin_file := get_plugin_file(name):
        arguments.append(plugin_file.path)
    try:
        process = subprocess.run(
            arguments, input=b"", capture_output=True, timeout=_CHECK_TIMEOUT_SECONDS
        )
    except subprocess.TimeoutExpired:
        return f"FAILED: timed out after {_CHECK_TIMEOUT_SECONDS} s"
    last_line = process.stderr.decode(errors="replace").strip().rpartition("\n")[2]
    if process.returncode == 0 and last_line == "ok":
        return last_line
    return f"FAILED: {last_line or f'its process exited with status {process.returncode}'}"
