"""The log of all that the steps put out, and the rows that are kept of its latest records."""

import threading
import time
import zlib
from collections.abc import Callable, Iterable, Iterator
from sqlite3 import Connection
from typing import Any

import zstandard

from detector.claims.records import ClaimPost
from detector.flow.alerts import cascade_alert_id
from detector.records.alerts import Act, CoordinationAlert
from detector.records.base import encode
from detector.records.snapshots import Snapshot
from storage.sqlite import as_json, column
from streams.kinds import BY_NAME, BY_TYPE
from streams.results import decoder

_COMPRESSED_FROM_BYTES = 512
_END_OF_FILE = (
    "coalesce((SELECT offset + size FROM records WHERE stream = :stream AND offset NOTNULL "
    "ORDER BY offset DESC LIMIT 1), 0)"
)


class _Zstd(threading.local):
    """A context costs more to make than a record to compress, and threads cannot share one."""

    def __init__(self) -> None:
        self.compress = zstandard.ZstdCompressor(level=1).compress
        self.decompress = zstandard.ZstdDecompressor().decompress


_zstd = _Zstd()


def put(db: Connection, record: Any, subject: str | None = None) -> int:
    """Gives its seq. With a `subject` it is former evidence of that case, and is not published."""
    kind, line = BY_TYPE[type(record)], encode(record)
    offset, subject = ("NULL", subject) if subject else (_END_OF_FILE, kind.subject(record))
    row = {"stream": kind.name, "id": record.id, "subject": subject, "size": len(line) + 1, "now": int(time.time())}
    seq = db.execute(
        f"INSERT INTO records VALUES (NULL, :stream, :id, :subject, {offset}, :size, :now, :body)",
        row | {"body": packed(line)},
    ).lastrowid
    assert seq
    if quoted := quotes(record):
        db.execute("INSERT OR IGNORE INTO quoted SELECT value, ? FROM json_each(?)", (subject, as_json(quoted)))
    if kind.row:
        mark_stale(db, [subject])
    if index := _INDEXES.get(type(record)):
        index(db, record, subject, seq)
    return seq


def remove(db: Connection, where: str, values: Any = ()) -> None:
    """Whatever a removed record had replaced stands again."""
    gone = set(db.execute(f"DELETE FROM records WHERE {where} RETURNING stream, subject", values))
    mark_stale(db, (subject for stream, subject in gone if BY_NAME[stream].row))
    for stream, subject in gone:
        if unindex := _UNINDEXES.get(stream):
            db.execute(unindex, (subject,))
            left = db.execute("SELECT seq, body FROM records WHERE subject = ? AND stream = ?", (subject, stream))
            for seq, body in left.fetchall():
                if index := _INDEXES.get(type(record := unpacked(stream, body))):
                    index(db, record, subject, seq)


def mark_stale(db: Connection, cases: Iterable[str]) -> None:
    db.executemany("INSERT OR IGNORE INTO stale VALUES (?)", zip(cases))


def packed(line: bytes) -> bytes:
    return _zstd.compress(line) if len(line) >= _COMPRESSED_FROM_BYTES else line


def line_of(body: bytes) -> bytes:
    return _zstd.decompress(body) if body.startswith(zstandard.FRAME_HEADER) else body


def unpacked(stream: str, body: bytes) -> Any:
    return decoder(BY_NAME[stream].type)(line_of(body))


class _Asked(list[str]):
    """Holds no id, and notes each one that it is asked about."""

    def __contains__(self, id_: Any) -> bool:
        self.append(id_)
        return False


def quotes(record: Any) -> list[str]:
    """The events whose words a record may hold: those that its `without` asks about."""
    if isinstance(record, Snapshot):  # A model's reasoning about it may quote words that it has lost since.
        return [record.cascade, *record.worded]
    asked = _Asked()
    if hasattr(record, "without"):
        record.without(asked)
    return list(filter(None, asked))


def _keep_if_largest(db: Connection, snapshot: Snapshot, case: str, seq: int) -> None:
    cascade = snapshot.cascade if case == cascade_alert_id(snapshot.cascade) else None
    lot = zlib.crc32(snapshot.cascade.encode())
    db.execute(
        "INSERT INTO cascades VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE "
        "SET snapshot = excluded.snapshot, size = excluded.size, time = excluded.time "
        "WHERE (excluded.size, excluded.time) >= (size, time)",
        (case, cascade, seq, snapshot.size, snapshot.time.timestamp(), lot),
    )


def _list_accounts(db: Connection, group: CoordinationAlert, case: str, _: int) -> None:
    db.execute(_UNINDEXES["alerts"], (case,))
    db.execute("INSERT OR IGNORE INTO accounts SELECT ?, value FROM json_each(?)", (case, as_json(group.accounts)))


