"""Follows X's filtered stream, up to a cap on what it may deliver, since all of it is paid for."""

import asyncio
import logging
import secrets
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing

import httpx
import msgspec
from msgspec.structs import replace

from detector.errors import TurfwatchError
from detector.records.events import Event, Kind
from streams.live.journal import Journal
from streams.readers.platforms.twitter_v2 import parse
from streams.sources.feed import Batch, ConnectionLostError, Gap, cancelling
from streams.sources.terms import Terms, WatchList
from streams.sources.x.bill import Bill
from streams.sources.x.problems import lost_by, read_problem
from streams.sources.x.rules import Rule, Rules

PATH = "/2/tweets/search/stream"
BATCH_SECONDS = 0.25
MAX_WAITING_LINES = 50_000
MAX_LINE_BYTES = 2**20
FIRST_TRIES = 5
RULES_RETRY_SECONDS = 60

_POST_FIELDS = "created_at,conversation_id,entities,lang,attachments,public_metrics"
_USER_FIELDS = "created_at,public_metrics,verified,username"

log = logging.getLogger(__name__)


def backoff_seconds(dropped: str, failures: int) -> float:
    """The waits that X documents, for the `failures`th failure of one kind in a row."""
    doubled = 2 ** min(failures - 1, 10)
    if dropped == "rate-limited":
        return min(60 * doubled, 960)
    return min(5 * doubled, 320) if dropped == "refused" else min(0.25 * failures, 16)


def open_client(url: str, token: str) -> httpx.AsyncClient:
    return httpx.AsyncClient(base_url=url, headers={"Authorization": f"Bearer {token}"}, timeout=10)


def _queries(users: bool) -> list[dict[str, str]]:
    """What to ask for: as X has long spelt it, and as its specification does since August 2026."""
    older = {
        "tweet.fields": f"{_POST_FIELDS},author_id,referenced_tweets,note_tweet",
        "expansions": "referenced_tweets.id" + (",author_id,referenced_tweets.id.author_id" if users else ""),
    }
    newer = {
        "post.fields": f"{_POST_FIELDS},note_post" + ("" if users else ",author_id"),
        "expansions": "referenced_posts" + (",author_id" if users else ""),
    }
    return [query | ({"user.fields": _USER_FIELDS} if users else {}) for query in (older, newer)]


class _Item(msgspec.Struct):
    id: str = ""


class _Includes(msgspec.Struct):
    tweets: list[_Item] = []
    posts: list[_Item] = []
    users: list[_Item] = []


class _Envelope(msgspec.Struct):
    data: _Item | None = None
    includes: _Includes = msgspec.field(default_factory=_Includes)
    matching_rules: list[Rule] = []


