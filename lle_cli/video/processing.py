"""Execute steps on every frame of a clip, between a decoding thread and an encoding thread."""

import shutil
import sys
from collections import deque
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import BinaryIO, NamedTuple

from lle_cli.api import Frame, Kind, State
from lle_cli.arrays.samples import depth_of
from lle_cli.codecs import Picture
from lle_cli.errors import DataError, UsageError, about, escape_controls
from lle_cli.files.images import WriteOptions
from lle_cli.files.omissions import check_omissions
from lle_cli.pipeline.executor import Result, execute_steps
from lle_cli.pipeline.steps import Step
from lle_cli.system import posix
from lle_cli.system.atomic import IfExists
from lle_cli.system.progress import tqdm
from lle_cli.video.clip import Clip, ClipFrame
from lle_cli.video.options import VideoOptions
from lle_cli.video.outputs import Output, Writer
from lle_cli.video.threads import read_ahead, read_newest, write_behind


@dataclass(frozen=True)
class ClipTask:
    """An open clip, the steps to apply to it, and its output."""

    clip: Clip
    secondary_clips: Mapping[str, Clip]
    """The first step's other inputs that are clips, by parameter name."""
    steps: Sequence[Step]
    output_path: str
    write_options: WriteOptions
    video_options: VideoOptions

    @property
    def produces_maps(self) -> bool:
        return self.steps[-1].plugin.stage.output_kind is Kind.MAP


class ClipOutcome(NamedTuple):
    is_changed: bool
    is_copy: bool
    """Whether the output is a byte-for-byte copy of the input."""
    states: list[State | None]
    """The states of the first frame that changed, or else of the last frame."""
    omissions: list[str]


def write_clip(
    task: ClipTask,
    source_paths: Sequence[str],
    *,
    if_exists: IfExists,
    modified_ns: int | None,
    show_progress: bool,
) -> ClipOutcome:
    """Write the result of every frame. `source_paths` are all input files, the clip's first."""
    clip, produces_maps = task.clip, task.produces_maps
    posix.limit_malloc_arenas()
    output = _select_output(task)
    with output.open_file(source_paths, if_exists, modified_ns) as file:
        with ExitStack() as exit_stack:
            results = _execute_frames(task, output, exit_stack)
            first_result, _ = first = next(results)
            writer = output.create_writer(
                file, clip, first_result.image, exit_stack, produces_maps=produces_maps
            )
            for note in clip.tracks.notes if clip.tracks and not produces_maps else ():
                print(escape_controls(f"lle: {clip.name}: {note}"), file=sys.stderr)

            def check_output() -> list[str]:
                with about(clip.name):
                    omissions = (
                        clip.omissions if produces_maps else output.list_omissions(clip, writer)
                    )
                    return check_omissions(omissions, source_paths[0], task.output_path)

            is_hidden = None if show_progress and file.seekable() else True
            progress_bar = tqdm(
                total=clip.frame_count, unit="frame", leave=False, disable=is_hidden
            )
            is_changed = False
            with progress_bar, write_behind() as submit_job:
                for result, frame in chain([first], results):
                    if not is_changed:
                        states = result.states
                        is_changed = _is_changed(result, frame)
                        if is_changed:  # A copy is now impossible, so fail before encoding.
                            check_output()
                    submit_job(partial(_write_frame, output, writer, file, clip, result, frame))
                    progress_bar.update()
            with about(output.display_name):
                writer.finish_output()
        if is_copy := not is_changed and file.seekable() and _can_copy(task, output):
            _overwrite_with_source(file, source_paths[0])
        omissions = [] if is_copy else check_output()
    return ClipOutcome(is_changed, is_copy, states, omissions)


def analyse_clip(task: ClipTask) -> ClipOutcome:
    """Predict the outcome of `write_clip`, processing frames only until one changes."""
    clip, output = task.clip, _select_output(task)
    if clip.tracks:
        clip.tracks.discard_packets()
    with ExitStack() as exit_stack:
        for result, frame in _execute_frames(task, output, exit_stack):
            if _is_changed(result, frame):
                return ClipOutcome(True, False, result.states, clip.omissions)
    return ClipOutcome(False, _can_copy(task, output), result.states, clip.omissions)


