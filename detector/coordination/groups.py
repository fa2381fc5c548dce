"""The third stage, of which there is one: it finds the groups, and gives their alerts and acts.

In each tick it takes in the acts, puts members' acts in pushes, tests the accounts that are due, merges groups that
push together, and reports those that have changed materially. Its results depend on the ticks alone.
"""

import math
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from detector.coordination.actions import Action
from detector.coordination.coverage import coverage, shortened_horizon
from detector.coordination.formation import Forming
from detector.coordination.leads import Publisher
from detector.coordination.membership import Group, Membership
from detector.coordination.model import MODEL
from detector.coordination.options import CoordinationOptions
from detector.coordination.posts import SharedPost, SharedPosts
from detector.coordination.rankings import NearMisses
from detector.coordination.schedule import Schedule
from detector.coordination.ticks import TICK_SECONDS, Batch, Ticks, tick_of
from detector.coordination.timelines import Row, Timelines
from detector.coordination.upgrade import from_v2, with_shared_posts
from detector.flow.table import Table, TableOperator
from detector.flow.tables import Tables
from detector.records.alerts import Act, CoordinationAlert, NearMiss, Partners

QUOTED_COPIES = 4  # Of a text in each push, so that its words outlast the deletion of one.

Output = CoordinationAlert | Act | Partners | NearMiss


class Grouping(TableOperator):
    """Takes `Batch`es and gives `CoordinationAlert`s, `Act`s, `Partners` and `NearMiss`es."""

    def __init__(self, options: CoordinationOptions, tables: Tables | None = None) -> None:
        super().__init__(tables)
        self._options, tables = options, self.tables
        self._ticks, self._schedule, self._timelines = Ticks(tables), Schedule(tables), Timelines(tables)
        self._posts: SharedPosts = Table(tables, "shared posts", SharedPost, max(options.max_acts // 4, 1))
        self._membership = membership = Membership(tables, self._timelines)
        self._misses = NearMisses(tables, self._timelines)
        self._forming = Forming(tables, membership, self._posts, self._schedule, self._misses, options)
        self._publisher = Publisher(tables, membership, self._posts, self._misses, options)

    @property
    def next_time(self) -> float:
        return self._next_tick() + self._options.grace_seconds

    def on_item(self, item: Batch) -> list[Output]:
        out: list[Output] = []
        for action in item.actions:
            if action.signal == "erase":
                out += self._erase(action.id)
            else:
                self._ticks.add(item.tick, action)
        return out

    def on_time(self, now: float) -> Iterator[Output]:
        until = now - self._options.grace_seconds
        while (tick := self._next_tick()) <= until and tick < math.inf:
            yield from self._tick(tick)

    def on_end(self) -> Iterator[Output]:
        yield from self.on_time(math.inf)
        if self._forming.texts:  # Those that were waiting for later acts.
            self._forming.check_texts(self._ticks.closed, ended=True)
            yield from self._tick(self._ticks.closed + TICK_SECONDS)
            yield from self.on_time(math.inf)

    def adopt(self, id_: str, accounts: Iterable[str], since: float) -> None:
        """Carry on a group that was found elsewhere, under its id. Call it before any item; it gives no alert."""
        membership = self._membership
        free = [account for account in dict.fromkeys(accounts) if account not in membership.members]
        if free and id_ not in membership.groups:
            group = Group(key=id_, id=id_, founded=since, since=since, gap=MODEL.common_reach_seconds)
            group.latest, group.reported_accounts = since, len(free)
            membership.found(group)
            for account in free:
                membership.join(group, account, since)
            membership.changed.clear()
            membership.unplaced.clear()

    def caveats(self) -> list[str]:
        groups = self._membership.groups.rows.values()
        said = shortened_horizon(self._timelines, self._options)
        if not any(group.is_lead for group in groups):
            said += coverage(self._timelines, self._options, len(self._misses.open))
        return said

    def restore(self, released: Iterable[bytes] = ()) -> None:
        super().restore(map(with_shared_posts, from_v2(released)))
        for part in (self._timelines, self._membership, self._schedule, self._publisher, self._publisher.standing):
            part.reindex()

    def _erase(self, id_: str) -> list[CoordinationAlert]:
        """No later batch has that post's words, since they come from the shard that sent this."""
        self._ticks.erase(id_)
        if (known := self._posts.get(id_)) and known.words:
            self._posts.put(id_, replace(known, words=None))
        return self._publisher.standing.erase(id_)

    def _next_tick(self) -> float:
        return min(
            self._ticks.first, max(min(self._schedule.first, self._publisher.first), self._ticks.closed + TICK_SECONDS)
        )

    def _tick(self, now: float) -> list[Output]:
        out: list[Output] = []
        if actions := self._ticks.take(now):
            oldest = now - self._options.horizon_seconds
            if gone := self._timelines.forget(oldest, self._options.max_acts):
                self._forget(gone, oldest)
            self._take_in(actions, now)
        self._forming.place(now)
        if self._schedule.first <= now:
            out += self._forming.check_accounts(now)
            self._forming.place(now)
        if self._membership.changed or self._publisher.first <= now:
            out += self._publisher.news(now, settled=self._schedule.first > now)
            self._forming.place(now)  # A merger makes pushes, and no work may be left over that a save would miss.
        if self._misses.news:
            out += self._misses.news
            self._misses.news = []
        return out

    def _forget(self, gone: list[Row], oldest: float) -> None:
        self._membership.forget(gone, oldest)
        self._misses.forget(oldest)
        by_target = self._timelines.by_target
        for id_ in {row.id if row.key[0] == "text" else row.key[1] for row in gone}:
            if id_ in self._posts and ("repost", id_) not in by_target and ("reply", id_) not in by_target:
                self._posts.pop(id_)

    def _take_in(self, actions: list[Action], now: float) -> None:
        timelines, membership = self._timelines, self._membership
        members, by_account = membership.members.rows, timelines.by_account
        written: list[Action] = []
        quoted: set[str] = set()
        tags: dict[tuple[str, float], None] = {}  # With each minute of their use, since old acts can come at once.
        for action in actions:
            if action.signal == "post":
                written.append(action)
                continue
            if (row := timelines.add(action)) is None:
                continue
            own = by_account[row.account]
            if member := members.get(row.account):
                membership.note(row, member)
            if len(own) > 1:
                self._schedule.after(row, own, member is not None, self._options.min_pushes)
            else:
                self._schedule.after_first(row, timelines.by_target[row.key])
            if action.signal == "text":
                copies = timelines.by_target[row.key]
                if copies.count(row.time - MODEL.common_reach_seconds, row.time) <= QUOTED_COPIES:
                    quoted.add(row.id)
                if row.precision > MODEL.occasion_seconds:  # A day's copies all bear one time, and show no burst.
                    continue
                if action.length >= MODEL.long_text_pairs and len(copies.rows) >= MODEL.many_accounts:
                    self._forming.note_text(action.key, row.time)
                tags.update(dict.fromkeys((tag, tick_of(row.time)) for tag in row.tags))
        if written:
            self._note_posts(written, quoted)
        for tag, minute in tags:
            self._forming.check_tag(tag, minute, now)
        if self._forming.texts:
            self._forming.check_texts(now)

    def _note_posts(self, written: list[Action], quoted: set[str]) -> None:
        by_target, posts = self._timelines.by_target, self._posts
        for action in written:
            id_, known = action.id, posts.get(action.id)
            if known and known.time and not action.time:
                continue  # What a repost says of a post is second best.
            if id_ in quoted or ("repost", id_) in by_target or ("reply", id_) in by_target:
                posts.put(id_, SharedPost.of(action))