class XStream:
    name = "x"

    def __init__(
        self,
        url: str,
        token: str,
        bill: Bill,
        watch_list: WatchList,
        journal: Journal,
        silence_seconds: float,
        users: bool = True,
        take_over: bool = False,
    ) -> None:
        """`users` asks for handles and follower counts, and `take_over` removes the rules of another watch."""
        if not bill.posts_left:
            raise TurfwatchError(f"this folder has already taken {bill}; raise --max-posts or --max-dollars")
        self._bill = bill
        self._client = open_client(url, token)
        self._queries = _queries(users)
        self._silence_seconds = silence_seconds
        self._watch_list = watch_list
        self._journal = journal
        self._heard: float | None = journal.recall("x heard")
        self._owner: str = journal.recall("x owner") or secrets.token_hex(4)
        self._rules = Rules(self._client, self._owner, take_over)
        self._ruled: Terms | None = None
        self._last_words = b""  # The problem that X named on this connection, if any.

    async def batches(self) -> AsyncGenerator[Batch, None]:
        """Ends at the cap."""
        async with self._client:
            yield Batch(notes={"x owner": self._owner})  # Before any rule bears it, so that a restart knows its own.
            try:
                async with aclosing(self._follow()) as batches:
                    async for batch in batches:
                        yield batch
            finally:
                # Left behind, our rules would run up the bill of the user's next connection.
                try:
                    await self._rules.remove()
                except httpx.HTTPError:
                    if self._ruled:
                        log.warning("Could not remove the stream rules tagged %r from X.", self._rules.tag)

    async def _follow(self) -> AsyncGenerator[Batch, None]:
        failures, before, ever_read = 0, "", False
        disconnected_since = None
        while True:
            try:
                await self._set_rules()  # Each time, since another watch may have taken over meanwhile.
                async with aclosing(self._read()) as batches:
                    async for batch in batches:
                        failures, ever_read = (0, True) if batch.now else (failures, ever_read)
                        disconnected_since = None
                        yield batch
                if not self._bill.posts_left:
                    return
                lost = ConnectionLostError("closed", "X ended the stream")
            except httpx.HTTPError as error:
                lost = lost_by(error)
            if self._last_words:
                problem, self._last_words = read_problem(self._last_words), b""
                problem.raise_if_spent()
                lost = ConnectionLostError(lost.dropped, f"X says {problem}")
            failures, before = failures + 1 if lost.dropped == before else 1, lost.dropped
            if not ever_read and failures >= FIRST_TRIES and lost.dropped == "closed":
                raise TurfwatchError(f"cannot read X's stream at {self._client.base_url}: {lost}")
            wait = max(lost.asked_seconds, backoff_seconds(lost.dropped, failures))
            log.warning("Lost X's stream (%s). Trying again in %g s.", lost, wait)
            disconnected_since = disconnected_since or time.time()
            yield Batch(dropped=lost.dropped, disconnected_since=disconnected_since, trouble=str(lost))
            await asyncio.sleep(wait)

    async def _set_rules(self) -> None:
        """A rule that X refuses ends the run at its start. Later it only fails to apply."""
        terms = self._watch_list.terms
        if refusal := await self._rules.apply(terms):
            if self._ruled is None:
                raise TurfwatchError(refusal)
            log.warning("%s. Mend the watch list.", refusal)
        self._ruled = terms

    async def _keep_rules(self) -> None:
        while True:
            await asyncio.sleep(0.5)
            if self._watch_list.terms is not self._ruled:
                try:
                    await self._set_rules()
                except httpx.HTTPError as error:
                    log.warning("Could not change the rules at X (%s). Trying again soon.", type(error).__name__)
                    await asyncio.sleep(RULES_RETRY_SECONDS)

    async def _connect(self) -> httpx.Response:
        timeout = httpx.Timeout(10, read=self._silence_seconds)
        request = self._client.build_request("GET", PATH, params=self._queries[0], timeout=timeout)
        response = await self._client.send(request, stream=True)
        if not response.is_success:
            await response.aread()
            if response.status_code == 400 and self._queries[1:]:
                del self._queries[0]
                return await self._connect()
        return response.raise_for_status()

    async def _read(self) -> AsyncGenerator[Batch, None]:
        async with aclosing(await self._connect()) as response:
            gaps = [Gap(self._heard, time.time(), "X does not send them again")] if self._heard else []
            lines: list[bytes] = []
            tasks = [asyncio.create_task(self._pump(response, lines)), asyncio.create_task(self._keep_rules())]
            async with cancelling(tasks):
                while True:
                    done, _ = await asyncio.wait(tasks, timeout=BATCH_SECONDS, return_when=asyncio.FIRST_COMPLETED)
                    batch, gaps = self._batch(lines, gaps), []
                    lines.clear()
                    yield batch
                    for task in done:
                        task.result()
                    if done or not self._bill.posts_left:
                        return

    async def _pump(self, response: httpx.Response, lines: list[bytes]) -> None:
        """Reads on while a batch is being stored, but never far past the cap."""
        rest = b""
        async for chunk in response.aiter_bytes():
            *whole, rest = (rest + chunk).split(b"\n")
            lines += whole
            if len(rest) > MAX_LINE_BYTES:
                raise httpx.DecodingError("a line without end")
            if len(lines) > min(self._bill.posts_left + 10, MAX_WAITING_LINES):
                return
        if rest.strip():  # X may leave its last words without a line end.
            lines.append(rest)

    def _batch(self, lines: list[bytes], gaps: list[Gap]) -> Batch:
        batch, chosen = Batch(frames=len(lines), gaps=gaps), dict[str, Event]()
        for line in lines:
            if not self._bill.posts_left:
                break
            try:
                envelope = msgspec.json.decode(line, type=_Envelope) if line.strip() else None
                if envelope and not envelope.data:  # A problem, after which X hangs up.
                    self._last_words = line
                    continue
                self._last_words = b""
                batch.since = batch.now = self._heard = time.time()
                if envelope:
                    self._take(line, envelope, chosen)
            except (ValueError, RecursionError) as error:
                batch.rejects.append(str(error))
        batch.events = list(chosen.values())
        if lines:
            batch.notes = self._bill.notes | {"x heard": self._heard}
        return batch

    def _take(self, line: bytes, envelope: _Envelope, chosen: dict[str, Event]) -> None:
        # It is paid for even if it cannot be read, or came for another of the user's rules.
        includes = envelope.includes
        posts = filter(None, (envelope.data, *includes.tweets, *includes.posts))
        self._bill.charge((post.id for post in posts), (user.id for user in includes.users))
        if not any(map(self._rules.is_ours, envelope.matching_rules)):
            return
        # An edit has the id of the post's first version, so it too is left out if that is known.
        for event in parse(line):
            if event.id not in chosen and not self._journal.open_cascade(event.id):
                # A retweet's text is a cut copy of the original's, and would outlive its deletion.
                chosen[event.id] = replace(event, text=None) if event.kind is Kind.REPOST else event
