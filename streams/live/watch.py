"""The loop of a watch: a source's batches go to a sink, a recording and the journal.

The journal is committed last. So a crash can deliver a batch twice, which ids make harmless, but cannot lose it.
"""

import asyncio
import logging
import time
from collections import Counter
from contextlib import aclosing
from pathlib import Path
from typing import Protocol

import msgspec

from detector.errors import TurfwatchError
from detector.records.base import stable_id
from detector.records.events import Event, Rejected, encode_event
from streams import metrics
from streams.erasure import scrub_recording
from streams.live.journal import Journal
from streams.results import drop_torn_line
from streams.sources.feed import Batch, Gap, Source, cancelling
from streams.sources.terms import WatchList

TICK_SECONDS = 0.5
SCRUB_SHARE = 0.05  # Of the time, at most. A scrub reads the whole recording, so a large one is scrubbed seldom.
MAX_GAPS = 20
DROP_CAUSES = ("closed", "silent", "refused", "rate-limited")

log = logging.getLogger(__name__)


class Status(msgspec.Struct):
    terms: tuple[str, ...]
    gaps: list[Gap]
    counts: Counter[str]  # Of "frames", "events" and "rejected", over every run in this folder.
    last_event: float | None = None
    running: bool = True
    disconnected_since: float | None = None
    trouble: str | None = None


class Sink(Protocol):
    async def write(self, records: list[Event | Rejected], before: float, after: float) -> None:
        """Returns once they are safe. The times are the feed's."""
        ...

    def tick(self, status: Status) -> None:
        """Called from another thread."""
        ...

    async def finish(self, status: Status) -> None:
        """No more events will come."""
        ...


class Watch:
    def __init__(
        self,
        source: Source,
        sink: Sink,
        journal: Journal,
        watch_list: WatchList,
        idle_seconds: float,
        recording: Path | None = None,
        tags: tuple[str, ...] = (),
    ) -> None:
        """`tags` are counted in the metrics."""
        self._source = source
        self._sink = sink
        self._journal = journal
        self._watch_list = watch_list
        self._idle_seconds = idle_seconds
        self._recording = recording
        self._tags = tags
        self._clock: float = journal.recall("clock", 0.0)
        self._storing = asyncio.Lock()  # Nothing else may commit half a batch.
        gaps = msgspec.convert(journal.recall("gaps", []), list[Gap])
        self.status = Status(watch_list.terms.typed, gaps, Counter(journal.recall("counts", {})))
        if recording:
            _check_recording(recording)
            drop_torn_line(recording)

    async def run(self) -> None:
        """Until it is cancelled, or the source ends."""
        self._start_metrics()
        tasks = [asyncio.create_task(work) for work in (self._follow(), self._keep_house(), self._keep_scrubbed())]
        async with cancelling(tasks):
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            for task in done:
                task.result()

    async def finish(self) -> None:
        await self._sink.finish(self.status)

    def close(self) -> None:
        self.status.running = False
        self._sink.tick(self.status)
        self._journal.mark_scrubbed(self._scrub(self._journal.unscrubbed()))
        self._journal.commit()

    async def _follow(self) -> None:
        async with aclosing(self._source.batches()) as batches:
            async for batch in batches:
                self._observe(batch)
                if batch.notes or batch.events or batch.gaps:
                    async with self._storing:
                        try:
                            await self._store(batch)
                        finally:
                            self._journal.rollback()

    async def _store(self, batch: Batch) -> None:
        journal, counts = self._journal, self.status.counts
        before = max(self._clock, batch.since or 0)
        self._clock = max(before, batch.now or 0)
        events = [placed for event in batch.events for placed in journal.add(event, before)]
        name, line = self._source.name, counts["frames"] + batch.frames
        rejects = [
            Rejected(id=stable_id(name, before, place), file=name, line=line, reason=reason[:500], raw="")
            for place, reason in enumerate(batch.rejects)
        ]
        await self._sink.write([*events, *rejects], before, self._clock)
        if self._recording and events:
            with self._recording.open("ab") as file:
                file.write(b"".join(encode_event(event) + b"\n" for event in events))
        counts.update(
            frames=batch.frames, events=len({(event.id, event.kind) for event in events}), rejected=len(rejects)
        )
        if events:
            self.status.last_event = time.time()
        for note in (batch.notes | {"clock": self._clock, "counts": counts, "gaps": self.status.gaps}).items():
            journal.note(*note)
        journal.expire(self._clock - self._idle_seconds)
        journal.commit()

    def _observe(self, batch: Batch) -> None:
        name, gaps = self._source.name, self.status.gaps
        self.status.disconnected_since, self.status.trouble = batch.disconnected_since, batch.trouble
        if batch.frames:
            metrics.FEED_FRAMES.labels(name).inc(batch.frames)
            metrics.FEED_LAST_FRAME.labels(name).set_to_current_time()
        if batch.dropped:
            metrics.FEED_RECONNECTS.labels(name, batch.dropped).inc()
        for gap in batch.gaps:
            if gaps and gaps[-1].cause == gap.cause and gap.start - gaps[-1].end < 10:
                gaps[-1] = Gap(gaps[-1].start, gap.end, gap.cause)
            else:
                log.warning("%s", gap)
                metrics.FEED_GAPS.labels(name).inc()
                gaps[:] = [*gaps, gap][-MAX_GAPS:]

    def _start_metrics(self) -> None:
        """An alert rule sees no change in a series that does not exist yet."""
        name = self._source.name
        metrics.FEED_LAST_FRAME.labels(name).set_to_current_time()
        metrics.FEED_FRAMES.labels(name)
        metrics.FEED_GAPS.labels(name)
        for cause in DROP_CAUSES:
            metrics.FEED_RECONNECTS.labels(name, cause)
        metrics.watch_tags((*self._tags, *self._watch_list.terms.tags))

    async def _keep_house(self) -> None:
        while True:
            if self._watch_list.refresh():
                self.status.terms = self._watch_list.terms.typed
                metrics.watch_tags((*self._tags, *self._watch_list.terms.tags))
            await asyncio.to_thread(self._sink.tick, self.status)
            await asyncio.sleep(TICK_SECONDS)

    async def _keep_scrubbed(self) -> None:
        while True:
            began = time.monotonic()
            async with self._storing:
                deleted = self._journal.unscrubbed()
            if deleted:
                await asyncio.to_thread(self._scrub, deleted)
                async with self._storing:
                    self._journal.mark_scrubbed(deleted)
                    self._journal.commit()
            await asyncio.sleep(max(TICK_SECONDS, (time.monotonic() - began) / SCRUB_SHARE if deleted else 0))

    def _scrub(self, deleted: list[str]) -> list[str]:
        if self._recording:
            scrub_recording(self._recording, set(deleted))
        return deleted


def _check_recording(path: Path) -> None:
    if path.suffix in (".gz", ".bz2", ".xz", ".zst", ".zip"):
        raise TurfwatchError(f"{path}: a recording is plain JSON lines, so that deleted posts can be erased from it")
    if path.exists():
        with path.open("rb") as file:
            if not b'{"id":"'.startswith(file.read(7)):
                raise TurfwatchError(f"{path} exists and is not a recording; give --record a new file")
