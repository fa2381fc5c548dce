"""Alerts: leads for a person, with their evidence. A later record with the same id replaces the earlier one."""

from datetime import datetime
from enum import StrEnum

import msgspec

from detector.records import SCHEMA, stable_id
from detector.snapshots import Features, Node, Snapshot
from detector.verdicts import Example, Label, Verdict

FIRST_MOVERS = 10


class State(StrEnum):
    OPEN = "open"
    CLEARED = "cleared"


class _Alert(msgspec.Struct, frozen=True, kw_only=True, tag_field="kind"):
    schema: int = SCHEMA
    id: str
    incident: str  # Related alerts share one. It is the alert's own id until it is folded into another's.
    state: State = State.OPEN
    time: datetime
    reason: str  # One sentence, with its counts.
    tags: tuple[str, ...] = ()


class CascadeAlert(_Alert, frozen=True, kw_only=True, tag="cascade"):
    """A cascade that looks like the labelled bad ones. That is no proof of a campaign."""

    cascade: str
    score: float
    size: int
    trigger: str
    snapshot: str
    verdict: str
    judge: str
    author: str | None
    handle: str | None
    text: str | None
    url: str | None
    features: Features
    first_movers: tuple[Node, ...]
    examples: tuple[Example, ...]
    model_reasoning: str | None
    caveat: str | None
    versions: dict[str, str]
    groups: tuple[str, ...] = ()  # Ids of the coordination alerts whose accounts pushed it.


class Push(msgspec.Struct, frozen=True):
    """One occasion on which accounts of a group acted together."""

    signal: str  # "repost", "link", "text", "reply" or "delete"
    target: str  # The cascade's id, the link, or a digest of the text.
    cascades: tuple[str, ...]
    start: datetime
    acts: tuple[tuple[str, float], ...]  # (account, seconds after the start)


class CoordinationAlert(_Alert, frozen=True, kw_only=True, tag="coordination"):
    """Accounts that act together more often than chance allows. That is not in itself wrongdoing."""

    accounts: tuple[str, ...]
    handles: dict[str, str] = {}
    cascades: tuple[str, ...]
    pushes: tuple[Push, ...]
    ties: tuple[tuple[str, str, float], ...] = ()  # (account, account, weight): the group's strongest pairs.
    chance: float  # How often chance alone would give a group this strong.


Alert = CascadeAlert | CoordinationAlert


def cascade_alert_id(cascade: str) -> str:
    return stable_id("alert", cascade)


def next_alert(previous: CascadeAlert | None, snapshot: Snapshot, verdict: Verdict) -> CascadeAlert | None:
    """The record to publish after a verdict, if any. A cascade has one alert, updated as it grows or is cleared."""
    if verdict.score is None:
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
        incident=previous.incident if previous else alert_id,
        groups=previous.groups if previous else (),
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
