"""What the console shows.

A case is one cascade, group or claim, with its evidence and what analysts did about it. Its id is its alert's id, which
a cascade has even while it raises no alert, or its claim's. An incident is a row of a list: related alerts, led by one
of them, or one claim.
"""

from datetime import datetime
from enum import StrEnum

import msgspec

from detector.claims.records import Action as Corrects
from detector.claims.records import Claim, Match, Stance
from detector.records.alerts import CascadeAlert, CoordinationAlert
from detector.records.snapshots import Snapshot
from detector.records.verdicts import Label, Verdict
from streams.results import Summary

Ranking = tuple[tuple[str, int], ...]  # (value, count), the commonest first.


class Action(StrEnum):
    CONFIRM = "confirm"
    DISMISS = "dismiss"
    WATCH = "watch"
    NOTE = "note"
    UNDO = "undo"
    TRACK = "track"  # From here on they are corrections of claims, which the detector counts.
    RETITLE = "retitle"
    STANCE = "stance"
    ADD = "add"
    STRIKE = "strike"
    MERGE = "merge"
    SPLIT = "split"

    @property
    def corrects(self) -> bool:
        return self in tuple(Corrects)


class Standing(StrEnum):
    NEW = "new"
    WATCHING = "watching"
    CONFIRMED = "confirmed"
    DISMISSED = "dismissed"
    CLEARED = "cleared"  # By the detector, with no decision from a person.


class Step(msgspec.Struct, frozen=True, kw_only=True):
    """One thing that an analyst did. `size` is how many posts or accounts the case had then."""

    action: Action
    note: str | None = None
    size: int
    time: datetime
    undone: bool
    number: int = 0
    by: str | None = None  # Version 0.1.0 kept no names.
    other: str | None = None  # The claim that was merged in or split off.
    text: str | None = None  # The sentence that was tracked, or the new title.
    posts: int = 0  # How many a correction named,
    stance: Stance | None = None  # and the stance that it gave them.
    archived: str | None = None  # The case that holds the evidence as it stood before the next scan.


class Labelling(msgspec.Struct, frozen=True):
    label: Label | None
    in_library: bool  # Whether the library has caught up with `label`.


class Brief(msgspec.Struct, frozen=True, kw_only=True):
    """A case as one line of a list."""

    id: str
    kind: str  # "cascade", "coordination" or "claim"
    state: Standing | None  # None: no decision, and no alert in the latest scan.
    time: datetime
    size: int
    tags: tuple[str, ...] = ()  # For a claim, its topics.
    reason: str | None = None
    cascade: str | None = None
    score: float | None = None
    names: tuple[str, ...] = ()  # The author, a group's most active accounts, or a claim's first poster.
    text: str | None = None  # The first post, or what a group pushed most.
    grown: int = 0  # Posts or accounts gained since the decision.
    decision: int = 0  # The number of the action that gave it its state,
    by: str | None = None  # and whose that was.
    former: bool = False  # The latest scan no longer has it.
    restricted: bool = False  # An account that it names or quotes asked not to be shown to the public.
    deleted: bool = False  # The post that gave it its `text` was deleted.
    through: str | None = None  # The group whose decision covers it, if it has none of its own.
    pattern: str | None = None  # A group's.
    signal: str | None = None  # What a group did with `text`.


class ClaimBrief(Brief, frozen=True, kw_only=True):
    priority: float
    high_priority: bool
    reach: int
    accounts: int
    trend: str
    factcheck: Match | None = None
    tracked: bool = False
    quoted: bool = True  # Its `text` is a post's words, and not the desk's.


class Incident(msgspec.Struct, frozen=True):
    id: str
    state: Standing | None  # None only among the largest cascades.
    urgency: float
    cascades: int
    groups: int
    lead: Brief
    match: str | None = None  # The words that a search found, if the lead's own line does not show them.
    unseen: bool = False  # It arrived since the analyst last looked.


class Usual(msgspec.Struct, frozen=True):
    """How large other cascades were at one age: the 10th, 50th and 90th percentiles."""

    seconds: float
    low: int
    median: int
    high: int


