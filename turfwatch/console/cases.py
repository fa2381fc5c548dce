"""What the console shows.

A case is one cascade or one group, with its evidence and what analysts did about it. Its id is its alert's id, which a
cascade has even while it raises no alert. An incident is a row of the queue: related alerts, led by one of them.
"""

import math
from datetime import datetime
from enum import StrEnum

import msgspec

from detector.alerts import Alert, CascadeAlert, CoordinationAlert, State
from detector.snapshots import Snapshot
from detector.verdicts import Label, Verdict


class Action(StrEnum):
    CONFIRM = "confirm"
    DISMISS = "dismiss"
    WATCH = "watch"
    NOTE = "note"
    UNDO = "undo"


class Standing(StrEnum):
    NEW = "new"
    WATCHING = "watching"
    CONFIRMED = "confirmed"
    DISMISSED = "dismissed"
    CLEARED = "cleared"  # By the detector, with no decision from a person.


class Step(msgspec.Struct, frozen=True):
    """One thing that an analyst did. `size` is how many posts or accounts the case had then."""

    action: Action
    note: str | None
    size: int
    time: datetime
    undone: bool


class Labelling(msgspec.Struct, frozen=True):
    label: Label | None
    in_library: bool  # Whether the library has caught up with `label`.


class Brief(msgspec.Struct, frozen=True, kw_only=True):
    """A case as one line of a list."""

    id: str
    kind: str
    state: Standing | None  # None: no alert and no decision.
    time: datetime
    size: int
    tags: tuple[str, ...]
    reason: str | None = None
    cascade: str | None = None
    score: float | None = None
    names: tuple[str, ...] = ()  # The author, or a group's first accounts.
    text: str | None = None  # The first post, or one that a group pushed.
    grown: int = 0  # Posts or accounts gained since the decision.


class Incident(msgspec.Struct, frozen=True):
    id: str
    state: Standing
    urgency: float
    cascades: int
    groups: int
    lead: Brief


class Usual(msgspec.Struct, frozen=True):
    """How large other cascades were at one age: the 10th, 50th and 90th percentiles."""

    seconds: float
    low: int
    median: int
    high: int


class Case(msgspec.Struct, frozen=True, kw_only=True):
    brief: Brief
    alert: CascadeAlert | CoordinationAlert | None
    snapshot: Snapshot | None = None  # A cascade's largest.
    verdicts: tuple[Verdict, ...] = ()  # Oldest first.
    usual: tuple[Usual, ...] = ()
    related: tuple[Brief, ...] = ()  # The incident's other alerts, and the cascades that a group acted on.
    history: tuple[Step, ...] = ()
    labelling: Labelling | None = None

    @property
    def verdict(self) -> Verdict | None:
        """The one behind the alert, or else the latest with a score."""
        wanted = self.alert.verdict if isinstance(self.alert, CascadeAlert) else None
        return max(reversed(self.verdicts), key=lambda v: (v.id == wanted, v.score is not None), default=None)


def urgency(alert: Alert) -> float:
    """How much is at stake: the logarithm of the posts involved, scaled by a cascade's score."""
    if alert.state is State.CLEARED:
        return 0.0
    if isinstance(alert, CascadeAlert):
        return alert.score * math.log10(max(alert.size, 1))
    return math.log10(max(sum(len(push.acts) for push in alert.pushes), len(alert.accounts), 1))
