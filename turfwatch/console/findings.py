"""What a look-up finds: the events, who posted them, and the claims, groups and cascades that they belong to."""

from collections.abc import Iterable
from sqlite3 import Connection

import msgspec

from detector.errors import TurfwatchError
from detector.records.events import Event, Kind
from storage.sqlite import as_json, column
from streams.store import events
from turfwatch.console import queries, search
from turfwatch.console.cases import Brief
from turfwatch.console.meanings import Meanings
from turfwatch.console.search import Period, Where
from turfwatch.console.store.posts import post

_LISTED = 5
_NEAREST = 20


class Hit(msgspec.Struct, frozen=True):
    event: Event
    deleted: bool
    copied: str | None  # What a repost with no words of its own reposted.


class Cases(msgspec.Struct, frozen=True):
    """The most urgent cases of one kind, and how many there are in all."""

    listed: tuple[Brief, ...]
    total: int


class Nearest(msgspec.Struct, frozen=True):
    """The posts that are nearest in meaning to a sentence, one for each text."""

    hits: list[Hit]
    progress: tuple[int, int] | None  # Texts indexed and to index, until all are.
    problem: str | None


def cases_by_kind(db: Connection, where: Where) -> dict[str, Cases]:
    holding = search.cases_holding(db, where)
    return {kind: most_urgent(db, holding, kind, _LISTED) for kind in ("claim", "coordination", "cascade")}


def nearest(db: Connection, meanings: Meanings, sentence: str, period: Period) -> Nearest:
    first, last = period.seconds
    try:
        found = meanings.like(db, sentence, _NEAREST * (25 if any(period) else 1))
    except TurfwatchError as error:  # The words are still searched.
        return Nearest([], None, str(error))
    posts = [hit.event for hit in found if first <= hit.event.time <= last][:_NEAREST]
    return Nearest(hits(db, posts), meanings.progress, meanings.problem)


def hits(db: Connection, found: Iterable[Event]) -> list[Hit]:
    return [Hit(event, events.is_deleted(db, event.id), _copied(db, event)) for event in found]


def _copied(db: Connection, event: Event) -> str | None:
    return post(db, search.original(db, event.id)).text if event.kind is Kind.REPOST and not event.text else None


def most_urgent(db: Connection, ids: Iterable[str], kind: str, limit: int | None = None) -> Cases:
    """A group or claim that has merged into another is left out."""
    listed = column(
        db,
        "SELECT id FROM cases WHERE id IN (SELECT value FROM json_each(?)) AND kind = ? "
        "AND (kind = 'cascade' OR row = id) ORDER BY urgency DESC, max(size, posts) DESC, id",
        (as_json(list(ids)), kind),
    )
    return Cases(queries.briefs(db, listed[:limit]), len(listed))
