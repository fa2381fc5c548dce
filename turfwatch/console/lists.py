"""The lists: claims, the queue of alerts, and the largest cascades. One filter narrows any of them."""

import time
from collections.abc import Iterable
from sqlite3 import Connection
from typing import Literal, NamedTuple

import msgspec

from storage.sqlite import as_json, column
from streams.store.terms import fold
from turfwatch.console import queries, search
from turfwatch.console.cases import Brief, Incident, Standing
from turfwatch.console.phrases import name as account_name
from turfwatch.console.search import Period, Where, all_of, any_of
from turfwatch.console.store import list_rows

List = Literal["alerts", "claims", "cascades"]

RANKED: tuple[List, List] = ("claims", "alerts")
_JUST_NOW_SECONDS = 300
_PAUSE_SECONDS = 30 * 60  # Coming back to a list after this long is a new look at it.
# Notes are searched where they are kept, so that none is copied into a folder that may be shared.
_NOTED = (
    "SELECT DISTINCT iif(kind = 'claim', incident, id) FROM actions CROSS JOIN cases ON id = case_id WHERE note NOTNULL"
)
ALL = -1  # As a limit.
_SHOWN_CHARS = 120  # So much of a post fits in its row on any screen.


class Filter(msgspec.Struct, frozen=True):
    q: str = ""
    tag: str = ""  # For claims, a topic.
    kind: Literal["", "cascade", "coordination"] = ""
    state: Standing | None = None
    sort: Literal["urgency", "time"] = "urgency"
    period: Period = search.ALWAYS
    unseen: bool = False
    analyst: str | None = None  # Whose last look at the list tells what is unseen.

    @property
    def narrows(self) -> bool:
        return bool(self.q or self.tag or self.kind or any(self.period) or self.unseen)


class _Narrowed(NamedTuple):
    """A filter, worked out once for all the rows."""

    wanted: Filter
    cases: Where
    found: dict[str, int]  # For each case that the search found by one of its posts, that post's place.
    looked: float | None


def _last_looked(db: Connection, analyst: str | None, name: List) -> float | None:
    """The end of their previous visit, so that opening a case and coming back marks nothing as seen."""
    query = "SELECT iif(latest < ?, latest, previous) FROM visits WHERE analyst = ? AND list = ?"
    return next(iter(column(db, query, (time.time() - _PAUSE_SECONDS, analyst, name))), None)


def look(db: Connection, analyst: str, name: List, seen_all: bool) -> None:
    now = time.time()
    previous = now if seen_all else _last_looked(db, analyst, name) or now
    db.execute("INSERT OR REPLACE INTO visits VALUES (?, ?, ?, ?)", (analyst, name, now, previous))


def _narrowed(db: Connection, name: List, wanted: Filter) -> _Narrowed:
    """Words and tags are looked for in what the list knows of a case, and in every post of its evidence."""
    tests, found, looked = [], {}, _last_looked(db, wanted.analyst, name)
    if wanted.q.strip():
        found = search.cases_holding(db, search.matching(db, "search", wanted.q))
        notes = {case: fold(" ".join(queries.notes(db, case))) for case in column(db, _NOTED)}
        own = all_of(*(any_of(*(_in_own_words(part, notes) for part in clause)) for clause in search.clauses(wanted.q)))
        tests.append(any_of(own, _among(found)))
    if tag := fold(wanted.tag).strip().lstrip("#"):
        tagged = _among(search.cases_holding(db, search.tagged(tag)))
        listed = Where("instr(tags, ?)", (f" {tag.replace(' ', '_')} ",))
        tests.append(any_of(listed, all_of(Where("kind = 'coordination'"), tagged)))
    if any(wanted.period):
        tests.append(_active(wanted.period))
    if wanted.unseen:
        tests.append(Where("arrived > ?", (looked or 0,)))
    return _Narrowed(wanted, all_of(*tests), found, looked)


def _in_own_words(part: str, notes: dict[str, str]) -> Where:
    if search.is_excluded(part):
        sql, values = _in_own_words(part[1:], notes)
        return Where(f"NOT {sql}", values)
    texts = [text.rstrip("*") or text for text in search.spellings(part)]
    noted = (case for case, written in notes.items() if any(text in written for text in texts))
    return any_of(_among(noted), *(Where("instr(words, ?)", (text,)) for text in texts))


def _among(ids: Iterable[str]) -> Where:
    return Where("cases.id IN (SELECT value FROM json_each(?))", (as_json(list(ids)),))


def _active(period: Period) -> Where:
    """Cases with a post or an act in the period that they count. One whose posts were not kept goes by its span."""
    sql, places = period.events
    posted = f"(SELECT cascade FROM events WHERE {sql} UNION SELECT id FROM events WHERE {sql})"
    said = f"(SELECT {search.ORIGINAL} FROM events WHERE {sql} AND NOT deletion)"
    kept = (
        "(SELECT 1 FROM acts WHERE case_id = cases.id UNION ALL SELECT 1 FROM cascade_sizes WHERE cascade = "
        "cases.cascade UNION ALL SELECT 1 FROM claim_posts WHERE case_id = cases.id)"
    )
    return any_of(
        Where(f"cases.cascade IN {posted}", places * 2),
        Where(f"cases.id IN (SELECT case_id FROM claim_posts WHERE stance = 'asserts' AND cascade IN {said})", places),
        Where("cases.id IN (SELECT case_id FROM acts WHERE time BETWEEN ? AND ?)", period.seconds),
        Where(f"(cases.time >= ? AND first <= ? AND NOT EXISTS {kept})", period.seconds),
    )


