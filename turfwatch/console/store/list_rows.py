"""Works out, from the records and the analysts' actions, which row of which list shows each case.

A case that an analyst decided is a row of its own, so it is in its tab, until it merges into another claim.
An undecided alert shares the row of the group that it was folded into, unless that group is an audience, or was
decided before the alert joined it.
"""

import json
import time
from collections.abc import Iterable, Iterator
from sqlite3 import Connection
from typing import Any, NamedTuple

from detector.flow.alerts import cascade_alert_id
from storage.sqlite import as_json, column, transaction
from streams.kinds import FINDINGS, row_of
from streams.rows import Row
from streams.store import events, records
from streams.store.terms import fold
from turfwatch.console.cases import Standing

STANDINGS = {"confirm": Standing.CONFIRMED, "dismiss": Standing.DISMISSED, "watch": Standing.WATCHING}
_SUCCEEDED = "SELECT 1 FROM successors WHERE case_id = ?1 UNION ALL SELECT 1 FROM archives WHERE id = ?1"


class Decision(NamedTuple):
    number: int
    standing: Standing
    analyst: str | None
    size: int  # Of the case, at the time.
    covers: str  # The alerts that shared its row at the time, as a JSON list.


# The case ?1, and the claims that have merged into it. What analysts did about those goes on with it.
WITH_MERGED = (
    "WITH RECURSIVE merged (id) AS "
    "(SELECT ?1 UNION SELECT cases.id FROM merged JOIN cases ON incident = merged.id AND kind = 'claim') "
)


def decision(db: Connection, case: str) -> Decision | None:
    row = db.execute(
        f"{WITH_MERGED} SELECT number, action, analyst, size, covers FROM merged CROSS JOIN actions ON case_id = id "
        "WHERE NOT undone AND action IN ('confirm', 'dismiss', 'watch') ORDER BY id = ?1 DESC, number DESC LIMIT 1",
        (case,),
    ).fetchone()
    return Decision(row[0], STANDINGS[row[1]], *row[2:]) if row else None


def subject(db: Connection, case: str) -> Any:
    """The record that says most about a case: its finding, or else its largest snapshot."""
    found = filter(None, (records.get(db, stream, case) for stream in FINDINGS))
    return next(found, None) or records.largest_snapshot(db, case)


def searchable(db: Connection, case: str, record: Any) -> list[str]:
    """The texts that a list's search looks in."""
    row = row_of(record)
    assert row
    texts = [*row.words, *(_of_acts(db, case) if row.kind == "coordination" else ())]
    return [" ".join(text.split()) for text in dict.fromkeys([*texts, case]) if text]


def _of_acts(db: Connection, group: str) -> Iterator[str | None]:
    """A group's whole evidence, of which its alert lists only the latest pushes."""
    pushes = "SELECT signal, target, min(event), source, link FROM acts WHERE case_id = ? GROUP BY push"
    for signal, target, act, source, link in db.execute(pushes, (group,)).fetchall():
        if signal in ("repost", "reply", "text"):
            post = (signal != "text" and events.get(db, target)) or (signal != "reply" and events.get(db, act))
            yield post.text if post else None
        yield from (source, link, {"link": target, "tag": f"#{target}"}.get(signal))
    for account, handle, cascade in db.execute("SELECT account, handle, cascade FROM acts WHERE case_id = ?", (group,)):
        yield from (account, handle and f"@{handle}", cascade)
    yield from (f"#{tag}" for tag in _tags_of_acts(db, group))


def _tags_of_acts(db: Connection, group: str) -> list[str]:
    return column(db, "SELECT DISTINCT value FROM acts, json_each(tags) WHERE case_id = ?", (group,))


def catch_up(db: Connection) -> None:
    """Work out again the cases whose records have changed."""
    refresh(db, column(db, "DELETE FROM stale RETURNING case_id"))


def unlist(db: Connection, before: float) -> None:
    """Take the cases that were last heard of before this off the lists, unless an analyst acted on them."""
    heard = "SELECT 1 FROM records WHERE subject = cases.id AND received >= ?1"
    old = f"arrived < ?1 AND id NOT IN (SELECT case_id FROM pinned) AND NOT EXISTS ({heard})"
    if db.execute(f"SELECT 1 FROM cases WHERE {old}", (before,)).fetchone():
        with transaction(db):
            for row in set(filter(None, column(db, f"DELETE FROM cases WHERE {old} RETURNING row", (before,)))):
                _refresh_row(db, row)


def owe_announcements(db: Connection) -> None:
    """A scan works out its lists with no knowledge of what the webhook has been told."""
    notable = column(db, "SELECT DISTINCT row FROM cases WHERE notable AND row NOTNULL")
    for row in {*notable, *column(db, "SELECT incident FROM announcements WHERE NOT sent")}:
        _refresh_row(db, row)


