"""`turfwatch evaluate`"""

from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import msgspec
import typer
from rich import box
from rich.table import Table

from detector.records import encode
from detector.verdicts import Label
from turfwatch.cli.flags import with_settings
from turfwatch.cli.terminal import err, plain, showing_steps
from turfwatch.cli.terminal import out as terminal
from turfwatch.evaluation.splits import Split, make_folds, thin
from turfwatch.settings.evaluation import EvaluationSettings
from turfwatch.settings.judging import JudgingSettings
from turfwatch.settings.llm import LlmSettings
from turfwatch.settings.reading import ReadingSettings
from turfwatch.settings.virtual_node import VirtualNodeSettings

if TYPE_CHECKING:
    from turfwatch.evaluation.trial import Evaluation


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
    from index.encoder import VECTOR_CACHE, SentenceEncoder, encoder_for
    from streams.readers.dump import open_dump
    from streams.readers.pairs import read_labels
    from turfwatch.evaluation.leaks import find_leaks
    from turfwatch.evaluation.methods import Methods
    from turfwatch.evaluation.page import render_page
    from turfwatch.evaluation.trial import Evaluation, run_trial
    from turfwatch.labelled import labelled_cascades

    methods = Methods(judging, llm, training, evaluation.seed).chosen(evaluation)
    given = read_labels(labels) if labels else None
    out.mkdir(parents=True, exist_ok=True)
    with showing_steps() as progress:
        with open_dump(paths, reading.options(), on_progress=lambda *at: progress("Reading", *at)) as dump:
            cascades = list(labelled_cascades(dump, given))
        if evaluation.thin:
            cascades = thin(cascades, evaluation.thin, evaluation.seed)
        folds = make_folds(cascades, split, evaluation.seed)
        encoder = SentenceEncoder(encoder_for(cascades), VECTOR_CACHE)
        stages = list(dict.fromkeys(evaluation.stages))
        results, warnings = run_trial(folds, methods, encoder, stages, evaluation.sample, progress)
        leaks = find_leaks(folds, encoder)
    groups = (evaluation, judging, llm, training, reading)
    found = Evaluation(
        split=split,
        cascades=len(cascades),
        suspects=sum(cascade.label is Label.SUSPECT for cascade in cascades),
        warnings=leaks.warnings() + warnings + ([f"Records skipped: {dump.rejected:,}."] if dump.rejected else []),
        leaks=leaks,
        results=results,
        settings={name: value for group in groups for name, value in group.model_dump(mode="json").items()},
        versions={"turfwatch": version("turfwatch"), "encoder": encoder.name}
        | ({"llm": llm.llm} if any(method.calls_llm for method in methods) else {}),
    )
    (out / "evaluation.json").write_bytes(msgspec.json.format(encode(found)) + b"\n")
    (out / "evaluation.html").write_text(render_page(found), "utf-8")
    _show(found)
    terminal.print(f"Every interval, and plots: {out / 'evaluation.html'} and evaluation.json", soft_wrap=True)


def _show(found: "Evaluation") -> None:
    from turfwatch.evaluation.page import COLUMNS, interval, number

    table = Table("Method", "At", "Cascades", *COLUMNS.values(), "ROC AUC, 95% interval", box=box.SIMPLE_HEAD)
    for result in found.results:
        figures = [number(result.figures[name].value) for name in COLUMNS]
        table.add_row(
            result.method, result.stage, f"{result.cascades:,}", *figures, interval(result.figures["roc_auc"])
        )
    terminal.print(f"{found.cascades:,} cascades, {found.suspects:,} of them suspect; {found.split} split")
    terminal.width = max(terminal.width, 150)  # A figure cut short would be a wrong figure.
    terminal.print(table)
    for warning in found.warnings:
        err.print(plain(warning))
