"""The groups, their members and their pushes. All that changes them is here.

An account is in one group at most. A push is a run of members' acts on one target, and an event is evidence once.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import groupby

import msgspec

from detector.coordination.evidence import reach_of
from detector.coordination.model import MODEL
from detector.coordination.timelines import Row, TargetKey, Timelines
from detector.flow.table import Table
from detector.flow.tables import Tables
from detector.records.alerts import Pattern
from detector.records.base import stable_id

MIN_ACCOUNTS = 3
MAX_OVERLAPS = 32
# An event with several targets is evidence on the one that says most.
SIGNAL_ORDER = {signal: n for n, signal in enumerate(("text", "link", "media", "repost", "reply", "tag", "delete"))}


class Group(msgspec.Struct, kw_only=True):
    key: str
    id: str | None = None  # Given with its first alert, when most members are known.
    founded: float
    since: float  # Its first act.
    latest: float = 0.0
    gap: float  # The longest pause within one of its pushes, in seconds.
    evidence: float = 0.0  # The log odds on which it was founded.
    pasted: bool = False  # It met a rule of `pastes`, for which one push is enough.
    launched: str | None = None  # The hashtag that it launched.
    pattern: Pattern = Pattern.UNKNOWN
    push_count: int = 0
    act_count: int = 0
    overlaps: dict[str, int] = {}  # By group: the pushes that they made at the same time on the same target.
    due: float | None = None  # When its alert is next looked at.
    reported: float = 0.0  # When its last alert was written, and its counts then.
    reported_accounts: int = 0
    reported_acts: int = 0

    @property
    def is_lead(self) -> bool:
        return self.id is not None and self.pattern is not Pattern.AUDIENCE


class Member(msgspec.Struct, gc=False, array_like=True):
    group: str
    joined: float


class Run(msgspec.Struct, gc=False, eq=False, array_like=True):
    """A push, as it is kept. Its acts are the rows that name it."""

    id: str
    group: str
    key: TargetKey
    start: float
    end: float
    count: int


class Membership:
    def __init__(self, tables: Tables, timelines: Timelines) -> None:
        self.timelines = timelines
        # These tables shrink with the history, which has the cap.
        self.groups: Table[Group] = Table(tables, "groups", Group)
        self.members: Table[Member] = Table(tables, "members", Member)
        self.runs: Table[Run] = Table(tables, "pushes", Run)
        self.accounts: dict[str, set[str]] = {}  # By group.
        self.runs_of: dict[str, set[Run]] = {}  # By group.
        self.runs_on: dict[TargetKey, list[Run]] = {}
        self._activity: Counter[str] = Counter()  # By group: its members' acts in the history.
        # What the present tick has done, for its caller to act on and clear.
        self.unplaced: dict[str, list[Row]] = {}  # By group: acts that may belong to a push.
        self.placed: list[Row] = []
        self.widened: dict[Run, tuple[float, float] | None] = {}  # With the span that each had before.
        self.changed: set[str] = set()

    def reindex(self) -> None:
        self.accounts = {key: set() for key in self.groups.rows}
        self.runs_of = {key: set() for key in self.groups.rows}
        for account, member in self.members.rows.items():
            self.accounts[member.group].add(account)
            self._activity[member.group] += len(self.timelines.by_account.get(account, ()))
        for run in self.runs.rows.values():
            self.runs_of[run.group].add(run)
            self.runs_on.setdefault(run.key, []).append(run)
        for runs in self.runs_on.values():
            runs.sort(key=_run_order)

    def group_of(self, member: str) -> Group:
        return self.groups.rows[self.members.rows[member].group]

    def activity(self, group: str) -> float:
        """Its members' share of all the acts that are remembered."""
        return self._activity[group] / len(self.timelines.rows)

    def is_free(self, account: str) -> bool:
        """To be a fan is no bar to joining a crew."""
        return account not in self.members or self.group_of(account).pattern is Pattern.AUDIENCE

    def found(self, group: Group) -> None:
        self.groups.put(group.key, group)
        self.accounts[group.key], self.runs_of[group.key] = set(), set()

    def join(self, group: Group, account: str, now: float) -> None:
        own = self.timelines.by_account.get(account, [])
        if member := self.members.get(account):
            if member.group == group.key:
                return
            self.accounts[member.group].remove(account)
            self._activity[member.group] -= len(own)
            self.changed.add(member.group)
        self.members.put(account, Member(group.key, now))
        self.accounts[group.key].add(account)
        self._activity[group.key] += len(own)
        self.unplaced.setdefault(group.key, []).extend(own)
        self.changed.add(group.key)

    def note(self, row: Row, member: Member) -> None:
        self._activity[member.group] += 1
        self.unplaced.setdefault(member.group, []).append(row)

    def place_all(self) -> None:
        unplaced, self.unplaced = self.unplaced, {}
        for key in sorted(unplaced):
            self.place(self.groups.rows[key], unplaced[key])

    def place(self, group: Group, rows: Iterable[Row], proven: bool = False, gap: float | None = None) -> None:
        """Put these acts, and members' acts near them, in pushes. `proven` acts were the grounds for the group."""
        accounts, widest = self.accounts[group.key], gap or group.gap
        ordered = sorted(rows, key=lambda row: (SIGNAL_ORDER[row.key[0]], row.key[1], row.time, row.serial))
        for key, some in groupby(ordered, lambda row: row.key):
            timeline, gap = self.timelines.by_target[key], min(widest, reach_of(key))
            for chain in _chains([row for row in some if row.push is None], 2 * MODEL.flank * gap):
                # Acts within a push change nothing for those around them. So a botnet is not read again for each bot.
                spans = [(run.start, run.end) for run in self.runs_on.get(key, ()) if run.group == group.key]
                first, last, flank = chain[0].time, chain[-1].time, MODEL.flank * gap
                within = any(start <= first and last <= end for start, end in spans)
                near = chain if within else timeline.between(first - flank, last + flank)
                loose = [row for row in near if row.push is None and row.account in accounts and self._is_new(row)]
                if key in self.runs_on:
                    loose = [row for row in loose if not self._extends(group, row, gap)]
                if len(loose) > 1:
                    for run in _chains(loose, gap, _longest(gap)):
                        self._start(group, run, gap, proven)

    def runs_near(self, row: Row, gaps: float = 1) -> Iterator[Run]:
        """The pushes that this act is no more than so many of their gaps away from."""
        for run in self.runs_on.get(row.key, ()):
            away = max(run.start - row.time, row.time - run.end)
            if away <= reach_of(row.key) and away <= gaps * self.groups.rows[run.group].gap:
                yield run

    def rows_of(self, run: Run) -> list[Row]:
        timeline = self.timelines.by_target.get(run.key)
        return [row for row in timeline.between(run.start, run.end) if row.push == run.id] if timeline else []

    def merge(self, survivor: Group, other: Group, now: float) -> None:
        """The other's acts are placed afresh, in the survivor's pushes."""
        rows = self.release(other)
        survivor.gap, survivor.evidence = max(survivor.gap, other.gap), max(survivor.evidence, other.evidence)
        survivor.pasted, survivor.launched = survivor.pasted or other.pasted, survivor.launched or other.launched
        for account in sorted(self.accounts[other.key]):
            self.join(survivor, account, now)
        self.drop(other)
        self.place(survivor, rows, proven=True)
        self.place(survivor, self.unplaced.pop(survivor.key, []))

    def release(self, group: Group) -> list[Row]:
        """Undo its pushes, and give their acts."""
        rows = [row for run in self.runs_of[group.key] for row in self.rows_of(run)]
        for row in rows:
            self.timelines.set_push(row, None)
        for run in self.runs_of[group.key].copy():
            self._drop_run(run)
        return rows

    def drop(self, group: Group) -> None:
        self.release(group)
        for account in sorted(self.accounts[group.key]):
            self.members.pop(account)
        self.groups.pop(group.key)
        del self.accounts[group.key], self.runs_of[group.key], self._activity[group.key]
        self.unplaced.pop(group.key, None)
        self.changed.discard(group.key)

    def forget(self, gone: list[Row], oldest: float) -> None:
        """These acts have left the history. A member goes with its last act, and a group with its last member."""
        for row in gone:
            if member := self.members.get(row.account):
                self._activity[member.group] -= 1
        for id_ in {row.push for row in gone if row.push}:
            if (run := self.runs.get(id_)) and not self.rows_of(run):
                self._drop_run(run)
        idle = {row.account for row in gone}
        for account, member in self.members.rows.items():  # The oldest first. Adopted ones may never have acted.
            if member.joined >= oldest:
                break
            idle.add(account)
        for account in sorted(idle):
            if account not in self.timelines.by_account and (member := self.members.pop(account)):
                self.accounts[member.group].remove(account)
                if not self.accounts[member.group]:
                    self.drop(self.groups.rows[member.group])

    def _is_new(self, row: Row) -> bool:
        """Whether its event is not yet evidence under another of its targets."""
        if row.key[0] == "delete" or (row.cascade is None and row.key[0] == "repost" and not row.tags):
            return True
        return not any(twin.push and twin.key[0] != "delete" for twin in self.timelines.twins([row]))

    def _extends(self, group: Group, row: Row, gap: float) -> bool:
        for run in self.runs_on[row.key]:
            if run.group != group.key or not run.start - gap <= row.time <= run.end + gap:
                continue
            if max(run.end, row.time) - min(run.start, row.time) <= max(_longest(gap), run.end - run.start):
                if not run.start <= row.time <= run.end:
                    self.widened.setdefault(run, (run.start, run.end))
                    run.start, run.end = min(run.start, row.time), max(run.end, row.time)
                self._add(group, run, [row])
                return True
        return False

    def _start(self, group: Group, rows: list[Row], gap: float, proven: bool) -> None:
        count = len({row.account for row in rows})
        if count < 2:
            return
        key, start, end = rows[0].key, rows[0].time, rows[-1].time
        if not proven:
            # Members of a large group meet by chance in any crowd, so a push must have well more than their share.
            timeline, reach = self.timelines.by_target[key], max(gap, end - start)
            flanks = timeline.count(start - reach, end + reach) - timeline.count(start, end)
            if count < 2 + int(MODEL.flank * flanks * self.activity(group.key)):
                return
        run = Run(stable_id("push", group.key, key, rows[0].id), group.key, key, start, end, 0)
        for other in sorted({near.group for row in (rows[0], rows[-1]) for near in self.runs_near(row)} - {group.key}):
            if other in group.overlaps or len(group.overlaps) < MAX_OVERLAPS:
                group.overlaps[other] = group.overlaps.get(other, 0) + 1
        self.runs_of[group.key].add(run)
        self.runs_on.setdefault(key, []).append(run)
        self.runs_on[key].sort(key=_run_order)
        self.widened[run] = None
        group.push_count += 1
        self._add(group, run, rows)

    def _add(self, group: Group, run: Run, rows: list[Row]) -> None:
        for row in rows:
            self.timelines.set_push(row, run.id)
        run.count += len(rows)
        group.act_count += len(rows)
        group.since, group.latest = min(group.since, run.start), max(group.latest, run.end)
        self.runs.put(run.id, run)
        self.placed += rows
        self.changed.add(group.key)

    def _drop_run(self, run: Run) -> None:
        self.runs.pop(run.id)
        self.runs_of[run.group].remove(run)
        self.runs_on[run.key].remove(run)
        if not self.runs_on[run.key]:
            del self.runs_on[run.key]
        self.widened.pop(run, None)


def gap_of(group: Group, key: TargetKey) -> float:
    return min(group.gap, reach_of(key))


def _run_order(run: Run) -> str:
    return run.id


def _longest(gap: float) -> float:
    return max(MODEL.flank * gap, MODEL.occasion_seconds)


def _chains(rows: list[Row], gap: float, longest: float = float("inf")) -> list[list[Row]]:
    chains: list[list[Row]] = []
    for row in rows:
        if chains and row.time - chains[-1][-1].time <= gap and row.time - chains[-1][0].time <= longest:
            chains[-1].append(row)
        else:
            chains.append([row])
    return chains
