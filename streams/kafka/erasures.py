"""Publishes a snapshot or a verdict again when a post that it quotes is deleted, so that compaction erases the first.

It runs beside the judge, which reads every snapshot and every deletion of its cascades. Alerts and claims are published
again by their own operators.
"""

from collections.abc import Iterator
from typing import Any

from detector.flow.stored import Stored
from detector.flow.tables import Tables
from detector.records.snapshots import Deletion, Snapshot
from detector.records.verdicts import Verdict

KEPT_SECONDS = 8 * 86_400  # Longer than a topic keeps a record by default.


class Erasures:
    def __init__(self, tables: Tables) -> None:
        # By cascade and snapshot, the events whose words it has.
        self._quoted = Stored[dict[str, tuple[str, ...]]](tables, "quoted", dict[str, tuple[str, ...]], KEPT_SECONDS)
        self._snapshots = Stored[Snapshot](tables, "snapshots", Snapshot, KEPT_SECONDS)
        self._verdicts = Stored[Verdict](tables, "verdicts", Verdict, KEPT_SECONDS)  # By snapshot.
        self._deleted = Stored[bool](tables, "deleted", bool, KEPT_SECONDS)

    def note(self, record: Any) -> Iterator[Snapshot | Verdict]:
        """Gives the records to publish again."""
        if isinstance(record, Deletion):
            self._deleted.put(record.event, True)
            for snapshot, events in (self._quoted.get(record.cascade) or {}).items():
                if record.event in events:
                    yield from self._erase(snapshot, {record.event})
        elif isinstance(record, Snapshot) and (events := tuple(node.id for node in record.nodes if node.text)):
            self._quoted.put(record.cascade, (self._quoted.get(record.cascade) or {}) | {record.id: events})
            self._snapshots.put(record.id, record)
            if gone := {event for event in events if event in self._deleted}:  # The deletion overtook it.
                yield from self._erase(record.id, gone)
        elif isinstance(record, Verdict):
            self._verdicts.pop(record.snapshot)  # The LLM's verdict can replace a fallback's.
            if record.without({record.cascade, record.snapshot}) != record:
                self._verdicts.put(record.snapshot, record)

    def write(self, now: float) -> None:
        for table in (self._quoted, self._snapshots, self._verdicts, self._deleted):
            table.now = now
            table.save()

    def _erase(self, id_: str, gone: set[str]) -> Iterator[Snapshot | Verdict]:
        tables: tuple[Stored[Any], ...] = self._snapshots, self._verdicts
        for table in tables:
            if (record := table.get(id_)) and (erased := record.without({id_, *gone})) != record:
                table.put(id_, erased)
                yield erased
