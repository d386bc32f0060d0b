"""Progress of long work, on standard error."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.markup import escape
from rich.progress import MofNCompleteColumn, Progress

LOG_INTERVAL_S = 20.0


@contextmanager
def progress(description: str, total: int, show: bool = True) -> Iterator[Callable[[int], None]]:
    """Yield `advance(count)`: a bar on a terminal, and an occasional line in a batch job's log."""
    if show and sys.stderr.isatty():
        columns = (*Progress.get_default_columns(), MofNCompleteColumn())
        with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
            task = bar.add_task(escape(description), total=total)
            yield lambda count: bar.advance(task, count)
        return

    done, last_logged = 0, time.monotonic()

    def advance(count: int) -> None:
        nonlocal done, last_logged
        done += count
        if show and time.monotonic() - last_logged > LOG_INTERVAL_S:
            last_logged = time.monotonic()
            print(f"{description}: {done}/{total}", file=sys.stderr, flush=True)

    yield advance
