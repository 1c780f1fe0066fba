"""Save and restore the complete state of a training run, so that it resumes exactly."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from lle_cli.errors import DataError
from lle_cli.networks.module import Net, Tensors
from lle_cli.networks.weights import read_tensors, write_tensors
from lle_cli.plugins.declaration import read_declaration

_COUNTERS = ("step", "seconds", "validations", "least_error")


@dataclass
class TrainingState:
    net: Net
    optimisers: list[torch.optim.Optimizer]
    step: int = 0
    seconds: float = 0.0
    validations: int = 0
    least_error: float | None = None
    best: dict[str, Tensor] = field(default_factory=dict)
    """The state dict with the lowest validation error so far."""
    best_step: int | None = None
    """The step of `best`. Checkpoints of earlier releases do not record it."""

    def save_checkpoint(self, path: Path, run: dict[str, Any]) -> None:
        groups = {"net": self.net.state_dict(), "best": self.best}
        for optimiser_index, optimiser in enumerate(self.optimisers):
            for index, moments in optimiser.state_dict()["state"].items():
                groups[f"optimiser{optimiser_index}:{index}"] = moments
        write_tensors(
            path,
            {
                f"{group}/{name}": t
                for group, tensors in groups.items()
                for name, t in tensors.items()
            },
            run=run,
            best_step=self.best_step,
            **{name: getattr(self, name) for name in _COUNTERS},
        )

    def restore_checkpoint(self, path: Path, run: dict[str, Any]) -> None:
        """Load the checkpoint at `path`, which must have the same `run` settings."""
        tensors, record = read_tensors(path)
        _check_run(path, record, run)
        groups = _group_tensors(tensors)
        self.net.load_state_dict(self._complete_tensors(groups["net"]))
        self.best = dict(self._complete_tensors(groups["best"])) if "best" in groups else {}
        for optimiser_index, optimiser in enumerate(self.optimisers):
            prefix = f"optimiser{optimiser_index}:"
            moments = {
                int(g.removeprefix(prefix)): groups[g] for g in groups if g.startswith(prefix)
            }
            optimiser.load_state_dict({**optimiser.state_dict(), "state": moments})
        for name in _COUNTERS:
            setattr(self, name, record[name])
        self.best_step = record.get("best_step")

    def _complete_tensors(self, tensors: Tensors) -> Tensors:
        """Return `tensors`, completed with any that were added to the network since they were
        saved.
        """
        return (
            tensors if tensors.keys() == self.net.state_dict().keys() else self.net.adapt(tensors)
        )


def rebuild_net(net_class: type[Net], method: str, path: Path) -> tuple[Net, dict[str, Any]]:
    """Return the untrained network of the checkpoint at `path`, and its recorded options."""
    tensors, record = read_tensors(path)
    _check_run(path, record, {"method": method})
    recorded: dict[str, Any] = record["run"]["options"]
    added_names = {
        option.name for option in read_declaration(net_class.__init__).options
    } - recorded.keys()
    recognised = net_class.recognise(_group_tensors(tensors)["net"]) if added_names else {}
    return net_class(**recognised | recorded), recorded


def _check_run(path: Path, record: dict[str, Any], run: dict[str, Any]) -> None:
    if changed_names := [name for name in run if record.get("run", {}).get(name) != run[name]]:
        raise DataError(
            f"{path}: is from a run with different {', '.join(changed_names)}; "
            "repeat that command, or delete the file to start again"
        )


def _group_tensors(tensors: Tensors) -> dict[str, dict[str, Tensor]]:
    groups: dict[str, dict[str, Tensor]] = {}
    for key, tensor in tensors.items():
        group, _, name = key.partition("/")
        groups.setdefault(group, {})[name] = tensor
    return groups
