"""`lle run CHAIN`."""

from pathlib import Path

from lle_cli.commands.outputs import reject_positional_output
from lle_cli.commands.running import run_steps
from lle_cli.commands.stage import BATCH_INPUT_HELP, group_host_options
from lle_cli.errors import UsageError
from lle_cli.pipeline.parsing import parse_chain
from lle_cli.pipeline.steps import set_tone_from
from lle_cli.pipeline.tones import TONE_FROM
from lle_cli.plugins.command import Command, OptionGroup
from lle_cli.plugins.declaration import Parameter, RawOptions, read_declaration

_MANIFEST = Parameter(
    "manifest",
    Path,
    help="Read the inputs, each with its own chain, from this file of JSON lines such as "
    '{"input": "a.jpg", "chain": "enhance"}; - is standard input.',
)


def build_command() -> Command:
    arguments = [
        Parameter("chain", help="Stages joined by |, in quotes. Omit it with --manifest."),
        Parameter(
            "files",
            is_multiple=True,
            help=f"One image or clip, or standard input if absent or -. {BATCH_INPUT_HELP}",
        ),
    ]
    examples = [
        "lle run 'retinex lime | denoise nlm' < in.jpg > out.jpg",
        "lle run 'illum max-rgb | refine guided -r 8 | divide' photos/ --out-dir bright/",
        "find . -name '*.jpg' -print0 | lle run enhance --files-from - --out-dir ../bright",
        "lle run --manifest picks.jsonl --out-dir bright/ --overwrite",
    ]
    option_groups = {
        OptionGroup.COMMAND: [_MANIFEST, TONE_FROM],
        **group_host_options(has_batch=True),
    }
    return Command(read_declaration(_run_chain), arguments, option_groups, examples, _run_chain)


def _run_chain(raw_options: RawOptions) -> int:
    """Apply a chain of stages to an image, or to files and directories.

    CHAIN has the syntax and the options of a shell pipeline. Each worker runs it in one process,
    passes floats between the stages, and loads each network once. Outputs keep the relative
    directory, name and format of their inputs. A file that fails is reported, and the others are
    still processed.

    Notes
    -----
    divide needs no IMAGE argument: it uses the image from which its map was estimated. So does an
    option such as --guide when it has no value; without that option, a stage behaves as it does in
    a pipeline. {} refers to the input file.
    """
    if _MANIFEST.name in raw_options:
        return _run_manifest(raw_options)
    if "chain" not in raw_options:
        raise UsageError("Missing argument 'CHAIN'; pass a chain, or --manifest FILE")
    steps, io_options = parse_chain(raw_options["chain"])
    steps = set_tone_from(steps, raw_options.get(TONE_FROM.name))
    input_paths = raw_options.get("files", [])
    reject_positional_output(input_paths, raw_options)
    return run_steps(steps, input_paths, {**io_options, **raw_options})


def _run_manifest(raw_options: RawOptions) -> int:
    from lle_cli.commands.batches import run_batch_command

    if raw_options.keys() & {"chain", "files_from", "sequence", "output"}:
        raise UsageError(
            "--manifest lists the inputs and their chains, and writes to --out-dir, "
            "so omit CHAIN, FILES, --files-from, --sequence and -o"
        )
    return run_batch_command([], [], raw_options)
