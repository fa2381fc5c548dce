"""Analysts' decisions, and the queue that follows from them.

Actions are only ever added; undoing one marks it. A case stands as its latest decision that is not undone, and an
incident stands as its lead, until an alert joins it that the analyst cannot have seen. Only a cascade is labelled:
that accounts act together says nothing of what they post.
"""

import json
import time
from sqlite3 import Connection
from typing import NamedTuple

from detector.verdicts import Label
from turfwatch.console.cases import Action, Brief, Standing

_STANDINGS = {Action.CONFIRM: Standing.CONFIRMED, Action.DISMISS: Standing.DISMISSED, Action.WATCH: Standing.WATCHING}
_LABELS = {Standing.CONFIRMED: Label.SUSPECT, Standing.DISMISSED: Label.ORGANIC}


class Decision(NamedTuple):
    standing: Standing
    size: int  # Of the case, at the time.
    covers: str


def decision(db: Connection, case: str) -> Decision | None:
    row = db.execute(
        "SELECT action, size, covers FROM actions WHERE case_id = ? AND action != 'note' AND NOT undone "
        "ORDER BY number DESC LIMIT 1",
        (case,),
    ).fetchone()
    return Decision(_STANDINGS[row[0]], row[1], row[2]) if row else None


def act(db: Connection, case: Brief, action: Action, note: str | None = None) -> None:
    """Call it inside a transaction. Undo takes back the case's latest action, if it has one."""
    if action is Action.UNDO:
        latest = "SELECT max(number) FROM actions WHERE case_id = ? AND NOT undone"
        db.execute(f"UPDATE actions SET undone = 1 WHERE number = ({latest})", (case.id,))
    else:
        db.execute(
            "INSERT INTO actions (case_id, action, note, size, time, covers) "
            "SELECT ?, ?, ?, ?, ?, json_group_array(id) FROM alerts "
            "WHERE incident = (SELECT incident FROM alerts WHERE id = ?)",
            (case.id, action, note, case.size, time.time(), case.id),
        )
    if case.cascade is not None:
        decided = decision(db, case.id)
        label = _LABELS.get(decided.standing) if decided else None
        if label:
            db.execute("INSERT OR IGNORE INTO labels (cascade, label) VALUES (?, ?)", (case.cascade, label))
        db.execute(
            "UPDATE labels SET label = :label, version = version + 1 WHERE cascade = :cascade AND label IS NOT :label",
            {"cascade": case.cascade, "label": label},
        )
    for (incident,) in db.execute("SELECT incident FROM alerts WHERE id = ?", (case.id,)).fetchall():
        refresh_incident(db, incident)


def refresh_incident(db: Connection, incident: str) -> None:
    """An open group leads before a cascade. The incident is as urgent as its worst group and worst cascade together."""
    members = db.execute(
        "SELECT id, kind, open, urgency, time FROM alerts WHERE incident = ? "
        "ORDER BY open DESC, kind = 'cascade', id != incident, urgency DESC, id",
        (incident,),
    ).fetchall()
    before = db.execute("DELETE FROM incidents WHERE id = ? RETURNING state", (incident,)).fetchall()
    if not members:
        return
    lead, _, is_open, _, _ = members[0]
    members = [member for member in members if member[2] == is_open]
    state = Standing.NEW if is_open else Standing.CLEARED
    if decided := decision(db, lead):
        unseen = {member[0] for member in members[1:]}.difference(json.loads(decided.covers))
        if not is_open or all(decision(db, id_) for id_ in unseen):
            state = decided.standing
        elif before != [(Standing.NEW,)]:
            db.execute("DELETE FROM announcements WHERE incident = ?", (incident,))
    cascades = [urgency for _, kind, _, urgency, _ in members if kind == "cascade"]
    groups = [urgency for _, kind, _, urgency, _ in members if kind != "cascade"]
    urgency = max(cascades, default=0) + max(groups, default=0)
    db.execute(
        "INSERT INTO incidents VALUES (?, ?, ?, ?, ?, ?, ?)",
        (incident, lead, state, urgency, max(member[-1] for member in members), len(cascades), len(groups)),
    )
    if state is Standing.NEW:
        db.execute("INSERT OR IGNORE INTO announcements (incident) VALUES (?)", (incident,))
