"""`turfwatch demo`"""

from pathlib import Path
from typing import Annotated

import typer

from turfwatch.cli.findings import show_findings
from turfwatch.cli.flags import with_settings
from turfwatch.cli.terminal import err, showing_steps
from turfwatch.cli.terminal import out as terminal
from turfwatch.settings.llm import LlmSettings


@with_settings
def command(
    llm: LlmSettings,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where its files go.")] = Path("turfwatch-demo"),
) -> None:
    """Scan a synthetic election with the real encoder and LLM."""
    from turfwatch.demo.run import run_demo

    err.print("Scanning a synthetic election. The first run downloads an encoder and an LLM, about 800 MB.")
    with showing_steps() as progress:
        summary = run_demo(out, llm, progress)
    show_findings(out, summary)
    terminal.print(f"To explore it: turfwatch serve {out}", soft_wrap=True)
