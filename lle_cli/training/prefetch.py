"""Draw batches in worker processes, because one core cannot supply a GPU."""

import copy
import multiprocessing
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from lle_cli.system.process import thread_count
from lle_cli.training.sampler import Sampler


class PrefetchingSampler(Sampler):
    """Keeps a queue of batches for each distinct request.

    The draws have the distribution of `Sampler`'s, but depend on the number of workers.
    """

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._queues: dict[str, Iterator[Any]] = {}
        source = Sampler(*arguments)
        source.device = torch.device("cpu")
        for name in ("crops", "noisy", "views", "labelled_views", "samples", "lit", "raws"):
            setattr(self, name, self._wrap_draw(source, name))

    def _wrap_draw(self, source: Sampler, name: str) -> Callable[..., Any]:
        def get_batch(*arguments: Any, **options: Any) -> Any:
            request = repr((name, arguments, options))
            if request not in self._queues:
                stream = _BatchStream(
                    copy.copy(source),
                    lambda sampler: getattr(sampler, name)(*arguments, **options),
                    int(self.rng.integers(1 << 62)),
                )
                self._queues[request] = _start_workers(stream)
            batch = next(self._queues[request])
            return batch._make(tensor.to(self.device, non_blocking=True) for tensor in batch)

        return get_batch


class _BatchStream(IterableDataset[Any]):
    def __init__(self, sampler: Sampler, draw: Callable[[Sampler], Any], seed: int) -> None:
        self._sampler, self._draw, self._seed = sampler, draw, seed

    def __iter__(self) -> Iterator[Any]:
        worker = get_worker_info()
        self._sampler.seed(self._seed, worker.id if worker else 0)
        while True:
            yield self._draw(self._sampler)


def _start_workers(stream: _BatchStream) -> Iterator[Any]:
    # Only forked workers share the mapped corpus; any other kind would each get a copy of it.
    can_fork = "fork" in multiprocessing.get_all_start_methods()
    worker_count = thread_count() - 1 if can_fork else 0
    context = "fork" if worker_count else None
    return iter(
        DataLoader(
            stream,
            None,
            num_workers=worker_count,
            multiprocessing_context=context,
            pin_memory=torch.cuda.is_available(),
        )
    )
