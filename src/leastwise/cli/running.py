"""The process around a command: its streams, its signals and its exit status."""

import io
import os
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

import typer

from leastwise.cli.commands import app
from leastwise.display.panels import printable
from leastwise.errors import LeastwiseError

_MISTAKE, _INTERRUPTED, _PIPE_CLOSED = 2, 130, 141


def main() -> NoReturn:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    # Unwind as for Ctrl-C, so that no partial output is left.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.exit(run(sys.argv[1:]))


def run(arguments: Sequence[str]) -> int:
    """Run one command, and return its exit status."""
    try:
        status = app(list(arguments) or ["--help"], prog_name="leastwise", standalone_mode=False)
        sys.stdout.flush()
    except LeastwiseError as failure:
        return _refuse(str(failure))
    except typer.TyperException as failure:
        message = getattr(failure, "format_message", failure.__str__)()
        return _refuse(f"{message.rstrip('.')}. See --help.")
    except (KeyboardInterrupt, typer.Abort):
        return _INTERRUPTED
    except MemoryError:
        return _refuse("out of memory. Use fewer columns or levels, or a larger machine.")
    except OSError as failure:
        # Standard output failed. Python would try to flush it again on the way out.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _PIPE_CLOSED if isinstance(failure, BrokenPipeError) else _refuse(f"{failure}.")
    return int(status or 0)


def _refuse(message: str) -> int:
    print("error:", "\n".join(map(printable, message.split("\n", 1))), file=sys.stderr)
    return _MISTAKE
