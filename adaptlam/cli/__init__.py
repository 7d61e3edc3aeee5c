"""The command line: arguments and display. Commands import what they need when they run."""

import signal
import sys

from adaptlam.errors import InputError, RunError, printable
from adaptlam.training.allocator import keep_freed_memory


def main() -> None:
    """Exits 0 when done, 2 on bad input, 1 when a run fails and 130 when interrupted."""
    # SIGTERM then unwinds as Ctrl-C does, stopping Ray and freeing the run directory.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    keep_freed_memory()
    try:
        from adaptlam.cli.commands import app

        app(prog_name="adaptlam")
    except KeyboardInterrupt:
        sys.exit(130)
    except (InputError, RunError, OSError) as error:
        print(printable(f"Error: {error}"), file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