def refresh(db: Connection, changed: Iterable[str]) -> None:
    """Call it with every case whose records or actions have changed."""
    cases = set(changed)
    merged = "kind = 'claim' AND incident != value"
    homes = f"SELECT incident FROM json_each(?) CROSS JOIN cases ON cases.id = value WHERE {merged}"
    left = column(db, homes, (as_json(cases),))
    rows = {row for case in cases for row in _describe(db, case)}
    cases.update(left, column(db, homes, (as_json(cases),)))  # A claim takes on the decisions of those merged into it.
    for case in list(cases):
        cases.update(column(db, "SELECT id FROM cases WHERE incident = ?", (case,)))
    for case in cases:
        rows.update(_place(db, case))
    for row in filter(None, rows):
        _refresh_row(db, row)


def _describe(db: Connection, case: str) -> list[str | None]:
    """Gives the row that the case was in, if it has gone."""
    if not (record := subject(db, case)):
        return column(db, "DELETE FROM cases WHERE id = ? RETURNING row", (case,))
    row = _row(db, case, record)
    values = row._asdict() | {
        "first": row.first.timestamp(),
        "time": row.time.timestamp(),
        "tags": f" {' '.join(fold(tag).replace(' ', '_') for tag in row.tags)} ",
        "posts": events.size(db, row.cascade) if row.cascade else 0,
        "words": fold("\n".join(searchable(db, case, record))),
    }
    db.execute(
        f"INSERT INTO cases (id, arrived, {', '.join(values)}) VALUES (:id, :now, :{', :'.join(values)}) "
        f"ON CONFLICT (id) DO UPDATE SET {', '.join(f'{name} = :{name}' for name in values)}, "
        "arrived = iif(:notable > notable, :now, arrived)",
        values | {"id": case, "now": time.time()},
    )
    return []


def _row(db: Connection, case: str, record: Any) -> Row:
    """The record's own, with what the rest of the store adds to it."""
    row = row_of(record)
    assert row
    if row.incident and row.cascade and (snapshot := records.largest_snapshot(db, case)):
        row = row._replace(first=snapshot.started, size=max(snapshot.size, row.size))
    if row.kind == "coordination":
        row = row._replace(tags=[*row.tags, *_tags_of_acts(db, case)])
    if row.open and records.is_former(db, case):
        row = row._replace(open=False, notable=False)
    is_copy = row.cascade and case != cascade_alert_id(row.cascade)
    return row._replace(cascade=None, incident=case) if is_copy else row


def _place(db: Connection, case: str) -> list[str | None]:
    """Gives the rows that the case was in and is in now."""
    found = db.execute("SELECT kind, incident, open, size, row FROM cases WHERE id = ?", (case,)).fetchone()
    if not found:
        return []
    kind, incident, is_open, size, before = found
    if kind == "claim" and incident != case:
        row = None
    elif decision(db, case):
        row = case
    elif not is_open and db.execute(_SUCCEEDED, (case,)).fetchone():
        row = None
    elif kind == "claim":
        row = case if is_open or size else None
    elif incident not in (None, case) and is_open and _stands_apart(db, case, incident):
        row = case
    else:
        row = incident
    db.execute("UPDATE cases SET row = ? WHERE id = ?", (row, case))
    return [before, row]


def _stands_apart(db: Connection, alert: str, group: str) -> bool:
    if decided := decision(db, group):
        return alert not in json.loads(decided.covers)
    return bool(db.execute("SELECT 1 FROM cases WHERE id = ? AND open AND NOT notable", (group,)).fetchone())


class _Member(NamedTuple):
    id: str
    kind: str
    open: bool
    notable: bool
    urgency: float
    time: float


def _refresh_row(db: Connection, row: str) -> None:
    """A decided case leads its row. Otherwise an open group leads before a cascade."""
    decided = decision(db, row)
    members = [
        _Member(*values)
        for values in db.execute(
            "SELECT id, kind, open, notable, urgency, time FROM cases WHERE row = :row "
            "ORDER BY :decided AND id = :row DESC, open DESC, kind = 'cascade', id != :row, urgency DESC, id",
            {"row": row, "decided": bool(decided)},
        )
    ]
    db.execute("DELETE FROM rows WHERE id = ?", (row,))
    lead = members[0] if members else None
    if lead:
        state = decided.standing if decided else Standing.NEW if lead.open else Standing.CLEARED
        kinds = [member.kind for member in members if member.open == lead.open]
        latest = max(member.time for member in members)
        values = lead.id, state, lead.urgency, latest, kinds.count("cascade"), kinds.count("coordination")
        listed_in = "claims" if lead.kind == "claim" else "alerts"
        db.execute("INSERT INTO rows VALUES (?, ?, ?, ?, ?, ?, ?, ?)", (row, listed_in, *values))
    # A decision does not call off a message that is owed. The detector's own change of mind does.
    if not lead or not (decided or lead.notable):
        db.execute("DELETE FROM announcements WHERE incident = ? AND NOT sent", (row,))
    elif lead.notable and (not decided or _is_followed(lead.kind, decided.standing)):
        db.execute("INSERT OR IGNORE INTO announcements (incident) VALUES (?)", (row,))


def _is_followed(kind: str, standing: Standing) -> bool:
    """The desk wants to hear when such a case turns urgent. A confirmed cascade's alert only echoes its label."""
    return standing is Standing.WATCHING or (standing is Standing.CONFIRMED and kind != "cascade")
