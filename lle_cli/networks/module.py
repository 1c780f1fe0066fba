"""`Net`, the base class of the modules that lle loads, exports and trains."""

from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple, Self

import torch
from torch import Tensor, nn

from lle_cli.errors import DataError
from lle_cli.networks.recipe import Batch, Data, LabelledBatch, RawBatch, Recipe

__all__ = [
    "Batch",
    "Data",
    "Input",
    "LabelledBatch",
    "Net",
    "Parts",
    "RawBatch",
    "Recipe",
    "Tensors",
]

Tensors = Mapping[str, Tensor]


class Input(NamedTuple):
    """An argument of a part: a tensor of N × channels × rows × columns."""

    channels: int
    side: int | None = None
    """The number of rows and of columns. By default they follow the image."""
    stride: int = 1
    """For an argument that follows the image, the image pixels per row and per column."""
    any_size: bool = False
    """Whether its size may be other than a multiple of `Tiling.multiple`, as it is not a tile."""


Parts = Mapping[str, tuple[Input, ...]]


class Net(nn.Module):
    """A network. The keyword-only parameters of `__init__` are options of `lle train`."""

    recipe: ClassVar[Recipe]
    parts: Parts = {"forward": (Input(3),)}
    """The methods that the runtime may call, with their arguments. Each returns one tensor."""
    multiple: int = 1
    """As `Tiling.multiple`, for a network in which that depends on the options."""
    published: ClassVar[Mapping[str, Any]] = {}
    """The options of a checkpoint that lle did not write, where they are not the defaults."""

    @classmethod
    def recognise(cls, tensors: Tensors) -> dict[str, Any]:
        """Return the options implied by the shapes of `tensors`, or raise KeyError if foreign."""
        return {}

    @classmethod
    def adapt(cls, tensors: Tensors) -> Tensors:
        """Convert the `tensors` of a published or older file to this module's names and layout."""
        return tensors

    def inputs(self, part: str) -> tuple[Input, ...]:
        if part not in self.parts:
            raise DataError(f"the weights are for {' and '.join(self.parts)}, not for {part}")
        return self.parts[part]

    def loss(self, data: Data) -> Tensor:
        """Return the loss on a batch drawn from `data`."""
        raise NotImplementedError

    def optimisers(self, rate: float) -> list[torch.optim.Optimizer]:
        return [torch.optim.Adam(self.parameters(), rate, weight_decay=self.recipe.decay)]

    def count_parameters(self) -> int:
        """Return the number of parameters that inference uses, for `lle score --parameters`."""
        return sum(parameter.numel() for parameter in self.parameters())

    def prepare_training(self) -> None:
        """Add the submodules that only training needs, such as a discriminator."""

    def deployed(self) -> Self:
        """Return the module to save after training, which may be a simplified one."""
        return self
