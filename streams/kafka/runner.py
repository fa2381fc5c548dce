"""Runs one job as a Faust agent with a table. The order of every write is decided here.

Outputs are acknowledged, then segments, then the head that names them; then the offset is committed, and only then is
anything removed from the table. Any error ends the process, which is always safe.
"""

import asyncio
import logging
import math
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from aiokafka import TopicPartition

from detector.errors import TurfwatchError
from detector.flow.operator import Operator
from detector.flow.tables import CACHE_ITEMS
from storage.tables import scratch_tables
from streams import metrics
from streams.kafka.changelog import Change, StateFolder
from streams.kafka.cluster import Cluster
from streams.kafka.jobs import Done, Job, Place, Stage
from streams.kafka.journal import Journal
from streams.kafka.producer import PATIENCE_SECONDS, Outgoing, Sender
from streams.kafka.transport import SESSION_SECONDS, App, Fetch, Term

log = logging.getLogger(__name__)

DRAIN_SECONDS = 20
SAVE_SECONDS = 1
HEARTBEAT_SECONDS = 4  # How often a stage with nothing to read is told so.
GATHER_SECONDS = 0.05  # Steps that end within this long share one round trip to the broker.


def state_topic(cluster: Cluster, job: Job) -> str:
    return f"{cluster.group(job.name)}.state"


@dataclass(frozen=True)
class Topics:
    """The cluster's topics, as they were when the worker started."""

    partitions: Mapping[str, int]
    ids: Mapping[str, str]
    ends: Mapping[TopicPartition, int]


@dataclass
class _Partition:
    stage: Stage
    journal: Journal | None
    offsets: dict[TopicPartition, int]  # The next to read in each source.
    saved: dict[TopicPartition, int]
    committed: dict[TopicPartition, int] | None = None
    caught_up: float = 0.0  # The last time by which it was told that it had caught up.
    mid_step: bool = False  # Its state matches no offset, or is ahead of its outputs, so it cannot be saved.

    def save(self) -> dict[str, bytes]:
        """The records to add to its changelog."""
        self.stage.save()
        return self.journal.save() if self.journal else {}


