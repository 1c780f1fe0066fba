"""The contract between lle and its plugins.

A method is one typed function. Positional parameters are its data and keyword-only parameters its
options; the signature and the docstring define the command, its help and its manual page. With
`analysed`, the function only analyses the image, and returns a `Rendering`.
"""

import inspect
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import KW_ONLY, dataclass, field
from functools import partial, wraps
from typing import TYPE_CHECKING, Annotated, Any, Concatenate, Literal, cast

import numpy as np
import pluggy

from lle_cli.annotations import Kind, Option, check_option_value
from lle_cli.arrays.frame import Capture, Frame
from lle_cli.arrays.gain import Gain
from lle_cli.arrays.rendering import Local, Place, Pointwise, Rendering, State, Table, Unblended
from lle_cli.arrays.samples import Floats, Samples, check_scale, to_depth, to_float
from lle_cli.errors import DataError, Undefined, UsageError, about
from lle_cli.mosaic import Mosaic

if TYPE_CHECKING:
    from lle_cli.networks import Device, Network

__all__ = [
    "API",
    "Capture",
    "DataError",
    "Floats",
    "Frame",
    "Gain",
    "Illumination",
    "Image",
    "Kind",
    "Local",
    "MapSink",
    "Method",
    "Option",
    "Place",
    "Pointwise",
    "Raw",
    "Rendering",
    "State",
    "Table",
    "Temporal",
    "Unblended",
    "Undefined",
    "UsageError",
    "accepts_arrays",
    "analysed",
    "framewise",
    "hookimpl",
    "track_progress",
]

API = 1


hookimpl = pluggy.HookimplMarker("lle")


Image = Annotated[Floats, Kind.IMAGE]
"""Samples with the sRGB curve, 0 for black and 1 for white: (H, W) if grey, else (H, W, 3)."""

Raw = Annotated[Mosaic, Kind.IMAGE]
"""Annotates a parameter that takes the sensor data of a camera raw file instead of an `Image`."""

Illumination = Annotated[Floats, Kind.MAP]
"""A per-pixel illumination estimate: (H, W) or (H, W, 3)."""

MapSink = Annotated[Callable[[Floats], object], Kind.SINK]
"""A callback for an additional output with any number of channels. As an option, it names a file.
"""

Temporal = Callable[[Frame, Any], tuple[Frame, Any]]
"""Maps each frame of a shot and its smoothed state to the frame and the state to render."""


@dataclass(frozen=True)
class Method:
    """The return value of a plugin's `lle_method` hook."""

    function: Callable[..., Any]
    _: KW_ONLY
    api: int
    """The version of this contract that the plugin was written for."""
    pointwise: bool = False
    """Whether each output pixel depends only on its input pixel, so the host may pass strips."""
    network: Network | None = None
    """The method's network. Setting it also makes the method available to `lle train`."""
    labels: Callable[[Mapping[str, Any]], Mapping[str, str]] | None = None
    """Maps a score's options to the labels that every report shows, such as the model's name."""
    better: Literal["higher", "lower"] | None = None
    """For a score, which values are better. A table sets the best one in bold."""
    decimals: int | None = None
    """For a score, the number of decimal places that papers usually report."""
    check_options: Mapping[str, Any] = field(default_factory=dict)
    """Options that make a slow method fast enough for `lle plugins --check`."""
    on_gpu: Callable[[Device], bool] | None = None
    """For a method with its own runtime, returns whether a `--device` value selects a GPU."""
    graph: str | None = None
    """For `lle export` and `load_module`, if the method is more than its module's `forward`.

    It names, as "package.module:name", a function that takes the `Net` and any of the method's
    options, and returns a `networks.whole.Graph`.
    """
    temporal: Callable[[Mapping[str, Any]], Temporal] | None = None
    """For an `analysed` method, takes all of its options and returns the filter for one shot.

    The filter gets only the rendering's `window`, and no frame whose state is the identity.
    """


