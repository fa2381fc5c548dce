"""The quick judge scores every snapshot, and advisers with a weight are asked where they could change the label.

    logit(score) = logit(quick score) + mean over advisers of (intercept + slope * logit(opinion))

The advisers are Balanced RAG and, if one is trained, the virtual-node judge. Both read hostile text through an LLM, so
by default they may raise an alert and never clear one: whatever a post talks them into, the quick judge's alerts stand.
A weight says what an adviser was worth on the library, so none is asked where the quick judge gives no label.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from statistics import fmean
from typing import NamedTuple

from msgspec.structs import replace
from scipy.special import expit

from detector.cascades.stages import stage_of
from detector.judges.budget import Budget
from detector.judges.fused.advisers import Adviser, LlmAdvisers, TrainedJudge
from detector.judges.fused.guard import guarded_verdicts
from detector.judges.fused.options import FusedOptions
from detector.judges.fused.probe import OpinionStore
from detector.judges.fused.scheduler import Scheduler, TopScores
from detector.judges.fused.threshold import AlertRate, stage_thresholds
from detector.judges.fused.weight import log_odds
from detector.judges.llm import injection
from detector.judges.llm.protocol import Llm, total_usage
from detector.judges.quick.judge import FittedLibrary, Quick
from detector.records.snapshots import Snapshot
from detector.records.verdicts import NOTHING_KNOWN, Known, Label, Usage, Verdict, known_of, verdict_on

NAME = "fused"


@dataclass
class _Pending:
    """A snapshot on its way to a verdict."""

    snapshot: Snapshot
    quick: Verdict
    threshold: float
    injected: bool  # Some of its text speaks to a model.
    advice: list[Verdict] = field(default_factory=list)
    fallback: str | None = None


class _Shift(NamedTuple):
    """What the advisers add to the quick score."""

    log_odds: float
    opinions: dict[str, float]


class Fused:
    """With no `llm` it is the quick judge, with this one's thresholds. `record` keeps the LLM's weighing.

    `virtual_node` must draw on the same `budget`.
    """

    def __init__(
        self,
        library: FittedLibrary,
        llm: Llm | None,
        budget: Budget | None = None,
        options: FusedOptions | None = None,
        record: OpinionStore | None = None,
        virtual_node: TrainedJudge | None = None,
    ) -> None:
        budget, options = budget or Budget(), options or FusedOptions()
        self._library, self._options = library, options
        self._quick = Quick(library, options.policy.threshold, options.rag.retrieval, (options.rag.examples + 1) // 2)
        self.advisers = LlmAdvisers(library, llm, budget, options.rag, record, virtual_node) if llm else None
        self._scheduler = Scheduler(budget)
        self._top = TopScores(options.explain_top, self._scheduler)
        self._rate = AlertRate(options.policy.alerts_per_hour) if options.policy.alerts_per_hour else None
        self._thresholds = lru_cache(1)(partial(stage_thresholds, options.policy))  # By the library's fit.

    def judge(
        self, snapshots: Sequence[Snapshot], waiting: int = 0, known: Mapping[str, Known] = NOTHING_KNOWN
    ) -> Iterator[Verdict]:
        if not snapshots:
            return
        model = self._library.quick
        thresholds = self._thresholds(model)
        quick, cleaned = guarded_verdicts(self._quick, snapshots)
        batch = [
            _Pending(one, verdict, thresholds.get(stage_of(one), verdict.threshold or 0.5), place in cleaned)
            for place, (one, verdict) in enumerate(zip(snapshots, quick, strict=True))
        ]
        alerts = {one.cascade: earlier for one in snapshots if (earlier := known_of(one, known).earlier)}
        if self.advisers is None or all(verdict.label is Label.UNDECIDED for verdict in quick):
            yield from self._conclude_all(batch, [], alerts)
            return
        weighing = self.advisers.weigh(model)
        weighted = self.advisers.weighted()
        self._scheduler.begin([cleaned.get(place, one) for place, one in enumerate(snapshots)], waiting)
        for adviser in weighted:
            self._consult(adviser, batch, known)
        if not weighted:
            for pending in batch:
                pending.fallback = self.advisers.weighing.unfinished
        verdicts = self._conclude_all(batch, weighted, alerts)
        verdicts[0] = _charged(verdicts[0], weighing)
        yield from self._explained(self.advisers, batch, verdicts, known) if self._options.reasoning else verdicts

    def _may_clear(self, pending: _Pending) -> bool:
        return self._options.may_clear and not pending.injected

    def _consult(self, adviser: Adviser, batch: Sequence[_Pending], known: Mapping[str, Known]) -> None:
        down, up = adviser.weight.shift(0), adviser.weight.shift(1)
        priorities = {}
        for place, pending in enumerate(batch):
            if pending.quick.score is not None and pending.quick.label is not Label.UNDECIDED:
                earlier = known_of(pending.snapshot, known).earlier
                gap = float(log_odds(self._threshold(pending, earlier)) - log_odds(pending.quick.score))
                if 0 < gap <= up or (down < gap <= 0 and self._may_clear(pending)):
                    priorities[place] = math.exp(-abs(gap))
                    pending.fallback = self._scheduler.fallback(place)
        ask = partial(adviser.judge.judge, known=known)
        for place, verdict in self._scheduler.serve(priorities, ask, adviser.cost):
            batch[place].advice.append(verdict)
            batch[place].fallback = verdict.fallback

    def _threshold(self, pending: _Pending, earlier: Verdict | None) -> float:
        """A rate of alerts raises the threshold for new alerts only, so that a surge clears none."""
        return pending.threshold if self._rate is None or earlier else max(pending.threshold, self._rate.floor)

    def _conclude_all(
        self, batch: Sequence[_Pending], advisers: Sequence[Adviser], alerts: dict[str, Verdict]
    ) -> list[Verdict]:
        """`alerts` follows the verdicts, since one batch can hold several snapshots of a cascade."""
        verdicts = []
        for pending in batch:
            cascade = pending.snapshot.cascade
            verdict = self._conclude(pending, advisers, earlier := alerts.get(cascade))
            if earlier is None or earlier.size <= verdict.size:
                if verdict.label is Label.SUSPECT:
                    alerts[cascade] = verdict
                elif verdict.label is Label.ORGANIC:
                    alerts.pop(cascade, None)
            verdicts.append(verdict)
        return verdicts

    def _shift(
        self, pending: _Pending, quick_score: float, advisers: Sequence[Adviser], earlier: Verdict | None
    ) -> _Shift | None:
        opinions = {said.judge: said.score for said in pending.advice if said.score is not None and not said.fallback}
        # The mean and not the sum: advisers that read the same text through one LLM are not independent witnesses.
        shifts = [adviser.weight.shift(opinions[adviser.name]) for adviser in advisers if adviser.name in opinions]
        fresh = _Shift(fmean(shifts), opinions) if shifts else None
        if self.advisers is None or earlier is None or earlier.judge != NAME or earlier.size > pending.snapshot.size:
            return fresh
        standing = _standing_shift(earlier, quick_score)
        # An adviser may not take back an alert that it raised either: a new reply could have talked it round.
        return fresh if fresh and (self._may_clear(pending) or fresh.log_odds >= standing.log_odds) else standing

    def _conclude(self, pending: _Pending, advisers: Sequence[Adviser], earlier: Verdict | None) -> Verdict:
        snapshot, quick, advice = pending.snapshot, pending.quick, pending.advice
        caveat = " ".join(filter(None, [quick.caveat, injection.CAVEAT if pending.injected else None])) or None
        if quick.score is None or quick.label is Label.UNDECIDED:
            return replace(quick, caveat=caveat)
        shift = self._shift(pending, quick.score, advisers, earlier)
        score = round(float(expit(log_odds(quick.score) + shift.log_odds)), 6) if shift else quick.score
        if self._rate:
            self._rate.note(snapshot, score if score >= pending.threshold else None)
        threshold = self._threshold(pending, earlier)
        if quick.score >= threshold and not self._may_clear(pending):
            score = max(score, threshold)
        versions = quick.versions.copy()
        for said in advice:
            versions = said.versions | versions
        return verdict_on(
            snapshot,
            NAME if shift else quick.judge,
            score,
            threshold,
            examples=quick.examples,
            drivers=quick.drivers,
            subchains=tuple(subchain for said in advice for subchain in said.subchains),
            score_source=next((said.score_source for said in advice if said.score_source), quick.score_source),
            parts={quick.judge: quick.score} | shift.opinions if shift else {},
            model_reasoning=next((said.model_reasoning for said in advice if self._options.rag.steps), None),
            caveat=caveat,
            fallback=None if shift else pending.fallback,
            versions=versions,
            usage=total_usage(said.usage for said in advice),
        )

    def _explained(
        self, advisers: LlmAdvisers, batch: Sequence[_Pending], verdicts: list[Verdict], known: Mapping[str, Known]
    ) -> list[Verdict]:
        """Each alert is explained once. Not one that addresses the model: it could dictate the explanation."""
        places = [
            place
            for place, (pending, verdict) in enumerate(zip(batch, verdicts, strict=True))
            if verdict.label is Label.SUSPECT and not verdict.model_reasoning
            if pending.snapshot.root.text and not pending.injected
        ]
        largest = {verdicts[place].cascade: place for place in sorted(places, key=lambda place: verdicts[place].size)}
        words = {id_: earlier.model_reasoning for id_ in largest if (earlier := known.get(id_, Known()).earlier)}
        priorities = {place: verdicts[place].score or 0 for id_, place in largest.items() if not words.get(id_)}
        if not advisers.weighted():
            priorities = self._top.admit(priorities)
        for place, answer in self._scheduler.serve(priorities, partial(advisers.explain, known=known)):
            if answer.text:
                self._top.note(priorities[place])
            words[verdicts[place].cascade] = answer.text
            verdicts[place] = _charged(verdicts[place], answer.usage)
        for place in places:
            verdict = verdicts[place]
            if (text := words.get(verdict.cascade)) and verdict.size == verdicts[largest[verdict.cascade]].size:
                versions = verdict.versions | {"llm": advisers.llm.name}
                verdicts[place] = replace(verdict, model_reasoning=text, versions=versions)
        return verdicts


def _standing_shift(earlier: Verdict, quick_score: float) -> _Shift:
    """What the advisers added to an open alert. It is read from the verdict, so it needs no weights and no LLM.

    A verdict that was rebuilt from an older release's alert has no parts, and keeps its score.
    """
    opinions = dict(earlier.parts)
    quick_then = opinions.pop("quick", min(quick_score, earlier.score or 0))
    return _Shift(float(log_odds(earlier.score or 0) - log_odds(quick_then)), opinions)


def _charged(verdict: Verdict, usage: Usage) -> Verdict:
    return replace(verdict, usage=total_usage([verdict.usage, usage]))
