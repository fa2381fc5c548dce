"""What commands show on a terminal. Results go to standard output; progress and notices to standard error."""

import re

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TimeElapsedColumn

_CONTROLS = re.compile(r"[\s\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]+")

out = Console(markup=False, emoji=False, highlight=False)
err = Console(markup=False, emoji=False, highlight=False, stderr=True, soft_wrap=True)


def plain(text: str) -> str:
    """One line with no control characters: a post must not be able to drive the terminal."""
    return _CONTROLS.sub(" ", text).strip()


def progress_bars() -> Progress:
    columns = (*Progress.get_default_columns(), MofNCompleteColumn(), TimeElapsedColumn())
    return Progress(*columns, console=err, transient=True, redirect_stdout=False, disable=not err.is_terminal)
