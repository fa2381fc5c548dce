"""The judge operator: asks a judge about snapshots, and hands the verdicts to the alert state machine.

Snapshots gather until it is told the time, so the driver sets the size of a batch. Its time is the wall clock's.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any

import msgspec

from detector.claims.records import Embedded
from detector.flow.alerts import Alerting
from detector.flow.tables import Tables
from detector.records.snapshots import Snapshot
from detector.records.verdicts import Judge, Verdict

MAX_HELD = 1_000
RETRY_BATCH = 32
MAX_PAUSE_SECONDS = 30


class Failed(msgspec.Struct, frozen=True):
    """A retry that the LLM failed on again. It is counted, and not published."""

    verdict: Verdict


class Judging(Alerting):
    """A snapshot that the LLM failed on is tried again for `retry_seconds`. `remember` is given posts' vectors."""

    def __init__(
        self,
        judge: Judge,
        retry_seconds: float = 0,
        tables: Tables | None = None,
        remember: Callable[[Embedded], None] | None = None,
    ) -> None:
        super().__init__(tables)
        self.retrying = 0  # Snapshots that are held.
        self._judge, self._remember = judge, remember
        self._retry_seconds = retry_seconds
        self._batch: list[Snapshot] = []
        self._pause, self._retry_at = 1.0, -math.inf
        self._no_fallback = False

    def on_item(self, item: Any) -> Iterator[Any]:
        if isinstance(item, Snapshot):
            self._batch.append(item)
        elif not isinstance(item, Embedded):
            yield from super().on_item(item)
        elif self._remember:
            self._remember(item)

    def on_time(self, now: float) -> Iterator[Any]:
        if self.unsettled and now >= self._retry_at:
            yield from self._retry(now)
        batch, self._batch = self._batch, []
        known = {snapshot.cascade: self.known(snapshot.cascade) for snapshot in batch}
        for snapshot, verdict in zip(
            batch, self._judge.judge(batch, self.waiting, known) if batch else (), strict=True
        ):
            # With no room left, a lesser judge's verdict stands. Where there is none, the driver has to wait.
            self._no_fallback = verdict.score is None
            hold = self._retry_seconds and verdict.retryable and (self.retrying < MAX_HELD or self._no_fallback)
            yield from self.conclude(snapshot, verdict, now if hold else None)
            self.retrying += snapshot.cascade in self.unsettled

    @property
    def next_time(self) -> float:
        return -math.inf if self._batch else self._retry_at if self.unsettled else math.inf

    @property
    def full(self) -> bool:
        return self.retrying >= MAX_HELD and self._no_fallback

    def restore(self, released: Iterable[bytes] = ()) -> None:
        super().restore(released)
        self._count_held()

    def _retry(self, now: float) -> Iterator[Any]:
        """One while the LLM is failing, and a batch once it answers."""
        queues = dict(islice(self.unsettled.rows.items(), 1 if self._pause else RETRY_BATCH))
        known = {cascade: self.known(cascade, settled_only=True) for cascade in queues}
        verdicts = list(self._judge.judge([queue[0].snapshot for queue in queues.values()], self.retrying, known))
        for (cascade, queue), verdict in zip(queues.items(), verdicts, strict=True):
            if verdict.retryable:
                yield Failed(verdict)
            else:
                _, queue[0].verdict = self.without_deleted(queue[0].snapshot, verdict)
                yield queue[0].verdict
            self.unsettled.put(cascade, queue)  # To the back, so that one prompt that always fails holds up no other.
        for cascade in list(self.unsettled.rows):
            yield from self.settle(cascade, expired=now - self._retry_seconds)
        self._count_held()
        failing = all(verdict.retryable for verdict in verdicts)
        self._pause = min(2 * self._pause or 1, MAX_PAUSE_SECONDS) if failing else 0
        self._retry_at = now + self._pause

    def _count_held(self) -> None:
        self.retrying = sum(map(len, self.unsettled.rows.values()))
