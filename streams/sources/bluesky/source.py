"""Follows Bluesky's Jetstream from wherever the last run stopped.

The server drops a reader that stops, so reading goes on while the API is asked about the batches that came before.
"""

import asyncio
import logging
import math
import random
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing
from itertools import cycle

import aiohttp
import msgspec
from yarl import URL

from detector.errors import TurfwatchError
from streams.live.journal import Journal
from streams.readers.platforms.jetstream import Resyncs
from streams.sources.bluesky.appview import AppView, open_session
from streams.sources.bluesky.backfill import Backfill
from streams.sources.bluesky.selection import Selection
from streams.sources.bluesky.subscription import Cursor, Subscription, subscribe
from streams.sources.feed import Batch, ConnectionLostError, cancelling
from streams.sources.terms import WatchList

BATCH_SECONDS = 0.5
MAX_FRAMES_AHEAD = 50_000  # At this many, reading keeps to the pace of the API.
FIRST_TRIES = 5
SAME_HOST_TRIES = 3  # Only the host that gave a seq can resume exactly.
FIRST_WAIT_SECONDS = 0.25
LONGEST_WAIT_SECONDS = 30

log = logging.getLogger(__name__)


class Bluesky:
    name = "bluesky"

    def __init__(
        self,
        urls: tuple[str, ...],
        api_url: str,
        watch_list: WatchList,
        journal: Journal,
        silence_seconds: float,
        backfill_calls: int = 0,
        calls_a_second: float = math.inf,
    ) -> None:
        """`backfill_calls` is the budget, a minute, for the earlier reposts of older posts."""
        self._urls = urls
        self._api_url = api_url
        self._watch_list = watch_list
        self._journal = journal
        self._silence_seconds = silence_seconds
        self._backfill_calls = backfill_calls
        self._calls_a_second = calls_a_second
        self._cursor = msgspec.convert(journal.recall("jetstream"), Cursor | None)
        self._noted_resyncs = msgspec.convert(journal.recall("jetstream resyncs", {}), dict[str, tuple[str, float]])
        self._resyncs = Resyncs(self._noted_resyncs)
        self._filling: dict[asyncio.Task[None], Batch] = {}  # Read, and not yet given. Oldest first.
        self._ever_read = False
        self._lost: ConnectionLostError | None = None
        self._disconnected_since: float | None = None

    async def batches(self) -> AsyncGenerator[Batch, None]:
        async with open_session() as session:
            appview = AppView(session, self._api_url, self._calls_a_second)
            backfill = Backfill(appview, self._backfill_calls)
            selection = Selection(self._watch_list.terms, self._journal, appview, backfill)
            await selection.start()
            backfilling, batches = asyncio.create_task(backfill.run()), self._follow(session, selection)
            async with cancelling([backfilling]), cancelling(self._filling), aclosing(batches):
                async for batch in batches:
                    if backfilling.done():
                        backfilling.result()
                    if self._disconnected_since:
                        batch.disconnected_since, batch.trouble = self._disconnected_since, str(self._lost)
                    yield batch
                    selection.stored(batch.events)

    async def _follow(self, session: aiohttp.ClientSession, selection: Selection) -> AsyncGenerator[Batch, None]:
        """Keeps a connection to one of the hosts."""
        tries = enumerate(cycle(self._hosts()), 1)
        while True:
            (number, url), before = next(tries), self._cursor
            try:
                async with (
                    subscribe(session, url, self._cursor, self._resyncs) as subscription,
                    aclosing(self._read(subscription, selection)) as batches,
                ):
                    async for batch in batches:
                        yield batch
            except ConnectionLostError as error:
                lost = self._lost = error
            if not self._ever_read and number >= FIRST_TRIES and lost.dropped != "rate-limited":
                raise TurfwatchError(f"cannot read Jetstream at {url}: {lost}")
            if self._cursor and (before is None or self._cursor.time > before.time):
                # It got somewhere, so the waits start short again, with this host first.
                number, tries = 1, enumerate(cycle(self._hosts()), 1)
            backoff = FIRST_WAIT_SECONDS * (2 ** min(number - 1, 10) + random.random())
            wait = max(lost.asked_seconds, min(backoff, LONGEST_WAIT_SECONDS))
            log.warning("Lost Jetstream at %s (%s). Trying again in about %.1f s.", URL(url).host, lost, wait)
            self._disconnected_since = self._disconnected_since or time.time()
            yield Batch(dropped=lost.dropped)
            async for batch in self._filled():
                yield batch
            await asyncio.sleep(wait)

    def _hosts(self) -> list[str]:
        cursor = self._cursor
        if cursor is None or cursor.url is None or cursor.url not in self._urls:
            return list(self._urls)
        return [cursor.url] * SAME_HOST_TRIES + [url for url in self._urls if url != cursor.url]

    async def _read(self, subscription: Subscription, selection: Selection) -> AsyncGenerator[Batch, None]:
        """Ends by raising `ConnectionLostError`."""
        quiet_seconds = 0.0
        if self._lost and self._lost.dropped != "silent":  # A silent host takes connections too, so it must speak.
            self._disconnected_since = None
        while quiet_seconds < self._silence_seconds:
            reading = asyncio.create_task(subscription.read(BATCH_SECONDS))
            async with cancelling([reading]):
                async for batch in self._filled(reading):
                    yield batch
                frames, batch = await reading
            quiet_seconds = 0 if batch.frames else quiet_seconds + BATCH_SECONDS
            self._cursor = subscription.cursor
            self._ever_read |= bool(batch.frames)
            if frames:
                self._disconnected_since = None
            if batch.frames and (resyncs := dict(self._resyncs.latest)) != self._noted_resyncs:
                batch.notes["jetstream resyncs"] = self._noted_resyncs = resyncs
            filling = asyncio.create_task(selection.fill(batch, frames, self._cursor, self._watch_list.terms))
            self._filling[filling] = batch
            if subscription.lost:
                raise subscription.lost
            if selection.should_pause(self._cursor):
                trouble = "the catch-up waits for the rate limit of Bluesky's API"
                raise ConnectionLostError("rate-limited", trouble, selection.appview.rest_seconds)
        raise ConnectionLostError("silent", f"nothing came for {self._silence_seconds:g} s")

    async def _filled(self, reading: asyncio.Task[object] | None = None) -> AsyncGenerator[Batch, None]:
        """Batches in order, as they are filled: until `reading` is done and there is room, or else until the last."""
        while oldest := next(iter(self._filling), None):
            if oldest.done():
                oldest.result()
                yield self._filling.pop(oldest)
            elif reading and not reading.done():
                await asyncio.wait([oldest, reading], return_when=asyncio.FIRST_COMPLETED)
            elif reading and sum(batch.frames for batch in self._filling.values()) < MAX_FRAMES_AHEAD:
                return
            else:
                await asyncio.wait([oldest])
