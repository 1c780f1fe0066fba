"""Execute steps on a sequence of images, without file I/O. A still is a sequence of length one."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import fields
from typing import Any, NamedTuple

from lle_cli.api import Gain, State
from lle_cli.arrays.samples import Floats
from lle_cli.codecs import Picture
from lle_cli.errors import UsageError, about
from lle_cli.pipeline.clips import attach_transitions, smooth_states
from lle_cli.pipeline.operands import ChainState
from lle_cli.pipeline.step_runner import DepthSelector, StepCall, StepRunner
from lle_cli.pipeline.steps import Step
from lle_cli.pipeline.tones import TONE_FROM


class Result(NamedTuple):
    image: Picture
    states: list[State | None]
    """For each step, the state that it rendered from, or None if it has no analysis."""
    by_products: dict[str, Floats]
    """The additional outputs, by the name of the option that requested each."""
    deferred_gain: Gain[Any] | None = None
    """If set, `image` is the source, and the caller must still apply this rendering to it."""


def execute_steps(
    steps: Sequence[Step],
    images: Iterable[Picture],
    select_depth: DepthSelector = lambda depth: depth,
    frame_rate: float | None = None,
    *,
    defer_gain: bool = False,
) -> Iterator[Result]:
    """Lazily yield the result of `steps` for each of `images`.

    With a `frame_rate`, `images` are a clip, and states are smoothed over each shot. The result of
    a shot's first frame is then delayed by one frame, and those of a fade-in until it ends.
    `defer_gain` lets a chain of one step set `Result.deferred_gain`.
    """
    input_kind = steps[0].plugin.stage.input_kinds[0]
    output_kind = steps[-1].plugin.stage.output_kind
    chains: Iterator[ChainState] = (ChainState.from_source(image, input_kind) for image in images)
    if frame_rate and any(step.plugin.is_analysed for step in steps):
        chains = attach_transitions(chains, frame_rate)
    tones = analyse_tone_references(steps)
    for index, step in enumerate(steps):
        runner = StepRunner(steps, index, select_depth, tones[index])
        calls: Iterator[StepCall] = map(runner.guard_phase(runner.gather_inputs), chains)
        if step.plugin.is_analysed and frame_rate:
            calls = smooth_states(runner, calls)
        elif step.plugin.is_analysed:
            calls = map(runner.guard_phase(runner.analyse_input), calls)
        render = runner.defer_or_render if defer_gain and len(steps) == 1 else runner.render_result
        chains = map(runner.guard_phase(render), calls)
    return (
        Result(
            chain.latest[output_kind].image, chain.states, chain.by_products, chain.deferred_gain
        )
        for chain in chains
    )


def analyse_steps(steps: Sequence[Step], image: Picture) -> list[State | None]:
    """Return the `Result.states` for `image`, rendering only the steps before the last analysis."""
    return _analyse_image(steps, image, analyse_tone_references(steps))


def analyse_tone_references(steps: Sequence[Step]) -> list[State | None]:
    """Return for each step the state that the chain up to it gives its `tone_reference`, if any."""
    tones: list[State | None] = []
    for index, step in enumerate(steps):
        tones.append(None)
        if reference := step.tone_reference:
            head = steps[: index + 1]
            if (key := tuple(step.to_json() for step in head)) not in reference.states:
                with about(f"{TONE_FROM.flag} {step.tone_from}"):
                    image = reference.read_options.decode_image(
                        reference.data, raw=steps[0].plugin.reads_raw, is_named_file=True
                    )
                    state = _analyse_image(head, image, tones)[index]
                assert state
                reference.states[key] = state
            tones[index] = reference.states[key]
    if any(tones) and not any(map(_has_tone, filter(None, tones))):
        raise UsageError(
            f"{TONE_FROM.flag} has no effect: the analysis decides nothing for the image as a whole"
        )
    return tones


def _has_tone(state: State) -> bool:
    is_overridden = type(state).adopt_tone is not State.adopt_tone
    return is_overridden or len(fields(state)) > len(state.list_unblended_fields())


def _analyse_image(
    steps: Sequence[Step], image: Picture, tones: Sequence[State | None]
) -> list[State | None]:
    chain = ChainState.from_source(image, steps[0].plugin.stage.input_kinds[0])
    last_index = max((i for i, step in enumerate(steps) if step.plugin.is_analysed), default=-1)
    states: list[State | None] = [None] * len(steps)
    for index in range(last_index + 1):
        runner = StepRunner(steps, index, lambda depth: depth, tones[index])
        call = runner.guard_phase(runner.gather_inputs)(chain)
        if runner.plugin.is_analysed:
            call = runner.guard_phase(runner.analyse_input)(call)
        states[index] = call.rendering.state if call.rendering else None
        if index < last_index:
            chain = runner.guard_phase(runner.render_result)(call)
    return states
