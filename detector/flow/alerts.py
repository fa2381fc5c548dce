"""The alert state machine: all that raises, updates, clears, folds or erases a cascade's alert.

- A cascade has one alert. A suspect verdict opens or updates it, an organic one clears it, an undecided one does
  nothing, and neither does a verdict on less evidence than the alert's.
- A verdict that the LLM failed on is *provisional*: its alert is published at once, while its snapshot is held to be
  tried again, and so are the cascade's later verdicts. Those that are *settled* are applied in order, apart from the
  provisional ones. So once the LLM is back, the open alerts are those of a run in which it never failed.
- A deletion is remembered, so it holds whether it comes before its alert or after.
"""

from collections.abc import Container, Iterator

import msgspec
from msgspec.structs import replace

from detector.claims.records import Context
from detector.flow.incidents import Pushed, with_news
from detector.flow.operator import Raised
from detector.flow.table import Table, TableOperator
from detector.flow.tables import Tables
from detector.records.alerts import CascadeAlert, State
from detector.records.base import stable_id
from detector.records.snapshots import Deletion, Snapshot
from detector.records.verdicts import Known, Label, Verdict

FIRST_MOVERS = 10
MAX_CASCADES = 50_000  # With an alert. The one heard of longest ago is forgotten.
MAX_NOTES = 500_000  # Deletions, and cascades whose groups or fact checks are known.

Output = Verdict | CascadeAlert | Raised


class Finding(msgspec.Struct, frozen=True, omit_defaults=True):
    """An alert, with what it needs of the verdict behind it."""

    alert: CascadeAlert
    parts: dict[str, float] = {}
    worded: tuple[str, ...] = msgspec.field(default=(), name="voices")  # The events that its reasoning may quote.


class Standing(msgspec.Struct, omit_defaults=True):
    settled: Finding | None = None
    provisional: Finding | None = None

    @property
    def current(self) -> Finding | None:
        return self.provisional or self.settled


class Held(msgspec.Struct):
    snapshot: Snapshot
    verdict: Verdict
    since: float  # When the LLM first failed on it.


class Alerting(TableOperator):
    def __init__(self, tables: Tables | None = None) -> None:
        super().__init__(tables)
        self.standings = Table[Standing](self.tables, "standings", Standing, MAX_CASCADES)
        # Each list starts with one that failed.
        self.unsettled = Table[list[Held]](self.tables, "unsettled", list[Held], MAX_CASCADES)
        self._groups = Table[dict[str, str]](self.tables, "groups", dict[str, str], MAX_NOTES)
        self._checks = Table[tuple[str, ...]](self.tables, "checks", tuple[str, ...], MAX_NOTES)
        self._deleted = Table[bool](self.tables, "deleted", bool, MAX_NOTES)

    def on_item(self, item: Deletion | Pushed | Context | CascadeAlert) -> Iterator[Output]:
        if isinstance(item, Deletion):
            self._deleted.put(item.event, True)
            for cascade in dict.fromkeys((item.cascade, item.event)):
                yield from self._erase(cascade)
        elif isinstance(item, Pushed):
            before = self._groups.get(item.cascade) or {}
            if (after := with_news(before, item)) != before:
                self._groups.put(item.cascade, after)
                if list(after) != list(before):
                    yield from self._again(item.cascade)
        elif isinstance(item, Context):
            self._checks.put(item.cascade, item.sentences)
        else:
            self._adopt(item)
            yield from self._erase(item.cascade)

    def known(self, cascade: str, settled_only: bool = False) -> Known:
        """What a judge is told of a cascade."""
        standing = self.standings.get(cascade) or Standing()
        finding = standing.settled if settled_only else standing.current
        context = (*(self._checks.get(cascade) or ()), *dict.fromkeys((self._groups.get(cascade) or {}).values()))
        return Known(_verdict_behind(finding) if finding and finding.alert.state is State.OPEN else None, context)

    def conclude(self, snapshot: Snapshot, verdict: Verdict, hold_since: float | None = None) -> Iterator[Output]:
        """With `hold_since`, the verdict is provisional."""
        cascade = snapshot.cascade
        snapshot, verdict = self.without_deleted(snapshot, verdict)
        yield verdict
        standing, held = self.standings.get(cascade) or Standing(), self.unsettled.get(cascade)
        previous = standing.current
        finding = _next_finding(previous, snapshot, verdict)
        if held or hold_since is not None:
            self.unsettled.put(cascade, [*(held or ()), Held(snapshot, verdict, hold_since or 0)])
            standing.provisional = finding or standing.provisional
        else:
            standing.settled = finding or standing.settled
        if finding:
            yield from self._publish(standing, finding, first=previous is None)

    def settle(self, cascade: str, expired: float) -> Iterator[Output]:
        """Apply the held verdicts at the front of the queue that are final, or were first tried before `expired`."""
        queue, standing = self.unsettled.rows[cascade], self.standings.get(cascade) or Standing()
        while queue and (not queue[0].verdict.retryable or queue[0].since < expired):
            held, first = queue.pop(0), standing.current is None
            if finding := _next_finding(standing.settled, held.snapshot, held.verdict):
                standing.settled, standing.provisional = finding, None
            elif (lesser := standing.provisional) and not queue:
                # The lesser judge's alert stands, and no settled verdict has called for one: overrule it.
                finding = _next_finding(Finding(replace(lesser.alert, size=0)), held.snapshot, held.verdict)
                standing.settled, standing.provisional = finding or lesser, None
                self.standings.put(cascade, standing)
            if finding:
                yield from self._publish(standing, finding, first)
            if queue:
                self.unsettled.put(cascade, queue)
            else:
                self.unsettled.pop(cascade)

    def without_deleted(self, snapshot: Snapshot, verdict: Verdict) -> tuple[Snapshot, Verdict]:
        """A post can be deleted while its snapshot waits for the judge."""
        if not self._deleted:
            return snapshot, verdict
        gone = self._gone(snapshot.id, snapshot.worded, verdict)
        return snapshot.without(gone), verdict.without(gone)

    def _gone(self, snapshot: str, worded: tuple[str, ...], record: Verdict | CascadeAlert) -> Container[str]:
        """The deleted events that a record may hold, with its snapshot's id if a model may have quoted one."""
        spoken = {id_ for id_ in worded if id_ in self._deleted}
        examples = {example.id for example in record.examples if example.id in self._deleted}
        return spoken | examples | ({snapshot} if spoken else set())

    def _erase(self, cascade: str) -> Iterator[Output]:
        def clean(finding: Finding | None) -> Finding | None:
            if finding is None:
                return None
            alert = finding.alert
            worded = (cascade, *(node.id for node in alert.first_movers if node.text), *finding.worded)
            return replace(finding, alert=alert.without(self._gone(alert.snapshot, worded, alert)))

        if queue := self.unsettled.get(cascade):
            self.unsettled.put(cascade, [Held(*self.without_deleted(h.snapshot, h.verdict), h.since) for h in queue])
        before = self.standings.get(cascade)
        if before and (after := Standing(clean(before.settled), clean(before.provisional))) != before:
            self.standings.put(cascade, after)
            if after.current != before.current:
                yield from self._again(cascade)

    def _adopt(self, alert: CascadeAlert) -> None:
        """Take over an alert that the first release published."""
        standing = self.standings.get(alert.cascade) or Standing()
        if standing.current is None or standing.current.alert.snapshot == alert.snapshot:
            setattr(standing, "provisional" if standing.provisional else "settled", Finding(alert))
            self.standings.put(alert.cascade, standing)
        for group in alert.groups:
            groups = self._groups.get(alert.cascade) or {}
            self._groups.put(alert.cascade, {**groups, group: groups.get(group, "")})

    def _publish(self, standing: Standing, finding: Finding, first: bool) -> Iterator[Output]:
        self.standings.put(finding.alert.cascade, standing)
        yield (alert := self._folded(finding.alert))
        if first:
            yield Raised(alert)

    def _again(self, cascade: str) -> Iterator[CascadeAlert]:
        standing = self.standings.get(cascade)
        # The first release's judge stored alerts without their evidence. Those wait for their next verdict.
        if standing and standing.current and standing.current.alert.features:
            yield self._folded(standing.current.alert)

    def _folded(self, alert: CascadeAlert) -> CascadeAlert:
        groups = tuple(self._groups.get(alert.cascade) or ())
        return replace(alert, groups=groups, incident=groups[0] if groups else alert.id)


