"""Alerts: leads for a person, with their evidence. A later record with the same id replaces the earlier one."""

from collections.abc import Container
from datetime import datetime
from enum import StrEnum
from typing import Self

import msgspec
from msgspec.structs import replace

from detector.records.base import SCHEMA
from detector.records.snapshots import Features, Node
from detector.records.verdicts import Example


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

    def without(self, deleted: Container[str]) -> Self:
        """A model's reasoning may quote what it read, so it goes with the root, the snapshot or an example."""
        read = (self.cascade, self.snapshot, *(example.id for example in self.examples))
        return replace(
            self,
            text=None if self.cascade in deleted else self.text,
            first_movers=tuple(
                replace(node, text=None, deleted=True) if node.text and node.id in deleted else node
                for node in self.first_movers
            ),
            examples=tuple(replace(e, text=None) if e.id in deleted else e for e in self.examples),
            model_reasoning=None if any(id_ in deleted for id_ in read) else self.model_reasoning,
        )


class Pattern(StrEnum):
    """How a group acts together."""

    LOCKSTEP_REPOSTS = "lockstep reposts"
    LOCKSTEP_REPLIES = "lockstep replies"
    COPY_PASTE = "copy-paste"
    SAME_LINKS = "same links"
    SAME_IMAGES = "same images"
    SAME_HASHTAGS = "same hashtags"
    HASHTAG_LAUNCH = "hashtag launch"
    POST_AND_DELETE = "post and delete"
    ONE_OUTLET = "one outlet"  # Nearly all its links go to one domain: often an outlet's own pages.
    AUDIENCE = "audience"  # Its members just follow one account. It is no lead.
    UNKNOWN = "unknown"  # The record was written before groups had patterns.


class Push(msgspec.Struct, frozen=True):
    """One occasion on which accounts of a group acted together."""

    signal: str  # "repost", "reply", "text", "link", "media", "tag" or "delete"
    target: str  # The post's id, a digest of the text, the link, the image's name or the tag.
    cascades: tuple[str, ...]
    start: datetime
    acts: tuple[tuple[str, float], ...]  # (account, seconds after the start). A long list is cut.
    events: tuple[str, ...] = ()  # The id of each of `acts`, in the same order.
    act_count: int | None = None  # Before any cut.
    seconds: float | None = None  # From its first act to its last, before any cut.
    text: str | None = None  # The words that were pasted, or those of the post that was reposted or replied to.
    text_event: str | None = None  # The id of the post whose words those are.
    link: str | None = None
    tag: str | None = None
    source: str | None = None  # The author of the post that was reposted or replied to: a handle, or else an id.

    def without(self, deleted: Container[str]) -> Self:
        return replace(self, text=None) if self.text_event and self.text_event in deleted else self


class CoordinationAlert(_Alert, frozen=True, kw_only=True, tag="coordination"):
    """Accounts that act together more often than chance allows. That is not in itself wrongdoing.

    A large group's lists are cut. The counts are whole, and every act is published as an `Act`.
    """

    accounts: tuple[str, ...]
    handles: dict[str, str] = {}
    cascades: tuple[str, ...]
    pushes: tuple[Push, ...]
    ties: tuple[tuple[str, str, float], ...] = ()  # (account, account, weight): the group's strongest pairs.
    pattern: Pattern = Pattern.UNKNOWN
    facts: tuple[str, ...] = ()  # Plain sentences, with their counts, that bear out the pattern. They quote no post.
    priority: float = 0.5  # From 0 to 1: read the highest first. An audience has 0.
    since: datetime | None = None  # Its first act.
    account_count: int | None = None
    push_count: int | None = None
    act_count: int | None = None
    sources: tuple[tuple[str, int], ...] = ()  # (whose posts it pushed, in how many pushes), the commonest first.
    domains: tuple[tuple[str, int], ...] = ()  # (where its links go, in how many pushes), the commonest first.
    related: tuple[tuple[str, str], ...] = ()  # (another lead's id, the "#tag", "@source" or domain that both push).

    @property
    def lead(self) -> bool:
        return self.state is State.OPEN and self.pattern is not Pattern.AUDIENCE

    @property
    def size(self) -> int:
        """How many accounts it has, listed or not."""
        return self.account_count or len(self.accounts)

    def without(self, deleted: Container[str]) -> Self:
        return replace(self, pushes=tuple(push.without(deleted) for push in self.pushes))


class Act(msgspec.Struct, frozen=True, kw_only=True, gc=False):
    """One act of a group's evidence. It holds no post's words.

    When its account passes to another group, as in a merger, it is published again under that group with the same id.
    """

    schema: int = SCHEMA
    id: str
    group: str
    account: str
    event: str
    signal: str
    target: str
    time: datetime
    cascade: str
    handle: str | None = None
    push: str | None = None  # Acts of one push share it.
    source: str | None = None  # The author of the post that was reposted or replied to: a handle, or else an id.
    link: str | None = None  # The link that was shared, or that came with a pasted text.
    tags: tuple[str, ...] = ()  # The act's own hashtags, or else those of the post that it was on.


class Partner(msgspec.Struct, frozen=True, gc=False):
    """Another account, as seen from the one whose `Partners` list it."""

    account: str
    handle: str | None
    shared: int  # Of the account's `acts`, those whose target this one acted on too, at any time.
    together: int  # Of those, the ones that it came within `seconds` of.
    seconds: float
    evidence: float  # The log odds of an arrangement against shared interests. Each 2.3 is a factor of ten.


class Partners(msgspec.Struct, frozen=True, kw_only=True, gc=False):
    """An account's closest partners, the strongest first. It is a ranking, and no lead. It holds no post's words."""

    schema: int = SCHEMA
    id: str  # The account.
    handle: str | None
    time: datetime  # Its latest act that was weighed.
    acts: int  # Those that were weighed: its latest on targets that others share.
    partners: tuple[Partner, ...]
    group: str | None = None  # A lead whose pushes it came to, as a member or not.
    margin: float = 0.0  # To rank accounts by: the log odds by which its best evidence passes the bar, or falls short.


class NearMiss(msgspec.Struct, frozen=True, kw_only=True):
    """Accounts that fell short of a lead. It calls nobody, and holds no post's words.

    It is cleared when they become a group with an alert, or when stronger near misses take its place.
    """

    schema: int = SCHEMA
    id: str
    state: State = State.OPEN
    time: datetime  # Their latest act together.
    accounts: tuple[str, ...]  # A long list is cut.
    account_count: int
    handles: dict[str, str] = {}
    reason: str  # What they did, with its counts.
    shortfall: str  # Why that is no lead.
    evidence: float  # To rank by. About the log odds on its best pair, or for one pasted text the log of its accounts.
    targets: tuple[tuple[str, str], ...] = ()  # (signal, target) of their latest acts together.


Alert = CascadeAlert | CoordinationAlert
