"""The flow, written once. Each step names the records that it takes, and a driver brings them to it.

    roots ─> events ─┬─> grow ─> snapshots, deletions ──────────────────┐
                     ├─> examine ───────────> group ─> groups' alerts ──┼─> judge ─> verdicts, cascades' alerts
                     │                          └─> acts ─┐             │
                     └────────────────────────────────────┴─> claims ───┘

To add a kind of finding, write its operator, give it a `Step` here, and list what it publishes in `streams.kinds`.
"""

import dataclasses
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from operator import attrgetter
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from detector.cascades.tree import Follows
from detector.cascades.windows import Windows
from detector.claims.records import Claim, Context, Correction, Embedded
from detector.coordination.actions import Action, actions_of
from detector.coordination.groups import Grouping
from detector.coordination.options import CoordinationOptions
from detector.coordination.targets import Batch, Targets
from detector.flow.announcements import Announcing
from detector.flow.grow import Growing
from detector.flow.incidents import Pushed, pushes_of
from detector.flow.judge import Judging
from detector.flow.operator import Operator
from detector.flow.roots import Orphan, Placed, Roots
from detector.flow.tables import Tables
from detector.judges.none import NoJudge
from detector.records.alerts import Act, CascadeAlert, CoordinationAlert
from detector.records.events import Event
from detector.records.snapshots import Deletion, Snapshot
from detector.records.verdicts import Judge

if TYPE_CHECKING:
    from detector.claims.operator import Claims


@dataclass(frozen=True)
class FlowOptions:
    windows: Windows = field(default_factory=Windows)
    follows: Follows = field(default_factory=dict)
    keep_trees: bool = False
    by_arrival: bool = False  # The time is that of arrival, and says nothing of the events' own.
    coordination: CoordinationOptions | None = None
    claims: "Callable[[Tables | None], Claims] | None" = None
    judge: Judge = field(default_factory=NoJudge)
    remember_vector: Callable[[Embedded], None] | None = None  # For the judge's encoder.
    tables: Tables | None = None  # Of one instance of one step. With none, nothing is kept.
    retry_seconds: float = 0  # How long a snapshot that the LLM failed on is tried again.


@dataclass(frozen=True, eq=False)
class Step:
    name: str  # Part of every stored form.
    role: str  # The Kafka worker that runs it, with the other steps of that role.
    open: Callable[[FlowOptions], Operator | None]  # None if the options turn it off.
    # The records that it takes, each with the function that makes its items of one, or None for the record itself.
    takes: Mapping[type, Callable[[Any], Iterable[Any]] | None]
    items: Mapping[str, type]  # Its items, under the names by which they are stored and sent.
    key: Callable[[Any], str] | None = None  # Items with different keys can go to different instances.
    # A step that waits for a model runs apart when live, and reads this published record at its own pace.
    log: type | None = None
    # Makes a function that does part of its work on any share of the events. The records that it gives only save time.
    ahead: Callable[[FlowOptions], Callable[[list[Event]], Iterable[Any]] | None] = lambda _: None
    wall_clock: bool = False  # Its time is the present, whatever the stream's.

    def kind_of(self, item: object) -> str:
        return next(name for name, kind in self.items.items() if isinstance(item, kind))


def _without_evidence(alert: CoordinationAlert) -> list[CoordinationAlert]:
    """So that no queue holds a post's words for the sake of a group's state and pattern."""
    return [replace(alert, accounts=(), handles={}, cascades=(), pushes=(), ties=())]


# Only for a stream that is read in partitions. A dump and a watch place their events before the flow begins.
ROOTS = Step(
    "roots",
    "grow",
    lambda options: Roots(options.tables),
    takes={Placed: None, Orphan: None},
    items={"placed": Placed, "stray": Orphan},
)
GROW = Step(
    "grow",
    "grow",
    lambda options: Growing(options.windows, options.follows, options.keep_trees, options.by_arrival, options.tables),
    takes={Event: None},
    items={"event": Event},
    key=attrgetter("cascade"),
)
EXAMINE = Step(
    "examine",
    "coordinate",
    lambda options: Targets(options.coordination, options.tables) if options.coordination else None,
    takes={Event: actions_of},
    items={"action": Action},
    key=attrgetter("key"),
)
GROUP = Step(
    "group",
    "coordinate",
    lambda options: (
        Announcing(Grouping(options.coordination, options.tables), CoordinationAlert, attrgetter("lead"))
        if options.coordination
        else None
    ),
    takes={Batch: None},
    items={"batch": Batch},
)
CLAIMS = Step(
    "claims",
    "claims",
    lambda options: (
        Announcing(options.claims(options.tables), Claim, attrgetter("high_priority")) if options.claims else None
    ),
    takes={Event: None, Act: None, CoordinationAlert: _without_evidence, Correction: None, Embedded: None},
    items={"event": Event, "act": Act, "group": CoordinationAlert, "correction": Correction, "vector": Embedded},
    log=Event,
    ahead=lambda options: options.claims(None).embedder().embed if options.claims else None,
)
JUDGE = Step(
    "judge",
    "judge",
    lambda options: Judging(options.judge, options.retry_seconds, options.tables, options.remember_vector),
    takes={Snapshot: None, Deletion: None, Context: None, CoordinationAlert: pushes_of, Embedded: None},
    items={
        "deletion": Deletion,
        "context": Context,
        "pushed": Pushed,
        "vector": Embedded,
        "released alert": CascadeAlert,
    },
    key=attrgetter("cascade"),
    log=Snapshot,
    wall_clock=True,
)
STEPS = (GROW, ROOTS, EXAMINE, GROUP, CLAIMS, JUDGE)  # Each comes after those that feed it.


def open_operators(options: FlowOptions, tables: Callable[[str], Tables] | None = None) -> dict[Step, Operator]:
    """One instance of each step that rooted events pass through. `tables` gives a step its own, by its name."""
    opened = {
        step: step.open(dataclasses.replace(options, tables=tables(step.name)) if tables else options)
        for step in STEPS
        if step is not ROOTS
    }
    return {step: operator for step, operator in opened.items() if operator is not None}
