"""Checks of the output path: that it overwrites no input, and that it was passed as an option."""

import os
import shlex
from collections.abc import Iterable, Sequence

from lle_cli.errors import UsageError
from lle_cli.files.streams import (
    is_same_file,
    is_standard_output,
    stat_input_file,
    stat_output_file,
)
from lle_cli.plugins.declaration import Parameter, RawOptions

OVERWRITE = Parameter("overwrite", bool, False, "Let -o replace a file that the command reads.")


def is_input_file(output: str, inputs: Iterable[str]) -> bool:
    """Return whether `output` is the same file as one of `inputs`, via links and redirections."""
    output_stat = stat_output_file(output)
    return any(is_same_file(output_stat, stat_input_file(path)) for path in inputs)


def protect_inputs(output: str, inputs: Iterable[str], raw_options: RawOptions) -> None:
    """Raise `UsageError` if `output` is one of `inputs`, unless `raw_options` has --overwrite."""
    if not is_input_file(output, inputs):
        return
    if is_standard_output(output):
        raise UsageError("standard output goes to an input; use -o FILE --overwrite to replace one")
    if OVERWRITE.name not in raw_options:
        raise UsageError(f"{output} is an input too; use --overwrite to replace it")


def reject_positional_output(paths: Sequence[str], raw_options: RawOptions) -> None:
    """Raise `UsageError`, with the option to use, if `paths` look like an input and an output."""
    if len(paths) != 2 or raw_options.keys() & {"output", "out_dir", "dry_run", "sequence"}:
        return
    output = shlex.quote(paths[1])
    if any(map(os.path.isdir, paths)) or paths[1].endswith(("/", os.sep)):
        hint = f"to write the results into {output}, use --out-dir {output}"
    elif os.path.lexists(paths[1]):
        hint = f"to overwrite {output} with the result, use -o {output}"
    else:
        hint = f"to name the output file, use -o {output}"
    raise UsageError(f"two inputs need --out-dir DIR; {hint}")
