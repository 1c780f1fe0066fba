"""Read the HDF5 files in which Keras saves weights, alone or with their model."""

import math
from pathlib import Path

import numpy as np
from torch import Tensor

from lle_cli.networks.limits import ExpansionBudget
from lle_cli.networks.tensorflow import to_torch_order

SIGNATURE = b"\x89HDF\r\n\x1a\n"


def read_keras(path: Path) -> dict[str, Tensor]:
    """Return the variables as "LAYER/kernel" and "LAYER/bias", in torch's axis order."""
    import h5py

    datasets: dict[str, h5py.Dataset] = {}

    def collect_dataset(name: str, item: object) -> None:
        if isinstance(item, h5py.Dataset):
            datasets["/".join(name.removesuffix(":0").split("/")[-2:])] = item

    with path.open("rb") as stream, h5py.File(stream) as file:
        # The file of a full model also contains the optimiser's state.
        file.get("model_weights", file).visititems(collect_dataset)
        # HDF5 lets a small file declare arrays of any size, and take their values from other files.
        budget = ExpansionBudget(path.stat().st_size)
        for dataset in datasets.values():
            if dataset.external or dataset.is_virtual:
                raise ValueError("the values are not in the file")
            # A compressed chunk is inflated whole, and may be larger than its dataset.
            element_count = max(dataset.size, math.prod(dataset.chunks or ()))
            budget.consume_bytes(element_count * dataset.dtype.itemsize, "its arrays")
        return {name: to_torch_order(np.asarray(d, np.float32)) for name, d in datasets.items()}