def cascade_alert_id(cascade: str) -> str:
    return stable_id("alert", cascade)


def next_alert(previous: CascadeAlert | None, snapshot: Snapshot, verdict: Verdict) -> CascadeAlert | None:
    """The record to publish after a verdict, if any."""
    if verdict.score is None or verdict.label is Label.UNDECIDED:
        return None
    suspect = verdict.label is Label.SUSPECT
    if not suspect and (previous is None or previous.state is State.CLEARED):
        return None
    # A repeated snapshot, or a few stragglers that reopen a cascade, must not overrule what more evidence showed.
    if previous and (snapshot.size, snapshot.time) <= (previous.size, previous.time):
        return None
    alert_id = cascade_alert_id(snapshot.cascade)
    side = "at or above" if suspect else "now below"
    return CascadeAlert(
        id=alert_id,
        incident=alert_id,
        state=State.OPEN if suspect else State.CLEARED,
        time=snapshot.time,
        reason=f"At {snapshot.size:,} posts the {verdict.judge} judge scored it {verdict.score:.2f}, "
        f"{side} the threshold of {verdict.threshold:.2f}.",
        tags=snapshot.tags,
        cascade=snapshot.cascade,
        score=verdict.score,
        size=snapshot.size,
        trigger=snapshot.trigger,
        snapshot=snapshot.id,
        verdict=verdict.id,
        judge=verdict.judge,
        author=snapshot.root.author,
        handle=snapshot.root.handle,
        text=snapshot.root.text,
        url=snapshot.url,
        features=snapshot.features,
        first_movers=snapshot.nodes[1 : 1 + FIRST_MOVERS],
        examples=verdict.examples,
        model_reasoning=verdict.model_reasoning,
        caveat=verdict.caveat,
        versions=verdict.versions,
    )


def _next_finding(previous: Finding | None, snapshot: Snapshot, verdict: Verdict) -> Finding | None:
    alert = next_alert(previous.alert if previous else None, snapshot, verdict)
    return Finding(alert, verdict.parts, snapshot.worded if alert.model_reasoning else ()) if alert else None


def _verdict_behind(finding: Finding) -> Verdict:
    alert = finding.alert
    return Verdict(
        id=alert.verdict,
        snapshot=alert.snapshot,
        cascade=alert.cascade,
        trigger=alert.trigger,
        time=alert.time,
        size=alert.size,
        label=Label.SUSPECT,
        score=alert.score,
        judge=alert.judge,
        features=alert.features,
        parts=finding.parts,
        model_reasoning=alert.model_reasoning,
    )
