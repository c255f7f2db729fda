"""The process around a command: its streams, its signals and its exit status."""

import gc
import io
import os
import shlex
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

from leastwise.cli.advice import as_flags
from leastwise.cli.arguments import parse
from leastwise.errors import LeastwiseError, printable

_MISTAKE, _INTERRUPTED, _PIPE_CLOSED = 2, 130, 141


def main() -> NoReturn:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    # Unwind as for Ctrl-C, so that no partial output is left.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # Looking for garbage among the libraries, as they load and at exit, is a fifth of a short run.
    gc.set_threshold(50_000)
    status = run(sys.argv[1:])
    gc.freeze()
    sys.exit(status)


def run(arguments: Sequence[str]) -> int:
    """Run one command, and return its exit status."""
    try:
        name, keywords = parse(arguments)
        # Only now, so that --help and a mistyped flag need not wait for the libraries.
        from leastwise.cli import commands

        getattr(commands, name)(shlex.join(["leastwise", *arguments]), **keywords)
        sys.stdout.flush()
    except SystemExit:  # after --help or --version
        return 0
    except LeastwiseError as failure:
        return _refuse(as_flags(str(failure)))
    except KeyboardInterrupt:
        return _INTERRUPTED
    except MemoryError:
        return _refuse("out of memory. Use fewer columns or levels, or a larger machine.")
    except OSError as failure:
        # Standard output failed. Python would try to flush it again on the way out.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _PIPE_CLOSED if isinstance(failure, BrokenPipeError) else _refuse(f"{failure}.")
    return 0


def _refuse(message: str) -> int:
    print("error:", "\n".join(map(printable, message.split("\n", 1))), file=sys.stderr)
    return _MISTAKE