def _select_output(task: ClipTask) -> Output:
    if any(step.sinks for step in task.steps):
        raise UsageError(
            "options such as --map-out write one image, so they are not valid for a clip"
        )
    if task.video_options.realtime and task.secondary_clips:
        raise UsageError("--realtime cannot keep two input clips in step; use lle run")
    codec, produces_maps = task.video_options.codec, task.produces_maps
    return Output.from_options(
        task.output_path, task.write_options, codec, task.clip, produces_maps=produces_maps
    )


def _execute_frames(
    task: ClipTask, output: Output, exit_stack: ExitStack
) -> Iterator[tuple[Result, ClipFrame]]:
    """Yield each result with its input frame. Raise `DataError` if the clip has no frames."""
    in_flight: deque[ClipFrame] = deque()

    def decode_frames(clip: Clip) -> Iterator[ClipFrame]:
        with about(clip.name):
            frames = (
                _drop_late_frames(clip) if task.video_options.realtime else read_ahead(clip.frames)
            )
            yield from exit_stack.enter_context(closing(frames))

    def generate_images() -> Iterator[Picture]:
        for frame in decode_frames(task.clip):
            in_flight.append(frame)
            yield frame.image

    secondary_images = {}
    for name, clip in task.secondary_clips.items():
        secondary_images[name] = (frame.image for frame in decode_frames(clip))
        if clip.tracks:
            clip.tracks.discard_packets()
    first_step, *later_steps = task.steps
    steps = [replace(first_step, images={**first_step.images, **secondary_images}), *later_steps]
    is_empty = True
    video_format = task.clip.video_format
    defer_gain = (
        bool(output.container and video_format and video_format.bits == 8)
        and output.select_depth("8") == "8"
    )
    rate = float(task.clip.rate)
    for result in execute_steps(
        steps, generate_images(), output.select_depth, rate, defer_gain=defer_gain
    ):
        is_empty = False
        yield result, in_flight.popleft()
    for name, remaining_images in secondary_images.items():
        if next(remaining_images, None):
            secondary_name = task.secondary_clips[name].name
            raise DataError(f"{secondary_name}: has more frames than {task.clip.name}")
    if is_empty:
        span = " in the range of --start and --duration" if task.video_options.is_trimmed else ""
        raise DataError(f"{task.clip.name}: has no frames{span}")


def _drop_late_frames(clip: Clip) -> Generator[ClipFrame]:
    """Yield the newest frame of `clip` each time, and record the others as an omission."""
    frame_count = processed_count = 0
    with closing(read_newest(enumerate(clip.frames, 1))) as numbered_frames:
        for frame_count, frame in numbered_frames:  # noqa: B007
            processed_count += 1
            yield frame
    if dropped_count := frame_count - processed_count:
        clip.omissions.append(
            f"{dropped_count} of its {frame_count} frames, to keep up with the stream"
        )


def _is_changed(result: Result, frame: ClipFrame) -> bool:
    return bool(result.deferred_gain) or result.image.samples is not frame.image.samples


def _write_frame(
    output: Output, writer: Writer, file: BinaryIO, clip: Clip, result: Result, frame: ClipFrame
) -> None:
    image = result.image
    if gain := result.deferred_gain:
        from lle_cli.video.planes import apply_gain_to_planes

        assert clip.video_format
        if frame.yuv_frame and (
            yuv_frame := apply_gain_to_planes(gain, frame.yuv_frame, clip.video_format)
        ):
            frame = frame._replace(
                yuv_frame=yuv_frame
            )  # The writer takes it for an unchanged image.
        else:
            depth = depth_of(image.samples)
            image = replace(
                image, samples=gain.apply(Frame.of(image.samples), depth).at_depth(depth)
            )
    with about(output.display_name):
        writer.write(image, frame)
        file.flush()


def _can_copy(task: ClipTask, output: Output) -> bool:
    """Return whether the input file itself satisfies the options, if no frame has changed."""
    options, path = task.video_options, Path(task.clip.name)
    is_default = task.write_options == WriteOptions(format=task.write_options.format)
    if options.is_trimmed or options.codec or not is_default:
        return False
    return bool(task.clip.tracks) and path.suffix[1:].lower() == output.container and path.is_file()


def _overwrite_with_source(file: BinaryIO, source_path: str) -> None:
    """Replace the content of `file` with that of `source_path`, which avoids a lossy re-encode."""
    file.seek(0)
    file.truncate()
    with Path(source_path).open("rb") as source_file:
        shutil.copyfileobj(source_file, file)
