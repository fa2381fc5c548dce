"""The engine: events and the time go in, snapshots come out. It does no I/O and reads no clock.

Only the driver moves the engine's time, with `advance`. An event moves the time of its own cascade alone, so a wrong
timestamp closes no other, and events in time order give the same snapshots however they are split among engines and
however seldom `advance` is called.

A closed cascade is kept for `reopen_seconds`, and an event within that time finds it whole. Later, it starts anew.
A tree of 5,000 that gains a repost a day is not cut and judged each day: see `_patience`.
"""

import heapq
import math
from collections.abc import Iterable, Iterator

from detector.cascades.cascade import Cascade
from detector.cascades.table import CascadeTable
from detector.cascades.tree import Follows, Tree
from detector.cascades.windows import Windows
from detector.durations import format_duration
from detector.flow.tables import Tables
from detector.records.base import stable_id
from detector.records.events import LAST_SECOND, Event, Kind
from detector.records.snapshots import CLOSE, ClosedTree, Deletion, Snapshot, TreeNode

Output = Snapshot | ClosedTree | Deletion

MAX_CASCADE_EVENTS = 5_000_000  # A cascade closes here, and goes on as a new one.
REOPENED_GROWTH = 1.1
_DELETE = Kind.DELETE  # An enum is slow to look in.


