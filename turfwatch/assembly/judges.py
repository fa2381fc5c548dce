"""Makes the judge that the settings name, and tries its parts. Nothing heavy is imported until one needs it."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING

from detector.cascades.stages import Stage
from detector.errors import TurfwatchError
from detector.judges.balanced_rag import BalancedRag
from detector.judges.budget import BudgetedLlm
from detector.judges.coverage import WithinCoverage
from detector.judges.llm.protocol import TOKEN_PROBABILITIES, Prompt
from detector.judges.none import NoJudge
from detector.judges.prompts import FAKE, REAL
from detector.judges.virtual_node.knowledge import Forgetting
from detector.records.verdicts import Judge, Label
from turfwatch.settings.judges import JudgingSettings
from turfwatch.settings.llm import LlmSettings

if TYPE_CHECKING:
    from index.library.library import Library

log = logging.getLogger(__name__)

_TRIAL = Prompt(
    f"You review social media posts. Answer in one word, {FAKE} or {REAL}.",
    'Post: "The polls close at eight."\nLabel: Real\n\nPost: "The moon has been cancelled."\nLabel: Fake\n\n'
    'To review:\nPost: "The library opens at nine."',
    "Label:",
)


def open_judge(judging: JudgingSettings, llm: LlmSettings) -> Judge:
    if judging.decides_nothing:
        if "llm" in llm.model_fields_set and judging.judge != "none":
            log.warning("with no --library the LLM judges no cascade. Zero-shot is --judge balanced-rag --examples 0")
        return NoJudge()
    folder = judging.library
    library = _open_library(folder) if folder else None
    if judging.judge == "balanced-rag":
        judge = BalancedRag(llm.patient(), library, judging.rag_options(), judging.threshold)
        return WithinCoverage(judge, library) if judging.prompt_text else judge
    if folder is None or library is None:
        raise TurfwatchError(f"--judge {judging.judge} needs --library: make one with `turfwatch library build`")
    if judging.judge == "virtual-node":
        from turfwatch.assembly.virtual_node import open_virtual_node

        trained = open_virtual_node(folder, library, llm.patient(), judging.threshold or 0.5, judging.knowledge)
        return Forgetting(WithinCoverage(trained, library), trained.knowledge)
    return _fused(folder, library, judging, llm)


def _open_library(folder: Path) -> "Library":
    from index.library.library import Library

    return Library.open(folder)


def _fused(folder: Path, library: "Library", judging: JudgingSettings, llm: LlmSettings) -> Judge:
    from detector.judges.fused.judge import Fused
    from detector.judges.virtual_node.manifest import FOLDER, MANIFEST

    options = judging.fused_options()
    if judging.judge == "quick":
        return WithinCoverage(Fused(library, None, options=options), library)
    model, budget, trained = llm.open(), llm.budget(), None
    if (folder / FOLDER / MANIFEST).exists() and llm.llm_budget != 0:
        from turfwatch.assembly.virtual_node import open_virtual_node

        try:
            trained = open_virtual_node(folder, library, BudgetedLlm(model, budget), knowledge=judging.knowledge)
        except TurfwatchError as error:
            log.warning("judging without the virtual-node model, as %s", error)
    judge = WithinCoverage(
        Fused(library, model, budget, options, llm.weighing_file(folder, options.rag), trained), library
    )
    return Forgetting(judge, trained.knowledge) if trained else judge


def try_llm(llm: LlmSettings) -> str:
    """Ask one question, past the cache. Says what works, or raises a `TurfwatchError` that says what to mend."""
    (answer,) = llm.changed(llm_cache=None).open().choose([_TRIAL], FAKE, REAL)
    if answer.failure:
        raise TurfwatchError(f"{llm.llm}: {answer.failure}")
    if answer.score_source == TOKEN_PROBABILITIES:
        scores = "with token probabilities"
    else:
        scores = "without token probabilities, so its scores are 0 or 1"
    return f"{llm.llm} answered a short prompt in {answer.usage.seconds:.1f} s, {scores}."


def try_library(folder: Path) -> str:
    """Open it, load its encoder and judge one of its examples. Says what it holds, or raises a `TurfwatchError`."""
    from detector.judges.quick.judge import Quick

    library = _open_library(folder)
    closed = [cascade.stages[Stage.CLOSED] for cascade in library.labelled[:1]]
    if not any(verdict.score is not None for verdict in Quick(library).judge(closed)):
        raise TurfwatchError(f"{folder}: {library.quick.caveat} Add some with `turfwatch library add`.")
    suspects = sum(cascade.label is Label.SUSPECT for cascade in library.labelled)
    languages = ", ".join(library.coverage.languages) or "no language"
    summary = f"{folder} has {len(library):,} examples in {languages}, {suspects:,} of them suspect, and gives scores."
    return f"{summary} {library.quick.standing}"
