"""Follows Bluesky's Jetstream, v1 or v2, from wherever the last run stopped."""

import asyncio
import logging
import random
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from itertools import cycle

import httpx
import msgspec
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException
from websockets.typing import Subprotocol

from detector.errors import TurfwatchError
from detector.events import MAX_EVENT_BYTES, BadEvent
from streams.live.appview import AppView
from streams.live.feed import Batch, Gap, asked_wait
from streams.live.journal import Journal
from streams.live.selection import Selection
from streams.live.terms import WatchList
from streams.readers.jetstream import decode_frame

V1_PATH = "/subscribe"
V2_PATH = "/xrpc/network.bsky.jetstream.subscribeEvents"
COLLECTIONS = ("app.bsky.feed.post", "app.bsky.feed.repost")

BATCH_SECONDS = 0.5
BATCH_FRAMES = 5_000
MAX_POST_BYTES = MAX_EVENT_BYTES // 2
MAX_FRAME_BYTES = 8 * 2**20  # A frame over this would end the connection at every resume.
OVERLAP_SECONDS = 5  # v1's times are not quite in order, and no two hosts have the same clock.
FIRST_TRIES = 5

log = logging.getLogger(__name__)


class Cursor(msgspec.Struct, frozen=True):
    """The last frame that was dealt with. A sequence number means something only to the host that gave it."""

    time: float
    seq: int | None = None
    url: str | None = None


class Bluesky:
    name = "bluesky"

    def __init__(
        self, urls: tuple[str, ...], api_url: str, watch_list: WatchList, journal: Journal, silence_seconds: float
    ) -> None:
        self._urls = urls
        self._client = httpx.AsyncClient(timeout=10)
        self._watch_list = watch_list
        self._selection = Selection(watch_list.terms, journal, AppView(self._client, api_url))
        self._silence_seconds = silence_seconds
        self._cursor = msgspec.convert(journal.recall("jetstream"), Cursor | None)

    async def batches(self) -> AsyncGenerator[Batch, None]:
        async with self._client:
            await self._selection.watch(self._watch_list.terms, starting=True)
            failures, ever_read = 0, False
            for url in cycle(self._urls):
                asked = 0.0
                try:
                    async with await self._connect(url) as socket, aclosing(self._read(socket, url)) as batches:
                        async for batch in batches:
                            if batch.now:
                                failures, ever_read = 0, True
                            yield batch
                    dropped, cause = "silent", f"nothing came for {self._silence_seconds:g} s"
                except InvalidStatus as error:
                    status, asked = error.response.status_code, asked_wait(error.response.headers)
                    dropped, cause = "rate-limited" if status == 429 else "refused", f"HTTP {status}"
                except (OSError, EOFError, WebSocketException) as error:
                    dropped, cause = "closed", str(error) or type(error).__name__
                failures += 1
                if not ever_read and failures >= FIRST_TRIES and dropped != "rate-limited":
                    raise TurfwatchError(f"cannot read Jetstream at {url}: {cause}")
                wait = max(asked, min(0.25 * 2 ** min(failures - 1, 8), 30) * random.uniform(0.75, 1))
                log.warning("Lost Jetstream at %s (%s). Trying again in %.1f s.", httpx.URL(url).host, cause, wait)
                yield Batch(dropped=dropped)
                await asyncio.sleep(wait)

    async def _connect(self, url: str) -> ClientConnection:
        address, cursor = httpx.URL(url), self._cursor
        v1 = _is_v1(url)
        query: dict[str, tuple[str, ...] | int] = (
            {"wantedCollections": COLLECTIONS} if v1 else {"collections": COLLECTIONS, "kinds": ("commit", "account")}
        )
        by_seq = cursor and cursor.url == url and cursor.seq
        if cursor:
            query["cursor"] = by_seq or round((cursor.time - OVERLAP_SECONDS) * 1e6)
        try:
            return await connect(
                str(address.copy_with(path=V2_PATH if address.path == "/" else address.path, params=query)),
                subprotocols=None if v1 else [Subprotocol("xrpc.v1.json")],
                ping_interval=None,  # A host can answer pings and send nothing, so we listen for frames instead.
                close_timeout=1,
                max_size=MAX_FRAME_BYTES,
                max_queue=BATCH_FRAMES,
            )
        except InvalidStatus as error:
            if not (cursor and by_seq and b"CursorTooOld" in error.response.body):
                raise
            self._cursor = Cursor(cursor.time)  # A time that is too old is not refused: it gives the oldest there is.
            return await self._connect(url)

    async def _read(self, socket: ClientConnection, url: str) -> AsyncGenerator[Batch, None]:
        """Ends when the connection goes silent, and raises when it closes."""
        resumed_from, quiet = self._cursor, 0.0
        while quiet < self._silence_seconds:
            await self._selection.watch(self._watch_list.terms)
            frames, closed = await _receive(socket)
            quiet = 0 if frames else quiet + BATCH_SECONDS
            batch = Batch(frames=len(frames))
            self._offer(frames, url, batch)
            if batch.since and resumed_from:
                # Every resume overlaps what we have, so a first frame from later on means that some were skipped.
                if batch.since > resumed_from.time + 1:
                    batch.gaps.append(Gap(resumed_from.time, batch.since, "Jetstream no longer had them"))
                resumed_from = None
            await self._selection.settle(batch)
            if batch.now:
                waiting = self._selection.oldest_waiting
                batch.notes["jetstream"] = self._cursor if waiting is None else Cursor(waiting)
            yield batch
            if closed:
                raise closed

    def _offer(self, frames: list[bytes], url: str, batch: Batch) -> None:
        first = last = None
        for raw in frames:
            try:
                if len(raw) > MAX_POST_BYTES:
                    raise BadEvent(f"the frame is over the limit of {MAX_POST_BYTES} bytes")
                frame = decode_frame(raw)
                if frame.cursor is None:
                    if frame.kind == "error":
                        log.warning("Jetstream reports %r.", frame.notice)
                    continue
                first, last = first or frame, frame
                if frame.kind == "account" and b'"deleted"' in raw:  # Its `status`: no other field has free text.
                    self._selection.account_deleted(frame.did, frame.time)
                self._selection.offer(frame)
            except BadEvent as error:
                batch.rejects.append(str(error))
        if first and last:
            batch.since, batch.now = first.time, last.time
            self._cursor = Cursor(last.time, None if _is_v1(url) else last.cursor, url)


def _is_v1(url: str) -> bool:
    return httpx.URL(url).path.rstrip("/").endswith(V1_PATH)


async def _receive(socket: ClientConnection) -> tuple[list[bytes], ConnectionClosed | None]:
    frames: list[bytes] = []
    with suppress(TimeoutError):
        async with asyncio.timeout(BATCH_SECONDS):
            try:
                while len(frames) < BATCH_FRAMES:
                    frames.append(await socket.recv(decode=False))
            except ConnectionClosed as closed:
                return frames, closed
    return frames, None
