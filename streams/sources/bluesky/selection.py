"""Decides which of all that is posted on Bluesky is wanted. Where an event belongs is for the flow to say.

A post is wanted if it matches the watch list, and so is all that hangs from a wanted post. A repost carries no text, so
it depends on its subject, which was either seen going by or has to be fetched. The look-ups of several batches run at
once, and the batches are decided in order.
"""

import asyncio
import logging
import time
from collections.abc import Iterable

from cachetools import FIFOCache
from msgspec.structs import replace

from detector.errors import TurfwatchError
from detector.records.events import BadEvent, Event, Kind
from streams import metrics
from streams.live.journal import Journal
from streams.readers.platforms.jetstream import POST, REPOST, Frame, frame_event
from streams.sources.bluesky.appview import POST_URI, AppView, PostView
from streams.sources.bluesky.backfill import Backfill
from streams.sources.bluesky.subscription import Cursor
from streams.sources.feed import Batch, Gap
from streams.sources.terms import Terms

MAX_PASSED = 1_000_000  # Unwanted posts remembered, as hashes, so that they need not be fetched.
MAX_WAITING = 200_000
MAX_WAIT_SECONDS = 600
MAX_REMOVED = 100_000
# Bluesky shows nothing of such an account. "throttled" and "desynchronized" are troubles of its server.
REMOVED = ("deleted", "takendown", "suspended", "deactivated")

log = logging.getLogger(__name__)


class _Passed:
    """A set that forgets the half that has gone longest unasked for."""

    def __init__(self) -> None:
        self._new: set[int] = set()
        self._old: set[int] = set()

    def add(self, uri: str) -> None:
        if len(self._new) >= MAX_PASSED // 2:
            self._old, self._new = self._new, set()
        self._new.add(hash(uri))

    def discard(self, uri: str) -> None:
        self._new.discard(hash(uri))
        self._old.discard(hash(uri))

    def __contains__(self, uri: str) -> bool:
        if hash(uri) in self._new:
            return True
        if found := hash(uri) in self._old:
            self.add(uri)
        return found


