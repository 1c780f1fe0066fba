"""The executor's passes over a clip: shot detection, state smoothing and temporal filtering.

The modules that import OpenCV are imported inside functions, to keep it off the path of a photo.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from lle_cli.api import Temporal
from lle_cli.pipeline.operands import ChainState
from lle_cli.pipeline.step_runner import StepCall, StepRunner
from lle_cli.tiles import Window


def attach_transitions(chains: Iterator[ChainState], rate: float) -> Iterator[ChainState]:
    """Set the `transition` of each frame of a clip with `rate` frames per second."""
    from lle_cli.pipeline.shots import ShotDetector

    detector = ShotDetector(rate)
    return (
        replace(chain, transition=detector.classify_frame(chain.source.samples)) for chain in chains
    )


def smooth_states(runner: StepRunner, calls: Iterator[StepCall]) -> Iterator[StepCall]:
    """Set the `rendering` of each call. A shot's first frame and its fade-in are buffered."""
    opening: list[StepCall] = []
    for call in itertools.chain(calls, [None]):
        transition = call and call.chain.transition
        if opening and not (transition and transition.is_fade_in):
            process_call = runner.guard_phase(
                runner.guard_phase(partial(_start_shot, runner))(opening)
            )
            while opening:
                yield process_call(opening.pop(0))
        if call and transition and (transition.is_cut or transition.is_fade_in):
            opening.append(call)
        elif call:
            yield process_call(call)


def _start_shot(runner: StepRunner, opening: Sequence[StepCall]) -> Callable[[StepCall], StepCall]:
    """Return the function that sets the rendering of each call, from those of `opening` on."""
    from lle_cli.pipeline.flicker import apply_gain
    from lle_cli.pipeline.steady import ShotFrame, StateSmoother

    plugin, box = runner.plugin, opening[-1].box
    temporal: Temporal | None = None
    window: Window | None = None

    def make_shot_frame(call: StepCall) -> ShotFrame:
        assert call.chain.transition
        # Only the first step's input is known to have the flicker of the source.
        is_first_step = not call.chain.states
        frame = apply_gain(call.data[0], call.chain.transition.flicker_gain if is_first_step else 1)
        analyse = partial(runner.analyse_frame, options=call.options)
        return ShotFrame(frame, call.chain.transition, analyse)

    smoother = StateSmoother(
        [make_shot_frame(call) for call in opening if call.box == box],
        # A rendering may keep a reference to a guide image, which is valid for one frame.
        analyse_every_frame=len(runner.step.list_image_parameters()) > 1,
    )

    def process_call(call: StepCall) -> StepCall:
        nonlocal smoother, temporal, window, box
        current = make_shot_frame(call)
        if call.box != box:  # The visible region has moved, so the state's maps are invalid.
            smoother = StateSmoother([current], analyse_every_frame=True)
            temporal, box = None, call.box
        rendering, frame = smoother.compute_rendering(current), call.data[0]
        if rendering.state.is_identity or rendering.window != window:
            temporal, window = None, rendering.window
        if rendering.state.is_identity or not window:
            return call._replace(rendering=rendering)
        filtered = inside = current.frame.crop(window)
        if plugin.method.temporal:
            with plugin.guard_call():
                defaults = {o.name: o.default for o in plugin.declaration.options}
                temporal = temporal or plugin.method.temporal(defaults | call.options)
                filtered, state = temporal(inside, rendering.state)
            rendering = replace(rendering, state=state)
        if filtered is not inside or current.frame is not frame:
            frame = frame.with_window(window, filtered)
        return call._replace(data=[frame], rendering=rendering)

    return process_call
