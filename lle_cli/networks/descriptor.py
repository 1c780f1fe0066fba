"""The static description of a network, which is available without importing torch."""

import pkgutil
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from lle_cli.errors import DataError
from lle_cli.networks.model import Tiling

if TYPE_CHECKING:
    from lle_cli.networks.module import Net


@dataclass(frozen=True)
class NetworkDescriptor:
    """The fields of a `Network`, which the backends use without depending on its loader."""

    name: str
    """The method's name, as weight files record it."""
    _: KW_ONLY
    module: str
    """Its `Net`, as "package.module:Class"."""
    shipped: Path | None = None
    """A directory of SET.safetensors, and of the graphs that `export.ship` writes."""
    tiling: Tiling = Tiling()  # noqa: RUF009
    published: str | None = None
    """A description, for the help, of the authors' checkpoint that it loads."""
    training_options: tuple[str, ...] = ()
    """The options that affect only training. Weights that differ in them use the same graphs."""
    small_parts: tuple[str, ...] = ()
    """Parts that do so little work that optimising their graphs would take longer than it saves."""
    seconds_per_megapixel: float = 1.0
    """Its approximate time on two CPU cores, from which `auto` decides whether to use a GPU."""

    def import_net_class(self) -> type[Net]:
        net_class: type[Net] = pkgutil.resolve_name(self.module)
        return net_class

    def list_shipped_sets(self) -> dict[str, Path]:
        files = self.shipped.glob("*.safetensors") if self.shipped else ()
        return {file.stem: file for file in sorted(files)}

    def get_option_help(self) -> dict[str, str]:
        """Return the help texts of the options that every network has."""
        trained = f"a safetensors file from `lle train {self.name}`"
        *others, last = filter(
            None, ["a shipped set" if self.shipped else "", trained, self.published]
        )
        sources = ", ".join([*others, f"or {last}"]) if others else last
        return {
            "weights": f"{sources[0].upper()}{sources[1:]}.",
            "device": "Where to run; auto is CUDA where present, if the job repays its start-up.",
        }

    def locate(self, weights: str | Path) -> Path:
        """Return the path of the shipped set `weights`, or else `weights` as a path.

        A `Path` is never interpreted as a set.
        """
        sets = self.list_shipped_sets()
        path = sets.get(weights, Path(weights)) if isinstance(weights, str) else weights
        if not weights or not path.exists():
            shipped = f", and no shipped set ({', '.join(sets)})" if sets else ""
            raise DataError(f"{weights or 'an empty name'}: no such file{shipped}")
        return path
