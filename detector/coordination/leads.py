"""Decides when groups merge, which are leads, what id each has, and when an alert is worth writing again."""

import heapq
import math

from detector.coordination.audiences import audience_of
from detector.coordination.last_alerts import StandingAlerts
from detector.coordination.membership import MIN_ACCOUNTS, Group, Membership, Run
from detector.coordination.model import MODEL
from detector.coordination.options import CoordinationOptions
from detector.coordination.posts import SharedPosts
from detector.coordination.rankings import NearMisses
from detector.coordination.reports import act_record, cleared_alert, group_alert, latest_runs
from detector.coordination.ticks import TICK_SECONDS, tick_of
from detector.coordination.timelines import Row
from detector.durations import DAY
from detector.flow.tables import Tables
from detector.records.alerts import Act, CoordinationAlert, Pattern
from detector.records.base import stable_id

MORE_ACCOUNTS = 1.2  # Growth that is reported at once.
MORE_ACTS = 2.0
# Any other change waits for a quarter of the group's age, within these bounds.
SHORTEST_WAIT_SECONDS = 600
LONGEST_WAIT_SECONDS = 2 * DAY
LONGEST_SETTLING_SECONDS = 1_800


class Publisher:
    def __init__(
        self,
        tables: Tables,
        membership: Membership,
        posts: SharedPosts,
        misses: NearMisses,
        options: CoordinationOptions,
    ) -> None:
        self._membership, self._posts, self._misses, self._options = membership, posts, misses, options
        self.standing = StandingAlerts(tables)
        self._due: list[tuple[float, str]] = []  # An entry counts only while it agrees with its group's `due`.

    def reindex(self) -> None:
        self._due = sorted((group.due, key) for key, group in self._membership.groups.rows.items() if group.due)

    @property
    def first(self) -> float:
        while self._due and self._is_stale(*self._due[0]):
            heapq.heappop(self._due)
        return self._due[0][0] if self._due else math.inf

    def news(self, now: float, settled: bool) -> list[CoordinationAlert | Act]:
        """Until it is `settled`, accounts are still waiting for their tests, and a new group waits for them."""
        membership, groups = self._membership, self._membership.groups
        out: list[CoordinationAlert | Act] = []
        for key in sorted(membership.changed):
            if (group := groups.get(key)) and group.overlaps:
                out += self._merge(group, now)
        for key in sorted(membership.changed):
            self._schedule(groups.rows[key], now)
        membership.changed.clear()
        for row in dict.fromkeys(membership.placed):
            if row.push and (run := membership.runs.get(row.push)) and (id_ := groups.rows[run.group].id):
                out.append(act_record(row, id_, self._posts))
        membership.placed.clear()
        while self.first <= now:
            group = groups.rows[heapq.heappop(self._due)[1]]
            group.due = None
            if settled or now > max(group.reported, group.founded) + LONGEST_SETTLING_SECONDS:
                out += self._report(group, now)
            else:
                self._wait(group, now + TICK_SECONDS)
        return out

    def _is_stale(self, due: float, key: str) -> bool:
        group = self._membership.groups.get(key)
        return group is None or group.due != due

    def _schedule(self, group: Group, now: float) -> None:
        accounts = len(self._membership.accounts[group.key])
        if accounts >= MORE_ACCOUNTS * group.reported_accounts or group.act_count >= MORE_ACTS * group.reported_acts:
            self._wait(group, now + TICK_SECONDS)
        else:
            wait = min(max((now - group.founded) / 4, SHORTEST_WAIT_SECONDS), LONGEST_WAIT_SECONDS)
            self._wait(group, tick_of(max(group.reported + wait, now + SHORTEST_WAIT_SECONDS)))

    def _wait(self, group: Group, due: float) -> None:
        if group.due is None or due < group.due:
            group.due = due
            heapq.heappush(self._due, (due, group.key))
        self._membership.groups.put(group.key, group)

    def _report(self, group: Group, now: float) -> list[CoordinationAlert | Act]:
        membership = self._membership
        accounts, runs = membership.accounts[group.key], membership.runs_of[group.key]
        membership.groups.put(group.key, group)
        if len(accounts) < MIN_ACCOUNTS:
            cleared = self.standing.publish(cleared_alert(group, group.id, membership, None)) if group.id else []
            membership.drop(group)
            return [*cleared]
        if not runs:
            return []
        audience = None
        if not group.pasted:
            audience = audience_of(membership.timelines, self._posts, accounts, latest_runs(group, membership), now)
        group.reported, group.reported_accounts, group.reported_acts = now, len(accounts), group.act_count
        acts: list[Act] = []
        if group.id is None:
            rows = sorted((row for run in runs for row in membership.rows_of(run)), key=lambda row: row.serial)
            if not group.pasted and self._pushes(runs) < self._options.min_pushes:
                shortfall = f"A lead needs {self._options.min_pushes} pushes, and going back to one author counts half."
                return self._hold(group, rows, shortfall, now)
            if audience and not audience.decided:
                shortfall = "They may be following one account or thread, and their delays do not yet show whether."
                return self._hold(group, rows, shortfall, now)
            group.id = self._new_id(accounts)
            acts = [act_record(row, group.id, self._posts) for row in rows]
        elif audience and not audience.decided and group.pattern is not Pattern.AUDIENCE:
            audience = None  # Doubt changes no alert.
        alert = group_alert(group, group.id, membership, self._posts, audience)
        group.pattern = alert.pattern
        self._misses.settle(accounts)
        return [*acts, *self.standing.publish(alert)]

    def _hold(self, group: Group, rows: list[Row], shortfall: str, now: float) -> list[CoordinationAlert | Act]:
        """It is a near miss. Time alone can decide, by showing that nobody comes late, so it is looked at again."""
        accounts = self._membership.accounts[group.key]
        reason = f"{len(accounts):,} accounts acted together in {group.push_count:,} pushes, with {len(rows):,} acts."
        self._misses.offer(accounts, rows, group.evidence, reason, shortfall, is_group=True)
        if now < group.latest + DAY:
            self._wait(group, tick_of(now + max((now - group.latest) / 2, SHORTEST_WAIT_SECONDS)))
        return []

    def _pushes(self, runs: set[Run]) -> float:
        """A slow push on a post can be kept as several runs. Fans would go back to an author too."""
        on_posts = {run.key for run in runs if run.key[0] in ("repost", "reply")}
        sources = [post.source for _, id_ in on_posts if (post := self._posts.get(id_)) and post.source]
        return len(on_posts) + sum(run.key not in on_posts for run in runs) - (len(sources) - len(set(sources))) / 2

    def _new_id(self, accounts: set[str]) -> str:
        """It rests on a member and not on a time, so the same crew gets it again from another stretch of the data."""
        taken = {group.id for group in self._membership.groups.rows.values()}
        first = min(accounts)
        return next(id_ for n in range(len(taken) + 1) if (id_ := stable_id("group", first, n)) not in taken)

    def _merge(self, group: Group, now: float) -> list[CoordinationAlert]:
        membership = self._membership
        for key in list(group.overlaps):
            if (other := membership.groups.get(key)) is None:
                del group.overlaps[key]
            elif _are_one(group, other):
                survivor, absorbed = sorted((group, other), key=lambda g: (g.id is None, g.founded, g.key))
                cleared = []
                if absorbed.id and survivor.id:
                    cleared = self.standing.publish(cleared_alert(absorbed, absorbed.id, membership, survivor.id))
                survivor.overlaps.pop(absorbed.key, None)
                survivor.reported_accounts = 0
                membership.merge(survivor, absorbed, now)
                return cleared
        return []


def _are_one(one: Group, other: Group) -> bool:
    shared = one.overlaps.get(other.key, 0) + other.overlaps.get(one.key, 0)
    # An audience that turns up at a crew's pushes must not be swept into it.
    crews = [group for group in (one, other) if group.pattern is not Pattern.AUDIENCE] or [one, other]
    return shared >= max(2, MODEL.majority * min(group.push_count for group in crews))
