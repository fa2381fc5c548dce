"""Gives a result folder of 0.1.0 or 0.2.0 a store, made from its JSON-lines files and its saved state."""

import logging
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import islice
from pathlib import Path
from sqlite3 import Connection
from typing import Any

import msgspec
from msgspec.structs import replace

from detector.claims.records import ClaimPost, Stance
from detector.errors import TurfwatchError
from detector.flow.topology import CLAIMS, JUDGE
from detector.records.alerts import CoordinationAlert
from detector.records.events import Rejected
from storage.sqlite import connect, transaction
from streams.kinds import PUBLISHED
from streams.local.live import CLOCK
from streams.results import JOURNAL, SUMMARY, Summary
from streams.store import files, intake, records, state
from streams.store.database import DRAFT, STORE, note
from streams.store.folder import Busy, locked, replacing, was_interrupted
from turfwatch.settings.readers import ReadingSettings

log = logging.getLogger(__name__)

UNFED = "events that the saved state lacks"  # The note that a watch's next run acts on. 0.1.0 saved no state.
SNAPSHOT_ENDS = "where each snapshot ended in the old file"
_KEPT_EVENTS, _STATE = "kept-events.jsonl", "state.sqlite"
_TAKEN_AT_ONCE = 4_096
_ODDS = re.compile(r" The odds of that by chance are .*")  # As 0.1.0 ended a group's reason.


def make_current(folder: Path) -> None:
    """For a command that only reads. It takes the folder's lock only if there is something to do."""
    if _is_old(folder):
        with locked(folder):
            upgrade_folder(folder)
    elif was_interrupted(folder):
        with suppress(Busy), locked(folder, wait_seconds=0):
            pass


def _is_old(folder: Path) -> bool:
    results = [folder / _KEPT_EVENTS, *(folder / f"{kind.name}.jsonl" for kind in PUBLISHED)]
    return not (folder / STORE).exists() and any(path.exists() for path in results)


def upgrade_folder(folder: Path) -> None:
    """`folder` must be locked."""
    upgraded = _is_old(folder)
    if upgraded:
        log.info("moving the results in %s into %s", folder, STORE)
        with replacing(folder) as draft, closing(connect(draft / STORE, DRAFT)) as db, transaction(db):
            _fill(db, folder)
            files.publish(db, draft)
    if upgraded or (folder / _STATE).exists():  # The second is after a crash. No deletion would reach these files.
        for name in (_KEPT_EVENTS, f"{_STATE}-journal", _STATE):
            (folder / name).unlink(missing_ok=True)


def modernised(record: Any) -> Any:
    if isinstance(record, CoordinationAlert):
        return replace(record, reason=_ODDS.sub("", record.reason))
    if isinstance(record, ClaimPost) and record.stance is Stance.RELATED and record.disputes >= 0.5:
        return replace(record, stance=Stance.DENIES)
    if isinstance(record, Rejected):
        return replace(Rejected.of(record.file, record.line, record.reason, record.raw.encode()), id=record.id)
    return record


def _fill(db: Connection, folder: Path) -> None:
    notes = _copy_state(db, folder / _STATE) if (folder / _STATE).exists() else {}
    watched = (folder / JOURNAL).exists()
    fed, clock = notes.get("feed", (0, 0.0))
    unfed, snapshot_ends = [], []
    for name, stream in ((_KEPT_EVENTS, intake.EVENTS), *((f"{k.name}.jsonl", k.name) for k in PUBLISHED)):
        lines = _read(db, folder / name, stream)
        while batch := list(islice(lines, _TAKEN_AT_ONCE)):
            seqs = intake.take(db, [record for _, record in batch])
            for end, record in batch if watched else ():
                if stream == intake.EVENTS and end > fed:
                    unfed.append(record.without({record.id}))
                elif stream == intake.EVENTS and end > notes.get(CLAIMS.name, (fed,))[0]:
                    state.enqueue(db, CLAIMS, record, seqs)
                elif stream == "snapshots" and "feed" not in notes:
                    snapshot_ends.append((seqs[id(record)], end))
                elif stream == "snapshots" and end > notes[JUDGE.name][0]:
                    state.enqueue(db, JUDGE, record, seqs)
    if "feed" in notes:
        note(db, UNFED, unfed)
        note(db, CLOCK, clock)
        note(db, f"time of {CLAIMS.name}", notes.get(CLAIMS.name, (0, 0.0))[1])
    elif watched:
        note(db, SNAPSHOT_ENDS, snapshot_ends)
    for name in notes.keys() & {"read", "follows"}:
        note(db, name, notes[name])
    _copy_summary(db, folder / SUMMARY)


def _read(db: Connection, path: Path, stream: str) -> Iterator[tuple[int, Any]]:
    """Each record, with the offset at which it ends. A line that cannot be read becomes a rejected record."""
    if not path.exists():
        return
    with path.open("rb") as lines:
        for number, line in enumerate(lines, 1):
            try:
                if line.strip():
                    yield lines.tell(), modernised(intake.decode(stream, line))
            except ValueError as error:
                if "reads schema" in str(error):
                    raise TurfwatchError(f"{path}, line {number}: {error}; upgrade turfwatch") from None
                if line.endswith(b"\n"):  # Or else a crash cut it short, and it was to be written again.
                    log.warning("%s, line %d is left out: %s", path, number, error)
                    records.put(db, Rejected.of(path.name, number, str(error), line))


def _copy_state(db: Connection, path: Path) -> dict[str, Any]:
    """Gives its notes. Each operator reads its own earlier segments."""
    with closing(sqlite3.connect(path)) as old:
        db.executemany("INSERT INTO segments VALUES (?, ?, ?)", old.execute("SELECT seq, step, body FROM segments"))
        queued = old.execute("SELECT step, kind, body FROM queue ORDER BY seq")
        db.executemany("INSERT INTO queue (step, kind, body) VALUES (?, ?, ?)", queued)
        notes = {name: msgspec.json.decode(value) for name, value in old.execute("SELECT name, value FROM notes")}
    if "feed" in notes:  # A slow step that had never saved had read nothing.
        saved = {step for (step,) in db.execute("SELECT DISTINCT step FROM segments")}
        notes = {step.name: (0, 0.0) for step in (CLAIMS, JUDGE) if step is JUDGE or step.name in saved} | notes
    return notes


def _copy_summary(db: Connection, path: Path) -> None:
    try:
        summary = msgspec.json.decode(path.read_bytes(), type=Summary)
        reading = ReadingSettings(**{k: v for k, v in summary.settings.items() if k in ReadingSettings.model_fields})
    except (OSError, ValueError):
        return
    chosen = reading.model_dump(mode="json", exclude_defaults=True)
    note(db, "summary", replace(summary, inputs=tuple(replace(given, reading=chosen) for given in summary.inputs)))
    # Files were named from the folder that the run began in, which most often is the one above its results.
    named = {name: path.resolve().parent.parent / str(summary.settings.get(name)) for name in ("factchecks", "topics")}
    note(db, "settings", summary.settings | {name: str(at.resolve()) for name, at in named.items() if at.exists()})
