"""Hands what earlier releases saved to today's operators. These structs must never change."""

from collections.abc import Iterable
from typing import cast

import msgspec

from detector.cascades.cascade import Cascade
from detector.coordination.groups import Grouping
from detector.flow.announcements import Announcing
from detector.flow.operator import Operator
from detector.records.events import Event


def adopt_group(operator: Operator, id_: str, accounts: Iterable[str], since: float) -> None:
    """`operator` is the group step's. The group has been announced before."""
    announcing = cast(Announcing, operator)
    cast(Grouping, announcing.inner).adopt(id_, accounts, since)
    announcing.announced.put(id_, True)


class Piece(msgspec.Struct, array_like=True, gc=False):
    """What was new of one cascade."""

    id: str
    root: Event | None
    events: list[Event]
    deleted: list[str]
    earliest: float
    active: float
    age_passed: float
    judged_size: int
    lag: float
    root_copy: str | None = None


class Segment(msgspec.Struct):
    """Of the grow operator of 0.2.0."""

    now: float
    closed: list[str] = []
    pieces: list[Piece] = []
    follows: dict[str, set[str]] = {}


def grown(segments: Iterable[bytes]) -> tuple[float, list[Cascade], list[dict[str, set[str]]]]:
    """The time, the open cascades and the follow edges that the grow operator of 0.2.0 saved."""
    now, cascades, follows = 0.0, dict[str, Cascade](), []
    for segment in map(msgspec.msgpack.Decoder(Segment).decode, segments):
        now = segment.now
        follows.append(segment.follows)
        for key in segment.closed:
            del cascades[key]
        for piece in segment.pieces:
            cascade = cascades.setdefault(piece.id, Cascade(piece.id))
            cascade.root = piece.root or cascade.root
            cascade.events.update({event.id: event for event in piece.events})
            for id_ in piece.deleted:
                cascade.delete(id_)
            cascade.earliest, cascade.active, cascade.heard = piece.earliest, piece.active, piece.active + piece.lag
            cascade.age_passed, cascade.judged_size = piece.age_passed, piece.judged_size
            cascade.lag, cascade.root_copy = piece.lag, piece.root_copy
    return now, list(cascades.values()), follows
