"""Keeps the store in step with what analysts did, and passes a case's history on when a new scan gives it a new id."""

from sqlite3 import Connection

import msgspec
from msgspec.structs import replace

from detector.claims.records import Correction
from detector.records.base import encode
from storage.sqlite import column
from streams.store import records
from streams.store.database import note, noted, run_id
from turfwatch.console.store import list_rows
from turfwatch.console.store.database import recall, remember

# A case goes on as another if they share this much of the smaller one's accounts or cascades, and of the larger one's.
SHARE_OF_SMALLER = 0.5
SHARE_OF_LARGER = 0.1

_MEMBERS = {"coordination": ("accounts", "account"), "claim": ("claim_posts", "cascade")}
_SETTLED = "settled"  # In both files: the run and the actions that the lists were last worked out for.


def is_settled(db: Connection) -> bool:
    return not db.execute("SELECT 1 FROM stale").fetchone() and agree(db)


def agree(db: Connection) -> bool:
    """Whether the lists show every action. Just after a scan they show none."""
    return noted(db, _SETTLED) == recall(db, _SETTLED) == _position(db)


def _position(db: Connection) -> list[object]:
    done = db.execute("SELECT count(*), sum(undone), max(time), (SELECT count(*) FROM labels) FROM actions").fetchone()
    return [run_id(db), *done, *column(db, "SELECT coalesce(max(number), 0) FROM erased")]


def settle(db: Connection) -> None:
    """Call it inside a transaction. It costs what has changed, and after a scan what analysts have acted on."""
    if agree(db):
        return list_rows.catch_up(db)
    settled = noted(db, _SETTLED)
    # After one of its own actions nothing else has changed. A scan or another file of decisions can change any case.
    if not settled or settled != recall(db, _SETTLED) or settled[0] != run_id(db):
        _adopt_archives(db)
        _pin(db)
        records.mark_stale(db, column(db, "SELECT case_id FROM pinned"))
        list_rows.catch_up(db)
        _pass_on_histories(db)
        list_rows.owe_announcements(db)
    _pin(db)
    _send_corrections(db)
    if before := recall(db, _SETTLED):
        _owe_labels_again(db, deleted_since=before[-1])
    list_rows.catch_up(db)
    note(db, _SETTLED, position := _position(db))
    remember(db, _SETTLED, position)


def _adopt_archives(db: Connection) -> None:
    for copy, case, action in db.execute("SELECT id, case_id, action FROM archives ORDER BY action").fetchall():
        adopt = "UPDATE actions SET archived = ? WHERE case_id = ? AND number <= ? AND archived ISNULL"
        if db.execute(adopt, (copy, case, action)).rowcount:
            db.execute("INSERT OR IGNORE INTO successors VALUES (?, ?)", (copy, case))


def _pin(db: Connection) -> None:
    """No pin is taken out, since it may be that of another file of decisions."""
    db.execute(
        "REPLACE INTO pinned SELECT id, max(number) FROM (SELECT case_id AS id, iif(archived ISNULL, number, NULL) "
        "AS number FROM actions UNION SELECT other, NULL FROM actions UNION SELECT archived, NULL FROM actions "
        "UNION SELECT case_id, NULL FROM successors UNION SELECT case_id, NULL FROM labels JOIN cascades "
        "ON id = cascade) WHERE id NOTNULL GROUP BY id"
    )


def _owe_labels_again(db: Connection, deleted_since: int) -> None:
    """The library holds a copy of each labelled cascade, which must lose a deleted post's words too."""
    db.execute(
        "UPDATE labels SET version = version + 1 WHERE label NOTNULL AND cascade IN (SELECT id FROM erased "
        "CROSS JOIN quoted USING (event) CROSS JOIN cascades ON case_id = subject WHERE number > ?)",
        (deleted_since,),
    )


def _send_corrections(db: Connection) -> None:
    """Whatever runs the claims step takes them from the store."""
    for text, undone in db.execute("SELECT correction, undone FROM actions WHERE correction NOTNULL").fetchall():
        correction = replace(msgspec.json.decode(text, type=Correction), undone=bool(undone))
        db.execute(
            "INSERT OR REPLACE INTO corrections (id, body) SELECT ?1, ?2 "
            "WHERE NOT EXISTS (SELECT 1 FROM corrections WHERE id = ?1 AND body = ?2)",
            (correction.id, encode(correction)),
        )


def _pass_on_histories(db: Connection) -> None:
    rows = db.execute(
        "SELECT case_id, kind, archived, max(number) FROM actions JOIN cases ON id = case_id "
        "WHERE archived NOTNULL AND kind != 'cascade' AND NOT open AND NOT undone "
        "GROUP BY case_id ORDER BY max(number) DESC"
    )
    for case, kind, archived, _ in rows.fetchall():
        if heir := _heir(db, kind, archived):
            names = {"case": case, "heir": heir}
            move = "UPDATE actions SET case_id = ?2 WHERE case_id IN merged"
            db.execute(list_rows.WITH_MERGED + move, (case, heir))
            for statement in (
                "UPDATE successors SET successor = :heir WHERE successor = :case",
                "DELETE FROM successors WHERE case_id = :heir",
                "INSERT OR REPLACE INTO successors VALUES (:case, :heir)",
                "INSERT OR REPLACE INTO announcements SELECT :heir, sent FROM announcements WHERE incident = :case",
            ):
                db.execute(statement, names)
            list_rows.refresh(db, [case, heir])


def present_id(db: Connection, case: str) -> str:
    """An id from before a rescan goes on working. A copy of the evidence keeps its own."""
    renamed = (
        "SELECT successor FROM successors JOIN cases ON id = case_id WHERE case_id = ? AND NOT open "
        "AND case_id NOT IN (SELECT archived FROM actions WHERE archived NOTNULL)"
    )
    return next(iter(column(db, renamed, (case,))), case)


def _heir(db: Connection, kind: str, archived: str) -> str | None:
    """The open case that shares most with it, if that is enough and nobody has decided it."""
    table, member = _MEMBERS[kind]
    rows = db.execute(
        f"SELECT new.case_id, count(*), (SELECT count(*) FROM {table} WHERE case_id = new.case_id), "
        f"(SELECT count(*) FROM {table} WHERE case_id = :old) "
        f"FROM {table} AS old JOIN {table} AS new USING ({member}) JOIN cases ON cases.id = new.case_id "
        "WHERE old.case_id = :old AND open GROUP BY new.case_id ORDER BY count(*) DESC, new.case_id LIMIT 1",
        {"old": archived},
    )
    for heir, shared, *sizes in rows.fetchall():
        enough = shared >= SHARE_OF_SMALLER * min(sizes) and shared >= SHARE_OF_LARGER * max(sizes)
        if enough and not list_rows.decision(db, heir):
            return heir
    return None
