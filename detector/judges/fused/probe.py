"""Finds out what an LLM is worth by asking it about the library's own examples.

It asks about those that the quick model, holding them out, was least sure of: that is where the LLM will be used, and
where an answer tells the most. Answers are kept, so a later run, or a changed library, only fits them again.
"""

import logging
import math
from collections.abc import Sequence
from typing import NamedTuple, Protocol

from detector.cascades.stages import Stage
from detector.judges.balanced_rag import BalancedRag
from detector.judges.budget import Budget
from detector.judges.fused.weight import MIN_EXAMPLES, Weight, fit_weight
from detector.judges.llm.injection import addresses_model
from detector.judges.llm.protocol import total_usage
from detector.judges.quick.judge import FittedLibrary
from detector.judges.quick.model import QuickModel
from detector.records.base import stable_id
from detector.records.snapshots import Snapshot
from detector.records.verdicts import Usage

log = logging.getLogger(__name__)

ROUND = 16
# After this many answers, stop unless the evidence is at least this: a weak model is not asked for long.
GIVE_UP = {32: 1.0, 64: 1.6, 96: math.inf}
REST_SECONDS_A_CALL = 5


class OpinionStore(Protocol):
    """The LLM's answers by a digest of the example. None is an answer that could not be read."""

    def load(self) -> dict[str, float | None]: ...

    def save(self, opinions: dict[str, float | None]) -> None: ...


class _Question(NamedTuple):
    key: str
    snapshot: Snapshot
    quick: float
    suspect: bool


class Weighing:
    """It may take half of a run's budget. If that is too little, the next run goes on from where this one stopped."""

    def __init__(self, library: FittedLibrary, rag: BalancedRag, budget: Budget, record: OpinionStore | None) -> None:
        self.weight = Weight()
        self.unfinished: str | None = None  # Why: "budget" or "llm-failed".
        self._library, self._rag, self._budget, self._record = library, rag, budget, record
        self._opinions = record.load() if record else {}
        self._questions: list[_Question] = []
        self._calls_left = math.inf if budget.calls is None else budget.calls // 2
        self._retry_at = -math.inf

    def start(self, model: QuickModel) -> None:
        """Call with each new fit of the library."""
        cascades = {cascade.id: cascade for cascade in self._library.labelled}
        questions = []
        for stage in Stage:
            held_out = model.held_out(stage)
            for id_, suspect, score in zip(held_out.ids, held_out.suspect, held_out.scores, strict=True):
                if id_ in cascades:
                    snapshot = cascades[id_].stages[stage]
                    questions.append(_Question(stable_id(snapshot.id, snapshot.root.text), snapshot, score, suspect))
        questions.sort(
            key=lambda question: (question.key not in self._opinions, abs(question.quick - 0.5), question.key)
        )
        first: dict[str, _Question] = {}
        for question in questions:
            if len(first) < max(GIVE_UP) and not addresses_model(question.snapshot.root.text):
                first.setdefault(question.snapshot.cascade, question)
        self._questions = list(first.values()) if len(first) >= MIN_EXAMPLES else []
        if not self._questions and self._budget.calls != 0:
            log.warning("the library is too small to weigh the LLM on, so it only explains the top alerts")
        self._fit()

    def go_on(self) -> Usage:
        """Ask as much as is needed and allowed."""
        usages = []
        while questions := self._next_round():
            if self._budget.clock() < self._retry_at:
                break
            if not (room := int(max(min(self._calls_left, self._budget.left(), len(questions)), 0))):
                self.unfinished = "budget"
                break
            if not (self._opinions or self.unfinished):
                log.warning(
                    "weighing the LLM on up to %d of the library's examples; this is done once", len(self._questions)
                )
            usages.append(self._ask(questions[:room]))
            self._calls_left -= usages[-1].calls
            if self.unfinished:
                self._retry_at = self._budget.clock() + REST_SECONDS_A_CALL * usages[-1].calls
                break
        else:
            self.unfinished = None
            if usages:
                log.warning("%s", describe(self.weight))
        return total_usage(usages)

    def _next_round(self) -> list[_Question]:
        open_ = [question for question in self._questions if question.key not in self._opinions]
        asked = len(self._questions) - len(open_)
        if any(asked >= count and self.weight.evidence < needed for count, needed in GIVE_UP.items()):
            return []
        return open_[: ROUND - asked % ROUND]

    def _ask(self, questions: Sequence[_Question]) -> Usage:
        verdicts = list(self._rag.judge([question.snapshot for question in questions]))
        # A few unreadable answers are the model's own doing. Many are an outage, and must not be held against it.
        outage = 2 * sum(verdict.fallback == "llm-failed" for verdict in verdicts) >= len(verdicts)
        for question, verdict in zip(questions, verdicts, strict=True):
            if verdict.score is not None or (verdict.fallback == "llm-failed" and verdict.usage.calls and not outage):
                self._opinions[question.key] = verdict.score
        self.unfinished = "llm-failed" if outage else None
        self._fit()
        if self._record:
            self._record.save(self._opinions)
        return total_usage(verdict.usage for verdict in verdicts)

    def _fit(self) -> None:
        said = [
            (question, opinion)
            for question in self._questions
            if (opinion := self._opinions.get(question.key)) is not None
        ]
        self.weight = fit_weight([c.quick for c, _ in said], [p for _, p in said], [c.suspect for c, _ in said])


def describe(weight: Weight) -> str:
    if weight.earned:
        return f"the LLM improved on the quick judge over {weight.examples} examples, and is asked about close scores"
    return (
        f"the LLM added nothing clear to the quick judge over {weight.examples} examples; it only explains top alerts"
    )
