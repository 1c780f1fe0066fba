"""What a command does only for a person at a terminal: name the output, and report the result."""

import os
from collections.abc import Sequence
from itertools import count
from pathlib import Path

from lle_cli.batch.naming import derive_output_name
from lle_cli.errors import escape_controls
from lle_cli.files.directories import is_clip
from lle_cli.files.images import WriteOptions
from lle_cli.files.streams import get_input_name, is_standard_output
from lle_cli.jobs.records import Record
from lle_cli.pipeline.decisions import Decision
from lle_cli.pipeline.steps import Step

DEFAULT_SUFFIX = "-enhanced"


def choose_output_path(input_path: Path, options: WriteOptions, suffix: str) -> str:
    """Return an unused path beside `input_path`: a-enhanced.jpg, else a-enhanced-2.jpg, etc."""
    is_video = is_clip(input_path)
    paths = (
        derive_output_name(
            input_path,
            options,
            is_clip=is_video,
            is_map=False,
            suffix=suffix if number == 1 else f"{suffix}-{number}",
        )
        for number in count(1)
    )
    return str(next(path for path in paths if not os.path.lexists(path)))


def format_report(record: Record, steps: Sequence[Step]) -> str:
    """Return one line with the paths of `record`, and what its `steps` decided."""
    subject = get_input_name(record.input)
    if record.output and not is_standard_output(record.output):
        subject += f" -> {record.output}"
    parts = [_format_decision(decision, is_in_chain=len(steps) > 1) for decision in record.steps]
    if record.status == "unchanged":
        parts.append("left unchanged")
        if flags := _list_overriding_flags(record.steps, steps):
            parts.append(f"to change it, use {' or '.join(flags)}")
    details = "; ".join(filter(None, parts))
    return escape_controls(f"lle: {subject}: {details}" if details else f"lle: {subject}")


def _format_decision(decision: Decision, *, is_in_chain: bool) -> str:
    values = {key: value for key, value in decision.items() if key not in ("stage", "left_alone")}
    parts = [str(values["scene"])] if "scene" in values else []
    if isinstance(stops := values.get("stops"), float) and not decision["left_alone"]:
        parts.append(f"{stops:+.1f} EV")
    if not (parts or decision["left_alone"]):
        parts = [f"{key} {value}" for key, value in values.items()]
    text = ", ".join(parts)
    return f"{decision['stage']}: {text}" if text and is_in_chain else text


def _list_overriding_flags(decisions: Sequence[Decision], steps: Sequence[Step]) -> list[str]:
    """Return the flags that set a value which the analysis chose, and any --exposure."""
    names = {"exposure"}.union(*decisions)
    options = (option for step in steps for option in step.plugin.declaration.options)
    return sorted({option.flag for option in options if option.name in names})
