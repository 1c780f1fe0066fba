"""`lle train`, as a Python function."""

import hashlib
import json
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import cv2
import numpy as np
import torch

from lle_cli.api import Method, Option
from lle_cli.arrays.samples import Floats, to_float
from lle_cli.colour import as_rgb
from lle_cli.errors import UsageError
from lle_cli.networks import Device, Model, resolve_device
from lle_cli.networks.weights import load_net, write_tensors
from lle_cli.plugins.declaration import read_declaration
from lle_cli.system.atomic import check_writable
from lle_cli.system.process import thread_count
from lle_cli.training.checkpoint import TrainingState, rebuild_net
from lle_cli.training.corpus import Corpus, assign_labels, load_corpus, read_scenes, split_corpus
from lle_cli.training.darkness import Darkness
from lle_cli.training.loop import Budget, run_training
from lle_cli.training.prefetch import PrefetchingSampler
from lle_cli.training.sampler import Sampler

Fraction = Annotated[float, Option(at_least=0, at_most=1)]
Stops = Annotated[float, Option(at_least=0, at_most=12)]

_MAX_EVALUATED_PHOTOS = 32
"""Per directory, because the full method is much slower than a training step."""


def train(
    method: Method,
    options: Mapping[str, Any],
    *,
    output: Annotated[Path, Option("-o")],
    low: Path | None = None,
    high: Path | None = None,
    photos: Sequence[Path] = (),
    scenes: Path | None = None,
    labels: Path | None = None,
    validation: Annotated[float, Option(at_least=0, at_most=0.9)] = 0.1,
    simulated: Fraction = 0.5,
    lit: Fraction = Darkness.lit,
    least_stops: Stops = Darkness.stops[0],
    most_stops: Stops = Darkness.stops[1],
    weights: str | None = None,
    steps: Annotated[int | None, Option(at_least=1)] = None,
    minutes: Annotated[float | None, Option(at_least=0.001)] = None,
    batch_factor: Annotated[int | None, Option(at_least=1, at_most=256)] = None,
    rate: Annotated[float | None, Option(at_least=1e-9, at_most=1)] = None,
    seed: Annotated[int, Option(at_least=0, at_most=2**32)] = 0,
    device: Device = "auto",
) -> dict[str, float]:
    """Train a network on directories of images.

    The run is saved periodically to OUTPUT.checkpoint, and the same command resumes it.
    The weights with the lowest validation error are kept.

    Parameters
    ----------
    method
        The method whose network to train.
    options
        Arguments for that network.
    output
        The safetensors file to write.
    low
        A directory of dark images.
    high
        A directory of their references, paired by name.
    photos
        A directory of well-exposed photos to darken by simulation. May be repeated; each directory
        is sampled equally often.
    scenes
        A CSV file with the columns stem and scene, so that no scene is split between training and
        validation.
    labels
        A CSV file with the columns stem and label, for a network that classifies photos.
    validation
        The fraction of scenes that are held out for validation.
    simulated
        The fraction of examples simulated from --photos, if --low is set too.
    lit
        The fraction of simulated examples that are not darkened at all.
    least_stops
        The minimum simulated under-exposure, in EV.
    most_stops
        The maximum simulated under-exposure, in EV.
    weights
        A file or a shipped set to fine-tune, instead of starting from random weights.
    steps
        Stop after this many steps. The default is that of the network's recipe.
    minutes
        Stop after this much training time. Only a budget in steps is exactly repeatable.
    batch_factor
        Multiplies the recipe's batch size, which is chosen for a CPU.
    rate
        The peak learning rate, instead of the recipe's.
    seed
        The random seed for the initial weights and for data sampling.
    device
        Where to train; auto is CUDA where present.
    """
    network = method.network
    assert network is not None
    net_class = network.import_net_class()
    if not (low or photos) or (high and not low):
        raise UsageError("pass --low DIR, with or without --high DIR, or --photos DIR")
    if low and not high and net_class.recipe.paired:
        raise UsageError("this network needs references: pass --high DIR with --low")
    if least_stops > most_stops:
        raise UsageError("--least-stops is more than --most-stops")
    check_writable(output)
    torch_device = torch.device(resolve_device(device, "torch"))
    torch.set_num_threads(thread_count())
    torch.set_flush_denormal(True)  # Denormal weights would slow a CPU down many times.
    torch.backends.cudnn.benchmark = True  # Every batch has the same shape.
    cv2.setNumThreads(1)  # Training images are too small to benefit from threads.

    torch.manual_seed(seed)
    checkpoint = output.with_name(f"{output.name}.checkpoint")
    if checkpoint.exists():
        net, recorded = rebuild_net(net_class, network.name, checkpoint)
        options = recorded | dict(options)
    elif weights:
        net, options = load_net(net_class, network.name, network.locate(weights), options)
    else:
        # All are recorded, so that a later change of a default leaves old weights as they were.
        options = {o.name: o.default for o in read_declaration(net_class.__init__).options} | dict(
            options
        )
        net = net_class(**options)
    net.prepare_training()
    corpus = load_corpus(low, high, photos, raw=net_class.recipe.raw)
    training_corpus, validation_corpus = split_corpus(
        assign_labels(corpus, labels) if labels else corpus,
        validation,
        read_scenes(scenes) if scenes else {},
    )
    darkness = Darkness((least_stops, most_stops), lit)
    budget = Budget(steps or (None if minutes else net_class.recipe.steps), minutes)
    state = TrainingState(net.to(torch_device), net.optimisers(rate or net_class.recipe.rate))

    run = {
        "method": network.name,
        "options": options,
        "pictures": _hash_corpus(training_corpus),
        "darkness": [simulated, lit, least_stops, most_stops],
        "weights": weights,
        "budget": [budget.steps, budget.minutes],
        "batch_factor": batch_factor,
        "rate": rate,
        "seed": seed,
    }
    if checkpoint.exists():
        state.restore_checkpoint(checkpoint, json.loads(json.dumps(run)))
        print(f"resuming from step {state.step}", file=sys.stderr)
    # An adversarial loss changes with its discriminators, so validation needs references.
    if net_class.recipe.adversarial:
        validation_corpus = validation_corpus._replace(
            real=[e for e in validation_corpus.real if e.high is not None]
        )

    sampler_class = Sampler if torch_device.type == "cpu" else PrefetchingSampler
    run_training(
        state,
        sampler_class(training_corpus, darkness, simulated, torch_device, batch_factor or 1),
        Sampler(validation_corpus, darkness, simulated, torch_device, batch_factor or 1)
        if any(validation_corpus)
        else None,
        budget,
        seed,
        save_checkpoint=lambda: state.save_checkpoint(checkpoint, run),
        fine_tuning=bool(weights),
    )

    net = net.eval().deployed()
    write_tensors(output, net.state_dict(), method=network.name, options=options, steps=state.step)
    checkpoint.unlink(missing_ok=True)
    report = {"steps": state.step, "minutes": state.seconds / 60}
    if state.least_error is not None:
        report["error"] = state.least_error
    if net_class.recipe.raw:
        return report
    return report | evaluate_method(method, network.wrap(net, torch_device.type), validation_corpus)


