"""Load one plugin and call it, so that every error names the plugin that caused it."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache, partial
from importlib.metadata import EntryPoint
from typing import Any

import numpy as np

from lle_cli.api import (
    ANALYSES,
    API,
    FRAME_TRANSFORMS,
    Frame,
    Gain,
    Kind,
    Method,
    Rendering,
    State,
    arrays_checked,
)
from lle_cli.arrays.samples import Depth, Floats, Samples
from lle_cli.errors import DataError, LleError, PluginError
from lle_cli.mosaic import Mosaic
from lle_cli.plugins.declaration import Declaration, read_declaration
from lle_cli.plugins.discovery import get_plugin_registry
from lle_cli.plugins.stages import Stage, get_stage
from lle_cli.system.entry_points import (
    describe_distribution,
    describe_plugin,
    wrap_plugin_errors,
)
from lle_cli.system.hooks import call_hook
from lle_cli.system.prints import redirect_stdout_to_stderr


@dataclass(frozen=True)
class Plugin:
    name: str
    entry_point: EntryPoint
    method: Method
    declaration: Declaration

    @property
    def stage(self) -> Stage:
        return get_stage(self.name)

    @property
    def reads_raw(self) -> bool:
        return any(parameter.type is Mosaic for parameter in self.declaration.data)

    def on_gpu(self, options: Mapping[str, Any]) -> bool:
        """Whether it will use a GPU with these options, which limits the workers of a batch."""
        from lle_cli.networks import resolve_device

        device = options.get("device", "auto").lower()
        if self.method.on_gpu:
            return self.method.on_gpu(device)
        return self.method.network is not None and resolve_device(device) == "cuda"

    @property
    def is_analysed(self) -> bool:
        return self.method.function in ANALYSES

    @contextmanager
    def guard_call(self) -> Iterator[None]:
        """Redirect the plugin's prints to standard error, and name the plugin in its errors."""
        with redirect_stdout_to_stderr(), wrap_plugin_errors(self.entry_point):
            yield

    def call_method(self, *data: Any, **options: Any) -> Any:
        with self.guard_call(), arrays_checked():
            return self.method.function(*data, **options)

    def analyse(self, frame: Frame, options: Mapping[str, Any]) -> Rendering[Any]:
        """The first half of a method that `analyses`. What it goes on to render is checked."""
        with self.guard_call(), arrays_checked():
            rendering = ANALYSES[self.method.function](frame, **options)
        if not (isinstance(rendering, Rendering) and isinstance(rendering.state, State)):
            raise PluginError(
                f"{describe_plugin(self.entry_point)} returned no Rendering with a State"
            )
        validated = partial(partial, self._call_and_validate)
        if not isinstance(rendering, Gain):
            return replace(rendering, render=validated(rendering.render))
        if prefilter := rendering.prefilter:
            prefilter = replace(prefilter, render=validated(prefilter.render))
        render = validated(rendering.render, adds_gain=True)
        return replace(rendering, render=render, prefilter=prefilter)

    def transform_frames(self, data: Sequence[Frame | Mosaic], options: Mapping[str, Any]) -> Frame:
        """Apply a method that is not analysed to `data`. A pointwise one is evaluated lazily."""
        function = partial(self._call_and_validate, partial(self.method.function, **options))
        frames = [item for item in data if isinstance(item, Frame)]
        if transform := FRAME_TRANSFORMS.get(self.method.function):
            with self.guard_call(), arrays_checked():
                result = transform(*frames, **options)
                if not isinstance(result, Frame) or result.shape != frames[0].shape:
                    raise PluginError(
                        f"{describe_plugin(self.entry_point)} returned no Frame of shape "
                        f"{frames[0].shape}"
                    )
            guarded = result.with_context(self._guard_rendering)
            return guarded.map(partial(self._call_and_validate, np.asarray))
        has_array_option = any(isinstance(value, np.ndarray) for value in options.values())
        if self.method.pointwise and not (self.reads_raw or has_array_option):
            return Frame.combine_frames(function, *frames)
        return Frame.of(function(*([frame.floats() for frame in frames] or data)))

    def apply_to_arrays(
        self, data: Sequence[Any], options: Mapping[str, Any], depth: Depth
    ) -> Samples:
        """Return the method's result at `depth`. `data` are arrays of any depth, or a mosaic."""
        frames = data if self.reads_raw else [Frame.of(samples) for samples in data]
        with self.guard_call():
            if self.is_analysed:
                return self.analyse(frames[0], options).apply(frames[0], depth).at_depth(depth)
            return self.transform_frames(frames, options).at_depth(depth)

    @contextmanager
    def _guard_rendering(self) -> Iterator[None]:
        """Name the plugin and its method in errors, which may be raised within a later step.

        This runs on worker threads, so the caller must redirect standard output.
        """
        try:
            with wrap_plugin_errors(self.entry_point), arrays_checked():
                yield
        except LleError as error:
            error.method = self.name
            raise

    def _call_and_validate(
        self, function: Callable[..., Floats], first: Any, *others: Any, adds_gain: bool = False
    ) -> Floats:
        """Call `function`, and check that its result is finite and has the expected shape."""
        with self._guard_rendering():
            result = function(first, *others)
            shape = (*first.shape[:2], math.prod(first.shape[2:]) + 1) if adds_gain else first.shape
            self._check_shape(result, shape)
            result = np.asarray(result, np.float32)
            if not np.isfinite(result).all():
                raise DataError(
                    f"{describe_distribution(self.entry_point)} returned values that are not finite"
                )
        return result

    def _check_shape(self, result: object, input_shape: tuple[int, ...]) -> None:
        valid_shapes = (
            [input_shape]
            if self.stage.output_kind is Kind.IMAGE
            else [input_shape[:2], (*input_shape[:2], 3)]
        )
        if not isinstance(result, np.ndarray):
            actual = type(result).__name__
        elif result.dtype.kind != "f" or result.shape not in valid_shapes:
            actual = f"{result.dtype} of shape {result.shape}"
        else:
            return
        expected = " or ".join(map(str, valid_shapes))
        raise PluginError(
            f"{describe_plugin(self.entry_point)} returned {actual}; "
            f"expected floats of shape {expected}"
        )


