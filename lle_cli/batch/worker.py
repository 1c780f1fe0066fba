"""A worker process: read jobs as lines of JSON from standard input, and print their records."""

import json
import os
import sys
from queue import SimpleQueue
from threading import Thread

from lle_cli.system import posix, process
from lle_cli.system.atomic import remove_temporary_files


def main() -> None:
    process.initialise_process()
    record_stream, sys.stdout = sys.stdout, sys.stderr
    lines: SimpleQueue[bytes] = SimpleQueue()
    # A thread notices the end of the batch during a job, even after SIGKILL.
    Thread(target=_queue_lines, args=(os.dup(0), lines), daemon=True).start()
    # NumPy must load after `initialise_process` has set its thread count.
    from lle_cli.batch.tasks import deserialise_job, run_task

    while True:
        record = run_task(deserialise_job(lines.get()))
        try:
            print(json.dumps(record), file=record_stream, flush=True)
        except BrokenPipeError:  # The batch was killed.
            process.exit_by_signal(posix.SIGPIPE)


def _queue_lines(descriptor: int, lines: SimpleQueue[bytes]) -> None:
    """Queue the lines of `descriptor`. End of file means that the batch has ended, so exit."""
    with open(descriptor, "rb") as pipe:
        for line in pipe:
            if line.endswith(b"\n"):
                lines.put(line)
    remove_temporary_files()
    os._exit(0)


if __name__ == "__main__":
    main()
