"""The Muon optimiser, which trains convolutions much faster than Adam in a short run."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from lle_cli.networks.module import Net


def muon_and_adam(
    net: Net, rate: float, *, exclude: tuple[str, ...]
) -> list[torch.optim.Optimizer]:
    """Return Muon for weight matrices, and Adam for vectors and names that match `exclude`."""
    parameters = dict(net.named_parameters())
    matrices = [
        parameters.pop(name)
        for name in list(parameters)
        if parameters[name].ndim > 1 and not any(substring in name for substring in exclude)
    ]
    return [Muon(matrices, rate, net.recipe.decay), torch.optim.Adam(parameters.values(), rate / 2)]


class Muon(torch.optim.Optimizer):
    """Momentum, orthogonalised for each weight matrix (Jordan et al., 2024).

    `torch.optim.Muon` rejects convolution kernels, and uses bfloat16, which most CPUs emulate.
    Updates are scaled to the magnitude of Adam's, so that one learning rate serves both.
    """

    def __init__(self, parameters: Iterable[Tensor], rate: float, decay: float = 0.0) -> None:
        super().__init__(parameters, {"lr": rate, "decay": decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.grad is None:
                    continue
                momentum = self.state[weight].setdefault("momentum", torch.zeros_like(weight))
                momentum.lerp_(weight.grad, 0.05)
                update = _orthogonalise(weight.grad.lerp(momentum, 0.95).flatten(1))
                weight.mul_(1 - group["lr"] * group["decay"])
                weight.sub_(
                    update.view_as(weight), alpha=group["lr"] * 0.2 * max(update.shape) ** 0.5
                )


def _orthogonalise(matrix: Tensor) -> Tensor:
    """Bring all singular values near 1 by a quintic Newton-Schulz iteration."""
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalise(matrix.T).T.contiguous()
    matrix = matrix / (torch.linalg.matrix_norm(matrix) + 1e-12)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = torch.addmm(
            matrix, gram.addmm(gram, gram, beta=-4.775, alpha=2.0315), matrix, beta=3.4445
        )
    return matrix
