"""Counts what X charges for, over every run in a folder, so that a restart does not spend the cap again.

X charges for each post and each user in an answer, those that come as expansions too, once in a UTC day.
"""

import time
from collections.abc import Iterable

from cachetools import LRUCache

from detector.durations import DAY
from streams.live.journal import Journal

POST_DOLLARS = 0.005  # docs.x.com/x-api/getting-started/pricing, August 2026.
USER_DOLLARS = 0.010
MAX_PAID_IDS = 500_000  # One that is forgotten, here or at a restart, is counted again: the count errs high.


class Bill:
    def __init__(self, journal: Journal, max_posts: int | None, max_dollars: float | None) -> None:
        """It needs at least one of the caps."""
        self._max_posts, self._max_dollars = max_posts, max_dollars
        self.posts: int = journal.recall("x posts", 0)
        self.users: int = journal.recall("x users", 0)
        self._paid_on: LRUCache[tuple[str, str], int] = LRUCache(MAX_PAID_IDS)  # The day, by kind and id.

    def __str__(self) -> str:
        return f"{self.posts:,} posts and {self.users:,} users from X, for about ${self.dollars:,.2f}"

    @property
    def dollars(self) -> float:
        return self.posts * POST_DOLLARS + self.users * USER_DOLLARS

    @property
    def posts_left(self) -> int:
        """At most: users would leave fewer."""
        left = []
        if self._max_posts:
            left.append(self._max_posts - self.posts)
        if self._max_dollars:
            left.append(round((self._max_dollars - self.dollars) / POST_DOLLARS))
        return max(min(left), 0)

    @property
    def notes(self) -> dict[str, object]:
        return {"x posts": self.posts, "x users": self.users}

    def charge(self, posts: Iterable[str], users: Iterable[str]) -> None:
        self.posts += self._unpaid("post", posts)
        self.users += self._unpaid("user", users)

    def _unpaid(self, kind: str, ids: Iterable[str]) -> int:
        today, count = int(time.time() // DAY), 0
        for id_ in ids:
            count += self._paid_on.get((kind, id_)) != today
            self._paid_on[kind, id_] = today
        return count
