"""Holds actions until the time has passed them, so that their order of arrival does not matter.

Time moves in ticks. A tick is named by its end, takes the actions before that, and closes a grace period later. An
action that comes after its tick has closed joins the next one.

At a save, or when they are many, the actions move out of memory into pages. So a backlog waits on disk.
"""

import heapq
import math
from operator import attrgetter

import msgspec
from msgspec.structs import replace

from detector.coordination.actions import Action
from detector.flow.tables import Tables

TICK_SECONDS = 60
MAX_WAITING = 4_000_000  # Past this, the tick that is furthest ahead is dropped: its times are likeliest to be wrong.
MAX_BATCH_BYTES = 250_000
PAGE_ACTIONS = 200

_ORDER = attrgetter("time", "id", "signal", "key", "cascade", "account")


class Batch(msgspec.Struct, frozen=True, gc=False, array_like=True):
    """Some of one tick's actions."""

    tick: float
    actions: list[Action]


class _Segment(msgspec.Struct):
    """As 0.2.0 saved them."""

    closed: float
    batches: list[Batch]


_pack = msgspec.msgpack.Encoder().encode
_unpack = msgspec.msgpack.Decoder(list[tuple[float, Action]]).decode


def tick_of(time: float) -> float:
    return (time // TICK_SECONDS + 1) * TICK_SECONDS


def batches(tick: float, actions: list[Action]) -> list[Batch]:
    """Each small enough for one message. No action takes over 20 kB."""
    if len(actions) <= 12 or (len(actions) <= 2_000 and len(_pack(actions)) <= MAX_BATCH_BYTES):
        return [Batch(tick, actions)]
    half = len(actions) // 2
    return batches(tick, actions[:half]) + batches(tick, actions[half:])


class Ticks:
    def __init__(self, tables: Tables) -> None:
        self.closed = -math.inf  # The last tick that was taken.
        self.first = math.inf  # The earliest that holds anything.
        self.count = 0
        self._order: list[float] = []
        self._actions: dict[float, list[Action]] = {}  # Those in memory.
        self._in_memory, self._most_in_memory = 0, tables.cache_items // 4
        self._with_words: dict[str, set[float]] = {}  # By post: the ticks whose actions in memory hold its words.
        self._rows = tables.rows_for(self, "ticks")
        self._written: set[str] = set()  # The pages that have not been recalled to memory.
        self._pages: dict[float, list[str]] = {}  # By tick.
        self._pages_with_words: dict[str, tuple[str, ...]] = {}  # By post.
        self._last_page, self._saved_closed = 0, -math.inf

    def __len__(self) -> int:
        return self._in_memory

    def add(self, tick: float, action: Action) -> None:
        if tick <= self.closed:
            tick = self.closed + TICK_SECONDS
        if tick not in self._actions and tick not in self._pages:
            heapq.heappush(self._order, tick)
            self.first = self._order[0]
        self._hold(tick, action)
        self.count += 1
        if self.count > MAX_WAITING and len(self._order) > 1:
            self._drop_furthest()
        if self._in_memory > self._most_in_memory:
            self.save()

    def take(self, tick: float) -> list[Action]:
        """Close a tick that is no later than `first`, and give its actions in their one order."""
        self.closed = tick
        if tick != self.first:
            return []
        heapq.heappop(self._order)
        self.first = self._order[0] if self._order else math.inf
        return sorted(self._remove(tick), key=_ORDER)

    def erase(self, post: str) -> None:
        """Drop the words of this post."""
        for page in self._pages_with_words.get(post, ()):
            self._recall(page)
        for actions in (self._actions[tick] for tick in self._with_words.pop(post, ())):
            actions[:] = [replace(action, words=None) if action.key == post else action for action in actions]

    def load(self) -> None:
        self.closed = self._saved_closed = float(self._rows.get("closed") or "-inf")
        for number, page in self._rows.between(0, math.inf):
            waiting, self._last_page = _unpack(self._rows.get(page) or b""), int(number)
            self._index(page, waiting)
            self.count += len(waiting)
        self._order = sorted(self._pages)
        self.first = self._order[0] if self._order else math.inf

    def save(self) -> None:
        waiting = [(tick, action) for tick in sorted(self._actions) for action in self._actions[tick]]
        self._actions, self._with_words, self._in_memory, pages = {}, {}, 0, []
        for start in range(0, len(waiting), PAGE_ACTIONS):
            self._last_page += 1
            self._index(page := str(self._last_page), some := waiting[start : start + PAGE_ACTIONS])
            pages.append((page, self._last_page, _pack(some)))
        self._rows.write(pages)
        if self.closed != self._saved_closed:
            self._saved_closed = self.closed
            self._rows.write([("closed", None, repr(self.closed).encode())])

    def take_over(self, segment: bytes) -> None:
        saved = msgspec.msgpack.decode(segment, type=_Segment)
        while self.first <= saved.closed:
            self.take(self.first)
        self.closed = saved.closed
        for batch in saved.batches:
            for action in batch.actions:
                self.add(batch.tick, action)

    def _hold(self, tick: float, action: Action) -> None:
        self._actions.setdefault(tick, []).append(action)
        self._in_memory += 1
        if action.words:
            self._with_words.setdefault(action.key, set()).add(tick)

    def _index(self, page: str, waiting: list[tuple[float, Action]]) -> None:
        self._written.add(page)
        for tick in {tick for tick, _ in waiting}:
            self._pages.setdefault(tick, []).append(page)
        for post in {action.key for _, action in waiting if action.words}:
            self._pages_with_words[post] = (*self._pages_with_words.get(post, ()), page)

    def _recall(self, page: str) -> None:
        if page not in self._written:
            return
        waiting = _unpack(self._rows.get(page) or b"")
        self._written.remove(page)
        self._rows.remove([page])
        for tick, action in waiting:
            self._hold(tick, action)
        for post in {action.key for _, action in waiting if action.words}:
            if others := tuple(other for other in self._pages_with_words.pop(post) if other != page):
                self._pages_with_words[post] = others

    def _drop_furthest(self) -> None:
        self._order.sort()
        while self.count > 0.9 * MAX_WAITING and len(self._order) > 1:
            self._remove(self._order.pop())

    def _remove(self, tick: float) -> list[Action]:
        for page in self._pages.pop(tick, ()):
            self._recall(page)
        actions = self._actions.pop(tick)
        self.count -= len(actions)
        self._in_memory -= len(actions)
        for post in {action.key for action in actions if action.words}:
            self._with_words[post].remove(tick)
            if not self._with_words[post]:
                del self._with_words[post]
        return actions
