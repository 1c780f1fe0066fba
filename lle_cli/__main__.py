"""The `lle` program."""

import gc
import sys
from contextlib import suppress

from lle_cli.errors import LleError, about, escape_controls, one_line
from lle_cli.system import posix, process


def main() -> None:
    gc.disable()  # Imports allocate many objects, and few reference cycles.
    try:
        process.initialise_process()
        from lle_cli.commands.program import run_program

        gc.freeze()
        gc.set_threshold(50_000)  # More imports follow; arrays are freed by reference counting.
        gc.enable()
        status = run_program(sys.argv[1:])
        with about("standard output"):
            sys.stdout.flush()
    except BrokenPipeError:
        process.exit_by_signal(posix.SIGPIPE)
    except Exception as error:
        if "--debug" in sys.argv:
            raise
        message = escape_controls(one_line(error))
        print(message if message.startswith("lle") else f"lle: {message}", file=sys.stderr)
        status = error.status if isinstance(error, LleError) else 1
    finally:
        # Close the pipe now: the next stage gets EOF sooner, and no print from an exit handler.
        with suppress(OSError):
            sys.stdout.close()
        sys.stdout = sys.stderr
    process.exit_without_teardown(status)


if __name__ == "__main__":
    main()
