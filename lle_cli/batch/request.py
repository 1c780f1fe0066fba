"""The steps and options that files of a batch have in common, and their validation."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from lle_cli.api import Kind
from lle_cli.batch.options import BatchOptions
from lle_cli.errors import UsageError, about
from lle_cli.files.directories import is_clip
from lle_cli.files.images import ReadOptions, WriteOptions
from lle_cli.files.streams import STDIO_PATH
from lle_cli.jobs.job import FileDestination, FileJob, Job, Source
from lle_cli.pipeline.executor import analyse_tone_references
from lle_cli.pipeline.steps import Step
from lle_cli.plugins.checks import convert_to_argument
from lle_cli.system.atomic import IfExists
from lle_cli.video.options import VideoOptions


@dataclass(frozen=True)
class BatchRequest:
    steps: Sequence[Step]
    options: BatchOptions
    read_options: ReadOptions
    write_options: WriteOptions
    video_options: VideoOptions

    @property
    def produces_maps(self) -> bool:
        return self.steps[-1].plugin.stage.output_kind is Kind.MAP

    def create_job(
        self, input_path: str, output_path: str, sidecars: Sequence[tuple[str, str]]
    ) -> FileJob:
        """Return the job for one file, with only the options that apply to its media type."""
        options, read_options, video_options = self.options, self.read_options, self.video_options
        if is_video := is_clip(Path(input_path)):
            read_options = replace(read_options, page=None)
        else:
            video_options = replace(video_options, codec=None, start=None, duration=None)
        # Dask may run a job twice, and the second run then finds its own output.
        if_exists: IfExists = "match" if options.scheduler else "refuse"
        destination = FileDestination(
            output_path,
            self.write_options.filter_format(for_clip=is_video),
            if_exists="replace" if options.overwrite else if_exists,
            skip_existing=options.skip_existing,
            regular_file_only=True,
            keep_dates=options.keep_dates,
            sidecars=sidecars,
        )
        source = Source(input_path, read_options)
        return Job(
            source, self.steps, destination, video_options=video_options, dry_run=options.dry_run
        )

    def check_usage(self) -> None:
        """Raise an error for anything that would make every file fail in the same way."""
        self._check_options()
        self.check_steps()

    def check_steps(self) -> None:
        """Raise an error if the output format, or a file or device of a step, is invalid."""
        if self.write_options.filter_format(for_clip=False).format:
            self.write_options.select_format("")
        for step in self.steps:
            with about(step.name) if len(self.steps) > 1 else nullcontext():
                self._check_step(step)
        if any(step.tone_from for step in self.steps) and not self.options.scheduler:
            analyse_tone_references([step.load_images(self.read_options) for step in self.steps])

    def _check_options(self) -> None:
        options = self.options
        if not options.out_dir and (options.skip_existing or not options.dry_run):
            raise UsageError("--out-dir is required")
        if options.overwrite and options.skip_existing:
            raise UsageError("use --overwrite or --skip-existing, not both")
        if options.dry_run and options.scheduler:
            raise UsageError("--dry-run runs on this machine, so omit --scheduler")
        if self.video_options.sequence and (self.video_options.is_trimmed or options.scheduler):
            raise UsageError(
                "--sequence with --out-dir takes no --start, --duration or --scheduler"
            )

    def _check_step(self, step: Step) -> None:
        declaration = step.plugin.declaration
        for option in declaration.options:
            if option.name in step.sinks:
                raise UsageError(f"{option.flag} names one file, so it cannot be used in a batch")
        if STDIO_PATH in step.files.values():
            raise UsageError("a batch cannot read an image from standard input")
        step.load_images(self.read_options)
        # A trial run detects invalid weights or devices, and exports a user's weights once for all
        # workers. It is not possible for raw files, whose sensor determines the weights.
        is_trial_possible = not (self.options.scheduler or step.files or step.plugin.reads_raw)
        if is_trial_possible and step.options.keys() & {"weights", "device"}:
            image = np.full((16, 16, 3), 0.05, np.float32)
            arguments = [convert_to_argument(image, parameter) for parameter in declaration.data]
            step.plugin.apply_to_arrays(arguments, step.options, "float")
