"""Counts over any set of events: the whole data, an account's, a claim's, or those that a search finds."""

import math
import time
from collections import Counter, defaultdict
from collections.abc import Iterable
from operator import attrgetter, countOf
from sqlite3 import Connection

import msgspec

from detector.records.events import Event, Kind
from streams.store import terms
from streams.store.events import PLACES_A_SECOND
from turfwatch.console import search
from turfwatch.console.cases import Ranking
from turfwatch.console.phrases import name
from turfwatch.console.search import Where, all_of

LISTED = 10
MOST_READ = 20_000  # Of more events than this, an even sample is read.
_SLOW_SECONDS = 0.25
_KEPT_FOR_COSTS = 10  # A slow tally is used again for ten times as long as it took, so a page's refreshes stay cheap.
_FIELDS = ("text", "followers", "account_created", "lang", "url", "reposts", "time_precision")


class Tally(msgspec.Struct, frozen=True, kw_only=True):
    count: int
    authors: int
    oldest: Event | None
    newest: Event | None
    minutes: tuple[tuple[int, int], ...]  # (minutes since 1970, events in that minute)
    accounts: Ranking
    stride: int  # One event in so many was read for what follows, which is then an estimate.
    kinds: dict[str, int]
    known: dict[str, int]  # How many events have each field.
    tags: Ranking
    links: Ranking
    domains: Ranking
    languages: Ranking
    columns: dict[str, Ranking]  # The commonest values of each of the dump's own columns.


_kept: dict[tuple[object, Where], tuple[float, Tally]] = {}


def tally(db: Connection, where: Where, most_read: int | None = None) -> Tally:
    began, key = time.monotonic(), (tuple(db.execute("PRAGMA database_list")), where)
    for old, (until, _) in list(_kept.items()):
        if until < began:
            _kept.pop(old, None)
    if kept := _kept.get(key):
        return kept[1]
    counted = _count(db, where, most_read or MOST_READ)
    if (cost := time.monotonic() - began) > _SLOW_SECONDS:
        _kept[key] = time.monotonic() + _KEPT_FOR_COSTS * cost, counted
    return counted


def per_minute(db: Connection, where: Where) -> tuple[tuple[int, int], ...]:
    query = f"SELECT place / {60 * PLACES_A_SECOND}, count(*) FROM events WHERE {where.sql} GROUP BY 1 ORDER BY 1"
    return tuple(db.execute(query, where.values))


def _count(db: Connection, where: Where, most_read: int) -> Tally:
    minutes = per_minute(db, where)
    count = sum(events for _, events in minutes)
    busiest = db.execute(
        "SELECT author, json_extract(body, '$.handle'), events, authors FROM ("
        "  SELECT max(place) AS latest, count(*) AS events, count(*) OVER () AS authors FROM events "
        f" WHERE {where.sql} GROUP BY author ORDER BY 2 DESC, 1 LIMIT {LISTED}"
        ") CROSS JOIN (SELECT place, author, CAST(body AS TEXT) AS body FROM events) ON place = latest",
        where.values,
    ).fetchall()
    stride = math.ceil(count / most_read) or 1
    sample = list(search.read(db, all_of(where, Where(f"(place / {PLACES_A_SECOND} + place) % {stride} = 0"))))
    kinds = Counter(event.kind for event in sample)
    columns: dict[str, Counter[str]] = defaultdict(Counter)
    for column, value in (pair for event in sample if event.columns for pair in event.columns.items()):
        columns[column][value] += 1
    return Tally(
        count=count,
        authors=busiest[0][-1] if busiest else 0,
        oldest=next(search.read(db, where, False, slice(0, 1)), None),
        newest=next(search.read(db, where, True, slice(0, 1)), None),
        minutes=minutes,
        accounts=tuple((name(author, handle), events) for author, handle, events, _ in busiest),
        stride=stride,
        kinds={kind: stride * kinds[kind] for kind in Kind},
        known={field: stride * (len(sample) - countOf(map(attrgetter(field), sample), None)) for field in _FIELDS},
        languages=_ranked(Counter(event.lang for event in sample if event.lang), stride),
        columns={column: _ranked(values, stride) for column, values in columns.items()},
        **{key: _ranked(counts, stride) for key, counts in _shared(sample).items()},
    )


def _shared(events: list[Event]) -> dict[str, Counter[str]]:
    """Tags, links and domains. Most events are reposts, so each distinct content is read once."""
    content = attrgetter("text", "links", "tags")
    examples = {content(event): event for event in events}
    counts: dict[str, Counter[str]] = {"tags": Counter(), "links": Counter(), "domains": Counter()}
    for key, copies in Counter(map(content, events)).items():
        links = whole_links(examples[key])
        found = terms.tags_of(examples[key]), links, set(filter(None, map(terms.domain_of, links)))
        for counter, values in zip(counts.values(), found, strict=True):
            for value in values:
                counter[value] += copies
    return counts


def whole_links(event: Event) -> list[str]:
    """The text holds the same links again, but shortened, and in a repost perhaps cut."""
    return [link for link in event.links or terms.links_of(event) if "…" not in link]


def _ranked(counts: Counter[str], stride: int = 1) -> Ranking:
    return tuple((value, stride * count) for value, count in counts.most_common(LISTED))


def ranked(values: Iterable[str | None]) -> Ranking:
    return _ranked(Counter(filter(None, values)))
