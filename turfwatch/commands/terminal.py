"""What commands show on a terminal. Results go to standard output; progress and notices to standard error."""

import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress, TaskID, TimeElapsedColumn

_CONTROLS = re.compile(r"[\s\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]+")
_LOG_EVERY_SECONDS = 20

# Lines are left for the terminal to wrap, so that a path or a command can be copied whole.
out = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
err = Console(markup=False, emoji=False, highlight=False, stderr=True, soft_wrap=True)


def plain(text: str) -> str:
    """One line with no control characters: a post must not be able to drive the terminal."""
    return _CONTROLS.sub(" ", text).strip()


def shortened(text: str | None, most: int = 120) -> str:
    line = plain(text or "(no text)")
    return line if len(line) <= most else line[: most - 1] + "…"


@contextmanager
def showing_steps() -> Iterator[Callable[[str, int, int | None], None]]:
    """Gives a function of (step, done, total). A terminal gets a bar a step; a log gets a line now and then."""
    columns = (*Progress.get_default_columns(), TimeElapsedColumn())
    bars = Progress(*columns, console=err, transient=True, redirect_stdout=False, disable=not err.is_terminal)
    tasks: dict[str, TaskID] = {}
    logged = time.monotonic()

    def show(step: str, done: int, total: int | None) -> None:
        nonlocal logged
        if step not in tasks:
            tasks[step] = bars.add_task(step)
        bars.update(tasks[step], completed=done, total=total)
        if bars.disable and time.monotonic() - logged > _LOG_EVERY_SECONDS:
            logged = time.monotonic()
            err.print(f"{step}: {done:,}" + (f" of {total:,}" if total else ""))

    with bars:
        yield show