@cache
def load_plugin(name: str) -> Plugin:
    """Import and validate the plugin for `name`, such as "curve gamma", and no other."""
    entry_point, *conflicting_entries = get_plugin_registry().entries[name]
    if conflicting_entries:
        first, second = map(describe_distribution, (entry_point, conflicting_entries[0]))
        raise PluginError(f"both {first} and {second} define this method; uninstall one")
    plugin = Plugin(name, entry_point, *load_method(entry_point))
    with _name_plugin_in_errors(entry_point):
        _check_signature(plugin.declaration, plugin.stage)
    return plugin


def load_method(entry_point: EntryPoint) -> tuple[Method, Declaration]:
    """Import `entry_point`, and return its method and that method's declaration."""
    with redirect_stdout_to_stderr(), wrap_plugin_errors(entry_point):
        method = call_hook(entry_point.load(), "lle_method")
        with _name_plugin_in_errors(entry_point):
            if not isinstance(method, Method):
                raise PluginError("has no lle_method hook that returns a Method")
            if method.api != API:
                raise PluginError(f"is written for API {method.api}, and this lle has {API}")
            return method, _read_method_declaration(method)


@contextmanager
def _name_plugin_in_errors(entry_point: EntryPoint) -> Iterator[None]:
    # Unlike `about`, this reads the distribution's metadata only after an error.
    try:
        yield
    except PluginError as error:
        raise PluginError(f"{describe_plugin(entry_point)}: {error}") from error


def _read_method_declaration(method: Method) -> Declaration:
    """Return the declaration of `method`, with its network's help for --weights and --device."""
    declaration = read_declaration(method.function)
    default_help = method.network.get_option_help() if method.network else {}
    options = (replace(o, help=o.help or default_help.get(o.name, "")) for o in declaration.options)
    return replace(declaration, options=tuple(options))


def _check_signature(declaration: Declaration, stage: Stage) -> None:
    """Raise `PluginError` if the annotations in `declaration` do not match `stage`."""
    if any(p.type is Mosaic for p in declaration.data) and not stage.is_image_filter:
        raise PluginError("cannot take Raw, which is only for image-to-image stages")
    if not stage.output_kind and any(option.kind for option in declaration.options):
        raise PluginError("cannot have an image as an option in this stage")
    if stage.output_kind and declaration.kinds != stage.kinds:
        type_names = {Kind.IMAGE: "Image", Kind.MAP: "Illumination"}
        inputs = ", ".join(type_names[kind] for kind in stage.input_kinds)
        output = type_names[stage.output_kind]
        raise PluginError(f"must be annotated ({inputs}, *, options) -> {output}")
