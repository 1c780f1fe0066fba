"""Write the manual pages from the declarations: `python -m lle_cli.manual DIRECTORY`."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from lle_cli import __version__
from lle_cli.commands.program import PROGRAM
from lle_cli.errors import UsageError
from lle_cli.plugins.command import DEBUG, PLUGIN, Command, Group, format_argument, format_option

_PROGRAM_DESCRIPTION = """\
When in doubt, use lle enhance. The commands from enhance to net are stages: each reads a file or
standard input, and writes to -o or standard output, so they can be joined with pipes. lle run
executes a whole pipeline in one process.

A stage takes an image or a video. An image-to-image stage also takes directories, with --out-dir.
An illumination map passes between stages as a float32 TIFF."""
_PROGRAM_SECTIONS = {
    "Options": {
        "--version": "Show the version.",
        "--install-completion": "Install completion for the current shell.",
        DEBUG.flag: DEBUG.help,
        f"{PLUGIN.flag} FILE": PLUGIN.help,
    },
    "Environment": {
        "LLE_THREADS": "The number of threads, by default one for each core. Use 1 under xargs -P.",
        "LLE_CACHE": "The directory that caches converted weights and their exported graphs.",
    },
    "Exit status": {"0": "Success.", "1": "Bad data, or a broken plugin.", "2": "Bad usage."},
}


def generate_pages(
    command_path: str = "lle", node: Command | Group = PROGRAM
) -> Iterator[tuple[str, str]]:
    """Yield the file name and the roff text of the pages of `node` and all its subcommands."""
    if isinstance(node, Command):
        body = _format_command(command_path, node)
    else:
        subcommands = dict(_build_subcommands(node))
        for name, subcommand in subcommands.items():
            yield from generate_pages(f"{command_path} {name}", subcommand)
        body = _format_group(command_path, subcommands)
    page_name = command_path.replace(" ", "-")
    lines = [
        f'.TH {page_name.upper()} 1 "" "lle {__version__}" "lle manual"',
        ".SH NAME",
        f"{page_name} \\- {_escape_roff(_get_summary(node).rstrip('.'))}",
        *body,
        *_format_section("Examples", [".nf", *map(_escape_roff, node.examples), ".fi"]),
    ]
    if node is not PROGRAM:
        parent_page_name = command_path.rpartition(" ")[0].replace(" ", "-")
        lines += _format_section("See also", [f".BR {parent_page_name} (1)"])
    yield f"{page_name}.1", "\n".join(lines) + "\n"


def _get_summary(node: Command | Group) -> str:
    return node.declaration.summary if isinstance(node, Command) else node.summary


def _build_subcommands(group: Group) -> Iterator[tuple[str, Command | Group]]:
    for name in group.list_summaries():
        with suppress(UsageError):  # The method has no network to train or export.
            if subcommand := group.build_subcommand(name):
                yield name, subcommand


def _format_command(command_path: str, command: Command) -> Iterator[str]:
    synopsis = " ".join(["[OPTIONS]", *map(format_argument, command.arguments)])
    yield from _format_section("Synopsis", [f".B {_escape_roff(command_path)}", synopsis])
    yield from _format_section("Description", _format_paragraphs(command.declaration.description))
    arguments = {argument.name.upper(): argument.help for argument in command.arguments}
    yield from _format_section("Arguments", _format_definitions(arguments))
    for group, options in command.option_groups.items():
        definitions = {format_option(option): option.full_help for option in options}
        yield from _format_section(group, _format_definitions(definitions))
    for title, text in command.declaration.sections.items():
        yield from _format_section(title, _format_paragraphs(text))


def _format_group(command_path: str, subcommands: dict[str, Command | Group]) -> Iterator[str]:
    is_root = command_path == "lle"
    noun = "command" if is_root else "method"
    yield from _format_section("Synopsis", [f".B {command_path}", f"{noun.upper()} [ARGS]..."])
    summaries = {
        name: f"{_get_summary(subcommand)} See {command_path.replace(' ', '-')}-{name}(1)."
        for name, subcommand in subcommands.items()
    }
    if is_root:
        yield from _format_section("Description", _format_paragraphs(_PROGRAM_DESCRIPTION))
    yield from _format_section(f"{noun}s", _format_definitions(summaries))
    if is_root:
        for title, definitions in _PROGRAM_SECTIONS.items():
            yield from _format_section(title, _format_definitions(definitions))


def _format_section(title: str, lines: Iterable[str]) -> list[str]:
    lines = list(lines)
    return [f".SH {title.upper()}", *lines] if lines else []


def _format_paragraphs(text: str) -> Iterator[str]:
    for paragraph in filter(None, text.split("\n\n")):
        yield from (".PP", _escape_roff(" ".join(paragraph.split())))


def _format_definitions(definitions: dict[str, str]) -> Iterator[str]:
    for term, definition in definitions.items():
        yield from (".TP", f"\\fB{_escape_roff(term)}\\fR", _escape_roff(definition))


def _escape_roff(text: str) -> str:
    """Escape `text` so that roff prints it literally, and an example can be copied."""
    text = text.replace("\\", "\\e").replace("-", "\\-").replace("'", "\\(aq")
    return "\\&" * text.startswith(".") + "".join(
        c if c.isascii() else f"\\[u{ord(c):04X}]" for c in text
    )


if __name__ == "__main__":
    output_directory = Path(sys.argv[1])
    for stale_page in output_directory.glob("lle*.1"):
        stale_page.unlink()
    for file_name, content in generate_pages():
        (output_directory / file_name).write_text(content)
