"""What the engine publishes: snapshots for the judges, closed trees, and notices of deletion."""

from collections.abc import Container
from datetime import datetime
from enum import StrEnum
from typing import Self

import msgspec
from msgspec.structs import replace

from detector.records.base import SCHEMA
from detector.records.events import Kind

Features = dict[str, float | None]

CLOSE = "close"


class Edge(StrEnum):
    """The rule that gave a node its parent. Only the first is a fact; the rest are guesses."""

    OBSERVED = "observed"
    MENTION = "mention"
    FOLLOW = "follow"
    SAMPLED = "sampled"


class Node(msgspec.Struct, frozen=True, gc=False, omit_defaults=True):
    """One event in a snapshot. A root that was never seen has no author."""

    id: str
    kind: Kind
    delay_seconds: float  # Since the cascade started.
    reach: int  # Nodes in its subtree, itself included, whether or not the snapshot lists them.
    parent: str | None = None
    edge: Edge | None = None
    above: int | None = None  # Position in `Snapshot.nodes` of its nearest listed ancestor; always before its own.
    author: str | None = None
    handle: str | None = None
    text: str | None = None  # Its own words: a plain repost and a deleted post have none.
    followers: int | None = None
    following: int | None = None
    verified: bool | None = None
    account_age_days: float | None = None
    deleted: bool = False


class Snapshot(msgspec.Struct, frozen=True, kw_only=True):
    """A cascade at one window. `size`, `features` and `spread` cover the whole tree; `nodes` is a bounded sample."""

    schema: int = SCHEMA
    id: str
    cascade: str
    trigger: str  # Such as "size:100", "age:10m" or "close".
    started: datetime
    time: datetime  # The window's end, or else the newest event.
    size: int
    url: str | None
    lang: str | None
    tags: tuple[str, ...]  # The root's hashtags, in lower case and without "#".
    features: Features
    spread: tuple[tuple[float, int], ...]  # (seconds since the start, nodes by then)
    nodes: tuple[Node, ...]  # The root first, then by time, parents before children.
    reported_reposts: int | None = None  # The platform's own count for the root, which can be far above those seen.

    @property
    def root(self) -> Node:
        return self.nodes[0]

    @property
    def age_seconds(self) -> float:
        return (self.time - self.started).total_seconds()

    @property
    def worded(self) -> tuple[str, ...]:
        """The ids of the events whose words a judge may have read, and a model may quote."""
        return tuple(node.id for node in self.nodes if node.text or node.kind is not Kind.REPOST)

    def without(self, deleted: Container[str]) -> Self:
        nodes = tuple(replace(n, text=None, deleted=True) if n.text and n.id in deleted else n for n in self.nodes)
        return replace(self, nodes=nodes)


class TreeNode(msgspec.Struct, frozen=True, gc=False):
    id: str
    parent: str | None
    edge: Edge | None


class ClosedTree(msgspec.Struct, frozen=True, kw_only=True):
    """Every node of a closed cascade."""

    schema: int = SCHEMA
    id: str
    cascade: str
    nodes: list[TreeNode]


class Deletion(msgspec.Struct, frozen=True, kw_only=True):
    """Tells whatever stores snapshots, verdicts or alerts to drop the text of one event."""

    schema: int = SCHEMA
    id: str
    cascade: str
    event: str
