"""The Python API of `lle run`, for files, images in memory, frames and torch batches."""

import sys
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, overload

from lle_cli.annotations import Kind, Option, check_option_value
from lle_cli.arrays.foreign import UnpackedImage, is_tensor, unpack_image
from lle_cli.batch.engine import run_batch
from lle_cli.batch.options import BatchOptions
from lle_cli.batch.summary import Summary
from lle_cli.codecs import Picture
from lle_cli.commands.batches import build_batch_request
from lle_cli.errors import DataError, UsageError, about
from lle_cli.files.images import ReadOptions, WriteOptions
from lle_cli.jobs.encoded import run_on_bytes
from lle_cli.jobs.records import Record
from lle_cli.jobs.runner import run_in_memory
from lle_cli.pipeline.executor import execute_steps
from lle_cli.pipeline.parsing import parse_chain
from lle_cli.pipeline.steps import Step
from lle_cli.plugins.declaration import Parameter, RawOptions, build_options, list_options
from lle_cli.video.options import VideoOptions

if TYPE_CHECKING:
    import torch

StrPath = str | PathLike[str]
EncodedImage = bytes | bytearray | memoryview | StrPath
"""The content or the path of an image file."""


def run(
    chain: str, paths: StrPath | Iterable[StrPath], out_dir: StrPath | None = None, **options: Any
) -> Summary:
    """Run `chain` on the files and directories in `paths`, as `lle run` does.

    `options` are the long options of that command, such as `skip_existing=True`. The summary's
    `records` have the fields that `--json` prints. With `dry_run=True`, no file is written.
    """
    valid_options = list_options(BatchOptions, WriteOptions, ReadOptions, VideoOptions)
    _check_option_names("run", options, valid_options)
    steps, raw_options = _parse_chain_with_options(chain, options)
    if out_dir is not None:
        raw_options["out_dir"] = _to_path(out_dir)
    input_paths = map(_to_path, [paths] if isinstance(paths, str | PathLike) else paths)
    records: list[Record] = []
    summary = run_batch(build_batch_request(steps, raw_options), input_paths, records.append)
    return replace(summary, records=records)


def _to_path(path: StrPath) -> Path:
    if path == "":
        raise UsageError("a path is empty; the current directory is '.'")
    return Path(path)


@overload
def apply(chain: str, image: EncodedImage, **options: Any) -> bytes: ...
@overload
def apply(chain: str, image: list[Any], **options: Any) -> list[Any]: ...
@overload
def apply[T](chain: str, image: T, **options: Any) -> T: ...
def apply(chain: str, image: Any, **options: Any) -> Any:
    """Run `chain` on an image, and return the result in the same form. No file is written.

    Parameters
    ----------
    chain
        Stages joined by |, as for `lle run`.
    image
        The content or the path of an image file, for which the result is the content of a file
        with its metadata. Or an array of shape (H, W) or (H, W, C), a Pillow image, or a torch
        tensor of shape (C, H, W) or (N, C, H, W): grey or RGB with optional alpha, as uint8,
        uint16, or floats with white at 1. The result has the same dtype and alpha, but a map is
        float32 without alpha. A Pillow image is returned with its EXIF orientation applied, and its
        `save` writes its ICC profile. A list or tuple of images gives a list of results.
    options
        For files only: the input and output options of `lle run`, such as `format="webp"`.
    """
    _check_option_names("apply", options, list_options(ReadOptions, WriteOptions))
    steps, raw_options = _parse_chain_with_options(chain, options)
    read_options = build_options(ReadOptions, raw_options)
    write_options = build_options(WriteOptions, raw_options)
    steps = [step.load_images(read_options) for step in steps]

    def process_item(item: Any, name: str) -> Any:
        if isinstance(item, list | tuple) or (is_tensor(item) and item.ndim == 4 and len(item)):
            results = [process_item(part, f"{name}[{index}]") for index, part in enumerate(item)]
            return sys.modules["torch"].stack(results) if is_tensor(item) else results
        if isinstance(item, str | PathLike):
            path = _to_path(item)
            with about(path):
                item, name = path.read_bytes(), str(path)
        if isinstance(item, bytes | bytearray | memoryview):
            return run_on_bytes(steps, bytes(item), name, read_options, write_options)
        with about(name):
            if any(value is not None for value in options.values()):
                raise UsageError(f"is decoded, but {', '.join(options)} can apply only to a file")
            _reject_raw_chain(steps)
            samples, alpha, pack_result = unpack_image(item, returns_map=_returns_map(steps))
            return pack_result(run_in_memory(steps, Picture(samples, alpha), name)[0].samples)

    return process_item(image, "image")


