"""`turfwatch evaluate`"""

from pathlib import Path
from typing import Annotated

import typer
from rich import box
from rich.table import Table

from turfwatch.commands.flags import with_settings
from turfwatch.commands.terminal import err, plain, showing_steps
from turfwatch.commands.terminal import out as terminal
from turfwatch.evaluation.splits import Split
from turfwatch.settings.evaluation import EvaluationSettings
from turfwatch.settings.judges import JudgingSettings
from turfwatch.settings.llm import LlmSettings
from turfwatch.settings.readers import ReadingSettings
from turfwatch.settings.virtual_node import VirtualNodeSettings


@with_settings
def command(
    paths: Annotated[list[Path], typer.Argument(help="Labelled cascades: a research data set, or dumps.")],
    split: Annotated[Split, typer.Option(case_sensitive=False, help="'event' says most about a new election.")],
    evaluation: EvaluationSettings,
    judging: JudgingSettings,
    llm: LlmSettings,
    training: VirtualNodeSettings,
    reading: ReadingSettings,
    labels: Annotated[Path | None, typer.Option(metavar="FILE", help="A table of cascade,label.")] = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="For the JSON and the page.")] = Path("turfwatch-evaluation"),
) -> None:
    """Measure judges on labelled cascades. LLM answers are kept, so running it again resumes."""
    from turfwatch.evaluation.page import COLUMNS, interval, number
    from turfwatch.evaluation.run import run_evaluation

    with showing_steps() as progress:
        found = run_evaluation(
            paths,
            labels,
            split,
            out,
            progress,
            evaluation=evaluation,
            judging=judging,
            llm=llm,
            training=training,
            reading=reading,
        )
    table = Table("Method", "At", "Cascades", *COLUMNS.values(), "ROC AUC, 95% interval", box=box.SIMPLE_HEAD)
    for result in found.results:
        figures = [number(result.figures[name].value) for name in COLUMNS]
        table.add_row(
            result.method, result.stage, f"{result.cascades:,}", *figures, interval(result.figures["roc_auc"])
        )
    terminal.print(f"{found.cascades:,} cascades, {found.suspects:,} of them suspect; {found.split} split")
    terminal.width = max(terminal.width, 150)  # A figure cut short would be a wrong figure.
    terminal.print(table, soft_wrap=False)
    for warning in found.warnings:
        err.print(plain(warning))
    terminal.print(f"Every interval, and plots: {out / 'evaluation.html'} and evaluation.json")
