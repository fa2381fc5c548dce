"""Shares a budget between the snapshots in hand and those still to come, and serves the most urgent first."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TypeVar

from cachetools import TTLCache

from detector.judges.budget import Budget
from detector.judges.llm.protocol import Answer
from detector.records.snapshots import Snapshot
from detector.records.verdicts import Verdict

ROUND_CALLS = 16
# The ration, for a user who set no limit. It counts no time, so a slow machine gives the verdicts of a fast one.
FIRST_CALLS = 16
CALLS_A_SNAPSHOT = 0.1
TOP_SNAPSHOTS = 2_000

Result = TypeVar("Result", Verdict, Answer)


class Scheduler:
    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self.seen = 0  # Snapshots.
        self._ration = float(FIRST_CALLS) if budget.rationed else math.inf
        self._share, self._used, self._carried = 0.0, 0, 0.0
        self._snapshots: Sequence[Snapshot] = ()
        self._stale: set[int] = set()

    def begin(self, snapshots: Sequence[Snapshot], waiting: int) -> None:
        # Fractions of a call add up, or a thin budget would all go to the last batches.
        self._carried = min(max(self._allowance(), 0), 1) if self._share else 0
        self._snapshots, self._used = snapshots, 0
        self.seen += len(snapshots)
        self._ration += CALLS_A_SNAPSHOT * len(snapshots)
        self._share = len(snapshots) / max(len(snapshots) + waiting, 1)
        by_age = sorted(range(len(snapshots)), key=lambda i: (snapshots[i].size, snapshots[i].time))
        self._stale = set(by_age) - set({snapshots[i].cascade: i for i in by_age}.values())

    def fallback(self, place: int) -> str:
        """Why the snapshot at this place was not served."""
        return "stale" if place in self._stale else "budget"

    def serve(
        self,
        priorities: Mapping[int, float],
        ask: Callable[[list[Snapshot]], Iterable[Result]],
        cost: Callable[[Snapshot], int] = lambda _: 1,
    ) -> Iterator[tuple[int, Result]]:
        """`priorities` says, by place in the batch, how much an answer matters. It matters more in a larger cascade."""
        snapshots = self._snapshots
        queue = sorted(
            priorities, key=lambda i: (i not in self._stale, priorities[i] * math.log1p(snapshots[i].size), -i)
        )
        while queue:
            room, calls, places = min(self._allowance(), self._left()), 0, []
            while queue and calls < ROUND_CALLS:
                price = cost(snapshots[queue[-1]])
                if calls + price <= room:
                    calls += price
                    places.append(queue.pop())
                elif places:
                    break
                else:
                    queue.pop()
            if not places:
                return
            results = list(ask([snapshots[i] for i in places]))
            spent = sum(result.usage.calls for result in results)
            self._used += spent
            self._ration -= spent
            yield from zip(places, results, strict=True)

    def _left(self) -> float:
        return min(self._ration, self._budget.left())

    def _allowance(self) -> float:
        return self._share * (self._left() + self._used) + self._carried - self._used


class TopScores:
    """Admits a score only if it is among the `count` highest of the last `TOP_SNAPSHOTS` snapshots.

    Of n scores in random order about count * (1 + ln(n / count)) are, so the cost hardly grows with the stream.
    """

    def __init__(self, count: int, scheduler: Scheduler) -> None:
        self._count = count
        self._scores: TTLCache[object, float] = TTLCache(math.inf, TOP_SNAPSHOTS, lambda: scheduler.seen)

    def admit(self, scores: Mapping[int, float]) -> dict[int, float]:
        """Those of a batch, by place, that make it. A tie goes to the earlier score."""
        rivals = [(score, -1) for score in self._scores.values()]
        ranked = sorted([*rivals, *((score, place) for place, score in scores.items())], key=lambda pair: -pair[0])
        return {place: score for score, place in ranked[: self._count] if place >= 0}

    def note(self, score: float) -> None:
        self._scores[object()] = score
