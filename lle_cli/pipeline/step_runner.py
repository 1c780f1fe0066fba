"""The three phases of one step on one image: gather the inputs, analyse, and render."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from lle_cli.api import Capture, Frame, Gain, Kind, Rendering, State
from lle_cli.arrays.alpha import extend_box, restore_hidden, visible_box
from lle_cli.arrays.samples import Depth, Floats, depth_of
from lle_cli.codecs import Picture
from lle_cli.codecs.exif import read_capture
from lle_cli.errors import DataError, LleError, about
from lle_cli.files.streams import get_input_name
from lle_cli.pipeline.operands import ChainState, Operand, check_size
from lle_cli.pipeline.steps import Step
from lle_cli.system.prints import redirect_stdout_to_stderr
from lle_cli.tiles import Window

DepthSelector = Callable[[Depth], Depth]
"""Takes the default depth of a result, and returns the depth to render it at."""


class StepCall(NamedTuple):
    """The arguments of one step for one image, and after the analysis its rendering."""

    chain: ChainState
    main_input: Operand
    """The first input, from which a result image takes its alpha and metadata."""
    box: Window | None
    """The bounding box of the visible pixels, if `main_input` has transparent ones."""
    data: list[Frame]
    options: dict[str, Any]
    rendering: Rendering[Any] | None = None


class StepRunner:
    """Runs `steps[index]` on each image of a sequence."""

    def __init__(
        self,
        steps: Sequence[Step],
        index: int,
        select_depth: DepthSelector,
        tone: State | None = None,
    ) -> None:
        """`tone` is the step's state for the image of --tone-from."""
        self._tone = tone
        self.step, self.plugin = steps[index], steps[index].plugin
        self._is_in_chain, self._is_last = len(steps) > 1, index == len(steps) - 1
        self._output_kind = self.plugin.stage.output_kind
        self._select_depth = select_depth
        self._file_images = {name: iter(images) for name, images in self.step.images.items()}
        # A pointwise result stays lazy, unless several later steps would each have to compute it.
        self._materialises_result = (
            self._is_last or _count_reads(steps[index + 1 :], self._output_kind) > 1
        )

    def guard_phase[T, R](self, phase: Callable[[T], R]) -> Callable[[T], R]:
        """Wrap `phase`: redirect its prints to stderr, and in a chain name the step in errors."""

        def wrapper(item: T) -> R:
            try:
                with redirect_stdout_to_stderr():
                    return phase(item)
            except (LleError, MemoryError) as error:
                name = getattr(error, "method", None) or self.step.name
                with about(name) if self._is_in_chain else nullcontext():
                    raise

        return wrapper

    def gather_inputs(self, chain: ChainState) -> StepCall:
        """Collect the step's images, maps and options, cropped to the visible pixels."""
        inputs = {
            parameter.name: self._get_operand(chain, parameter.name, parameter.kind)
            for parameter in self.step.list_image_parameters()
        }
        main_input, *_ = inputs.values()
        for name, operand in list(inputs.items())[1:]:
            input_name = get_input_name(self.step.files.get(name, name))
            check_size(operand.frame.shape, main_input.frame.shape, input_name)
        box = visible_box(main_input.image.alpha)
        frames = {name: operand.extract_visible(box) for name, operand in inputs.items()}

        def store_by_product(name: str, maps: Floats) -> None:
            uncropped = extend_box(maps, box, main_input.frame.shape) if box else maps
            chain.by_products[name] = np.ascontiguousarray(uncropped, np.float32)

        data = [frames.pop(parameter.name) for parameter in self.plugin.declaration.data]
        if self.plugin.is_analysed and (tags := read_capture(main_input.image.metadata.exif)):
            data[0] = replace(data[0], capture=Capture(*tags))
        options = {
            **self.step.options,
            **{name: frame.floats() for name, frame in frames.items()},
            **{name: partial(store_by_product, name) for name in self.step.sinks},
        }
        return StepCall(chain, main_input, box, data, options)

    def analyse_input(self, call: StepCall) -> StepCall:
        return call._replace(rendering=self.analyse_frame(call.data[0], call.options))

    def analyse_frame(self, frame: Frame, options: dict[str, Any]) -> Rendering[Any]:
        rendering = self.plugin.analyse(frame, options)
        if self._tone is None:
            return rendering
        if type(self._tone) is not type(rendering.state):
            raise DataError(
                "the input and the --tone-from image get different kinds of analysis; "
                "choose a reference of the same size"
            )
        with self.plugin.guard_call():
            return replace(rendering, state=rendering.state.adopt_tone(self._tone))

    def defer_or_render(self, call: StepCall) -> ChainState:
        """Leave a plain `Gain` of the unchanged source to the caller, and render anything else."""
        chain, rendering = call.chain, call.rendering
        if (
            not isinstance(rendering, Gain)
            or rendering.prefilter
            or rendering.accelerator
            or rendering.state.is_identity
            or not call.data[0].is_integer
            or call.data[0].get_samples() is not chain.source.samples
        ):
            return self.render_result(call)
        return replace(chain, states=[rendering.state], deferred_gain=rendering)

    def render_result(self, call: StepCall) -> ChainState:
        """Compute the step's result, and return `call.chain` with the result and state added."""
        chain, main_input, box = call.chain, call.main_input, call.box
        is_map = self._output_kind is Kind.MAP
        default_depth = "float" if is_map else depth_of(chain.source.samples)
        depth = self._select_depth(default_depth) if self._is_last else "float"
        if call.rendering:
            frame = call.rendering.apply(call.data[0], depth)
        else:
            mosaic = main_input.image.mosaic
            frame = self.plugin.transform_frames([mosaic] if mosaic else call.data, call.options)

        image = (
            Picture(main_input.image.samples) if is_map else replace(main_input.image, mosaic=None)
        )
        result = Operand(frame, image)
        if self._materialises_result or box:
            samples = frame.at_depth(depth)
            if box and is_map:
                samples = extend_box(samples, box, main_input.frame.shape)
            elif box and image.alpha is not None:
                samples = restore_hidden(samples, box, image.samples, image.alpha)
            result = Operand.from_image(replace(image, samples=samples))
        chain.latest[self._output_kind] = result
        chain.states.append(call.rendering.state if call.rendering else None)
        return chain

    def _get_operand(self, chain: ChainState, name: str, kind: Kind | None) -> Operand:
        if name in self._file_images:
            if (image := next(self._file_images[name], None)) is None:
                raise DataError(
                    f"{get_input_name(self.step.files.get(name, name))}: has too few frames"
                )
            return Operand.from_image(image)
        if self.step.links[name] == "latest":
            return chain.latest[kind]
        # Only the first step can read a mosaic; for later steps, the source is the developed image.
        return chain.latest[Kind.IMAGE] if chain.source.mosaic else Operand.from_image(chain.source)


def _count_reads(later_steps: Sequence[Step], kind: Kind | None) -> int:
    """Return how often `later_steps` read the latest operand of `kind` before one replaces it."""
    read_count = 0
    for step in later_steps:
        read_count += sum(
            parameter.kind is kind and step.links.get(parameter.name) == "latest"
            for parameter in step.list_image_parameters()
        )
        if step.plugin.stage.output_kind is kind:
            break
    return read_count
