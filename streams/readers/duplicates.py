"""Makes one event of all its copies: repeats, rows for each link or tag, and the versions of an edited post."""

from collections import Counter
from collections.abc import Iterable
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from msgspec.structs import replace

from detector.records.base import encode, stable_id
from detector.records.events import MAX_ID_CHARS, Event, Kind
from streams.readers.options import LISTS
from streams.readers.platforms.tweets import tweet_url
from streams.readers.stage import MAX_BYTES, STORED, Staging

MAX_OBJECTS = 200  # Links, tags or media of one post.
_REPORTED = ("reposts", "likes", "views")

# A post of which only one version is named keeps that version's id.
_ALIASES = """
CREATE TABLE aliases AS
SELECT id, min_by(id, (rank, id)) OVER (PARTITION BY first) AS oldest
FROM (
    SELECT id, min(first) AS first, max(rank) AS rank FROM versions
    WHERE id IN (SELECT unnest([id, root, parent]) FROM copies) GROUP BY id
) QUALIFY id <> oldest
"""
_EDITED = f"""
CREATE TABLE edited AS
SELECT c.rowid AS copy, {STORED}, kept, own.oldest AS new_id, root.oldest AS new_root, parent.oldest AS new_parent
FROM copies c LEFT JOIN aliases own ON c.id = own.id LEFT JOIN aliases root ON c.root = root.id
LEFT JOIN aliases parent ON c.parent = parent.id WHERE coalesce(own.id, root.id, parent.id) IS NOT NULL
"""

_REPEATED = """
CREATE TABLE repeated AS
SELECT rowid AS copy, * FROM copies WHERE hash(id, kind = 'delete') IN (
    SELECT hash(id, kind = 'delete') AS key FROM copies GROUP BY key HAVING count(*) > 1
)
"""
# An event that heads a cascade and lies in another comes once for each. The copy that stays must know of both.
_HEADS = "CREATE TABLE heads AS SELECT DISTINCT id FROM repeated WHERE own_root AND parent IS NOT NULL"
_MARK_HEADS = "UPDATE copies SET own_root = true WHERE kind IN ('reply', 'quote') AND id IN (FROM heads)"
# The fullest copy comes first; a data set's source post can also be a reply in another thread, and must stay a source.
# Tags, media and counts do not rank a copy, since they are gathered from all.
_GATHERED = "tags|media|reposts|likes|views|time_precision|columns|place"
_RANKED = f"""
SELECT id, kind = 'delete' AS gone, {STORED}, kept
FROM (SELECT *, regexp_replace(payload, ',"({_GATHERED})":.*', '}}') AS core FROM repeated)
ORDER BY id, gone, contains(core, ',"followers":') DESC, kind = 'post' DESC,
         coalesce(size, strlen(core)) DESC, time, hash(core), payload
"""


class _Copy(NamedTuple):
    event: Event
    kept: bool


def join_versions(staging: Staging) -> None:
    """Give one id to the versions of an edited post, and to a post that others name by its address."""
    if not staging.number("SELECT count(*) FROM versions"):
        return
    staging.run(_ALIASES)
    staging.run(_EDITED)
    for _, *stored, kept, id_, root, parent in staging.rows("FROM edited"):
        event = staging.event(*stored)
        id_ = id_ or event.id
        root = id_ if event.root == event.id else root or event.root
        staging.add(replace(event, id=id_, root=root, parent=parent or event.parent), kept)
    staging.replace_copies("edited")


def merge_copies(staging: Staging, counts: Counter[str]) -> None:
    for _ in range(2):  # An id that was made for a second author may be among the kept events already.
        if not staging.number("SELECT count(*) - count(DISTINCT hash(id, kind = 'delete')) FROM copies"):
            return
        staging.run(_REPEATED)
        staging.run(_HEADS)
        for _, rows in groupby(staging.rows(_RANKED), itemgetter(0, 1)):
            copies = (_Copy(staging.event(payload, place, size), kept) for _, _, payload, place, size, kept in rows)
            first, *others = sorted(_by_author(copies, counts), key=_claim_to_the_id)
            staging.add(*first)
            for event, kept in others:
                staging.add(_under_its_own_id(event), kept)
                counts["ids_shared"] += not kept
        staging.replace_copies("repeated")
        staging.run(_MARK_HEADS)
        staging.run("DROP TABLE heads")


def _by_author(copies: Iterable[_Copy], counts: Counter[str]) -> Iterable[_Copy]:
    """One table may know an account by its id and another by its handle, so either makes two copies one author's."""
    merged: list[_Copy] = []
    places: dict[str, int] = {}
    fresh: set[int] = set()
    for copy in copies:
        event = copy.event
        names = [""] if event.kind is Kind.DELETE else [event.author, *([event.handle.lower()] if event.handle else [])]
        at = next((places[name] for name in names if name in places), len(merged))
        places.update(dict.fromkeys(names, at))
        if at == len(merged):
            merged.append(copy)
        else:
            best = merged[at].event
            whole, change = (best, "duplicates") if event == best else _merge(best, event)
            merged[at] = _Copy(whole, merged[at].kept or copy.kept)
            counts[change] += not copy.kept and at in fresh
        if not copy.kept:
            fresh.add(at)
    return merged


def _merge(best: Event, other: Event) -> tuple[Event, str]:
    """The event that both are copies of, and the count that this adds to."""
    if best.url != other.url and (versions := sorted(filter(None, map(_version, (best, other))))) and len(versions) > 1:
        latest = best if _version(best) == versions[1] else other
        return replace(latest, time=min(best.time, other.time)), "edits_merged"
    changes: dict[str, object] = {}
    if best.text == other.text:
        for field in LISTS:
            ours, theirs = getattr(best, field), getattr(other, field)
            if theirs and len(ours) < MAX_OBJECTS and not set(ours).issuperset(theirs):
                changes[field] = tuple(sorted({*ours, *theirs}))
    change = "rows_merged" if changes else "duplicates"
    for field in _REPORTED:
        ours, theirs = getattr(best, field), getattr(other, field)
        if theirs is not None and (ours is None or theirs > ours):
            changes[field] = theirs
    if (other.time_precision or 0) < (best.time_precision or 0):
        changes |= {"time": other.time, "time_precision": other.time_precision}
    if other.columns:
        changes["columns"] = other.columns | (best.columns or {})
    if other.restricted and not best.restricted:
        changes["restricted"] = True
    if best.kind in (Kind.REPLY, Kind.QUOTE) and best.root in (None, best.id) and other.root not in (None, best.id):
        changes["root"] = other.root
    merged = replace(best, **changes) if changes else best
    return (best if change == "rows_merged" and len(encode(merged)) > MAX_BYTES else merged), change


def _version(event: Event) -> int:
    """An edit has an id of its own, which stays in its URL."""
    number = (event.url or "").removeprefix(tweet_url(""))
    return int(number) if number.isdecimal() and len(number) < 32 else 0


def _claim_to_the_id(copy: _Copy) -> tuple[bool, float, str]:
    return copy.event.kind is Kind.REPOST, copy.event.time, copy.event.author


def _under_its_own_id(event: Event) -> Event:
    id_ = f"{event.id[: MAX_ID_CHARS - 25]}~{stable_id(event.author)}"
    return replace(event, id=id_, root=id_ if event.root == event.id else event.root)