def _list_act(db: Connection, act: Act, *_: object) -> None:
    push = act.push or f"{act.signal} {act.target}"
    done = act.signal, act.target, act.account, act.handle, act.event, act.cascade, act.time.timestamp()
    db.execute(
        "INSERT OR REPLACE INTO acts VALUES (?, ?, 0, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        (act.id, act.group, push, *done, act.source, act.link, as_json(act.tags)),
    )
    mark_stale(db, [act.group])


def _list_claim_post(db: Connection, post: ClaimPost, *_: object) -> None:
    db.execute(_UNINDEXES["claim_posts"], (post.id,))
    if post.claim:
        row = post.id, post.claim, post.cascade, post.disputes, post.stance
        db.execute("INSERT INTO claim_posts VALUES (?, ?, 0, ?, ?, ?)", row)


_INDEXES: dict[type, Callable[[Connection, Any, str, int], None]] = {
    Snapshot: _keep_if_largest,
    CoordinationAlert: _list_accounts,
    Act: _list_act,
    ClaimPost: _list_claim_post,
}
_UNINDEXES = {
    "snapshots": "DELETE FROM cascades WHERE case_id = ?",
    "alerts": "DELETE FROM accounts WHERE case_id = ?",
    "acts": "DELETE FROM acts WHERE id = ?",
    "claim_posts": "DELETE FROM claim_posts WHERE id = ?",
}


def numbered(db: Connection, seq: int) -> Any:
    row = db.execute("SELECT stream, body FROM records WHERE seq = ?", (seq,)).fetchone()
    return unpacked(*row) if row else None


def get(db: Connection, stream: str, subject: str) -> Any:
    """The latest record of a group, a claim, a cascade's alert or an account."""
    query = "SELECT body FROM records WHERE subject = ? AND stream = ? ORDER BY seq DESC LIMIT 1"
    row = db.execute(query, (subject, stream)).fetchone()
    return unpacked(stream, row[0]) if row else None


def published(db: Connection, stream: str) -> Iterator[Any]:
    """Every record of a stream's file, in its order."""
    rows = db.execute("SELECT body FROM records WHERE stream = ? AND offset NOTNULL ORDER BY offset", (stream,))
    return (unpacked(stream, body) for (body,) in rows)


def latest(db: Connection, stream: str) -> Iterator[Any]:
    """The last published record of each id."""
    newest = "SELECT max(seq) FROM records WHERE stream = ? AND offset NOTNULL GROUP BY id"
    return (unpacked(stream, b) for (b,) in db.execute(f"SELECT body FROM records WHERE seq IN ({newest})", (stream,)))


def every(db: Connection, stream: str) -> list[Any]:
    return list(latest(db, stream))


def of_case(db: Connection, stream: str, case: str) -> list[Any]:
    """A case's snapshots or verdicts, oldest first."""
    rows = db.execute("SELECT id, body FROM records WHERE subject = ? AND stream = ? ORDER BY seq", (case, stream))
    return sorted((unpacked(stream, body) for body in dict(rows).values()), key=lambda one: (one.time, one.size))


def of_cascade(db: Connection, stream: str, cascade: str) -> list[Any]:
    return of_case(db, stream, cascade_alert_id(cascade))


def published_of_cascade(db: Connection, stream: str, cascade: str) -> Iterator[Any]:
    """Every version of each, the newest first."""
    query = "SELECT body FROM records WHERE subject = ? AND stream = ? AND +offset NOTNULL ORDER BY seq DESC"
    return (unpacked(stream, body) for body in column(db, query, (cascade_alert_id(cascade), stream)))


def largest_snapshot(db: Connection, case: str) -> Snapshot | None:
    seqs = column(db, "SELECT snapshot FROM cascades WHERE case_id = ?", (case,))
    return numbered(db, seqs[0]) if seqs else None


def sample_snapshots(db: Connection, count: int) -> list[bytes]:
    """As JSON, the largest of each cascade in a fair sample, which is the same on every run."""
    sample = "SELECT snapshot FROM cascades WHERE id NOTNULL ORDER BY lot LIMIT ?"
    return list(map(line_of, column(db, f"SELECT body FROM ({sample}) CROSS JOIN records ON seq = snapshot", (count,))))


def holds(db: Connection, case: str) -> bool:
    return bool(db.execute("SELECT 1 FROM records WHERE subject = ?", (case,)).fetchone())


def is_former(db: Connection, case: str) -> bool:
    """Whether the case is from an earlier scan."""
    return column(db, "SELECT offset FROM records WHERE subject = ? ORDER BY seq DESC LIMIT 1", (case,)) == [None]