def _hash_corpus(corpus: Corpus) -> str:
    digest = hashlib.sha256()
    for example in corpus.examples():
        digest.update(example.label.encode())
        for image in (example.low, example.high):
            digest.update(b"" if image is None else image[::16].tobytes())
    return digest.hexdigest()


def evaluate_method(method: Method, model: Model, validation_corpus: Corpus) -> dict[str, float]:
    """Return the PSNR values of `method` with `model` on the full images of `validation_corpus`."""

    def compute_psnr(low: Floats, high: Floats) -> float:
        error = as_rgb(np.clip(method.function(low, weights=model), 0, 1)) - as_rgb(high)
        return float(-10 * np.log10(np.mean(error * error) + 1e-10))

    rng, darkness = np.random.default_rng(0), Darkness(lit=0)
    scores: dict[str, list[float]] = {"pairs": [], "darkened": [], "untouched": []}
    groups = (
        validation_corpus.real,
        *(group[:_MAX_EVALUATED_PHOTOS] for group in validation_corpus.photos),
    )
    for example in (example for group in groups for example in group):
        if example.high is None:
            continue
        high = as_rgb(to_float(example.high))
        if example.low is None:
            scores["darkened"].append(compute_psnr(darkness(high, rng), high))
            scores["untouched"].append(compute_psnr(high, high))
        else:
            scores["pairs"].append(compute_psnr(to_float(example.low), high))
    # The PSNR of an unchanged photo is unbounded, so its mean would be meaningless.
    return {
        f"psnr_{name}": float(np.median(values) if name == "untouched" else np.mean(values))
        for name, values in scores.items()
        if values
    }
