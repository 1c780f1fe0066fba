"""Run jobs in worker processes on this machine.

The workers are plain subprocesses, because no pool built on multiprocessing exits cleanly on a
signal: all warn of leaked semaphores, and those of loky and the standard library leave their
workers running. A worker here exits as soon as its standard input closes, even during a job.
"""

import json
import os
import subprocess
import sys
from collections import deque
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import closing, suppress
from itertools import islice
from typing import NamedTuple

from lle_cli.batch.memory import estimate_memory
from lle_cli.batch.tasks import serialise_job
from lle_cli.jobs.job import FileJob
from lle_cli.jobs.records import Record, create_failure_record
from lle_cli.system import posix
from lle_cli.system.process import child_processes, thread_count

# glibc then reuses the memory of one image for the next, which avoids page faults. The amount that
# it retains is included in the estimate for a worker. See mallopt(3).
_MALLOC_SETTINGS = {
    "MALLOC_MMAP_THRESHOLD_": str(64 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(256 << 20),
}


class QueuedJob(NamedTuple):
    job: FileJob
    memory_fraction: float
    """Its estimated fraction of the batch's memory limit. A job with 1 runs alone."""


class Worker:
    def __init__(self, thread_budget: int) -> None:
        settings = {"LLE_THREADS": str(thread_budget), "PYTHONPATH": os.pathsep.join(sys.path)}
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", "lle_cli.batch.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**_MALLOC_SETTINGS, **os.environ, **settings, "TQDM_DISABLE": "1"},
        )
        child_processes.add(self.process)

    def run_job(self, job: FileJob) -> Record:
        """Send `job` to the process, and block until it replies or exits."""
        assert self.process.stdin and self.process.stdout
        with suppress(BrokenPipeError):
            self.process.stdin.write(serialise_job(job).encode() + b"\n")
            self.process.stdin.flush()
        if line := self.process.stdout.readline():
            return Record(*json.loads(line))
        return_code = self.process.wait()
        if return_code == posix.SIGKILL_RETURN_CODE:
            return create_failure_record(job, "its worker was killed, probably for lack of memory")
        return create_failure_record(job, f"its worker exited with status {return_code}")

    def close(self) -> None:
        self.process.terminate()
        assert self.process.stdin
        with suppress(BrokenPipeError), self.process:
            self.process.stdin.close()  # Unlike SIGTERM, this also ends it during a native call.
        child_processes.discard(self.process)


class WorkerPool:
    """Up to `size` workers, whose running jobs fit in memory together. A thread waits on each."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.running: dict[Future[Record], tuple[Worker, QueuedJob]] = {}
        self.idle_workers: list[Worker] = []
        self.threads = ThreadPoolExecutor(size)

    def can_start(self, queued: QueuedJob) -> bool:
        fractions = [queued.memory_fraction, *(q.memory_fraction for _, q in self.running.values())]
        return not self.running or (len(fractions) <= self.size and sum(fractions) <= 1)

    def start_job(self, queued: QueuedJob) -> None:
        # If memory allows fewer workers than there are cores, each gets more threads.
        fraction = queued.memory_fraction
        worker_count = self.size if fraction * self.size <= 1 else int(1 / fraction)
        thread_budget = max(thread_count() // worker_count, 1)
        worker = self.idle_workers.pop() if self.idle_workers else Worker(thread_budget)
        self.running[self.threads.submit(worker.run_job, queued.job)] = worker, queued

    def wait_for_job(self) -> tuple[QueuedJob, Record, bool]:
        """Return the next job to finish, its record, and whether its worker received SIGKILL."""
        while self.idle_workers:  # Their memory is not included in any job's estimate.
            self.idle_workers.pop().close()
        future = wait(self.running, return_when=FIRST_COMPLETED).done.pop()
        worker, queued = self.running.pop(future)
        if (return_code := worker.process.poll()) is None:
            self.idle_workers.append(worker)
            return queued, future.result(), False
        worker.close()
        return queued, future.result(), return_code == posix.SIGKILL_RETURN_CODE

    def close(self) -> None:
        for worker in [*self.idle_workers, *(worker for worker, _ in self.running.values())]:
            worker.close()
        self.threads.shutdown()


def run_locally(
    jobs: Iterator[FileJob], worker_count: int, memory_limit: int | None
) -> Iterator[Record]:
    """Yield each job's record as it finishes. Concurrent jobs fit in `memory_limit` bytes."""

    def estimate_fraction(job: FileJob) -> float:
        if worker_count == 1:
            return 1
        if memory_limit is None:
            return 1e-6  # Above 0, so that it never runs beside a job with a fraction of 1.
        return min(estimate_memory(job.source.path) / max(memory_limit, 1), 1)

    queued_jobs = (QueuedJob(job, estimate_fraction(job)) for job in jobs)
    queue = deque(islice(queued_jobs, 1))
    with closing(WorkerPool(worker_count)) as pool:
        while queue or pool.running:
            if queue and pool.can_start(queue[0]):
                pool.start_job(queue.popleft())
                queue.extend(islice(queued_jobs, 0 if queue else 1))
                continue
            queued, record, was_killed = pool.wait_for_job()
            # SIGKILL usually comes from the out-of-memory killer, so retry the job alone.
            if record.status == "failed" and was_killed and queued.memory_fraction < 1:
                queue.append(queued._replace(memory_fraction=1))
            else:
                yield record
