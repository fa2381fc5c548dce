"""What the claims operator publishes. In each kind, a later record with the same `id` replaces the earlier one.

A claim is what some posts assert. Being on a topic, or of high priority, does not make it false.
"""

from collections.abc import Container
from datetime import datetime
from enum import StrEnum
from typing import Self

import msgspec

from detector.claims.spaces import Space
from detector.records.base import SCHEMA, stable_id

DISPUTES = 0.5  # From this probability up, a post counts as denying its claim.
HIGH_PRIORITY = 45.0


class Stance(StrEnum):
    """What a post does with the claim that it is placed in. A repost does what its original does."""

    ASSERTS = "asserts"
    DENIES = "denies"
    RELATED = "related"  # Near in meaning, and not shown to do either.


class Trend(StrEnum):
    """The stream's last hour against the hour before it, in posts that assert the claim."""

    NEW = "new"
    RISING = "rising"
    STEADY = "steady"
    FALLING = "falling"
    QUIET = "quiet"  # No post in either hour.


class Poster(msgspec.Struct, frozen=True, kw_only=True):
    """An account, and its most telling post in a claim. The author of a post that was never seen is unknown."""

    account: str | None
    handle: str | None = None
    followers: int | None = None
    event: str
    cascade: str
    time: datetime
    url: str | None = None
    reach: int  # Of this account's posts in the claim, counted as `Claim.reach` is.


class Match(msgspec.Struct, frozen=True, kw_only=True):
    """A fact check that may be about a text. Its words are its publisher's, and are to be treated as untrusted."""

    url: str
    claim: str  # The claim as the fact checker worded it.
    score: float  # From 0 to 1.
    shown: bool  # Sure enough to put before an analyst.
    title: str | None = None
    publisher: str | None = None
    rating: str | None = None  # The publisher's own word, in any language. It can be "True".
    date: str | None = None  # YYYY-MM-DD
    cited: bool = False  # The review names this very post.

    @property
    def sentence(self) -> str:
        checked = f'{self.publisher or "A fact checker"} checked the claim "{self.claim}"'
        return f"{checked} and rated it: {self.rating}." if self.rating else f"{checked}."


class Reason(msgspec.Struct, frozen=True):
    """One part of a claim's priority."""

    factor: str  # "tracked", "topic", "spread", "growth", "coordination", "factcheck", "disputed" or "age"
    points: float  # A claim's reasons add up to its priority. Those for age are below zero.
    sentence: str  # With its counts. It never quotes a post.


class Claim(msgspec.Struct, frozen=True, kw_only=True):
    """One assertion. Its names, counts and times come only from posts that assert it, unless a field says otherwise.

    One that has `merged_into`, or has no `posts` and is not `tracked`, is no longer to be listed.
    """

    schema: int = SCHEMA
    id: str
    time: datetime  # Of its newest post.
    text: str | None  # A real post's words. None once that post is deleted, until another stands in.
    text_event: str | None = None  # That post's id. None if the desk wrote the text.
    tracked: bool = False  # The desk asked for it, and `text` is the desk's sentence.
    url: str | None = None  # That post's link.
    lang: str | None = None
    priority: float  # From 0 to 100; higher is more urgent.
    high_priority: bool = False  # Worth telling a person of. Tell them once for each id.
    reasons: tuple[Reason, ...] = ()  # The largest first.
    topics: tuple[str, ...] = ()  # Names of the watched topics that it is on, the nearest first.
    cascades: int = 1
    posts: int  # The first posts of those cascades and their reposts, as far as they were seen.
    accounts: int  # Distinct authors of those. An estimate above a few hundred.
    reach: int  # Summed over cascades: the posts seen, or the post and its reported reposts if those are more.
    views: int | None = None  # As the platform reported them.
    first: datetime  # Of its earliest post seen, which need not be where it began.
    first_poster: Poster | None = None
    amplifiers: tuple[Poster, ...] = ()  # The largest first. Never an account that disputes it.
    disputers: tuple[Poster, ...] = ()
    disputing_posts: int = 0  # Cascades whose first post disputes it.
    disputing_replies: int = 0  # Replies and quotes that dispute a post that spreads it.
    related: int = 0  # Cascades whose first post is near it in meaning, and is not shown to assert or deny it.
    growth: int = 0  # Posts in the hour up to `time`.
    trend: Trend = Trend.NEW
    timeline: tuple[tuple[datetime, int], ...] = ()  # (start of an hour, posts in it), for its latest busy hours.
    groups: tuple[str, ...] = ()  # Ids of the coordination alerts whose accounts pushed it.
    factchecks: tuple[Match, ...] = ()  # Only those that are `shown`, the best first.
    merged_into: str | None = None

    @property
    def anchor(self) -> str:
        """What a `Correction` calls it. A rescan can give a claim another id, but a post keeps its own."""
        if self.tracked:
            return self.id
        return self.text_event or (self.first_poster.cascade if self.first_poster else self.id)

    def without(self, deleted: Container[str]) -> Self:
        return msgspec.structs.replace(self, text=None) if self.text and self.text_event in deleted else self


class ClaimPost(msgspec.Struct, frozen=True, kw_only=True):
    """Places a cascade in a claim. It is written again when its claim or its stance changes."""

    schema: int = SCHEMA
    id: str  # Depends on the cascade alone.
    cascade: str
    claim: str | None  # None once it is in no claim, as when an analyst has struck it.
    disputes: float  # From 0 to 1: its first post denies or debunks the claim.
    stance: Stance = Stance.RELATED


class Action(StrEnum):
    """What a `Correction` does, and the fields that it needs."""

    TRACK = "track"  # `text` becomes a claim, whose id is `tracked_id(text)`.
    RETITLE = "retitle"  # `claim` is shown as `text`.
    STANCE = "stance"  # `posts` take `stance`, in the claims that they are in.
    ADD = "add"  # `posts` move to `claim`, with `stance`.
    STRIKE = "strike"  # `posts` are in no claim.
    MERGE = "merge"  # `claim` becomes part of `into`.
    SPLIT = "split"  # `posts` become a claim, whose id is `split_id(id)`. Those that did not deny theirs assert it.


class Correction(msgspec.Struct, frozen=True, kw_only=True):
    """What an analyst tells the claims operator. Corrections apply in the order of `time`, and then of `id`.

    One can come twice, or before the posts that it names. To take one back, send it again with `undone`.
    """

    schema: int = SCHEMA
    id: str
    time: datetime  # When the analyst made it.
    action: Action
    claim: str | None = None  # A `Claim.anchor`, as is `into`.
    into: str | None = None
    posts: tuple[str, ...] = ()  # Ids of posts, replies or quotes, as in `ClaimPost.cascade`.
    stance: Stance = Stance.ASSERTS
    text: str | None = None
    undone: bool = False


def tracked_id(sentence: str) -> str:
    return stable_id("tracked claim", sentence)


def split_id(correction: str) -> str:
    return stable_id("split claim", correction)


class Context(msgspec.Struct, frozen=True):
    """What an LLM that judges a cascade is told of it. It holds no post's words, and replaces any earlier one."""

    cascade: str
    sentences: tuple[str, ...]


class Embedded(msgspec.Struct, frozen=True, gc=False, array_like=True):
    """A post's vector, on its way from an embedder to the claims operator and to the judge."""

    cascade: str
    space: Space
    key: bytes  # Of its text: see `vector_key`.
    vector: bytes
