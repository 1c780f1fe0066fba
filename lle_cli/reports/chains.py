"""Run and time the chains of a report, quantising results that are scored."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from lle_cli.api import Kind
from lle_cli.arrays.samples import Depth
from lle_cli.codecs import Picture
from lle_cli.errors import UsageError, about
from lle_cli.files.images import ReadOptions, WriteOptions
from lle_cli.jobs.records import Record
from lle_cli.jobs.runner import run_in_memory
from lle_cli.pipeline.parsing import parse_chain
from lle_cli.pipeline.steps import Step
from lle_cli.plugins.declaration import build_options


def run_timed_steps(
    steps: Sequence[Step],
    path: str,
    source: Picture,
    read_options: ReadOptions,
    depth: Depth | None = None,
) -> tuple[Picture, Record, float]:
    """Run `steps` on `source`, which was read from `path`.

    Return the result, its record and the unrounded duration in seconds.
    """
    if steps[0].plugin.reads_raw:
        source = read_options.read(path, raw=True)
    start = time.perf_counter()
    result, record = run_in_memory(steps, source, path, depth)
    return result, record, time.perf_counter() - start


@dataclass(frozen=True)
class ScoredChain:
    """A --chain of `lle score`. Its result is quantised to `depth`, like a saved file."""

    text: str
    steps: Sequence[Step]
    depth: Depth
    read_options: ReadOptions

    @classmethod
    def from_text(cls, text: str, read_options: ReadOptions) -> Self:
        with about(text):
            steps, raw_options = parse_chain(text)
            if (
                not steps[0].plugin.stage.input_kinds[0]
                is steps[-1].plugin.stage.output_kind
                is Kind.IMAGE
            ):
                raise UsageError("--chain must convert an image to an image")
            if unsupported_names := sorted(raw_options.keys() - {"depth"}):
                raise UsageError(
                    f"--{unsupported_names[0].replace('_', '-')} is not valid in --chain"
                )
            for step in steps:
                step.list_input_files()  # Missing weights fail here, before any chain runs.
            depth = build_options(WriteOptions, raw_options).depth or "8"
            return cls(
                text, [step.load_images(read_options) for step in steps], depth, read_options
            )

    def count_parameters(self) -> int | None:
        """Return the parameter count of the chain's networks.

        It is None if there are none, or if a step loads weights without declaring a `Network`.
        """
        total = 0
        for step in self.steps:
            defaults = {option.name: option.default for option in step.plugin.declaration.options}
            if "weights" not in defaults:
                continue
            if not (network := step.plugin.method.network):
                return None
            from lle_cli.networks.weights import load_net  # It imports torch.

            with about(self.text), step.plugin.guard_call():
                path = network.locate(step.options.get("weights", defaults["weights"]))
                total += load_net(network.import_net_class(), network.name, path)[
                    0
                ].count_parameters()
        return total or None

    def run_steps(self, path: str, source: Picture) -> tuple[Picture, float]:
        with about(self.text):
            result, _, seconds = run_timed_steps(
                self.steps, path, source, self.read_options, self.depth
            )
        return result, seconds
