"""Follows X's filtered stream, up to a cap on the posts that it may deliver, since each is paid for."""

import asyncio
import logging
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing

import httpx
import msgspec
from msgspec.structs import replace

from detector.errors import TurfwatchError
from detector.events import Event, Kind
from streams.live.feed import Batch, Gap, asked_wait
from streams.live.journal import Journal
from streams.live.terms import Terms, WatchList
from streams.live.x_rules import TAG, Rule, set_rules
from streams.readers.twitter_v2 import parse

PATH = "/2/tweets/search/stream"
FIELDS = {
    "expansions": "author_id,referenced_tweets.id,referenced_tweets.id.author_id",
    "tweet.fields": "created_at,author_id,conversation_id,referenced_tweets,entities,lang,note_tweet",
    "user.fields": "created_at,public_metrics,verified,username",
}
BATCH_SECONDS = 0.25
MAX_WAITING_LINES = 50_000
MAX_LINE_BYTES = 2**20
FIRST_TRIES = 5
RULES_RETRY_SECONDS = 60

_FINAL = {
    400: "X refused the request",
    401: "X refused the bearer token in TURFWATCH_X_BEARER_TOKEN",
    402: "the X account is out of credit",
    403: "this X app may not use the filtered stream",
    404: "there is no filtered stream at --x-url",
}

log = logging.getLogger(__name__)


def backoff_seconds(dropped: str, failures: int) -> float:
    """The waits that X documents, for the `failures`th failure of one kind in a row."""
    doubled = 2 ** min(failures - 1, 10)
    if dropped == "rate-limited":
        return min(60 * doubled, 960)
    return min(5 * doubled, 320) if dropped == "refused" else min(0.25 * failures, 16)


class _Envelope(msgspec.Struct):
    data: msgspec.Raw = msgspec.Raw()
    matching_rules: list[Rule] = []


