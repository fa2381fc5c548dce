"""Makes the judge that the settings name. Nothing heavy is imported until one needs it."""

from detector.errors import TurfwatchError
from detector.judges.balanced_rag import BalancedRag
from detector.judges.budget import BudgetedLlm
from detector.judges.none import NoJudge
from detector.verdicts import Judge
from turfwatch.settings.judging import JudgingSettings
from turfwatch.settings.llm import LlmSettings


def open_judge(judging: JudgingSettings, llm: LlmSettings) -> Judge:
    if judging.judge == "none":
        return NoJudge()
    from detector.judges.fused.judge import Fused
    from index.library import Library

    folder = judging.library
    if folder is None and judging.judge in ("quick", "virtual-node"):
        raise TurfwatchError(f"--judge {judging.judge} needs --library: make one with `turfwatch library build`")
    library = Library.open(folder) if folder else None
    if judging.judge == "quick":
        return Fused(library, None, options=judging.fused_options())
    if judging.judge == "fused":
        return Fused(library, llm.open(), llm.budget(), judging.fused_options(), llm.weighing_file(folder))
    budgeted = BudgetedLlm(llm.open(), llm.budget(), patient=True)
    if judging.judge == "balanced-rag":
        return BalancedRag(budgeted, library, judging.rag_options(), judging.threshold)
    from turfwatch.virtual_node import open_virtual_node

    assert folder and library is not None
    return open_virtual_node(folder, library, budgeted, judging.threshold or 0.5)