def process_frames[T](
    chain: str, frames: Iterable[T], *, frame_rate: float, bgr: bool = False
) -> Iterator[T]:
    """Yield the result of `chain` for each of `frames`, which are processed as one clip.

    Exposure is smoothed over each shot, and `enhance` denoises over time. `frames` is consumed
    lazily: the first result of a shot is delayed by one frame, and a fade-in until it ends.

    Parameters
    ----------
    chain
        Stages joined by |, as for `lle run`.
    frames
        Arrays, Pillow images or (C, H, W) tensors of one shape, as for `apply`. Each is copied, so
        the caller may reuse its buffer.
    frame_rate
        Frames per second, which sets the time constants of the smoothing.
    bgr
        Whether the frames and the results have OpenCV's channel order instead of RGB.
    """
    check_option_value("frame_rate", Annotated[float, Option(at_least=0.001)], frame_rate or 0)
    steps = [step.load_images(ReadOptions()) for step in parse_chain(chain).steps]
    _reject_raw_chain(steps)
    pending: deque[UnpackedImage] = deque()

    def read_frames() -> Iterator[Picture]:
        first_layout = None
        for index, frame in enumerate(frames):
            with about(f"frames[{index}]"):
                image = unpack_image(frame, returns_map=_returns_map(steps), bgr=bgr, copy=True)
                layout = f"{image.samples.dtype} of shape {image.samples.shape}"
                if layout != (first_layout := first_layout or layout):
                    raise DataError(f"is {layout}, but the first frame is {first_layout}")
            pending.append(image)
            yield Picture(image.samples, image.alpha)

    results = execute_steps(steps, read_frames(), frame_rate=frame_rate)
    # A copy, because a temporal filter may still hold the array that the caller draws on.
    return (pending.popleft().pack_result(result.image.samples.copy()) for result in results)


def load_module(chain: str) -> torch.nn.Module:
    """Return a `chain` of networks, such as "enhance -s 1.2", as a differentiable module.

    The module maps float batches of N × 3 × H × W from 0 to 1 to the same. It is created on the
    CPU, in evaluation mode and with frozen weights; `to` and `requires_grad_` change that.
    """
    import torch

    from lle_cli.networks.method_module import MethodModule, list_graph_options
    from lle_cli.networks.weights import load_net

    modules = []
    for step in parse_chain(chain).steps:
        plugin, method = step.plugin, step.plugin.method
        with about(step.name), plugin.guard_call():
            if not (network := method.network) or plugin.reads_raw:
                raise UsageError("has no network of its own for RGB images; use apply")
            if step.tone_from:
                raise UsageError("--tone-from does not apply to a module")
            option_names = list_graph_options(method.graph)
            if ignored_names := step.options.keys() - {"weights", *option_names}:
                raise UsageError(f"the option {min(ignored_names)} does not apply to a module")
            values = {option.name: option.default for option in plugin.declaration.options}
            values |= step.options
            net, _ = load_net(
                network.import_net_class(), network.name, network.locate(values["weights"])
            )
            graph_options = {name: values[name] for name in option_names}
            modules.append(MethodModule(network, net, method.graph, graph_options))
    return torch.nn.Sequential(*modules).eval().requires_grad_(False)


def _check_option_names(
    function_name: str, options: RawOptions, valid_options: Iterable[Parameter]
) -> None:
    valid_names = {option.name for option in valid_options} - {"files_from", "json", "watch"}
    if unknown_names := options.keys() - valid_names:
        raise TypeError(f"{function_name}() has no option {min(unknown_names)!r}")


def _parse_chain_with_options(chain: str, options: RawOptions) -> tuple[list[Step], dict[str, Any]]:
    """Return the steps of `chain`, and its I/O options updated with the non-None `options`."""
    steps, io_options = parse_chain(chain)
    return steps, {**io_options, **{k: v for k, v in options.items() if v is not None}}


def _reject_raw_chain(steps: Sequence[Step]) -> None:
    if steps[0].plugin.reads_raw:
        raise DataError(f"{steps[0].name} needs a camera raw file, not an array")


def _returns_map(steps: Sequence[Step]) -> bool:
    return steps[-1].plugin.stage.output_kind is Kind.MAP
