"""The training loop: learning-rate schedule, steps, validation and checkpoints."""

import copy
import math
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass

import torch

from lle_cli.errors import DataError
from lle_cli.system.progress import tqdm
from lle_cli.training.checkpoint import TrainingState
from lle_cli.training.sampler import Sampler

_VALIDATION_COUNT = 10
_VALIDATION_BATCH_COUNT = 16
_MIN_VALIDATION_INTERVAL = 10
_WARM_UP_FRACTION = 0.02
_CHECKPOINT_INTERVAL_SECONDS = 30


@dataclass(frozen=True)
class Budget:
    """The limits of a run, which ends at the first one that it reaches."""

    steps: int | None
    minutes: float | None

    def compute_progress(self, state: TrainingState) -> float:
        return max(
            state.step / (self.steps or math.inf), state.seconds / 60 / (self.minutes or math.inf)
        )


def run_training(
    state: TrainingState,
    data: Sampler,
    validation_data: Sampler | None,
    budget: Budget,
    seed: int,
    save_checkpoint: Callable[[], None],
    *,
    fine_tuning: bool,
) -> None:
    """Train until `budget` is spent, then load the weights with the lowest validation error.

    With `fine_tuning`, the initial weights are a candidate too.
    """
    saved_seconds = state.seconds
    if validation_data and state.least_error is None and fine_tuning:
        print(
            f"at the start: validation error {_run_validation(state, validation_data):.5f}",
            file=sys.stderr,
        )
    bar_format = "{percentage:3.0f}% |{bar}| {elapsed}<{remaining}{postfix}"
    with tqdm(
        total=1, initial=min(budget.compute_progress(state), 1), bar_format=bar_format, disable=None
    ) as bar:
        while (progress := budget.compute_progress(state)) < 1:
            start = time.monotonic()
            # Reseeding at each step means that checkpoints need no generator state.
            data.seed(seed, state.step)
            torch.default_generator.manual_seed(int(data.rng.integers(1 << 62)))
            data.progress = progress
            loss = _run_step(state, data, _compute_rate_factor(progress))
            state.seconds += time.monotonic() - start
            bar.set_postfix_str(f"step {state.step}, loss {loss:.4f}", refresh=False)
            new_progress = budget.compute_progress(state)
            bar.update(min(new_progress, 1) - progress)
            if is_validation_due := int(new_progress * _VALIDATION_COUNT) > state.validations:
                state.validations = int(new_progress * _VALIDATION_COUNT)
                if validation_data and (new_progress >= 1 or not _is_short_run(state)):
                    error = _run_validation(state, validation_data)
                    bar.write(f"step {state.step}: validation error {error:.5f}", sys.stderr)
            if is_validation_due or state.seconds - saved_seconds > _CHECKPOINT_INTERVAL_SECONDS:
                save_checkpoint()
                saved_seconds = state.seconds
    if state.best:
        state.net.load_state_dict(state.best)
    if state.best_step == 0:
        print(
            "lle train: no step lowered the validation error, so the output has the starting "
            "weights; try a lower --rate, more --steps or more data",
            file=sys.stderr,
        )


def _is_short_run(state: TrainingState) -> bool:
    """Return whether ten validations would take about as long as the training itself."""
    return state.step < _MIN_VALIDATION_INTERVAL * state.validations


def _compute_rate_factor(progress: float) -> float:
    """Return the fraction of the peak learning rate: a linear warm-up, then a cosine decay."""
    return min(0.05 + progress / _WARM_UP_FRACTION, 1) * (1 + math.cos(math.pi * progress)) / 2


def _run_step(state: TrainingState, data: Sampler, learning_rate_factor: float) -> float:
    net = state.net.train()
    net.zero_grad()
    # Without the instructions bfloat16 is emulated, at many times the cost of float32.
    has_bfloat16 = data.device.type == "cpu" and torch.cpu.get_capabilities().get(
        "avx512_bf16", False
    )
    with torch.autocast("cpu", torch.bfloat16, enabled=has_bfloat16):
        loss = net.loss(data)
    if not loss.isfinite():
        raise DataError(f"the loss is not finite at step {state.step}; try a lower --rate")
    torch.autograd.backward(loss)
    if net.recipe.clip:
        torch.nn.utils.clip_grad_norm_(net.parameters(), net.recipe.clip)
    for optimiser in state.optimisers:
        for group in optimiser.param_groups:
            group["lr"] = optimiser.defaults["lr"] * learning_rate_factor
        optimiser.step()
    state.step += 1
    return loss.item()


@torch.no_grad()
def _run_validation(state: TrainingState, data: Sampler) -> float:
    """Return the error on fixed draws from `data`, and record the weights if it is the lowest."""
    net = state.net.eval()
    data.seed(0)
    torch.default_generator.manual_seed(0)
    # A zero-reference loss is a poor quality measure, so references are used if they exist.
    if not net.recipe.paired and all(e.high is not None for e in data.corpus.examples()):
        batches = (data.views(4, 64) for _ in range(_VALIDATION_BATCH_COUNT))
        errors = [(net(low) - high).abs().mean() for low, high in batches]
    else:
        errors = [net.loss(data) for _ in range(_VALIDATION_BATCH_COUNT)]
    error = torch.stack(errors).mean().item()
    if state.least_error is None or error < state.least_error:
        state.least_error, state.best = error, copy.deepcopy(net.state_dict())
        state.best_step = state.step
    return error
