"""The grow operator: the engine, with its time and the follow edges that came with the events, in tables."""

import math
from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping

import msgspec

from detector.cascades.cascade import Cascade
from detector.cascades.clock import ArrivalGrower
from detector.cascades.grower import Grower, Output
from detector.cascades.tree import Follows
from detector.cascades.windows import Windows
from detector.flow import upgrade
from detector.flow.table import TableOperator
from detector.flow.tables import Tables
from detector.records.events import Event


class Growing(TableOperator):
    """`by_arrival` is for a topic that anyone writes to, where time is that of arrival: see `cascades/clock.py`."""

    def __init__(
        self,
        windows: Windows,
        follows: Follows,
        keep_trees: bool = False,
        by_arrival: bool = False,
        tables: Tables | None = None,
    ) -> None:
        super().__init__(tables)
        self._given_follows = follows
        self._follows: dict[str, set[str]] = {}  # Those that came with the events, and so are part of the state.
        self._edges, self._edge_rows = self.tables.rows("follows"), 0
        self._notes = self.tables.rows("notes")
        self._timed_by = msgspec.json.encode((windows, keep_trees))  # What the stored timers were set for.
        self._saved_now = -math.inf
        every = ChainMap(self._follows, follows) if follows else self._follows  # type: ignore[arg-type]
        self.grower = (ArrivalGrower if by_arrival else Grower)(windows, every, keep_trees, self.tables)

    def on_item(self, item: Event) -> list[Output]:
        return self.grower.add(item)

    def on_time(self, now: float) -> Iterable[Output]:
        return self.grower.advance(now)

    def on_end(self) -> Iterable[Output]:
        return self.grower.close_all()

    def add_follows(self, follows: Mapping[str, Iterable[str]]) -> None:
        self._follow(follows)
        self._edges.write([(str(self._edge_rows), self._edge_rows, msgspec.msgpack.encode(follows))])
        self._edge_rows += 1

    def every_cascade(self) -> Iterator[Cascade]:
        """A pass over the whole table."""
        grower = self.grower
        grower.write()
        for _, key in grower.cascades.keys():  # noqa: SIM118
            if cascade := grower.open.get(key) or grower.load(key):
                grower.adopt(cascade)
                yield cascade

    @property
    def next_time(self) -> float:
        return self.grower.next_time

    @property
    def held(self) -> int:
        return self.grower.cascades.held + len(self._follows)

    def save(self) -> None:
        self.grower.write()
        if self._notes.get("windows") != self._timed_by:
            self._notes.write([("windows", None, self._timed_by)])
        if self.grower.now != self._saved_now:
            self._saved_now = self.grower.now
            self._notes.write([("now", None, repr(self._saved_now).encode())])

    def restore(self, released: Iterable[bytes] = ()) -> None:
        for _, key in self._edges.between(0, math.inf):
            self._follow(msgspec.msgpack.decode(self._edges.get(key) or b""))
            self._edge_rows += 1
        timed_by = self._notes.get("windows")
        if now := self._notes.get("now"):
            self.grower.now = self._saved_now = float(now)
        if segments := list(released):
            self._take_over(segments)
        elif timed_by not in (None, self._timed_by):
            for _ in self.every_cascade():  # Each has its timer set anew.
                pass
        self.save()

    def _take_over(self, segments: list[bytes]) -> None:
        self.grower.now, cascades, follows = upgrade.grown(segments)
        for edges in filter(None, follows):
            self.add_follows(edges)
        while cascades:
            self.grower.adopt(cascades.pop())

    def _follow(self, follows: Mapping[str, Iterable[str]]) -> None:
        for follower, followed in follows.items():
            self._follows.setdefault(follower, set(self._given_follows.get(follower, ()))).update(followed)
