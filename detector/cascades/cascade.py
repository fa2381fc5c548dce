"""What is known of one cascade.

A cascade keeps its events, not its edges: the tree is grown from them when a window asks for it. So a late event or a
late root takes its true place, and adding an event costs the same at any size.
"""

import math
from collections.abc import Iterable
from functools import lru_cache
from itertools import islice

import msgspec
from msgspec.structs import force_setattr, replace

from detector.cascades.cut import cut_snapshot, own_words
from detector.cascades.tree import Follows, Tree, grow_tree
from detector.records.events import Event, Kind
from detector.records.snapshots import Snapshot
from detector.text.retweets import RETWEET

COPIES_READ = 1_000
_DELETE, _REPOST = Kind.DELETE, Kind.REPOST  # An enum is slow to look in.


class Cascade(msgspec.Struct):
    id: str
    root: Event | None = None
    events: dict[str, Event] = {}  # All but the root, by id.
    deleted: dict[str, None] = {}  # A set that keeps its order.
    earliest: float = math.inf
    active: float = -math.inf  # When it last had an event; idleness counts from here.
    heard: float = -math.inf  # The same moment, in the engine's time.
    age_passed: float = 0.0  # Its age windows up to this one have ended.
    judged_size: int = 0
    closed_size: int = 0  # Its size when it last closed.
    lag: float = 0.0  # How far its own time is behind the engine's.
    root_copy: str | None = None  # Until the root comes, the fullest "RT @name: words" of it.

    @property
    def size(self) -> int:
        """The root counts even if it was never seen."""
        return len(self.events) + 1

    @property
    def started(self) -> float:
        return self.root.time if self.root else self.earliest

    def add(self, event: Event) -> bool:
        """Take in an event, and say whether it was news. Of two with one id, the first stands."""
        if event.kind is _DELETE:
            return self.delete(event.id)
        if event.id in self.events or (self.root and event.id == self.id):
            return False
        if text := event.text:
            if event.id in self.deleted:
                event = event.without(self.deleted)
            elif event.id != self.id and not own_words(event):
                if self.root is None and event.parent is None and self.id not in self.deleted:
                    self.root_copy = max(self.root_copy or "", text, key=lambda copy: (len(copy), copy))
                # Of a repost's copy of the text only the mentions matter; the rest would outlive a deleted root.
                event = replace(event, text=_mentions(text))
        if event.root == self.id:
            force_setattr(event, "root", self.id)  # An equal string, held once for the whole cascade.
        if event.id == self.id:
            self.root, self.root_copy = event, None
        else:
            self.events[event.id] = event
        if event.time < self.earliest:
            self.earliest = event.time
        return True

    def delete(self, id_: str) -> bool:
        """A deleted event keeps its place in the tree, since others saw it there, and loses its words."""
        if id_ in self.deleted:
            return False
        self.deleted[id_] = None
        if id_ == self.id:
            self.root, self.root_copy = self.root and self.root.without({id_}), None
        elif id_ in self.events:
            self.events[id_] = self.events[id_].without({id_})
        return True

    def without_copies(self, events: Iterable[Event]) -> Iterable[Event]:
        """Its events as they may be shown or saved: a repost of a deleted post loses what it copied from it.

        This is done on the way out, or each deletion would have to search the whole cascade.
        """
        return map(self._without_copy, events) if self.deleted else events

    def _without_copy(self, event: Event) -> Event:
        if event.kind is not _REPOST or not (self.id in self.deleted or event.parent in self.deleted):
            return event
        return replace(event, text=_mentions(event.text or ""), links=(), media=())

    def as_events(self) -> list[Event]:
        """Events that would make this cascade again."""
        deletes = [Event(id_, Kind.DELETE, "", max(self.active, 0), self.id) for id_ in self.deleted]
        kept = self.without_copies(self.events.values())
        events = [replace(event, root=self.id) if event.root is None else event for event in kept]
        return [*filter(None, [self.root]), *events, *deletes]

    def tree(self, follows: Follows, until: float | None = None) -> Tree:
        root = self.root or self._stand_in()
        events = self.without_copies(self.events.values())
        return grow_tree(root, events if until is None else [e for e in events if e.time <= until], follows)

    def snapshot(self, tree: Tree, trigger: str, until: float | None = None) -> Snapshot:
        return cut_snapshot(tree, trigger, self.started, until, self.deleted)

    def _stand_in(self) -> Event:
        """For a root that never came: it has no author, and the words that its reposts carry."""
        handle = text = lang = None
        first = self.without_copies(islice(self.events.values(), COPIES_READ))
        reposts = [event for event in first if event.kind is _REPOST]
        if self.root_copy and (named := RETWEET.match(self.root_copy)):
            handle, text = named[1], self.root_copy[named.end() :].lstrip(": ") or None
        elif copies := sorted(filter(None, map(own_words, reposts))):
            # Some dumps flag a repost and copy its words with no "RT @". Words that differ are comments.
            middle = copies[len(copies) // 2]
            text = middle if 2 * copies.count(middle) > len(reposts) else None
        if text:
            lang = min((event.lang for event in reposts if event.lang), default=None)
        return Event(self.id, Kind.POST, "", self.earliest, text=text, handle=handle, lang=lang)


def _mentions(text: str) -> str | None:
    """All that the tree needs of a repost's text."""
    return _shared(" ".join([f"RT @{handle}" for handle in RETWEET.findall(text)])) or None


@lru_cache(maxsize=4_096)
def _shared(text: str) -> str:
    """One copy for all the reposts of a post. `sys.intern` would keep it for ever on Python 3.12."""
    return text