class Case(msgspec.Struct, frozen=True, kw_only=True):
    brief: Brief
    alert: CascadeAlert | CoordinationAlert | None = None
    snapshot: Snapshot | None = None  # A cascade's largest.
    verdicts: tuple[Verdict, ...] = ()  # Oldest first.
    usual: tuple[Usual, ...] = ()
    related: tuple[Brief, ...] = ()  # The incident's other alerts, and the groups or cascades that it has to do with.
    history: tuple[Step, ...] = ()
    labelling: Labelling | None = None

    @property
    def verdict(self) -> Verdict | None:
        """The one behind the alert, or else the one on most posts. A few late posts overrule nothing."""
        wanted = self.alert.verdict if isinstance(self.alert, CascadeAlert) else None
        return max(reversed(self.verdicts), key=lambda v: (v.id == wanted, v.score is not None, v.size), default=None)


class Post(msgspec.Struct, frozen=True, kw_only=True):
    """A cascade that a group pushed or that a claim holds, told by its first post."""

    cascade: str
    case: str | None = None  # If it grew large enough to have one.
    account: str | None = None
    handle: str | None = None
    followers: int | None = None
    time: datetime | None = None
    text: str | None = None
    url: str | None = None
    deleted: bool = False
    seen: bool = True  # If not, only its reposts or replies are in the data, and `time` is that of the first of them.
    posts: int  # In a claim, itself if it was seen and its reposts.
    reposts: int | None = None  # As the platform reported them.
    views: int | None = None
    stance: Stance | None = None  # In a claim, as is `disputes`.
    disputes: float | None = None
    acts: int | None = None  # Of a group's accounts.


class Pushed(msgspec.Struct, frozen=True, kw_only=True):
    """One occasion on which a group acted together, and what its accounts really posted."""

    id: str
    signal: str
    target: str
    cascade: str | None
    start: datetime
    seconds: float
    accounts: int
    whole: bool = True  # False if the record may have been cut, so that the two counts are the least they can be.
    words: tuple[str, ...] = ()  # What the accounts wrote themselves: a few different examples.
    target_words: str | None = None  # The post that they reposted or replied to.
    source: str | None = None  # Its author.
    link: str | None = None
    tag: str | None = None
    delays: tuple[tuple[str, float], ...] = ()  # (account, seconds after the start), for the timeline.


class Member(msgspec.Struct, frozen=True, kw_only=True):
    account: str
    handle: str | None = None
    acts: int
    first: datetime | None = None
    last: datetime | None = None
    followers: int | None = None
    created: datetime | None = None


class Dossier(msgspec.Struct, frozen=True, kw_only=True):
    """All that a case's page shows. Each table is one page of `totals[its name]` rows."""

    case: Case
    claim: Claim | None = None
    claims: tuple[Brief, ...] = ()  # Those that a cascade or a group has a part in.
    successor: Brief | None = None  # What it was merged into, or goes on as.
    pushes: tuple[Pushed, ...] = ()
    accounts: tuple[Member, ...] = ()
    ties: tuple[tuple[str, str, int], ...] = ()  # (account, account, pushes shared), among those that are drawn.
    posts: tuple[Post, ...] = ()  # For a claim, those that assert it.
    denials: tuple[Post, ...] = ()
    nearby: tuple[Post, ...] = ()  # Those that are only related to a claim.
    named: dict[str, Post] = {}  # By `Poster.event`: that account's own post or reply, or the one that it reposted.
    minutes: tuple[tuple[int, int], ...] = ()  # (minutes since 1970, a claim's posts or a group's acts in it)
    sources: Ranking = ()  # Whose posts a group pushed, in how many pushes. Its domains and tags likewise.
    domains: Ranking = ()
    tags: Ranking = ()
    columns: dict[str, Ranking] = {}  # Its posts, counted by the dump's own columns.
    kin: tuple[tuple[Brief, str], ...] = ()  # Other groups, each with the tag, source or domain that both push.
    totals: dict[str, int] = {}
    restricted: tuple[str, ...] = ()  # Those of its accounts that asked not to be shown to the public.
    summary: Summary | None = None  # Of the run that found it.

    @property
    def all_posts(self) -> tuple[Post, ...]:
        return self.posts + self.denials + self.nearby
