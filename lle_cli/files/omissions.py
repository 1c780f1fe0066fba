"""Report content of an input that its output cannot hold.

An omission is a noun phrase, such as "the HDR gain map, which PNG cannot hold". A writer passes its
omissions to `check_omissions` before it commits the output, and returns them. The command then
calls `print_omissions`; a job returns them in `Record.omitted`, which its caller prints.
Content that an option such as `--strip` removes is not an omission.
"""

import sys
from collections.abc import Iterable

from lle_cli.errors import DataError, escape_controls
from lle_cli.files.streams import get_input_name, is_same_file, stat_input_file, stat_output_file


def check_omissions(omissions: Iterable[str], source: str, output: str) -> list[str]:
    """Return the distinct `omissions`. Raise `DataError` if any exist and `output` is `source`."""
    distinct = list(dict.fromkeys(omissions))
    if distinct and is_same_file(stat_input_file(source), stat_output_file(output)):
        raise DataError(
            f"replacing it in place would lose {'; '.join(distinct)}; write to another file"
        )
    return distinct


def format_omissions(omissions: Iterable[str], source: str) -> str:
    """Return the line for standard error that names the `omissions` of `source`."""
    return escape_controls(f"lle: {get_input_name(source)}: not kept: {'; '.join(omissions)}")


def print_omissions(omissions: Iterable[str], source: str) -> None:
    """Name the `omissions` of `source` on standard error, if there are any."""
    if omissions := list(omissions):
        print(format_omissions(omissions, source), file=sys.stderr)
