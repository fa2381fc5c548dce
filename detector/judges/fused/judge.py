"""The quick judge scores every snapshot, and advisers that have earned a weight are asked where they could tip it.

The advisers are Balanced RAG and, if one is trained, the virtual-node judge. Both read hostile text through an LLM, so
by default they may raise an alert and never clear one: whatever a post talks them into, the quick judge's alerts stand.
A weight says what an adviser was worth on the library, which may not hold for cascades unlike any in it.
"""

import math
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean

from msgspec.structs import replace
from scipy.special import expit

from detector.judges.budget import Budget
from detector.judges.fused.guard import guarded_verdicts
from detector.judges.fused.options import FusedOptions
from detector.judges.fused.panel import Adviser, Panel, TrainedJudge
from detector.judges.fused.ration import Ration
from detector.judges.fused.threshold import AlertRate, stage_thresholds
from detector.judges.fused.weighing import WeighingLibrary
from detector.judges.fused.weight import log_odds
from detector.judges.quick.judge import Quick
from detector.judges.quick.model import QuickModel
from detector.llm import injection
from detector.llm.protocol import Llm, total_usage
from detector.snapshots import Snapshot
from detector.stages import Stage, stage_of
from detector.verdicts import Label, Usage, Verdict, verdict_on

NAME = "fused"
MAX_OPEN_ALERTS = 50_000


@dataclass
class _Open:
    """What was said of a cascade that has an alert. It stands when the budget has no room to ask again."""

    size: int
    opinions: dict[str, float]
    reasoning: str | None = None


@dataclass
class _Case:
    snapshot: Snapshot
    quick: Verdict
    threshold: float
    addressed: bool  # Some of its text speaks to a model.
    advice: list[Verdict] = field(default_factory=list)
    fallback: str | None = None


