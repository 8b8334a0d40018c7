"""The thetahat command."""

import atexit
import gc
import io
import os
import sys
import warnings
from collections.abc import Sequence

from thetahat.cli.wording import for_command, respecting
from thetahat.errors import ThetahatError

_EXIT_CODES = {"bad_data": 2, "no_maximum": 3, "not_converged": 4}


def _fail(message: object, code: int) -> int:
    from thetahat.report.values import printable

    print(f"thetahat: {printable(message)}", file=sys.stderr)
    return code


def _run(arguments: list[str]) -> int:
    import typer

    from thetahat.cli.app import app
    from thetahat.io.options import ReadError

    try:
        with warnings.catch_warnings(action="ignore"):  # what a user should know is in the notes
            code = app(arguments or ["--help"], prog_name="thetahat", standalone_mode=False)
        sys.stdout.flush()
        return code or 0
    except typer.TyperException as error:
        return _fail(error.format_message(), 2)
    except ReadError as error:
        return _fail(error, _EXIT_CODES[error.status])
    except ThetahatError as error:
        return _fail(for_command(str(error)), _EXIT_CODES.get(error.status, 1))
    except (ImportError, MemoryError) as error:
        return _fail(str(error) or "There is not enough memory for this job.", 1)
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or Python would try again, on exit, to write what is buffered
        return 1 if isinstance(error, BrokenPipeError) else _fail(error, 1)
    except Exception as error:
        if os.environ.get("THETAHAT_TRACEBACK"):
            raise
        return _fail(f"An internal fault, {error!r}. THETAHAT_TRACEBACK=1 shows where it arose.", 1)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status. With no `arguments` it takes those of the process, and owns it."""
    if arguments is None:
        # Most objects come from imports and last to the end, so searching them for cycles is wasted, even at exit.
        gc.set_threshold(200_000)
        atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with respecting(typed := list(sys.argv[1:] if arguments is None else arguments)):
            return _run(typed)
    except KeyboardInterrupt:
        return 130