class XStream:
    name = "x"

    def __init__(
        self, url: str, token: str, max_posts: int, watch_list: WatchList, journal: Journal, silence_seconds: float
    ) -> None:
        self._client = httpx.AsyncClient(base_url=url, headers={"Authorization": f"Bearer {token}"}, timeout=10)
        self._silence_seconds = silence_seconds
        self._watch_list = watch_list
        self._journal = journal
        self._max_posts = max_posts
        self._posts: int = journal.recall("x posts", 0)  # Over all runs, so that a restart does not spend again.
        self._heard: float | None = journal.recall("x heard")
        self._ruled: Terms | None = None
        self._borrowed: set[str] = set()
        if self._posts >= max_posts:
            raise TurfwatchError(f"this folder has already taken {self._posts:,} posts from X; raise --max-posts")

    async def batches(self) -> AsyncGenerator[Batch, None]:
        """Ends at the cap."""
        async with self._client:
            try:
                async with aclosing(self._follow()) as batches:
                    async for batch in batches:
                        yield batch
            finally:
                # Left behind, our rules would run up the bill of the user's next connection.
                try:
                    await set_rules(self._client, None)
                except httpx.HTTPError:
                    if self._ruled:
                        log.warning("Could not remove the stream rules tagged %r from X.", TAG)

    async def _follow(self) -> AsyncGenerator[Batch, None]:
        failures, before, ever_read = 0, "", False
        while True:
            asked = 0.0
            try:
                if not self._ruled:
                    await self._set_rules()
                async with aclosing(self._read()) as batches:
                    async for batch in batches:
                        failures, ever_read = (0, True) if batch.now else (failures, ever_read)
                        yield batch
                if self._posts >= self._max_posts:
                    return
                dropped, cause = "closed", "X ended the stream"
            except httpx.HTTPStatusError as error:
                status = error.response.status_code
                if status in _FINAL:
                    raise TurfwatchError(f"{_FINAL[status]} (HTTP {status})") from None
                dropped, cause = "rate-limited" if status == 429 else "refused", f"HTTP {status}"
                if error.response.headers.get("x-rate-limit-remaining") == "0":
                    asked = asked_wait(error.response.headers)
            except httpx.HTTPError as error:
                dropped, cause = "silent" if isinstance(error, httpx.ReadTimeout) else "closed", type(error).__name__
            failures, before = failures + 1 if dropped == before else 1, dropped
            if not ever_read and failures >= FIRST_TRIES and dropped == "closed":
                raise TurfwatchError(f"cannot read X's stream at {self._client.base_url}: {cause}")
            wait = max(asked, backoff_seconds(dropped, failures))
            log.warning("Lost X's stream (%s). Trying again in %g s.", cause, wait)
            yield Batch(dropped=dropped)
            await asyncio.sleep(wait)

    async def _set_rules(self) -> None:
        terms = self._watch_list.terms
        self._borrowed = await set_rules(self._client, terms)
        self._ruled = terms

    async def _keep_rules(self) -> None:
        while True:
            await asyncio.sleep(0.5)
            if (terms := self._watch_list.terms) is not self._ruled:
                try:
                    await self._set_rules()
                except TurfwatchError as error:
                    log.warning("%s. Mend the watch list.", error)
                    self._ruled = terms
                except httpx.HTTPError as error:
                    log.warning("Could not change the rules at X (%s). Trying again soon.", type(error).__name__)
                    await asyncio.sleep(RULES_RETRY_SECONDS)

    async def _read(self) -> AsyncGenerator[Batch, None]:
        timeout = httpx.Timeout(10, read=self._silence_seconds)
        async with self._client.stream("GET", PATH, params=FIELDS, timeout=timeout) as response:
            response.raise_for_status()
            gaps = [Gap(self._heard, time.time(), "X does not send them again")] if self._heard else []
            lines: list[bytes] = []
            tasks = [asyncio.create_task(self._pump(response, lines)), asyncio.create_task(self._keep_rules())]
            try:
                while True:
                    done, _ = await asyncio.wait(tasks, timeout=BATCH_SECONDS, return_when=asyncio.FIRST_COMPLETED)
                    batch, gaps = self._batch(lines, gaps), []
                    lines.clear()
                    yield batch
                    for task in done:
                        task.result()
                    if done or self._posts >= self._max_posts:
                        return
            finally:
                for task in tasks:
                    task.cancel()
                await asyncio.gather(*tasks, return_exceptions=True)

    async def _pump(self, response: httpx.Response, lines: list[bytes]) -> None:
        """Reads on while a batch is being stored, but never far past the cap."""
        rest = b""
        async for chunk in response.aiter_bytes():
            *whole, rest = (rest + chunk).split(b"\n")
            lines += whole
            if len(rest) > MAX_LINE_BYTES:
                raise httpx.DecodingError("a line without end")
            if len(lines) > min(self._max_posts - self._posts + 10, MAX_WAITING_LINES):
                return

    def _batch(self, lines: list[bytes], gaps: list[Gap]) -> Batch:
        batch, chosen = Batch(frames=len(lines), gaps=gaps), dict[str, Event]()
        for line in lines:
            if self._posts >= self._max_posts:
                break
            try:
                envelope = msgspec.json.decode(line, type=_Envelope) if line.strip() else None
                if envelope and not envelope.data:  # An error, after which X hangs up.
                    continue
                batch.since = batch.now = self._heard = time.time()
                if envelope:
                    self._take(line, envelope, chosen)
            except (ValueError, RecursionError) as error:
                batch.rejects.append(str(error))
        batch.events = list(chosen.values())
        if lines:
            batch.notes = {"x posts": self._posts, "x heard": self._heard}
        return batch

    def _take(self, line: bytes, envelope: _Envelope, chosen: dict[str, Event]) -> None:
        self._posts += 1  # It is paid for even if it cannot be read, or came for another of the user's rules.
        if not any(rule.tag == TAG or rule.id in self._borrowed for rule in envelope.matching_rules):
            return

        def cascade_of(id_: str | None) -> str | None:
            return chosen[id_].cascade if id_ in chosen else id_ and self._journal.open_cascade(id_)

        new = [event for event in parse(line) if not cascade_of(event.id)]
        self._posts += max(len(new) - 1, 0)  # The originals that came with it, in case they are charged for too.
        for event in new:
            cascade = None if event.kind is Kind.POST else cascade_of(event.parent) or cascade_of(event.root)
            if cascade:
                parent = event.parent or (event.root if event.root != cascade else None)
                event = replace(event, root=cascade, parent=parent)
            # A retweet's text is a cut copy of the original's, and would outlive its deletion.
            chosen[event.id] = replace(event, text=None) if event.kind is Kind.REPOST else event
