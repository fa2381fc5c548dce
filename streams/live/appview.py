"""Asks Bluesky's public API for what Jetstream leaves out: older posts, handles and follower counts.

It never waits out a refusal, since the feed would wait with it. It rests instead, and its callers ask again later.
"""

import asyncio
import logging
import re
import time
from collections import OrderedDict
from collections.abc import Collection
from datetime import datetime
from typing import Annotated, Any
from urllib.parse import urlencode

import httpx
import msgspec
from msgspec.structs import replace

from detector.events import LAST_SECOND, Event
from streams.live.feed import asked_wait

ITEMS_A_CALL = 25
CALLS_AT_ONCE = 4
MAX_PROFILES = 100_000
PROFILE_SECONDS = 6 * 3_600

# Strangers write these, and one that is malformed would have the whole call refused.
POST_URI = re.compile(r"at://did:(plc:[a-z0-9]{1,64}|web:[\w.-]{1,128})/app\.bsky\.feed\.post/[\w-]{1,64}", re.ASCII)

_Count = Annotated[int, msgspec.Meta(ge=0, le=10**12)]

log = logging.getLogger(__name__)


class _Author(msgspec.Struct):
    did: str


class PostView(msgspec.Struct, rename="camel"):
    uri: str
    author: _Author
    record: msgspec.Raw
    indexed_at: datetime


class _Profile(msgspec.Struct, rename="camel", gc=False):
    did: str
    handle: Annotated[str, msgspec.Meta(max_length=253)]
    followers_count: _Count | None = None
    follows_count: _Count | None = None
    created_at: datetime | None = None
    verification: dict[str, Any] | None = None


class _Answer(msgspec.Struct):
    posts: list[msgspec.Raw] = []
    profiles: list[msgspec.Raw] = []


class AppView:
    def __init__(self, client: httpx.AsyncClient, url: str) -> None:
        self._url = url.rstrip("/")
        self._client = client
        self._turns = asyncio.Semaphore(CALLS_AT_ONCE)
        self._rest_until = 0.0
        self._failures = 0
        self._profiles: OrderedDict[str, tuple[float, _Profile | None]] = OrderedDict()

    @property
    def resting(self) -> bool:
        return time.monotonic() < self._rest_until

    async def posts(self, uris: Collection[str]) -> dict[str, PostView | None]:
        """None for a post that is gone or hidden. One that could not be asked for is left out."""
        answered, views = await self._ask("app.bsky.feed.getPosts", "uris", list(uris), PostView)
        return dict.fromkeys(answered) | {view.uri: view for view in views}

    async def dids(self, handles: Collection[str]) -> dict[str, str | None]:
        """None for a handle that nobody has. One that could not be asked for is left out."""
        answered, profiles = await self._ask("app.bsky.actor.getProfiles", "actors", list(handles), _Profile)
        return dict.fromkeys(answered) | {profile.handle.lower(): profile.did for profile in profiles}

    async def with_profiles(self, events: list[Event]) -> list[Event]:
        """The events with what is known of their authors. What cannot be had now stays unknown."""
        now = time.monotonic()
        while self._profiles and (len(self._profiles) > MAX_PROFILES or next(iter(self._profiles.values()))[0] < now):
            self._profiles.popitem(last=False)
        unknown = list({event.author for event in events if event.author not in self._profiles})
        answered, profiles = await self._ask("app.bsky.actor.getProfiles", "actors", unknown, _Profile)
        for did, profile in (dict.fromkeys(answered) | {profile.did: profile for profile in profiles}).items():
            self._profiles[did] = now + PROFILE_SECONDS, profile
        return [_described(event, self._profiles.get(event.author, (0, None))[1]) for event in events]

    async def _ask(self, method: str, name: str, items: list[str], kind: type) -> tuple[list[str], list[Any]]:
        groups = [items[start : start + ITEMS_A_CALL] for start in range(0, len(items), ITEMS_A_CALL)]
        answers = await asyncio.gather(*(self._call(method, {name: group}) for group in groups))
        answered: list[str] = []
        found: list[Any] = []
        for group, answer in zip(groups, answers, strict=True):
            if answer:
                answered += group
                for raw in answer.posts + answer.profiles:
                    try:
                        found.append(msgspec.json.decode(raw, type=kind))
                    except (ValueError, RecursionError):
                        continue  # One odd record must not cost the other 24.
        return answered, found

    async def _call(self, method: str, params: dict[str, list[str]]) -> _Answer | None:
        async with self._turns:
            if self.resting:
                return None
            try:
                # Given in parts, an address is parsed three times over, and that is most of the cost of a call.
                response = await self._client.get(f"{self._url}/xrpc/{method}?{urlencode(params, True, safe=':/')}")
                if response.status_code == 400:  # Asking again would change nothing.
                    return _Answer()
                answer = msgspec.json.decode(response.raise_for_status().content, type=_Answer)
            except httpx.HTTPStatusError as error:
                self._rest(f"HTTP {error.response.status_code}", asked_wait(error.response.headers))
            except (httpx.HTTPError, ValueError, RecursionError) as error:
                self._rest(type(error).__name__, 0)
            else:
                self._failures = 0
                return answer
            return None

    def _rest(self, cause: str, asked: float) -> None:
        if not self.resting:
            seconds = max(asked, min(2**self._failures, 60))
            self._failures += 1
            self._rest_until = time.monotonic() + seconds
            log.warning("Bluesky's API did not answer (%s). Asking again in %.0f s.", cause, seconds)


def _described(event: Event, profile: _Profile | None) -> Event:
    if profile is None:
        return event
    created = profile.created_at.timestamp() if profile.created_at else 0
    return replace(
        event,
        handle=None if profile.handle == "handle.invalid" else profile.handle,
        followers=profile.followers_count,
        following=profile.follows_count,
        verified=(profile.verification or {}).get("verifiedStatus") == "valid",
        account_created=created if 0 < created <= LAST_SECOND else None,  # An unknown date is given as year 1.
    )
