"""`turfwatch demo`"""

import os
import shlex
import shutil
import sys
from pathlib import Path
from typing import Annotated

import typer

from turfwatch.commands.findings import show_findings
from turfwatch.commands.flags import with_settings
from turfwatch.commands.terminal import err, plain, showing_steps
from turfwatch.commands.terminal import out as terminal
from turfwatch.settings.llm import LlmSettings


@with_settings
def command(
    llm: LlmSettings,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where its files go.")] = Path("turfwatch-demo"),
) -> None:
    """Scan a synthetic election with a real encoder and LLM. Without --llm it takes SmolLM2-135M, to be quick."""
    from turfwatch.demo.run import PAPERS, scan_stream, scan_with_each_paper

    err.print("Scanning a synthetic election. The first run downloads encoders and an LLM.")
    with showing_steps() as progress:
        summary = scan_stream(out, progress)
        if papers := PAPERS if llm.llm_budget != 0 else ():
            scan_with_each_paper(out, llm, progress)
    show_findings(out, summary)
    for paper in papers:
        terminal.print(plain(f"Four of its cascades with --judge {paper}: {_serve(out / paper)}"))
    terminal.print(plain(f"To explore it: {_serve(out)}"))


def _serve(folder: Path) -> str:
    return shlex.join([*_program(), "serve", str(folder)])


def _program() -> list[str]:
    """How this user can start turfwatch: `./run` does not put it on the path."""
    if shutil.which("turfwatch"):
        return ["turfwatch"]
    return [os.path.relpath(sys.executable), "-m", "turfwatch"]
