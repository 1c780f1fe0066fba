"""Read and write weight files: lle's safetensors, and published checkpoints."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, get_type_hints

import safetensors.torch
import torch

from lle_cli.errors import DataError, LleError, UsageError, about
from lle_cli.networks.checkpoints import WeightFile, read_weight_file
from lle_cli.networks.files import FORMAT, list_checkpoints
from lle_cli.networks.limits import limit_parameter_count
from lle_cli.networks.module import Net, Tensors
from lle_cli.system.atomic import write_atomically

_STATE_DICT_KEYS = (
    *("params", "state_dict", "model_state_dict"),
    *("params_ema", "model", "net", "generator"),
)
"""In order of preference, for a checkpoint with several state dicts."""
_WRAPPER_PREFIX = re.compile(r"^((module|_orig_mod)\.)+")
"""The prefix that `DataParallel` and `torch.compile` add to each tensor name."""


def write_tensors(path: Path, tensors: Tensors, **record: Any) -> None:
    data = safetensors.torch.save(
        {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()},
        # One entry, because the library writes several in an order that changes from run to run.
        {"lle": json.dumps({"format": FORMAT, **record})},
    )
    write_atomically(path, [data])


def read_tensors(path: Path) -> WeightFile:
    """Return the content of a file, or the merged content of a directory's checkpoints."""
    first, *others = map(_read_state_dict, list_checkpoints(path))
    tensors = dict(first.tensors)
    for other in others:
        if duplicate_names := tensors.keys() & other.tensors.keys():
            raise DataError(
                f"{path}: holds several checkpoints with {min(duplicate_names)}; name one"
            )
        tensors |= other.tensors
    return WeightFile(tensors, first.record)


def _read_state_dict(path: Path) -> WeightFile:
    with about(path):
        content, record = read_weight_file(path)
        if (version := record.get("format", FORMAT)) != FORMAT:
            raise DataError(f"has format version {version}, and this lle reads {FORMAT}: upgrade")
        if record:
            return WeightFile(content, record)
        if not (tensors := _find_state_dict(content)):
            raise DataError("contains no dict of named tensors")
        return WeightFile({_WRAPPER_PREFIX.sub("", name): t for name, t in tensors.items()}, {})


def _find_state_dict(content: dict[Any, Any]) -> Tensors:
    """Return the network's tensors, which a training script may nest beside its other state."""
    # An optimiser's state has integer keys, so it is never a candidate.
    named = {key: value for key, value in content.items() if isinstance(key, str)}
    nested = {key: value for key, value in named.items() if isinstance(value, dict)}
    for key in _STATE_DICT_KEYS:
        if key in nested and (tensors := _find_state_dict(nested.pop(key))):
            return tensors
    candidates = {key: state for key, value in nested.items() if (state := _find_state_dict(value))}
    if len(candidates) > 1:
        raise DataError(
            f"contains tensors under each of {', '.join(candidates)}; "
            "save the network's state dict alone, or under the key state_dict"
        )
    top_level = {key: value for key, value in named.items() if isinstance(value, torch.Tensor)}
    # A tensor beside a state dict is a loss or a random state.
    return max([*candidates.values(), top_level], key=len)


def load_net(
    net_class: type[Net], method: str, path: Path, option_changes: Mapping[str, Any] = {}
) -> tuple[Net, dict[str, Any]]:
    """Build the network that `path` holds, and return it with its options."""
    tensors, record = read_tensors(path)
    with about(path):
        if "step" in record:
            raise DataError("is the checkpoint of an unfinished training run; expected weights")
        if record.get("method", method) != method:
            raise DataError(f"holds weights for {record['method']}; expected {method}")
        try:
            with limit_parameter_count(tensors):
                tensors = dict(net_class.adapt(tensors))
                recorded, recognised = (
                    record.get("options", net_class.published),
                    net_class.recognise(tensors),
                )
                options = {**recorded, **recognised}
                _check_ranges(net_class, {n: v for n, v in options.items() if n not in recognised})
                net = net_class(**options)
            _check_tensors(tensors, net.state_dict())
        except KeyError as error:
            raise DataError(
                f"holds {len(tensors)} tensors such as {next(iter(tensors), 'none')}; "
                f"expected weights for {method}, with {error.args[0]}"
            ) from error
        except LleError:
            raise
        except (TypeError, IndexError, ValueError, RuntimeError) as error:
            raise DataError(f"does not describe a {method} network: {error}") from error
        if option_changes:
            options |= option_changes
            changed_net = net_class(**options)
            if _get_shapes(changed_net) != _get_shapes(net):
                raise UsageError(
                    f"holds a network that does not fit the options {dict(option_changes)}"
                )
            net = changed_net
        net.load_state_dict(tensors, strict=False)
    return net.eval(), options


def _check_ranges(net_class: type[Net], options: Mapping[str, Any]) -> None:
    """Reject recorded `options`, such as a padding, outside the ranges that `kind` declares."""
    hints = get_type_hints(net_class.__init__, include_extras=True)
    for name, value in options.items():
        for annotation in getattr(hints.get(name), "__metadata__", ()) if value is not None else ():
            minimum, maximum = (getattr(annotation, key, None) for key in ("at_least", "at_most"))
            if (minimum is not None and value < minimum) or (
                maximum is not None and value > maximum
            ):
                raise DataError(f"records the option {name}={value}, which is out of range")


def _get_shapes(net: Net) -> dict[str, torch.Size]:
    return {name: tensor.shape for name, tensor in net.state_dict().items()}


def _check_tensors(actual: Tensors, expected: Tensors) -> None:
    for name, tensor in expected.items():
        if name.endswith("num_batches_tracked"):  # Older checkpoints lack it, and nothing reads it.
            continue
        if actual[name].shape != tensor.shape:
            raise DataError(
                f"has {name} of {list(actual[name].shape)}; expected {list(tensor.shape)}"
            )
        if not actual[name].isfinite().all():
            raise DataError(f"is damaged: {name} is not finite")
    if extra_names := sorted(actual.keys() - expected.keys()):
        raise DataError(f"has {extra_names[0]}, which this network lacks")
