"""Open the inputs of a job. The first bytes of each determine whether it is an image or a clip."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from itertools import repeat
from pathlib import Path
from typing import NamedTuple

from lle_cli.api import Kind
from lle_cli.codecs import Picture, containers
from lle_cli.errors import DataError, about
from lle_cli.files import concatenated
from lle_cli.files.directories import has_mjpeg_extension
from lle_cli.files.images import ReadOptions
from lle_cli.files.reader import PeekableReader
from lle_cli.files.streams import EMPTY_INPUT_MESSAGE, STDIO_PATH, get_input_name
from lle_cli.jobs.job import Destination, Job
from lle_cli.pipeline.steps import Step
from lle_cli.video.clip import Clip
from lle_cli.video.options import VideoOptions


class JobInputs(NamedTuple):
    source: Picture | Clip
    steps: list[Step]
    """The job's steps, with the images that their options name loaded."""
    secondary_clips: Mapping[str, Clip]
    """The first step's other inputs that are clips, by parameter name."""


def open_inputs(job: Job[Destination], exit_stack: ExitStack) -> JobInputs:
    """Decode the images of `job` and open its clips, which stay open until `exit_stack` closes."""
    first_step, *later_steps = (step.load_tone_reference(job.source.options) for step in job.steps)
    main_name = first_step.plugin.declaration.data[0].name
    paths = {main_name: job.source.path}
    paths |= {
        name: path for name, path in first_step.files.items() if name not in first_step.images
    }
    # Standard input last, so that files are decoded while the previous stage is still running.
    inputs = {
        name: _open_source(job, exit_stack)
        if name == main_name
        else _open_secondary_input(job, name, exit_stack)
        for name in sorted(paths, key=lambda name: paths[name] == STDIO_PATH)
    }
    source = inputs.pop(main_name)
    clips = {name: item for name, item in inputs.items() if isinstance(item, Clip)}
    images = {name: repeat(item) for name, item in inputs.items() if isinstance(item, Picture)}
    if isinstance(source, Picture):
        if clip := next(iter(clips.values()), None):
            raise DataError(
                f"{clip.name} is a clip, but {get_input_name(job.source.path)} is one image"
            )
        job.video_options.reject_clip_options()
    steps = [
        replace(first_step, images={**first_step.images, **images}),
        *(step if step.images else step.load_images(job.source.options) for step in later_steps),
    ]
    return JobInputs(source, steps, clips)


def _open_source(job: Job[Destination], exit_stack: ExitStack) -> Picture | Clip:
    source, plugin = job.source, job.steps[0].plugin
    if source.image:
        return source.image
    if source.frame_paths:
        from lle_cli.video.sources import open_sequence

        return open_sequence(
            source.path, source.frame_paths, source.options, job.video_options, raw=plugin.reads_raw
        )
    is_map = plugin.stage.input_kinds[0] is Kind.MAP
    return _open_path(
        source.path, source.options, job.video_options, exit_stack, plugin.reads_raw, is_map
    )


def _open_secondary_input(
    job: Job[Destination], name: str, exit_stack: ExitStack
) -> Picture | Clip:
    """Open the file for the parameter `name` of the first step. --page does not apply to it."""
    step, video_options = job.steps[0], job.video_options
    is_map = any(p.name == name and p.kind is Kind.MAP for p in step.list_image_parameters())
    if is_map:  # The stage that produced the maps has already applied --start and --duration.
        video_options = replace(video_options, start=None, duration=None)
    read_options = replace(job.source.options, page=None)
    return _open_path(step.files[name], read_options, video_options, exit_stack, False, is_map)


def _open_path(
    path: str,
    read_options: ReadOptions,
    video_options: VideoOptions,
    exit_stack: ExitStack,
    raw: bool,
    is_map: bool,
) -> Picture | Clip:
    with about(get_input_name(path)):
        reader = PeekableReader(path)
        exit_stack.callback(reader.file.close)
        if path == STDIO_PATH and not reader.peek_bytes(1):
            raise DataError(EMPTY_INPUT_MESSAGE)
        is_pipe = path == STDIO_PATH or not reader.file.seekable()
        if not raw and read_options.page is None:
            container = containers.detect_container(reader.peek_bytes(containers.SIGNATURE_SIZE))
            # Concatenated images in a regular file are a clip only if they are MJPEG or maps.
            if (
                container
                or has_mjpeg_extension(Path(path))
                or ((is_pipe or is_map) and concatenated.is_image_stream(reader))
            ):
                from lle_cli.video.sources import open_clip

                return open_clip(
                    get_input_name(path), reader, container, read_options, video_options
                )
        return read_options.decode_image(reader.read_all(), raw=raw, is_named_file=not is_pipe)