def _rows(name: List, narrowed: _Narrowed) -> Where:
    """One case of the row must pass every test. The state is left to the caller."""
    tests, (sql, values) = [Where("list = ?", (name,))], narrowed.cases
    if kind := narrowed.wanted.kind:
        tests.append(Where("cascades" if kind == "cascade" else "groups"))
    if values:
        tests.append(Where(f"id IN (SELECT row FROM cases WHERE {sql})", values))
    return all_of(*tests)


def counts(db: Connection, name: List, wanted: Filter | None = None) -> dict[Standing, int]:
    """How many rows each tab has under the filter."""
    if wanted and wanted.narrows:
        sql, values = _rows(name, _narrowed(db, name, wanted))
        found = dict(db.execute(f"SELECT state, count(*) FROM rows WHERE {sql} GROUP BY +state", values))
    else:
        found = dict(db.execute("SELECT state, rows FROM counts WHERE list = ?", (name,)))
    return {state: found.get(state, 0) for state in Standing}


def incidents(db: Connection, name: List, wanted: Filter, limit: int, offset: int = 0) -> list[Incident]:
    narrowed = _narrowed(db, name, wanted)
    if name == "cascades":
        return _cases(db, narrowed, "cascade NOTNULL", "max(size, posts) DESC, cascade", limit, offset)
    sql, values = all_of(_rows(name, narrowed), Where("state = ?", (wanted.state,)) if wanted.state else Where())
    order = "time" if wanted.sort == "time" else "urgency"
    ids = f"SELECT id FROM rows WHERE {sql} ORDER BY {order} DESC, id LIMIT ? OFFSET ?"
    return [incident(db, id_, narrowed) for id_ in column(db, ids, (*values, limit, offset))]


def incident(db: Connection, row: str, narrowed: _Narrowed | None = None) -> Incident:
    state, urgency, cascades, groups, lead_id = db.execute(
        "SELECT state, urgency, cascades, groups, lead FROM rows WHERE id = ?", (row,)
    ).fetchone()
    lead = _listed(db, lead_id)
    found = _found(db, lead, "row", row, narrowed) if narrowed else (None, False)
    return Incident(row, Standing(state), urgency, cascades, groups, lead, *found)


def noted(db: Connection, query: str, limit: int) -> list[Incident]:
    """The cases of any list that analysts acted on and that a search finds, as by their notes."""
    acted_on = "id IN (SELECT case_id FROM actions WHERE NOT undone)"
    return _cases(db, _narrowed(db, "alerts", Filter(q=query)), acted_on, "time DESC", limit, 0)


def just_decided(db: Connection, name: List, analyst: str) -> tuple[Brief, ...]:
    """What colleagues decided in the last minutes, since those rows have left the tab that they were in."""
    ids = (
        "SELECT case_id FROM actions CROSS JOIN rows ON rows.id = case_id WHERE actions.time > ? AND list = ? "
        "AND action IN ('confirm', 'dismiss', 'watch') AND NOT undone AND analyst != ? ORDER BY number DESC LIMIT 3"
    )
    decided = queries.briefs(db, column(db, ids, (time.time() - _JUST_NOW_SECONDS, name, analyst)))
    return tuple(case for case in decided if case.by != analyst)


def _cases(db: Connection, narrowed: _Narrowed, test: str, order: str, limit: int, offset: int) -> list[Incident]:
    sql, values = narrowed.cases
    ids = f"SELECT id FROM cases WHERE {test} AND {sql} ORDER BY {order} LIMIT ? OFFSET ?"
    leads = [_listed(db, id_) for id_ in column(db, ids, (*values, limit, offset))]
    return [Incident(lead.id, lead.state, 0, 0, 0, lead, *_found(db, lead, "id", lead.id, narrowed)) for lead in leads]


def _listed(db: Connection, case: str) -> Brief:
    found = queries.brief(db, case)
    assert found, "a case leaves the lists together with its records"
    return found


def _found(db: Connection, lead: Brief, key: str, value: str, narrowed: _Narrowed) -> tuple[str | None, bool]:
    """What a search found in the row, if its line does not show that, and whether the row is new to the analyst."""
    members = dict(db.execute(f"SELECT id, arrived FROM cases WHERE {key} = ?", (value,)).fetchall())
    unseen = bool(narrowed.looked and max(members.values(), default=0) > narrowed.looked)
    shown = " ".join([(lead.text or "")[:_SHOWN_CHARS], *lead.names[:3], *(f"#{tag}" for tag in lead.tags[:4])])
    clauses = [clause for clause in search.clauses(narrowed.wanted.q) if not search.is_excluded(clause[0])]
    if not (missing := [clause for clause in clauses if _position(shown, clause) is None]):
        return None, unseen
    for case in members:
        record = list_rows.subject(db, case)
        for text in (*(list_rows.searchable(db, case, record) if record else ()), *queries.notes(db, case)):
            if (at := _position(text, missing[0])) is not None:
                return _from(text, at), unseen
        for event in search.read(db, Where("place = ?", (narrowed.found.get(case),))):
            text = event.text or f"a {event.kind}"
            excerpt = _from(text, _position(text, missing[0]) or 0)
            return f"{account_name(event.author, event.handle)}: {excerpt}", unseen
    return None, unseen


def _position(text: str, clause: list[str]) -> int | None:
    places = (fold(text).find(spelling.rstrip("*")) for part in clause for spelling in search.spellings(part))
    return min((place for place in places if place >= 0), default=None)


def _from(text: str, at: int) -> str:
    return text if at < _SHOWN_CHARS / 2 else f"…{text[at - _SHOWN_CHARS // 3 :]}"
