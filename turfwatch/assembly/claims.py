"""Makes the claims operator that the settings describe. No model is loaded until a text needs it."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from turfwatch.settings.claims import ClaimsSettings
from turfwatch.settings.llm import LlmSettings

if TYPE_CHECKING:
    from detector.claims.llm import LlmChecker
    from detector.claims.operator import Claims
    from detector.flow.tables import Tables


LLM_CALLS = 1000  # For claims in one run, unless the user sets a budget.


def open_claims(claims: ClaimsSettings, llm: LlmSettings, min_size: int) -> "Callable[[Tables | None], Claims] | None":
    """None if claims are off. A bad file of sentences or folder of checks is an error now, before any work is done."""
    if not claims.claims:
        return None
    from detector.claims.models import Models
    from detector.claims.operator import Claims, ClaimsOptions
    from index.encoder import claim_encoders
    from index.entailment import claim_entailment
    from index.topics import open_topics, open_tracked

    encoders = claim_encoders()
    topics, tracked = open_topics(claims.topics), open_tracked(claims.track)
    checks = None
    if claims.factchecks:
        from index.factchecks.search import CheckSearch

        checks = CheckSearch(claims.factchecks, encoders)
    options = ClaimsOptions(min_size, claims.high_priority, claims.space())
    entailment = claim_entailment()
    return lambda tables: Claims(Models(encoders, entailment, _checker(llm)), topics, tracked, checks, options, tables)


def _checker(llm: LlmSettings) -> "LlmChecker | None":
    """Only a model that the user named. The default one is too small to pass the exam."""
    from detector.claims.llm import LlmChecker
    from detector.judges.budget import Budget, BudgetedLlm
    from detector.judges.llm.connect import DEFAULT_LLM

    if llm.llm == DEFAULT_LLM or llm.llm_budget == 0:
        return None
    budget = llm.budget()
    return LlmChecker(llm.llm, lambda: BudgetedLlm(llm.open(), Budget(LLM_CALLS) if budget.rationed else budget))
