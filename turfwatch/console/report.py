"""report.html: a result folder as one page that needs no other file.

The folder is skimmed for the few cases that the page has room for. Only those are taken into a store in memory, and
read back as the console would read them. So the page and the memory are bounded, whatever the folder's size.
"""

from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from pathlib import Path
from sqlite3 import Connection
from typing import Any

import msgspec

from detector.alerts import Alert, CoordinationAlert, State
from streams.results import REPORT, SUMMARY, Summary
from turfwatch.console import queries
from turfwatch.console.cases import urgency
from turfwatch.console.intake import DECODERS, decode_record, lot, take
from turfwatch.console.store import connect, create_tables, transaction
from turfwatch.console.views import render_standalone

LISTED_ALERTS = 100
SHOWN_ALERTS = 20  # Of each kind, with their evidence.
LISTED_CASCADES = 20
SHOWN_CASCADES = 5


class _Head(msgspec.Struct):
    """What a skim needs of a snapshot or a verdict."""

    cascade: str
    size: int


_decode_head = msgspec.json.Decoder(_Head).decode


class _Best:
    """The keys with the highest ranks so far. A key's rank may rise, but not fall."""

    def __init__(self, room: int) -> None:
        self.ranks: dict[str, tuple[int, ...]] = {}
        self._room = room
        self._floor: tuple[int, ...] = ()

    def offer(self, key: str, rank: tuple[int, ...]) -> None:
        if rank > self._floor:
            self.ranks[key] = max(rank, self.ranks.get(key, rank))
            if len(self.ranks) > self._room:
                self._floor = self.ranks.pop(min(self.ranks, key=self.ranks.__getitem__))


def write_report(folder: Path) -> Path:
    alerts, open_alerts = _most_urgent(folder)
    with connect(":memory:") as db:
        create_tables(db)
        with transaction(db):
            _take_evidence(db, folder, alerts)
        usual = queries.usual_spread(db)
        listed = [brief for alert in alerts if (brief := queries.brief(db, alert.id))]
        largest = queries.largest(db, LISTED_CASCADES)
        shown = [alert.id for alert in _shown(alerts)]
        others = [brief.id for brief in largest[:SHOWN_CASCADES] if brief.id not in shown]
        page = render_standalone(
            "report.html",
            summary=_summary(folder),
            open_alerts=open_alerts,
            listed=listed,
            largest=largest,
            links={id_: f"#{id_}" for id_ in (*shown, *others)}.get,
            cases=[queries.case(db, id_, usual) for id_ in (*shown, *others)],
        )
    partial = folder / f".{REPORT}"
    partial.write_text(page, "utf-8")
    return partial.replace(folder / REPORT)


def _summary(folder: Path) -> Summary | None:
    path = folder / SUMMARY
    return msgspec.json.decode(path.read_bytes(), type=Summary) if path.exists() else None


def _skim(folder: Path, stream: str, read: Callable[[bytes], Any]) -> Iterator[tuple[int, Any]]:
    """Each line's offset, and what `read` makes of it. A line that a crash cut short is passed over."""
    offset = 0
    with suppress(FileNotFoundError), (folder / f"{stream}.jsonl").open("rb", buffering=1 << 20) as lines:
        for line in lines:
            with suppress(ValueError):
                yield offset, read(line)
            offset += len(line)


def _fetch(folder: Path, stream: str, offsets: Collection[int]) -> Iterator[Any]:
    if offsets:
        with (folder / f"{stream}.jsonl").open("rb") as lines:
            for offset in offsets:
                lines.seek(offset)
                yield decode_record(stream, lines.readline())


def _most_urgent(folder: Path) -> tuple[list[Alert], dict[str, int]]:
    """The open alerts to list, groups first, and how many there are of each kind."""
    ranked = (
        (alert.id, type(alert).__struct_config__.tag, alert.state is State.OPEN, urgency(alert), offset)
        for offset, alert in _skim(folder, "alerts", DECODERS["alerts"].decode)
    )
    # A later record can demote any earlier one, so every id is kept: in a temporary file, not in memory.
    with connect("") as db, transaction(db):
        db.execute("CREATE TABLE latest (id PRIMARY KEY, kind, open, urgency, offset) WITHOUT ROWID")
        db.executemany("INSERT OR REPLACE INTO latest VALUES (?, ?, ?, ?, ?)", ranked)
        counts = dict(db.execute("SELECT kind, count(*) FROM latest WHERE open GROUP BY kind ORDER BY kind DESC"))
        best = "SELECT offset FROM latest WHERE open AND kind = ? ORDER BY urgency DESC, id LIMIT ?"
        offsets = [offset for kind in counts for (offset,) in db.execute(best, (kind, LISTED_ALERTS))]
    return list(_fetch(folder, "alerts", offsets)), counts


def _shown(alerts: list[Alert]) -> list[Alert]:
    groups = [alert for alert in alerts if isinstance(alert, CoordinationAlert)]
    return [*groups[:SHOWN_ALERTS], *alerts[len(groups) :][:SHOWN_ALERTS]]


def _take_evidence(db: Connection, folder: Path, alerts: list[Alert]) -> None:
    alerted = {alert.cascade for alert in alerts if not isinstance(alert, CoordinationAlert)}
    for alert in _shown(alerts):
        if isinstance(alert, CoordinationAlert):
            alerted.update(queries.pushed_cascades(alert))
    named, largest, sample = _Best(len(alerted)), _Best(LISTED_CASCADES), _Best(queries.USUAL_SAMPLE)
    for offset, head in _skim(folder, "snapshots", _decode_head):
        if head.cascade in alerted:
            named.offer(head.cascade, (head.size, offset))
        largest.offer(head.cascade, (head.size, offset))
        sample.offer(head.cascade, (-lot(head.cascade), head.size, offset))
    offsets = {rank[-1] for best in (named, largest, sample) for rank in best.ranks.values()}
    take(db, "snapshots", _fetch(folder, "snapshots", offsets))
    wanted = alerted | largest.ranks.keys()
    offsets = {offset for offset, head in _skim(folder, "verdicts", _decode_head) if head.cascade in wanted}
    take(db, "verdicts", _fetch(folder, "verdicts", sorted(offsets)))
    take(db, "alerts", alerts)
    quoted = {event for (event,) in db.execute("SELECT event FROM quoted")}
    deletions = (deletion for _, deletion in _skim(folder, "deletions", DECODERS["deletions"].decode))
    take(db, "deletions", (gone for gone in deletions if gone.event in quoted))
