"""Finds out what an LLM is worth by asking it about the library's own examples.

It asks about those that the quick model, holding them out, was least sure of: that is where the LLM will be used, and
where an answer tells the most. Answers are kept in a file, so a later run, or a changed library, only fits them again.
"""

import logging
import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

import msgspec

from detector.errors import TurfwatchError
from detector.examples import Labelled
from detector.judges.balanced_rag import BalancedRag
from detector.judges.budget import Budget
from detector.judges.fused.weight import MIN_EXAMPLES, Weight, fit_weight
from detector.judges.quick.judge import FittedLibrary
from detector.judges.quick.model import QuickModel
from detector.llm.injection import addresses_model
from detector.llm.protocol import total_usage
from detector.records import encode, stable_id
from detector.snapshots import Snapshot
from detector.stages import Stage
from detector.verdicts import Usage

log = logging.getLogger(__name__)

FORMAT = 1
ROUND = 16
# After this many answers, stop unless the evidence is at least this: a weak model is let off early.
GIVE_UP = {32: 1.0, 64: 1.6, 96: math.inf}
REST_SECONDS_A_CALL = 5


class WeighingLibrary(FittedLibrary, Protocol):
    @property
    def labelled(self) -> list[Labelled]: ...


class _Record(msgspec.Struct):
    format: int
    opinions: dict[str, float | None] = {}  # By a digest of the example. None is an answer that could not be read.


class _Case(NamedTuple):
    key: str
    snapshot: Snapshot
    quick: float
    suspect: bool


class Weighing:
    """It may take half of a run's budget. If that is too little, the next run goes on from where this one stopped."""

    def __init__(self, library: WeighingLibrary, rag: BalancedRag, budget: Budget, record: Path | None) -> None:
        self.weight = Weight()
        self.unfinished: str | None = None  # Why: "budget" or "llm-failed".
        self._library, self._rag, self._budget, self._record = library, rag, budget, record
        self._opinions = _read(record) if record and record.exists() else {}
        self._cases: list[_Case] = []
        self._calls_left = math.inf if budget.calls is None else budget.calls // 2
        self._retry_at = -math.inf

    def start(self, model: QuickModel) -> None:
        """Call with each new fit of the library."""
        cascades = {cascade.id: cascade for cascade in self._library.labelled}
        cases = []
        for stage in Stage:
            held_out = model.held_out(stage)
            for id_, suspect, score in zip(held_out.ids, held_out.suspect, held_out.scores, strict=True):
                if id_ in cascades:
                    snapshot = cascades[id_].stages[stage]
                    cases.append(_Case(stable_id(snapshot.id, snapshot.root.text), snapshot, score, suspect))
        cases.sort(key=lambda case: (case.key not in self._opinions, abs(case.quick - 0.5), case.key))
        first: dict[str, _Case] = {}
        for case in cases:
            if len(first) < max(GIVE_UP) and not addresses_model(case.snapshot.root.text):
                first.setdefault(case.snapshot.cascade, case)
        self._cases = list(first.values()) if len(first) >= MIN_EXAMPLES else []
        if not self._cases and self._budget.calls != 0:
            log.warning("the library is too small to weigh the LLM on, so it only explains alerts")
        self._fit()

    def go_on(self) -> Usage:
        """Ask as much as is needed and allowed."""
        usages = []
        while cases := self._next_round():
            if self._budget.clock() < self._retry_at:
                break
            if not (room := int(max(min(self._calls_left, self._budget.left(), len(cases)), 0))):
                self.unfinished = "budget"
                break
            if not (self._opinions or self.unfinished):
                log.warning(
                    "weighing the LLM on up to %d of the library's examples; this is done once", len(self._cases)
                )
            usages.append(self._ask(cases[:room]))
            self._calls_left -= usages[-1].calls
            if self.unfinished:
                self._retry_at = self._budget.clock() + REST_SECONDS_A_CALL * usages[-1].calls
                break
        else:
            self.unfinished = None
            if usages:
                log.warning("%s", describe(self.weight))
        return total_usage(usages)

    def _next_round(self) -> list[_Case]:
        open_ = [case for case in self._cases if case.key not in self._opinions]
        asked = len(self._cases) - len(open_)
        if any(asked >= count and self.weight.evidence < needed for count, needed in GIVE_UP.items()):
            return []
        return open_[: ROUND - asked % ROUND]

    def _ask(self, cases: Sequence[_Case]) -> Usage:
        verdicts = list(self._rag.judge([case.snapshot for case in cases]))
        # A few unreadable answers are the model's own doing. Many are an outage, and must not be held against it.
        outage = 2 * sum(verdict.fallback == "llm-failed" for verdict in verdicts) >= len(verdicts)
        for case, verdict in zip(cases, verdicts, strict=True):
            if verdict.score is not None or (verdict.fallback == "llm-failed" and verdict.usage.calls and not outage):
                self._opinions[case.key] = verdict.score
        self.unfinished = "llm-failed" if outage else None
        self._fit()
        self._save()
        return total_usage(verdict.usage for verdict in verdicts)

    def _fit(self) -> None:
        said = [(case, opinion) for case in self._cases if (opinion := self._opinions.get(case.key)) is not None]
        self.weight = fit_weight([c.quick for c, _ in said], [p for _, p in said], [c.suspect for c, _ in said])

    def _save(self) -> None:
        if self._record is None:
            return
        draft = self._record.with_suffix(f".{os.getpid()}.part")
        try:
            draft.parent.mkdir(exist_ok=True)
            draft.write_bytes(encode(_Record(FORMAT, self._opinions)))
            draft.replace(self._record)
        except OSError as error:
            log.warning("cannot keep the LLM's weighing, so the next run will repeat it: %s", error)
            self._record = None


def describe(weight: Weight) -> str:
    if weight.earned:
        return f"the LLM improved on the quick judge over {weight.examples} examples, and has a say in close cases"
    return f"the LLM added nothing clear to the quick judge over {weight.examples} examples; it only explains alerts"


def _read(path: Path) -> dict[str, float | None]:
    try:
        record = msgspec.json.decode(path.read_bytes(), type=_Record)
    except msgspec.DecodeError:
        raise TurfwatchError(f"{path} is damaged or from a newer turfwatch: delete it to weigh the LLM again") from None
    if record.format != FORMAT:
        raise TurfwatchError(f"{path} has format {record.format}; this turfwatch reads {FORMAT}: upgrade, or delete it")
    return record.opinions