def accepts_arrays[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Let Python callers pass uint8, uint16 or any float arrays to the method `function`.

    The method gets float32. An image result has the dtype of the first argument, and a map is
    float32. An invalid array raises `DataError`, and an out-of-range option `UsageError`. Calls
    from the host and from other methods skip these checks.
    """

    @wraps(function)
    def method(*data: P.args, **options: P.kwargs) -> R:
        arrays = (a for a in (*data, *options.values()) if isinstance(a, np.ndarray))
        if _are_arrays_checked.get() and all(array.dtype == np.float32 for array in arrays):
            return function(*data, **options)
        signature = inspect.signature(function, eval_str=True)
        call = signature.bind(*data, **options)
        first_argument = next(iter(call.arguments.values()))
        for name, value in call.arguments.items():
            if (parameter := signature.parameters[name]).kind is parameter.KEYWORD_ONLY:
                check_option_value(name, parameter.annotation, value)
        _convert_arguments(call)
        with arrays_checked():
            result = function(*call.args, **call.kwargs)
        if signature.return_annotation == Image and isinstance(first_argument, np.ndarray):
            return cast(R, _convert_to_dtype(cast(Floats, result), first_argument.dtype))
        return result

    return method


def analysed[**P](
    analyse: Callable[Concatenate[Frame, P], Rendering[Any]],
) -> Callable[Concatenate[Image, P], Image]:
    """Return an image-to-image method for `analyse`, which maps a `Frame` to a `Rendering`.

    A direct call analyses and renders, and accepts what `accepts_arrays` does. The host runs the
    two phases separately, so that it can tile and fuse renderings, and report and blend states.
    """
    public_method = _wrap_frame_function(analyse, lambda rendering, frame: rendering.apply(frame))
    ANALYSES[public_method] = analyse
    return public_method


def framewise[**P](
    transform: Callable[Concatenate[Frame, P], Frame],
) -> Callable[Concatenate[Image, P], Image]:
    """Return an image-to-image method for `transform`, which takes and returns a `Frame`.

    The host then stores neither the input nor the result as floats. From Python, the method takes
    and returns arrays, as with `accepts_arrays`.
    """
    public_method = _wrap_frame_function(transform, lambda result, frame: result)
    FRAME_TRANSFORMS[public_method] = transform
    return public_method


def _wrap_frame_function[**P, R](
    function: Callable[Concatenate[Frame, P], R], get_result: Callable[[R, Frame], Frame]
) -> Callable[Concatenate[Image, P], Image]:
    """Return `function` as a method on arrays. `get_result` takes its return value and input."""
    signature = inspect.signature(function, eval_str=True)
    first_parameter, *other_parameters = signature.parameters.values()

    @wraps(function)
    def method(*data: Any, **options: Any) -> Floats:
        frame = Frame.of(data[0] if data else options.pop(first_parameter.name))
        result = get_result(function(frame, *data[1:], **options), frame)
        return (
            frame.floats().copy()
            if result is frame
            else np.require(result.at_depth("float"), requirements="W")
        )

    vars(method)["__signature__"] = signature.replace(
        parameters=[first_parameter.replace(annotation=Image), *other_parameters],
        return_annotation=Image,
    )
    return accepts_arrays(method)


def track_progress[T](items: Iterable[T], description: str) -> Iterable[T]:
    """Iterate over `items`, with a progress bar if standard error is a terminal."""
    from lle_cli.system.progress import tqdm

    # A batch sets the variable for its workers, whose bars would overwrite its own.
    is_hidden = True if os.environ.get("TQDM_DISABLE") else None
    return tqdm(items, description, leave=False, disable=is_hidden)


FRAME_TRANSFORMS: dict[Callable[..., Any], Callable[..., Frame]] = {}
"""The function behind each `framewise` method."""
ANALYSES: dict[Callable[..., Any], Callable[..., Rendering[Any]]] = {}
"""The `analyse` function of each `analysed` method. `wraps` would copy an attribute instead."""

_are_arrays_checked = ContextVar("checked", default=False)


@contextmanager
def arrays_checked() -> Iterator[None]:
    """Make `accepts_arrays` skip its checks for float32 arrays within this context."""
    token = _are_arrays_checked.set(True)
    try:
        yield
    finally:
        _are_arrays_checked.reset(token)


def _convert_arguments(call: inspect.BoundArguments) -> None:
    is_score = call.signature.return_annotation is float
    sizes = {}
    for name, value in call.arguments.items():
        annotation = call.signature.parameters[name].annotation
        if value is None and annotation in (Image | None, Illumination | None):
            continue
        if annotation in (Image, Illumination, Image | None, Illumination | None):
            by_product = is_score and annotation == Illumination
            call.arguments[name] = _convert_to_floats(name, value, by_product=by_product)
            sizes[name] = value.shape[:2]
        elif annotation == Iterable[Image]:
            call.arguments[name] = map(partial(_convert_to_floats, name), value)
        elif annotation == Raw and not isinstance(value, Mosaic):
            raise DataError(f"{name}: expected the Mosaic of a camera raw file")
    if len(set(sizes.values())) > 1:
        raise DataError(f"expected the same rows and columns in each of {sizes}")


def _convert_to_floats(name: str, array: object, *, by_product: bool = False) -> Floats:
    """Validate the argument `name`, and return it as float32.

    A `by_product` is the input of a `MapSink`, which may have any channel count and scale.
    """
    with about(name):
        if not isinstance(array, np.ndarray):
            raise DataError(f"is a {type(array).__name__}; expected a NumPy array")
        if array.dtype.kind != "f" and array.dtype not in (np.uint8, np.uint16):
            raise DataError(f"holds {array.dtype}; expected uint8, uint16 or floats")
        has_valid_shape = array.shape[2:] in ((), (3,)) or (by_product and array.ndim == 3)
        if array.ndim < 2 or not array.size or not has_valid_shape:
            raise DataError(f"has shape {array.shape}; expected (H, W) or (H, W, 3), with no alpha")
        if array.dtype.kind != "f":
            return to_float(array)
        floats = np.ascontiguousarray(array, np.float32)
        if not by_product:
            check_scale(floats)
        return floats


def _convert_to_dtype(image: Floats, dtype: np.dtype[Any]) -> Samples:
    if dtype.kind == "f":
        return image.astype(dtype, copy=False)
    return to_depth(image, "8" if dtype == np.uint8 else "16")