class Runner:
    def __init__(
        self,
        cluster: Cluster,
        job: Job,
        topics: Topics,
        state: Path,
        sender: Sender,
        failed: asyncio.Future[None],
        threads: Executor,
    ) -> None:
        self._off_loop: Callable[..., Any] = partial(asyncio.get_running_loop().run_in_executor, threads)
        self.job = job
        self.partitions: dict[int, _Partition] = {}
        self.progressed = time.monotonic()
        self.sources = tuple(filter(None, (job.source, job.side)))
        self.ends: tuple[float, Mapping[TopicPartition, int]] = 0.0, {}  # When the broker was asked, and its answer.
        self._topics = topics
        self._topic_ids = topics.ids.get(job.source, ""), topics.ids.get(job.side or "", "")
        self._state_topic = state_topic(cluster, job)
        self._sender = sender
        self._failed = failed
        self._lock = asyncio.Lock()
        self._term: Term | None = None
        self._saved = time.monotonic()
        self._proven = -math.inf  # When the broker last agreed that the partitions are this worker's.
        self._stopping = False
        self._app = app = App(cluster, job.name, self.sources, self._resume)
        self._folder = (
            StateFolder(state, self._state_topic, topics.ids.get(self._state_topic, "")) if job.step else None
        )
        self._table: Any = self._folder and app.bytes_table(self._state_topic, self._folder, self._fail)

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
        return sum(held.journal.size for held in list(self.partitions.values()) if held.journal)

    @property
    def operators(self) -> list[Operator]:
        return [operator for held in list(self.partitions.values()) for operator in held.stage.operators]

    async def run(self) -> None:
        self._starting = asyncio.create_task(self._app.start())
        while not self._app.crashed:
            await asyncio.sleep(SAVE_SECONDS)
            if self._starting.done():
                self._starting.result()
            async with self._working():
                if self.ready:
                    await self._publish(await self._off_loop(self._idle))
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
                self._fail(error)

    def _fail(self, error: Exception) -> None:
        self._stopping, self._term = True, None
        if not self._failed.done():
            self._failed.set_exception(self._folder.explain(error) if self._folder else error)

    async def _drain(self, *_: Any, **__: Any) -> None:
        """Save what is done before the partitions move. A step that outlasts this is done again by their next owner."""

        async def save() -> None:
            async with self._working():
                await self._save()

        await asyncio.wait([asyncio.create_task(save())], timeout=DRAIN_SECONDS)

    async def _resume(self, term: Term, committed: Mapping[int, int | None]) -> dict[TopicPartition, int]:
        async with self._working():
            self._term = None
            if self._failed.done():  # Part of the table may not have reached the disk.
                raise asyncio.CancelledError
            await self._off_loop(self._close_stale, committed)
            if self._folder and term == self._app.term():  # Or else Faust may count on what lies there.
                self._folder.keep_only(committed)
            for number in sorted(committed.keys() - self.partitions.keys()):
                held = await self._off_loop(self._open, number, committed)
                opening = held.stage.opening()
                while (outputs := await self._off_loop(next, opening, None)) is not None:
                    await self._sender.send(outputs)
                self.partitions = self.partitions | {number: held}
                self.progressed = time.monotonic()
            self._term, self.progressed = term, time.monotonic()
            log.info("%s is ready, with partitions %s of %s", self.job.name, sorted(committed), self.job.source)
            return {place: offset for held in self.partitions.values() for place, offset in held.offsets.items()}
        raise asyncio.CancelledError  # The worker is ending.

    def _close_stale(self, committed: Mapping[int, int | None]) -> None:
        kept = {}
        for number, held in self.partitions.items():
            if held.journal and number in committed and not held.mid_step and not held.journal.superseded():
                kept[number] = held
            elif held.journal:
                held.journal.close()
        self.partitions = kept

    def _open(self, number: int, committed: Mapping[int, int | None]) -> _Partition:
        counts, topic_id = self._topics.partitions, self._topic_ids[0]
        if self._folder is None:
            journal, place = None, Place(number, counts, scratch_tables(), topic_id=topic_id)
            offsets = {TopicPartition(self.job.source, number): committed[number] or 0}
        else:
            try:
                journal = Journal(self._folder[number], CACHE_ITEMS // counts[self.job.source])
            except TurfwatchError as error:
                raise TurfwatchError(f"{self._state_topic}: {error}") from error.__cause__
            place = Place(number, counts, journal.tables, journal.segments(), journal.version, topic_id)
            offsets = self._saved_offsets(journal, number)
        return _Partition(self.job.open(place), journal, offsets, dict(offsets))

    def _saved_offsets(self, journal: Journal, number: int) -> dict[TopicPartition, int]:
        offsets = {}
        for topic, offset, was, now in zip(
            self.sources, journal.offsets, journal.topic_ids, self._topic_ids, strict=False
        ):
            place = TopicPartition(topic, number)
            # State that names no id is older than this worker, so the topic cannot have ended before its offset.
            if was != now if was and now else offset > self._topics.ends[place] and journal.version == 1:
                log.warning("%s has been made anew, so partition %d is read from its start", topic, number)
                offset = 0
            offsets[place] = offset
        return offsets

    def _idle(self) -> list[Outgoing]:
        (term, passed), (asked, ends) = self._app.passed, self.ends
        outputs: list[Outgoing] = []
        for number, held in self.partitions.items():
            source, caught_up = TopicPartition(self.job.source, number), None
            if term == self._term and not held.mid_step:
                held.offsets |= {place: max(offset, passed.get(place, 0)) for place, offset in held.offsets.items()}
            if asked > held.caught_up + HEARTBEAT_SECONDS and held.offsets[source] >= ends.get(source, math.inf):
                held.caught_up = caught_up = asked
            outputs += held.stage.idle(caught_up)
        return outputs

    async def _handle(self, fetch: Fetch) -> None:
        async with self._working():
            await self._note_losses(fetch)
            steps, more = self._steps(fetch), True
            while more and self.ready and fetch.term == self._term:
                outputs, more = await self._off_loop(_gather, steps, self._saved + SAVE_SECONDS)
                await self._publish(outputs)
                self.progressed = time.monotonic()
                await self._save_if_due()

    async def _note_losses(self, fetch: Fetch) -> None:
        """A gap in the offsets can also be a transaction's marker, or one that was aborted."""
        for place, records in fetch.records.items() if fetch.term == self._term else ():
            offset = self.partitions[place.partition].offsets[place]
            if 0 < offset < records[0].offset - 1 and (lost := await self._app.log_start(place) - offset) > 0:
                log.warning("%d records of %s:%d were removed before they were read", lost, *place)

    def _steps(self, fetch: Fetch) -> Iterator[Done]:
        waiting = fetch.waiting + sum(map(len, fetch.records.values()))
        for place, records in fetch.records.items():
            held = self.partitions[place.partition]
            waiting -= len(records)
            for done in held.stage.process(records, waiting):
                held.mid_step = done.record is None
                if done.record:
                    held.offsets[place] = done.record.offset + 1
                yield done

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
        began, offsets = time.monotonic(), {p: at for held in partitions.values() for p, at in held.saved.items()}
        owned = bool(offsets and self._term and await self._app.commit_offsets(self._term, offsets))
        for held in partitions.values():
            held.committed = held.saved if owned else None
        if owned:
            self._proven = began
        return owned

    async def _save_if_due(self) -> None:
        if time.monotonic() - self._saved >= SAVE_SECONDS:
            await self._save()

    async def _save(self) -> None:
        term = self._term
        if term is None or term[1] != self._app.consumer_generation_id:
            return
        began, settled = (
            time.monotonic(),
            {number: held for number, held in self.partitions.items() if not held.mid_step},
        )
        journals = {number: held.journal for number, held in settled.items() if held.journal}
        parts = await self._off_loop(lambda: {number: settled[number].save() for number in journals})
        due = {n: held for n, held in settled.items() if parts.get(n) or held.offsets != held.committed}
        heads = {
            number: {journal.head_key: journal.head(term[1], list(due[number].offsets.values()), self._topic_ids)}
            for number, journal in journals.items()
            if number in due
        }
        await self._write(parts)
        await self._write(heads)
        await self._off_loop(lambda: [journal.commit() for journal in journals.values()])  # type: ignore[func-returns-value]
        for held in due.values():
            held.saved = dict(held.offsets)
        if await self._commit(due):
            garbage = {number: dict.fromkeys(journals[number].garbage()) for number in heads}
            await self._write(garbage)
            # Faust's recovery waits for the changelog's last offset, so that must be a record that compaction keeps.
            await self._write({number: heads[number] for number, keys in garbage.items() if keys})
        metrics.SAVE_SECONDS.observe(time.monotonic() - began)
        if len(settled) == len(self.partitions):  # Or else the one in mid-step is saved as soon as it can be.
            self._saved = time.monotonic()

    async def _write(self, changes: Mapping[int, Mapping[str, bytes | None]]) -> None:
        """Assigning to the table would neither wait for the broker nor hear of a refusal."""
        records = [(number, key.encode(), value) for number, some in changes.items() for key, value in some.items()]
        sent = [self._table.send_changelog(*record) for record in records]
        stored = await asyncio.wait_for(asyncio.gather(*sent), PATIENCE_SECONDS)
        written = defaultdict(list)
        for (number, key, value), where in zip(records, stored, strict=True):
            written[number].append(Change(where.offset, key, value))
        for number, some in written.items() if self._folder else ():
            self._folder[number].apply(some)  # type: ignore[index]


def _gather(steps: Iterator[Done], save_at: float) -> tuple[list[Outgoing], bool]:
    """The outputs of the next few steps, and whether any may be left."""
    gathered: list[Outgoing] = []
    deadline = time.monotonic() + GATHER_SECONDS
    for outputs, record in steps:
        gathered += outputs
        if time.monotonic() > (min(deadline, save_at) if record else deadline):
            return gathered, True
    return gathered, False