class Grower:
    def __init__(self, windows: Windows, follows: Follows, keep_trees: bool, tables: Tables) -> None:
        self.cascades = CascadeTable(tables)
        self.open = self.cascades.active  # Those in memory.
        self.now = -math.inf
        self._windows, self._min_size = windows, windows.min_size
        self._kept_seconds = windows.idle_seconds + windows.grace_seconds + windows.reopen_seconds
        self._sizes = frozenset(size for size in windows.sizes if size >= windows.min_size)
        self._follows = follows  # The caller may add to it.
        self._keep_trees = keep_trees
        self._timers: list[tuple[float, str]] = []
        # The one live timer of each cascade in memory that has a window to end. It may be early, never late.
        self._wake: dict[str, float] = {}
        self._stored_wake = -math.inf  # No other cascade has a timer before this.
        self._write_at = self.cascades.batch

    @property
    def next_time(self) -> float:
        """It can be early, when the first timer is stale."""
        return min(self._timers[0][0], self._stored_wake) if self._timers else self._stored_wake

    def add(self, event: Event) -> list[Output]:
        outputs: list[Output] = []
        key, now, table = event.cascade, self.now, self.cascades
        table.added += 1
        if table.added > self._write_at:
            self._make_room()
        cascade = self.open.get(key) or self.load(key)
        if cascade is not None:
            now = self._time_at(cascade, event)
            if now > self._wake.get(key, math.inf):
                while self._due(cascade) < now:
                    outputs += self._end_window(cascade)
                self._schedule(cascade)
            if now < self.now:
                now = self.now
            if now > cascade.heard + self._kept_seconds:
                self.forget([key])
                cascade = None
        if cascade is None:
            cascade = self.open[key] = self._begin(key, event)
            now = max(self._time_at(cascade, event), self.now)
        table.changed.add(key)
        root, earliest, before = cascade.root, cascade.earliest, len(cascade.events) + 1
        if not cascade.add(event):
            return outputs
        size = len(cascade.events) + 1
        # What was judged before the root came was judged without its words.
        late_root = cascade.root is not root and root is None and cascade.judged_size and event.time < cascade.active
        reopened = now - cascade.lag > cascade.active + self._windows.idle_seconds
        # An old event that arrives now, such as a root fetched for its first repost, is activity now.
        if now - cascade.lag > cascade.active:
            cascade.active, cascade.heard = now - cascade.lag, now
        if size >= self._min_size and (reopened or before < self._min_size):
            self._pass_ages(cascade, root.time if root else earliest, now)
        if (size >= self._min_size or self._keep_trees) and (
            key not in self._wake
            or before < self._min_size
            or before < REOPENED_GROWTH * cascade.closed_size
            or cascade.root is not root
            or cascade.earliest != earliest
        ):
            self._schedule(cascade)
        if event.kind is _DELETE:
            outputs.append(Deletion(id=stable_id("deletion", event.id), cascade=key, event=event.id))
        elif late_root or (size in self._sizes and (size > before or earliest == math.inf)):
            outputs.append(self._snapshot(cascade, cascade.tree(self._follows), f"size:{size}"))
        if size + len(cascade.deleted) >= MAX_CASCADE_EVENTS:
            outputs += self._close(cascade)
            self.forget([key])
        return outputs

    def advance(self, now: float) -> Iterable[Output]:
        """Event time has reached `now`: end the age windows and close the idle cascades. Consume the whole result."""
        if now > self.now:
            self.now = now
        # Most calls find no timer due, and a generator costs as much as adding an event.
        due = self._stored_wake < self.now or (self._timers and self._timers[0][0] < self.now)
        return self._fire() if due else ()

    def close_all(self) -> Iterator[Output]:
        """The input has ended. Consume the whole result. The tables stay as they were."""
        stored = {key for _, key in self.cascades.timers.between(-math.inf, math.inf)}
        for key in sorted(stored | self._wake.keys()):
            cascade = self.open.get(key) or (found[0] if (found := self.cascades.read(key)) else None)
            if cascade and self._closes(cascade):
                yield from self._close(cascade)

    def load(self, key: str) -> Cascade | None:
        if cascade := self.cascades.load(key):
            self._schedule(cascade)
        return cascade

    def adopt(self, cascade: Cascade) -> None:
        """Take a cascade from elsewhere, or set the timer of one of its own for other windows."""
        self.open[cascade.id] = cascade
        self.cascades.changed.add(cascade.id)
        self._schedule(cascade)
        self._count_work(cascade)

    def forget(self, keys: list[str]) -> None:
        self.cascades.forget(keys)
        for key in keys:
            self._wake.pop(key, None)

    def write(self) -> None:
        """Bring the tables up to date, and drop what is no longer kept."""
        self._write_cascades()
        if self._stored_wake == -math.inf:
            self._find_stored_wake(-math.inf)
        self.forget([key for _, key in self.cascades.keys(self.now - self._kept_seconds, 2 * self.cascades.batch)])

    def _make_room(self) -> None:
        """Until a driver saves, nothing is written that memory can hold."""
        expired = self.now - self._kept_seconds
        self.forget([key for key, cascade in self.open.items() if cascade.heard < expired])
        self._write_at = self.cascades.added + self.cascades.batch
        if self.cascades.is_full():
            self.write()

    def _write_cascades(self) -> None:
        self.cascades.write(self._wake)
        self._write_at = self.cascades.added + self.cascades.batch
        for key in self.cascades.evict():
            if self._wake.get(key, -math.inf) >= self.now:  # One that is overdue is about to fire.
                self._stored_wake = min(self._stored_wake, self._wake.pop(key))

    def _count_work(self, cascade: Cascade) -> None:
        """Cascades come into memory without any event, too."""
        self._write_at -= cascade.size
        if self.cascades.added > self._write_at:
            self._write_cascades()

    def _fire(self) -> Iterator[Output]:
        """Windows end in the order of their times, wherever their cascades lie."""
        if self._stored_wake < self.now:
            for wake, key in self.cascades.timers.between(self._stored_wake, self.now):
                if key not in self.open:
                    self._wake[key] = wake
                    heapq.heappush(self._timers, (wake, key))
            self._find_stored_wake(self.now)
        while self._timers and self._timers[0][0] < self.now:
            wake, key = heapq.heappop(self._timers)
            if self._wake.get(key) != wake:
                continue
            del self._wake[key]
            loaded = None if key in self.open else self.cascades.load(key)
            cascade = self.open[key]
            self.cascades.changed.add(key)
            if self._due(cascade) <= wake:
                yield from self._end_window(cascade)
            self._schedule(cascade)
            if loaded:
                self._count_work(cascade)

    def _find_stored_wake(self, start: float) -> None:
        self._stored_wake = min(self.cascades.timers.between(start, math.inf, 1), default=(math.inf,))[0]

    def _begin(self, key: str, event: Event) -> Cascade:
        return Cascade(key)

    def _time_at(self, cascade: Cascade, event: Event) -> float:
        """The engine's time that an event proves to have come, for its own cascade."""
        return event.time

    def _next_age(self, cascade: Cascade) -> float:
        """Most cascades stay too small to judge, so no timer is set for their age windows."""
        if len(cascade.events) + 1 >= self._min_size:
            for age in self._windows.ages_seconds:
                if age > cascade.age_passed:
                    return age
        return math.inf

    def _pass_ages(self, cascade: Cascade, started: float, now: float) -> None:
        """Note the windows that ended while it was closed, or too small to judge."""
        for age in self._windows.ages_seconds:
            if started + age + self._windows.grace_seconds + cascade.lag < now:
                cascade.age_passed = max(cascade.age_passed, age)

    def _closes(self, cascade: Cascade) -> bool:
        """Whether closing it would give anything. One that never started has held nothing but deletes."""
        size = len(cascade.events) + 1
        judge = size >= self._min_size and size > cascade.judged_size
        return (judge or (self._keep_trees and size > cascade.closed_size)) and cascade.earliest < math.inf

    def _due(self, cascade: Cascade) -> float:
        aged, idle = cascade.started + self._next_age(cascade), cascade.active + self._windows.idle_seconds
        ends = aged if aged <= idle else cascade.active + self._patience(cascade)
        return ends + self._windows.grace_seconds + cascade.lag

    def _patience(self, cascade: Cascade) -> float:
        """The silence that closes it. If it has hardly grown since it last closed, nearly as long as it is kept."""
        if not self._closes(cascade):
            return math.inf
        idle = self._windows.idle_seconds
        return (
            idle if cascade.size >= REOPENED_GROWTH * cascade.closed_size else max(idle, self._windows.reopen_seconds)
        )

    def _schedule(self, cascade: Cascade) -> None:
        due = self._due(cascade)
        if due == math.inf:
            self._wake.pop(cascade.id, None)
        elif due != self._wake.get(cascade.id):
            self._wake[cascade.id] = due
            heapq.heappush(self._timers, (due, cascade.id))
            if len(self._timers) > 2 * len(self._wake) + 1_000:  # Most are stale.
                self._timers = [(wake, key) for key, wake in self._wake.items()]
                heapq.heapify(self._timers)

    def _end_window(self, cascade: Cascade) -> Iterator[Output]:
        age = self._next_age(cascade)
        until = cascade.started + age
        if until > cascade.active + self._windows.idle_seconds:
            yield from self._close(cascade)
            return
        cascade.age_passed = age
        tree = cascade.tree(self._follows, until)
        if len(tree) >= self._min_size:
            yield self._snapshot(cascade, tree, f"age:{format_duration(age)}", min(until, LAST_SECOND))

    def _snapshot(self, cascade: Cascade, tree: Tree, trigger: str, until: float | None = None) -> Snapshot:
        cascade.judged_size = max(cascade.judged_size, len(tree))
        return cascade.snapshot(tree, trigger, until)

    def _close(self, cascade: Cascade) -> Iterator[Output]:
        tree, cascade.closed_size = cascade.tree(self._follows), cascade.size
        if cascade.size >= self._min_size and cascade.size > cascade.judged_size:
            yield self._snapshot(cascade, tree, CLOSE)
        if self._keep_trees:
            ids = [event.id for event in tree.events]
            nodes = [
                TreeNode(id_, ids[parent] if edge else None, edge)
                for id_, parent, edge in zip(ids, tree.parents, tree.edges, strict=True)
            ]
            yield ClosedTree(id=stable_id("tree", cascade.id, len(ids), ids[-1]), cascade=cascade.id, nodes=nodes)
