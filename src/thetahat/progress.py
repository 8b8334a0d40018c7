"""A progress bar on standard error, shown only on a terminal and only once the work has proved long."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator

_QUIET_SECONDS = 1.0


@contextlib.contextmanager
def progress(label: str, total: float) -> Iterator[Callable[[float], None]]:
    """Yield a function to call with each amount of work done."""
    began, done, bar = time.monotonic(), 0.0, None
    watched = sys.stderr is not None and (sys.stderr.isatty() or "ipykernel" in sys.modules)
    with contextlib.ExitStack() as stack:

        def advance(amount: float) -> None:
            nonlocal done, bar
            done += amount
            if bar is None and watched and done < total and time.monotonic() - began > _QUIET_SECONDS:
                from rich.console import Console
                from rich.markup import escape
                from rich.progress import Progress

                bar = stack.enter_context(Progress(console=Console(stderr=True), transient=True, redirect_stdout=False))
                bar.add_task(escape(label), total=total)
            if bar is not None:
                bar.update(bar.task_ids[0], completed=done)

        yield advance