class Selection:
    def __init__(self, terms: Terms, journal: Journal, appview: AppView, backfill: Backfill) -> None:
        self._terms = terms
        self._journal = journal
        self.appview = appview
        self._backfill = backfill
        self._dids: dict[str, str | None] = {}  # By watched handle.
        self._authors: set[str] = set()
        self._passed = _Passed()
        self._coming: set[str] = set()  # The posts and handles that are known once the undecided batches are.
        self._decided: asyncio.Event | None = None  # Set once the latest batch is.
        self._chosen: dict[str, Event] = {}  # Wanted, and not yet in the journal.
        self._waiting: dict[str, Frame] = {}  # For a post that could not be fetched. Oldest first.
        self._retrying = False
        self._removed: FIFOCache[str, float] = FIFOCache(MAX_REMOVED)  # When accounts went, while frames were waiting.

    async def start(self) -> None:
        dids = await self.appview.dids(self._new_handles(self._terms))
        for handle in (handle for handle, did in dids.items() if did is None):
            raise TurfwatchError(no_such_account(handle))
        self._watch(self._terms, dids)

    def should_pause(self, cursor: Cursor | None) -> bool:
        """A catch-up can outrun the API's rate limit. Jetstream keeps the frames, so waiting loses none."""
        return self.appview.rate_limited and cursor is not None and cursor.time < time.time() - MAX_WAIT_SECONDS

    async def fill(self, batch: Batch, frames: list[Frame], cursor: Cursor | None, terms: Terms) -> None:
        """Give the batch its wanted events, with their authors' profiles, and the place to resume from after it.

        Start one task a batch, in the order that they were read. An open cascade is followed until it closes, whatever
        the terms become.
        """
        earlier, decided = self._decided, asyncio.Event()
        self._decided = decided
        if terms is not self._terms:
            self._watch(terms, {})
        # One batch at a time asks again for what the waiting frames need.
        retries = bool(self._waiting) and not (self._retrying or self.appview.rest_seconds)
        self._retrying |= retries
        handles = [handle for handle in self._new_handles(terms) if handle not in self._coming]
        unseen, created = self._needs([*self._waiting.values(), *frames] if retries else frames)
        brings = created.union(unseen, handles)
        self._coming |= brings
        views, dids = await self.appview.posts(unseen), await self.appview.dids(handles)
        if earlier:
            await earlier.wait()
        if dids:
            self._watch(self._terms, dids)
        self._take_fetched(views, batch)
        if retries:
            frames, self._waiting, self._retrying = [*self._waiting.values(), *frames], {}, False
        self._decide(frames, batch, patient=self.should_pause(cursor))
        self._coming -= brings
        decided.set()
        if cursor and (batch.frames or batch.events):
            waiting = next(iter(self._waiting.values()), None)  # A restart must read those frames again.
            batch.notes["jetstream"] = replace(cursor, time=waiting.time, seq=None) if waiting else cursor
        batch.events = await self.appview.with_profiles(batch.events)

    def _needs(self, frames: list[Frame]) -> tuple[list[str], set[str]]:
        """The posts to fetch for these frames, and those that the frames themselves create."""
        unseen: dict[str, None] = {}
        created: set[str] = set()
        for frame in frames:
            for uri in self._unknown_above(frame):
                if not (uri in created or uri in self._coming or uri in self._waiting):
                    unseen[uri] = None
            if frame.collection == POST and frame.operation == "create":
                created.add(frame.uri)
        return list(unseen), created

    def _decide(self, frames: list[Frame], batch: Batch, patient: bool) -> None:
        """Put the wanted events in the batch. While `patient`, frames wait for the API however old they grow."""
        for frame in frames:
            if frame.status in REMOVED:
                self._remove_account(frame, batch)
            elif frame.operation == "delete":
                self._delete(frame, batch)
            elif frame.record is None:
                continue
            elif frame.operation == "update":
                # A kept post keeps the words that it spread with. An edit is news if it makes a post match.
                if frame.uri in self._passed:
                    self._take(frame, batch)
            elif self._unknown_above(frame):
                self._waiting.setdefault(frame.uri, frame)
            else:
                self._take(frame, batch)
        self._give_up(batch, patient)
        for repost in self._backfill.take():
            if self._is_kept(repost.root) and not self._was_kept(repost.id):
                self._choose(repost, batch)

    def stored(self, events: Iterable[Event]) -> None:
        """The journal answers for these from now on."""
        for event in events:
            self._chosen.pop(event.id, None)

    def _new_handles(self, terms: Terms) -> list[str]:
        return [name for name in terms.accounts if not name.startswith("did:") and name not in self._dids]

    def _watch(self, terms: Terms, dids: dict[str, str | None]) -> None:
        for handle in (handle for handle, did in dids.items() if did is None):
            log.warning("%s", no_such_account(handle))
        self._dids |= dids
        authors = {self._dids.get(name) or name for name in terms.accounts}
        if authors - self._authors or set(terms.needles) - set(self._terms.needles):
            self._passed = _Passed()
        self._terms, self._authors = terms, authors

    def _is_kept(self, uri: str | None) -> bool:
        """Whether it is in a cascade that is open."""
        if uri is None or uri in self._passed:
            return False
        return uri in self._chosen or bool(self._journal.open_cascade(uri))

    def _was_kept(self, uri: str) -> bool:
        return uri in self._chosen or bool(self._journal.past_cascade(uri))

    def _unknown_above(self, frame: Frame) -> list[str]:
        """The posts that must be fetched to say whether it is wanted, and in which thread."""
        unknown = []
        for uri in _above(frame):
            if uri not in self._passed:
                if uri in self._chosen or self._journal.open_cascade(uri):
                    break
                if POST_URI.fullmatch(uri):
                    unknown.append(uri)
        return unknown

    def _take_fetched(self, views: dict[str, PostView | None], batch: Batch) -> None:
        for uri in (uri for uri, view in views.items() if view is None):
            self._passed.add(uri)
        found = [(view.indexed_at.timestamp(), uri, view) for uri, view in views.items() if view]
        for indexed, uri, view in sorted(found):
            did, _, rkey = uri.removeprefix("at://").partition(f"/{POST}/")
            frame = Frame("commit", None, indexed, did, "create", POST, rkey, view.record)
            # A reply or quote that was kept for what it hung from is wanted still, though that cascade has closed.
            self._take(frame, batch, view, known=bool(_above(frame)) and self._was_kept(uri))

    def _take(self, frame: Frame, batch: Batch, view: PostView | None = None, known: bool = False) -> None:
        above = _above(frame)
        holder = next(filter(self._is_kept, above), None)
        malformed = frame.collection == REPOST and not above  # It goes on, to be counted as unreadable.
        if not (holder or known or malformed or self._matches(frame)):
            # A post that is read a second time may have been wanted the first, under terms since removed.
            if frame.collection == POST and (view or not self._is_kept(frame.uri)):
                self._passed.add(frame.uri)
            return
        self._passed.discard(uri := frame.uri)
        if self._is_kept(uri) or (not view and self._was_kept(uri)) or frame.time <= self._removed.get(frame.did, -1):
            return
        try:
            event = frame_event(frame)
        except BadEvent as error:
            batch.rejects.append(str(error))
            self._passed.add(uri)
            return
        assert event
        if holder is None:  # What spreads from it is a cascade, even though the post above it is not watched.
            event = replace(event, kind=Kind.POST, root=uri, parent=None)
        elif holder != above[0]:  # Its thread is not watched, so it follows its parent.
            event = replace(event, root=None)
        if view:
            event = replace(event, reposts=view.repost_count, likes=view.like_count)
            if batch.now and not self._was_kept(uri):
                self._backfill.add(event, batch.now)
        elif event.kind is Kind.REPOST:
            self._backfill.saw(event)
        self._choose(event, batch)

    def _matches(self, frame: Frame) -> bool:
        if frame.collection == REPOST or (record := frame.record) is None:
            return False
        return frame.did in self._authors or self._terms.found_in(" #".join((record.text, *record.hashtags)))

    def _choose(self, event: Event, batch: Batch) -> None:
        self._chosen[event.id] = event
        batch.events.append(event)

    def _delete(self, frame: Frame, batch: Batch) -> None:
        self._waiting.pop(uri := frame.uri, None)
        if self._was_kept(uri):
            batch.events.append(Event(uri, Kind.DELETE, frame.did, frame.time))
        elif frame.collection == POST and not self._is_kept(uri):
            self._passed.add(uri)  # The API may serve it a while longer.

    def _remove_account(self, frame: Frame, batch: Batch) -> None:
        """Its posts go with it, and no frame says so of each."""
        did = frame.did
        unstored = [e.id for e in self._chosen.values() if e.author == did and e.kind is not Kind.REPOST]
        for uri in filter(self._was_kept, dict.fromkeys(self._journal.posts_by(did) + unstored)):
            batch.events.append(Event(uri, Kind.DELETE, did, frame.time, cause=frame.status))
        if self._waiting:
            self._removed[did] = frame.time

    def _give_up(self, batch: Batch, patient: bool) -> None:
        """Decide the frames that have waited too long, or are too many, as if what they hang from were not wanted."""
        too_old = 0 if patient or not batch.now else batch.now - MAX_WAIT_SECONDS
        excess, lost = len(self._waiting) - MAX_WAITING, list[Frame]()
        for frame in self._waiting.values():
            if len(lost) >= excess and frame.time >= too_old:
                break
            lost.append(frame)
        for frame in lost:
            self._take(self._waiting.pop(frame.uri), batch)
        if lost:
            metrics.FEED_LOST_FRAMES.inc(len(lost))
            cause = "Bluesky's API did not give the older posts that they answered or shared"
            batch.gaps.append(Gap(lost[0].time, lost[-1].time, cause))
        if self._removed and not self._waiting:
            self._removed.clear()


def no_such_account(handle: str) -> str:
    return f"Bluesky has no account @{handle}; a handle is spelt in full, as @name.bsky.social"


def _above(frame: Frame) -> tuple[str, ...]:
    """The posts that it hangs from: a repost's subject, a quoted post, or a reply's root and then its parent."""
    if (record := frame.record) is None or frame.operation == "update":
        return ()
    if frame.collection == REPOST:
        return (record.subject.uri,) if record.subject else ()
    if reply := record.reply:
        return reply.root.uri, reply.parent.uri
    return (quoted,) if record.embed and (quoted := record.quoted) else ()
