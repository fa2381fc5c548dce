"""Puts shares in time order and decides when each account is tested.

Time moves in ticks. A tick takes in the shares before it and then runs the tests that are due, so shares that arrive in
time give the same findings in any order, however seldom `advance` is called. A late share joins the next tick.

Examiners that are given the same shares can split the accounts among them, and together find what one would.
"""

import heapq
import math
from bisect import bisect_left
from operator import attrgetter
from zlib import crc32

from detector.coordination.history import RECENT_ACTS, History
from detector.coordination.neighbours import MIN_MEETINGS, SCALES
from detector.coordination.options import CoordinationOptions
from detector.coordination.shares import Share
from detector.coordination.surprise import Finding, examine
from detector.events import Kind

TICK_SECONDS = 30
FIRST_LOOK_SECONDS = 60
SECONDS_AN_ACT = 10  # A longer history costs more to test, and so waits longer for more acts to test with it.
LAST_LOOK_SECONDS = float(SCALES[-1])  # By then the slowest partner has come.


class Examiner:
    def __init__(self, options: CoordinationOptions, shard: int = 0, shards: int = 1) -> None:
        self.history = History(options)
        self.reached = -math.inf  # Every test that was due by then has run.
        self._tick = -math.inf  # That of the latest share taken in.
        self._options = options
        self._shard, self._shards = shard, shards
        self._waiting: list[Share] = []
        self._timers: list[tuple[float, str]] = []
        self._due: dict[str, float] = {}  # Each account's one live timer.

    @property
    def busy(self) -> bool:
        """Whether time alone could bring a finding."""
        return bool(self._waiting or self._due)

    def add(self, share: Share) -> None:
        self._waiting.append(share)

    def advance(self, now: float, testing: bool = True) -> list[Finding]:
        """Event time has reached `now`; infinity ends the input. Without `testing` it only rebuilds its state."""
        until = now if math.isinf(now) else (now - self._options.grace_seconds) // TICK_SECONDS * TICK_SECONDS
        if until <= self.reached:
            return []
        self._waiting.sort(key=attrgetter("time"))
        count = bisect_left(self._waiting, until, key=attrgetter("time"))
        ready = sorted(self._waiting[:count], key=lambda s: (s.time, s.kind is Kind.DELETE, s.id, s.account))
        del self._waiting[:count], self._waiting[self._options.max_acts :]  # Those left have times yet to come.
        findings: list[Finding] = []
        for share in ready:
            if share.time >= self._tick + TICK_SECONDS:
                self._tick = share.time // TICK_SECONDS * TICK_SECONDS
                findings += self._test_due(self._tick, testing)
                self.history.forget(self._tick)
            acts = self.history.add(share)
            if acts >= MIN_MEETINGS and self._owns(share.account):
                wait = max(FIRST_LOOK_SECONDS, SECONDS_AN_ACT * min(acts, RECENT_ACTS))
                self._schedule(share.account, max(share.time, self.reached) + wait)
        findings += self._test_due(until, testing)
        self.reached = until if until < math.inf else max(self.reached, self._tick)
        return findings

    def _owns(self, account: str) -> bool:
        return self._shards == 1 or crc32(account.encode(errors="replace")) % self._shards == self._shard

    def _schedule(self, account: str, time: float) -> None:
        due = float(math.ceil(time / TICK_SECONDS) * TICK_SECONDS)
        if due < self._due.get(account, math.inf):
            self._due[account] = due
            heapq.heappush(self._timers, (due, account))

    def _test_due(self, now: float, testing: bool) -> list[Finding]:
        findings = []
        while self._timers and self._timers[0][0] <= now:
            due, account = heapq.heappop(self._timers)
            if self._due.get(account) != due:
                continue
            del self._due[account]
            own = self.history.acts_of(account)
            if own and due < own[-1].time + LAST_LOOK_SECONDS:
                self._schedule(account, own[-1].time + LAST_LOOK_SECONDS)
            if own and testing and (finding := examine(self.history, account, due, self._options.false_alarms)):
                findings.append(finding)
        return findings
