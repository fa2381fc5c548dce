"""Runs one job as a Faust agent with a table. The order of every write is decided here.

Outputs are acknowledged, then segments, then the head that names them; then the offset is committed, and only then is
anything removed from the table. Any error ends the process, which is always safe.
"""

import asyncio
import logging
import math
import time
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

from detector.errors import TurfwatchError
from streams.kafka.cluster import Cluster
from streams.kafka.jobs import Job, Stage
from streams.kafka.journal import Journal, partition_of_key
from streams.kafka.sending import PATIENCE_SECONDS, Outgoing, Sender
from streams.kafka.transport import SESSION_SECONDS, App, Fetch, Term

log = logging.getLogger(__name__)

DRAIN_SECONDS = 20
GATHER_SECONDS = 0.05  # Steps that end within this long share one round trip to the broker.


def state_topic(cluster: Cluster, job: Job) -> str:
    return f"{cluster.group(job.name)}.state"


@dataclass
class _Partition:
    stage: Stage
    journal: Journal | None
    offset: int
    saved: int
    committed: int | None = None
    mid_step: bool = False  # Its state matches no offset, or is ahead of its outputs, so it cannot be saved.


class Runner:
    def __init__(self, cluster: Cluster, job: Job, sender: Sender, failed: asyncio.Future[None]) -> None:
        self.job = job
        self.partitions: dict[int, _Partition] = {}
        self.progressed = time.monotonic()
        self._state_topic = state_topic(cluster, job)
        self._sender = sender
        self._failed = failed
        self._lock = asyncio.Lock()
        self._term: Term | None = None
        self._saved = time.monotonic()
        self._proven = -math.inf  # When the broker last agreed that the partitions are this worker's.
        self._stopping = False
        self._app = app = App(cluster, job.name, job.source, self._resume)
        self._table = None if job.version is None else app.bytes_table(self._state_topic)
        self._stored: dict[bytes, bytes] = {} if self._table is None else self._table.data.data

        @app.agent(app.fetches(), name=job.name)
        async def agent(fetches: Any) -> None:
            async for fetch in fetches:
                await self._handle(fetch)
                fetch.done.set()

        app.on_partitions_revoked.connect(self._drain)

    @property
    def ready(self) -> bool:
        return self._term is not None and self._term == self._app.term() and not self._stopping

    @property
    def state_bytes(self) -> int:
        return sum(map(len, self._stored.values()))

    async def run(self) -> None:
        self._starting = asyncio.create_task(self._app.start())
        while not self._app.crashed:
            await asyncio.sleep(min(self.job.save_seconds, 1))
            if self._starting.done():
                self._starting.result()
            async with self._working():
                if self.ready:
                    await self._publish(await asyncio.to_thread(self._idle))
                    await self._save_if_due()
        raise self._app.crash_reason

    async def stop(self) -> None:
        self._stopping = True
        await self._drain()
        if self._term:  # All is saved, so a failure to leave only makes the others wait.
            await asyncio.wait([asyncio.create_task(self._app.leave())], timeout=5)

    @asynccontextmanager
    async def _working(self) -> AsyncIterator[None]:
        """One thing at a time, and nothing more after an error. Faust would skip the batch and go on."""
        async with self._lock:
            try:
                yield
            except Exception as error:
                self._stopping, self._term = True, None
                if not self._failed.done():
                    self._failed.set_exception(error)

    async def _drain(self, *_: Any, **__: Any) -> None:
        """Save what is done before the partitions move. A step that outlasts this is done again by their next owner."""

        async def save() -> None:
            async with self._working():
                await self._save()

        await asyncio.wait([asyncio.create_task(save())], timeout=DRAIN_SECONDS)

    async def _resume(self, term: Term, committed: Mapping[int, int | None]) -> dict[int, int]:
        async with self._lock:
            self._term = None
            # A copy, since Faust may begin another recovery while a thread reads it.
            table = dict(self._stored)
            try:
                await asyncio.to_thread(self._load, table, committed)
            except TurfwatchError as error:
                raise TurfwatchError(f"{self._state_topic}: {error}; delete that topic to rebuild it") from None
            for key in table:
                if partition_of_key(key) not in committed:
                    self._stored.pop(key, None)
            self._term, self.progressed = term, time.monotonic()
            log.info("%s is ready, with partitions %s of %s", self.job.name, sorted(committed), self.job.source)
            return {number: partition.offset for number, partition in self.partitions.items()}

    def _load(self, table: Mapping[bytes, bytes], committed: Mapping[int, int | None]) -> None:
        kept = {
            number: held
            for number, held in self.partitions.items()
            if number in committed and not held.mid_step and held.journal and not held.journal.superseded(table)
        }
        self.partitions = dict(kept)
        for number in committed.keys() - kept.keys():
            journal = None if self.job.version is None else Journal(table, number, self.job.version)
            offset = journal.offset if journal else committed[number] or 0
            stage = self.job.open(number, journal.segments(table) if journal else iter(()))
            kept[number] = _Partition(stage, journal, offset, offset)
        self.partitions = kept

    def _idle(self) -> list[Outgoing]:
        return [record for partition in self.partitions.values() for record in partition.stage.idle()]

    async def _handle(self, fetch: Fetch) -> None:
        async with self._working():
            steps, more = self._steps(fetch), True
            while more and self.ready and fetch.term == self._term:
                outputs, more = await asyncio.to_thread(_gather, steps)
                await self._publish(outputs)
                self.progressed = time.monotonic()
                await self._save_if_due()

    def _steps(self, fetch: Fetch) -> Iterator[Sequence[Outgoing]]:
        waiting = fetch.waiting + sum(map(len, fetch.records.values()))
        for number, records in fetch.records.items():
            partition = self.partitions[number]
            waiting -= len(records)
            if partition.offset and (missing := records[0].offset - partition.offset) > 1:  # One can be a marker.
                log.warning("%d records of %s:%d were removed before they were read", missing, self.job.source, number)
            for outputs, offset in partition.stage.process(records, waiting):
                partition.mid_step = offset is None
                partition.offset = partition.offset if offset is None else offset
                yield outputs

    async def _publish(self, outputs: Sequence[Outgoing]) -> None:
        """A worker that was frozen must not write old alerts over a successor's, so it checks that it has none."""
        while outputs and time.monotonic() - self._proven > SESSION_SECONDS / 2:
            if await self._commit(self.partitions):
                break
            if not self.ready:
                for held in self.partitions.values():
                    held.mid_step = True
                return
            await asyncio.sleep(0.2)
        await self._sender.send(outputs)

    async def _commit(self, partitions: Mapping[int, _Partition]) -> bool:
        began, offsets = time.monotonic(), {number: held.saved for number, held in partitions.items()}
        owned = bool(offsets and self._term and await self._app.commit_offsets(self._term, offsets))
        for held in partitions.values():
            held.committed = held.saved if owned else None
        if owned:
            self._proven = began
        return owned

    async def _save_if_due(self) -> None:
        if time.monotonic() - self._saved >= self.job.save_seconds:
            await self._save()

    async def _save(self) -> None:
        term = self._term
        if term is None or term[1] != self._app.consumer_generation_id:
            return
        settled = {number: held for number, held in self.partitions.items() if not held.mid_step}
        parts = await asyncio.to_thread(_segments_to_save, settled)
        due = {n: held for n, held in settled.items() if n in parts or held.offset != held.committed}
        journals = [(held.journal, held.offset) for held in due.values() if held.journal]
        heads = {journal.head_key: journal.head(term[1], offset) for journal, offset in journals}
        await self._write({key: value for added in parts.values() for key, value in added.items()})
        await self._write(heads)
        for held in due.values():
            held.saved = held.offset
        if await self._commit(due):
            garbage = {journal.head_key: journal.garbage(self._stored) for journal, _ in journals}
            await self._write({key: None for keys in garbage.values() for key in keys})
            # Faust's recovery waits for the changelog's last offset, so that must be a record that compaction keeps.
            await self._write({head: heads[head] for head, keys in garbage.items() if keys})
        self._saved = time.monotonic()

    async def _write(self, changes: Mapping[bytes, bytes | None]) -> None:
        if self._table is None or not changes:
            return
        # Assigning to the table would neither wait for the broker nor hear of a refusal.
        sent = [self._table.send_changelog(partition_of_key(key), key, value) for key, value in changes.items()]
        await asyncio.wait_for(asyncio.gather(*sent), PATIENCE_SECONDS)
        for key, value in changes.items():
            if value is None:
                self._stored.pop(key, None)
            else:
                self._stored[key] = value


def _gather(steps: Iterator[Sequence[Outgoing]]) -> tuple[list[Outgoing], bool]:
    """The outputs of the next few steps, and whether any may be left."""
    gathered: list[Outgoing] = []
    deadline = time.monotonic() + GATHER_SECONDS
    for outputs in steps:
        gathered += outputs
        if time.monotonic() > deadline:
            return gathered, True
    return gathered, False


def _segments_to_save(partitions: Mapping[int, _Partition]) -> dict[int, dict[bytes, bytes]]:
    """For each partition whose state has changed, the records to add to the table."""
    changed = {}
    for number, held in partitions.items():
        if held.journal:
            save = held.stage.save()
            if (parts := held.journal.save(save)) or save.drop:
                changed[number] = parts
    return changed