class Fused:
    """With no `llm` it is the quick judge, with this one's thresholds. `record` is a file for the LLM's weighing.

    `virtual_node` must draw on the same `budget`.
    """

    def __init__(
        self,
        library: WeighingLibrary,
        llm: Llm | None,
        budget: Budget | None = None,
        options: FusedOptions | None = None,
        record: Path | None = None,
        virtual_node: TrainedJudge | None = None,
    ) -> None:
        budget, options = budget or Budget(), options or FusedOptions()
        self._library, self._options = library, options
        self._quick = Quick(library, retrieval=options.rag.retrieval, n=(options.rag.examples + 1) // 2)
        self.panel = Panel(library, llm, budget, options.rag, record, virtual_node) if llm else None
        self._ration = Ration(budget)
        self._rate = AlertRate(options.aim.alerts_per_hour) if options.aim.alerts_per_hour else None
        self._open: OrderedDict[str, _Open] = OrderedDict()
        self._model: QuickModel | None = None
        self._thresholds: dict[Stage, float] = {}

    def judge(self, snapshots: Sequence[Snapshot], waiting: int = 0) -> Iterator[Verdict]:
        if not snapshots:
            return
        model = self._library.quick
        if model is not self._model:
            self._model, self._thresholds = model, stage_thresholds(self._options.aim, model)
        quick, cleaned = guarded_verdicts(self._quick, snapshots)
        cases = [
            _Case(
                snapshot, verdict, self._thresholds.get(stage_of(snapshot), verdict.threshold or 0.5), place in cleaned
            )
            for place, (snapshot, verdict) in enumerate(zip(snapshots, quick, strict=True))
        ]
        if self.panel is None:
            yield from (self._conclude(case, []) for case in cases)
            return
        weighing = self.panel.weigh(model)
        advisers = self.panel.advisers()
        self._ration.begin([cleaned.get(place, snapshot) for place, snapshot in enumerate(snapshots)], waiting)
        for adviser in advisers:
            self._consult(adviser, cases)
        if not advisers:
            for case in cases:
                case.fallback = self.panel.weighing.unfinished
        verdicts = [self._conclude(case, advisers) for case in cases]
        verdicts[0] = _charged(verdicts[0], weighing)
        yield from self._explained(self.panel, cases, verdicts) if self._options.reasoning else verdicts

    def _may_clear(self, case: _Case) -> bool:
        return self._options.may_clear and not case.addressed

    def _consult(self, adviser: Adviser, cases: Sequence[_Case]) -> None:
        down, up = adviser.weight.shift(0), adviser.weight.shift(1)
        stakes = {}
        for place, case in enumerate(cases):
            if case.quick.score is not None:
                gap = float(log_odds(self._bar(case)) - log_odds(case.quick.score))
                if 0 < gap <= up or (down < gap <= 0 and self._may_clear(case)):
                    stakes[place] = math.exp(-abs(gap))
                    case.fallback = self._ration.excuse(place)
        for place, verdict in self._ration.serve(stakes, adviser.ask, adviser.cost):
            cases[place].advice.append(verdict)
            cases[place].fallback = verdict.fallback

    def _bar(self, case: _Case) -> float:
        """A rate of alerts raises the threshold for new alerts only, so that a surge clears none."""
        if self._rate is None or case.snapshot.cascade in self._open:
            return case.threshold
        return max(case.threshold, self._rate.floor)

    def _opinions(self, case: _Case) -> dict[str, float]:
        opinions = {said.judge: said.score for said in case.advice if said.score is not None and not said.fallback}
        known = self._open.get(case.snapshot.cascade)
        if not known or not known.opinions or known.size > case.snapshot.size:
            return opinions
        if self._may_clear(case):
            return known.opinions | opinions
        # Nor may an adviser take back an alert that it raised: a new reply could have talked it round.
        return {name: max(earlier, opinions.get(name, 0)) for name, earlier in known.opinions.items()}

    def _conclude(self, case: _Case, advisers: Sequence[Adviser]) -> Verdict:
        snapshot, quick = case.snapshot, case.quick
        if quick.score is None:
            return quick
        opinions = self._opinions(case)
        # The mean and not the sum: advisers that read the same text through one LLM are not independent witnesses.
        shifts = [adviser.weight.shift(opinions[adviser.name]) for adviser in advisers if adviser.name in opinions]
        score = round(float(expit(log_odds(quick.score) + fmean(shifts))), 6) if shifts else quick.score
        if self._rate and score >= case.threshold:
            self._rate.note(snapshot, score)
        threshold = self._bar(case)
        if quick.score >= threshold and not self._may_clear(case):
            score = max(score, threshold)
        self._remember(snapshot, _Open(snapshot.size, opinions) if score >= threshold else None)
        versions = quick.versions.copy()
        for said in case.advice:
            versions = said.versions | versions
        return verdict_on(
            snapshot,
            NAME if shifts else quick.judge,
            score,
            threshold,
            examples=quick.examples,
            subchains=tuple(subchain for said in case.advice for subchain in said.subchains),
            score_source=next((s.score_source for s in case.advice if shifts and s.score_source), quick.score_source),
            parts={quick.judge: quick.score} | opinions if shifts else {},
            model_reasoning=next((s.model_reasoning for s in case.advice if self._options.rag.steps), None),
            caveat=" ".join(filter(None, [quick.caveat, injection.CAVEAT if case.addressed else None])) or None,
            fallback=None if shifts else case.fallback,
            versions=versions,
            usage=total_usage(said.usage for said in case.advice),
        )

    def _remember(self, snapshot: Snapshot, alert: _Open | None) -> None:
        known = self._open.get(snapshot.cascade)
        if known and known.size > snapshot.size:
            return
        self._open.pop(snapshot.cascade, None)
        if alert:
            # A model's words may quote the post, so they go when it is deleted.
            alert.reasoning = known.reasoning if known and snapshot.root.text else None
            self._open[snapshot.cascade] = alert
            if len(self._open) > MAX_OPEN_ALERTS:
                self._open.popitem(last=False)

    def _explained(self, panel: Panel, cases: Sequence[_Case], verdicts: list[Verdict]) -> list[Verdict]:
        """Each alert is explained once. Not one that addresses the model: it could dictate the explanation."""
        alerts = {
            place: self._open[verdict.cascade]
            for place, (case, verdict) in enumerate(zip(cases, verdicts, strict=True))
            if verdict.label is Label.SUSPECT and verdict.cascade in self._open
            if case.snapshot.root.text and not case.addressed and not verdict.model_reasoning
        }
        newest = {verdicts[place].cascade: place for place in sorted(alerts, key=lambda place: verdicts[place].size)}
        stakes = {place: verdicts[place].score or 0 for place in newest.values() if not alerts[place].reasoning}
        for place, answer in self._ration.serve(stakes, panel.explain):
            alerts[place].reasoning = answer.text
            verdicts[place] = _charged(verdicts[place], answer.usage)
        for place, alert in alerts.items():
            if alert.reasoning and (place in stakes or verdicts[place].size >= alert.size):
                versions = verdicts[place].versions | {"llm": panel.llm.name}
                verdicts[place] = replace(verdicts[place], model_reasoning=alert.reasoning, versions=versions)
        return verdicts


def _charged(verdict: Verdict, usage: Usage) -> Verdict:
    return replace(verdict, usage=total_usage([verdict.usage, usage]))
