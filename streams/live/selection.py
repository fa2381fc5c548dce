"""Picks the watched cascades out of everything that is posted on Bluesky.

A repost carries no text, so whether it is wanted depends on its subject. The subject was either seen going by, or is
older than this watch and has to be fetched.
"""

import logging
from collections import OrderedDict

import msgspec
from msgspec.structs import replace

from detector.errors import TurfwatchError
from detector.events import MAX_EVENT_BYTES, Event, Kind
from streams.live.appview import POST_URI, AppView, PostView
from streams.live.feed import Batch, Gap
from streams.live.journal import Journal
from streams.live.terms import Terms
from streams.readers.jetstream import Frame, Record, frame_event, record_event

MAX_PASSED = 1_000_000  # Unwanted posts remembered, as hashes, so that they need not be fetched.
MAX_WAITING = 200_000
MAX_WAIT_SECONDS = 600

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
    """`offer` every frame, then `settle` them into a batch."""

    def __init__(self, terms: Terms, journal: Journal, appview: AppView) -> None:
        self._terms = terms
        self._journal = journal
        self._appview = appview
        self._dids: dict[str, str | None] = {}  # By watched handle.
        self._authors: set[str] = set()
        self._passed = _Passed()
        self._offered: dict[str, tuple[Event, bool]] = {}  # By id: the event, and whether it matches by itself.
        self._waiting: OrderedDict[str, tuple[Event, bool]] = OrderedDict()  # For a post that could not be fetched.
        self._deletes: list[Event] = []
        self._chosen: dict[str, Event] = {}  # In this batch, so not yet in the journal.

    @property
    def oldest_waiting(self) -> float | None:
        return next(iter(self._waiting.values()))[0].time if self._waiting else None

    async def watch(self, terms: Terms, starting: bool = False) -> None:
        """Take up these terms. A cascade that is open is followed until it closes, whatever they are."""
        known = self._authors
        handles = [name for name in terms.accounts if not name.startswith("did:") and name not in self._dids]
        for handle, did in (await self._appview.dids(handles)).items():
            self._dids[handle] = did
            if did is None:
                problem = f"Bluesky has no account @{handle}; a handle is spelt in full, as @name.bsky.social"
                if starting:
                    raise TurfwatchError(problem)
                log.warning(problem)
        self._authors = {self._dids.get(name) or name for name in terms.accounts}
        if self._authors - known or (terms is not self._terms and set(terms.needles) - set(self._terms.needles)):
            self._passed = _Passed()
        self._terms = terms

    def offer(self, frame: Frame) -> None:
        if (event := frame_event(frame)) is None:
            return
        if event.kind is Kind.DELETE:
            self._deletes.append(event)
        else:
            self._offered[event.id] = event, self._matches(event, frame.record)

    def account_deleted(self, did: str, time: float) -> None:
        """Its posts go with it, and no frame says so of each."""
        ids = self._journal.posts_by(did) + [id_ for id_, (event, _) in self._offered.items() if event.author == did]
        self._deletes += [Event(id_, Kind.DELETE, did, time) for id_ in ids]

    async def settle(self, batch: Batch) -> None:
        pending, self._offered, self._chosen = self._offered, {}, {}
        if self._waiting and not self._appview.resting:
            pending, self._waiting = self._waiting | pending, OrderedDict()
        wanted, earlier = set[str](), set[str]()
        for event, _ in pending.values():
            for uri in _above(event):
                if uri not in earlier and uri not in self._passed and uri not in wanted:
                    wanted.update(other for other in self._unknown_above(event) if other not in earlier)
            if event.kind is not Kind.REPOST:
                earlier.add(event.id)
        self._take_fetched(await self._appview.posts(wanted))
        for event, matches in pending.values():
            if not matches and all(map(self._passed.__contains__, _above(event))):  # As nearly all are.
                self._pass(event)
            elif self._unknown_above(event):
                self._waiting[event.id] = event, matches
            else:
                self._decide(event, matches)
        self._give_up(batch)
        batch.events = await self._appview.with_profiles(list(self._chosen.values()))
        for delete in self._deletes:
            self._waiting.pop(delete.id, None)
            if cascade := self._cascade_of(delete.id) or self._journal.past_cascade(delete.id):
                batch.events.append(replace(delete, root=cascade))
        self._deletes = []

    def _matches(self, event: Event, record: Record | None) -> bool:
        if event.kind is Kind.REPOST or record is None:
            return False
        if event.author in self._authors:
            return True
        return self._terms.found_in(" #".join((record.text or "", *record.hashtags)))

    def _cascade_of(self, uri: str) -> str | None:
        if uri in self._passed:
            return None
        return self._chosen[uri].cascade if uri in self._chosen else self._journal.open_cascade(uri)

    def _unknown_above(self, event: Event) -> list[str]:
        """The posts that it hangs from, and of which we cannot yet say whether they are wanted."""
        above = [uri for uri in _above(event) if uri not in self._passed]
        return [] if any(map(self._cascade_of, above)) else [uri for uri in above if POST_URI.fullmatch(uri)]

    def _take_fetched(self, views: dict[str, PostView | None]) -> None:
        fetched = []
        for uri, view in views.items():
            try:
                if view and len(view.record) <= MAX_EVENT_BYTES // 2:
                    record = msgspec.json.decode(view.record, type=Record)
                    event = record_event(uri, view.author.did, view.indexed_at.timestamp(), record)
                    fetched.append((event, self._matches(event, record)))
                    continue
            except (ValueError, RecursionError):
                pass
            self._passed.add(uri)
        for event, matches in sorted(fetched, key=lambda pair: pair[0].time):
            self._decide(event, matches)

    def _decide(self, event: Event, matches: bool) -> None:
        if cascade := next(filter(None, map(self._cascade_of, _above(event))), None):
            # A repost of a reply or a quote hangs from that post, unless `via` names something nearer.
            parent = event.parent or (event.root if event.root != cascade else None)
            self._chosen[event.id] = replace(event, root=cascade, parent=parent)
            self._passed.discard(event.id)
        elif matches:
            # What spreads from a matching reply or quote is a cascade, even though the post above it is not watched.
            self._chosen[event.id] = replace(event, kind=Kind.POST, root=None, parent=None)
            self._passed.discard(event.id)
        else:
            self._pass(event)

    def _pass(self, event: Event) -> None:
        # A post that is read a second time may have been wanted the first, under terms since removed.
        if event.kind is not Kind.REPOST and not self._journal.open_cascade(event.id):
            self._passed.add(event.id)

    def _give_up(self, batch: Batch) -> None:
        start = end = self.oldest_waiting
        lost = False
        while (oldest := self.oldest_waiting) is not None and (
            len(self._waiting) > MAX_WAITING or oldest < (batch.now or oldest) - MAX_WAIT_SECONDS
        ):
            self._decide(*self._waiting.popitem(last=False)[1])
            end, lost = oldest, True
        if lost and start and end:
            batch.gaps.append(
                Gap(start, end, "Bluesky's API did not give the older posts that they answered or shared")
            )


def _above(event: Event) -> tuple[str, ...]:
    """The posts that an event hangs from, nearest first. A repost's parent is another repost, which says no more."""
    root, parent = event.root, event.parent
    if event.kind is Kind.POST:
        return ()
    if root and (event.kind is Kind.REPOST or parent in (None, root)):
        return (root,)
    return tuple(filter(None, (parent, root)))
