"""Analysts' decisions, and the queue that follows from them.

Actions are only ever added; undoing one marks it. A case stands as its latest decision that is not undone, and an
incident stands as its lead. Only a cascade is labelled: that accounts act together says nothing of what they post.
"""

import time
from sqlite3 import Connection

from detector.verdicts import Label
from turfwatch.console.cases import Action, Brief, Standing

_STANDINGS = {Action.CONFIRM: Standing.CONFIRMED, Action.DISMISS: Standing.DISMISSED, Action.WATCH: Standing.WATCHING}
_LABELS = {Standing.CONFIRMED: Label.SUSPECT, Standing.DISMISSED: Label.ORGANIC}


def decision(db: Connection, case: str) -> tuple[Standing, int] | None:
    """What an analyst decided, and how large the case was then."""
    row = db.execute(
        "SELECT action, size FROM actions WHERE case_id = ? AND action != 'note' AND NOT undone ORDER BY number DESC",
        (case,),
    ).fetchone()
    return (_STANDINGS[row[0]], row[1]) if row else None


def act(db: Connection, case: Brief, action: Action, note: str | None = None) -> None:
    """Call it inside a transaction. Undo takes back the case's latest action, if it has one."""
    if action is Action.UNDO:
        latest = "SELECT max(number) FROM actions WHERE case_id = ? AND NOT undone"
        db.execute(f"UPDATE actions SET undone = 1 WHERE number = ({latest})", (case.id,))
    else:
        db.execute(
            "INSERT INTO actions (case_id, action, note, size, time) VALUES (?, ?, ?, ?, ?)",
            (case.id, action, note, case.size, time.time()),
        )
    if case.cascade is not None:
        decided = decision(db, case.id)
        label = _LABELS.get(decided[0]) if decided else None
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
    db.execute("DELETE FROM incidents WHERE id = ?", (incident,))
    if not members:
        return
    lead, _, is_open, _, _ = members[0]
    decided = decision(db, lead)
    state = decided[0] if decided else Standing.NEW if is_open else Standing.CLEARED
    cascades = [urgency for _, kind, _, urgency, _ in members if kind == "cascade"]
    groups = [urgency for _, kind, _, urgency, _ in members if kind != "cascade"]
    urgency = max(cascades, default=0) + max(groups, default=0)
    db.execute(
        "INSERT INTO incidents VALUES (?, ?, ?, ?, ?, ?, ?)",
        (incident, lead, state, urgency, max(member[-1] for member in members), len(cascades), len(groups)),
    )
    if state is Standing.NEW:
        db.execute("INSERT OR IGNORE INTO announcements (incident) VALUES (?)", (incident,))
