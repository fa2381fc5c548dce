"""Counts of posts, accounts and hours. Each cascade has a tally, and a claim's is the sum of those that assert it."""

from collections import Counter
from collections.abc import Sequence
from hashlib import blake2b
from heapq import nlargest, nsmallest
from typing import Self

import msgspec

from detector.claims.records import Trend
from detector.durations import HOUR

EXACT_ACCOUNTS = 512  # Above this the count is an estimate, with a standard error of 1 / sqrt(512), or 4%.
SLOT_SECONDS = 600
SLOTS_AN_HOUR = HOUR // SLOT_SECONDS
MAX_SLOTS = 48 * SLOTS_AN_HOUR
TREND_RATIO = 1.5


class Tally(msgspec.Struct, gc=False, array_like=True):
    posts: int = 0
    first: float | None = None
    last: float | None = None
    least_hashes: set[int] = set()  # Of accounts: a k-minimum-values sketch (Bar-Yossef et al. 2002).
    slots: dict[int, int] = {}  # Posts by ten minutes.

    @classmethod
    def sum(cls, parts: Sequence[Self]) -> Self:
        slots: Counter[int] = Counter()
        for part in parts:
            slots.update(part.slots)
        return cls(
            sum(part.posts for part in parts),
            min((part.first for part in parts if part.first is not None), default=None),
            max((part.last for part in parts if part.last is not None), default=None),
            set(nsmallest(EXACT_ACCOUNTS, set().union(*(part.least_hashes for part in parts)))),
            dict(nlargest(MAX_SLOTS, slots.items())),
        )

    def count(self, time: float, account: str) -> None:
        self.posts += 1
        self.first = time if self.first is None else min(self.first, time)
        self.last = time if self.last is None else max(self.last, time)
        slot = int(time // SLOT_SECONDS)
        self.slots[slot] = self.slots.get(slot, 0) + 1
        if len(self.slots) > MAX_SLOTS:
            del self.slots[min(self.slots)]
        self.least_hashes.add(int.from_bytes(blake2b(account.encode(), digest_size=8).digest()))
        if len(self.least_hashes) > 2 * EXACT_ACCOUNTS:
            self.least_hashes = set(nsmallest(EXACT_ACCOUNTS, self.least_hashes))

    @property
    def accounts(self) -> int:
        """Of a sum."""
        if len(self.least_hashes) < EXACT_ACCOUNTS:
            return len(self.least_hashes)
        return min(self.posts, max(EXACT_ACCOUNTS, round((EXACT_ACCOUNTS - 1) * 2**64 / max(self.least_hashes))))

    def in_hour_to(self, time: float) -> int:
        return sum(self.slots.get(int(time // SLOT_SECONDS) - back, 0) for back in range(SLOTS_AN_HOUR))

    def trend(self, present: float) -> Trend:
        now, before = self.in_hour_to(present), self.in_hour_to(present - HOUR)
        if self.first is None or not (now or before):
            return Trend.QUIET
        if present - self.first < HOUR:
            return Trend.NEW
        # The 2 keeps a stray post or two from making a trend.
        if now > TREND_RATIO * before + 2:
            return Trend.RISING
        return Trend.FALLING if not now or before > TREND_RATIO * now + 2 else Trend.STEADY

    def hours(self) -> dict[int, int]:
        """Posts by the second at which their hour starts."""
        hours: Counter[int] = Counter()
        for slot in sorted(self.slots):
            hours[slot // SLOTS_AN_HOUR * HOUR] += self.slots[slot]
        return hours
