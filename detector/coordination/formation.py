"""Acts on the evidence and the rules: it founds groups, and brings accounts into them.

A circle founds a group if its log odds reach log(scales * accounts weighed in a week / false alarms). Other accounts
then join by the same evidence, with the group's pushes as the one partner, at the model's odds. So a botnet costs one
founding and one cheap test an account.
"""

import math
from collections import Counter
from statistics import median_high

from detector.coordination import pastes
from detector.coordination.evidence import LISTED_PARTNERS, Meeting, Tie, Trials, circle_of
from detector.coordination.membership import MIN_ACCOUNTS, Group, Membership, gap_of
from detector.coordination.model import MODEL
from detector.coordination.options import CoordinationOptions
from detector.coordination.patterns import duration
from detector.coordination.posts import SharedPosts
from detector.coordination.rankings import NearMisses, circle_reason, partners_record
from detector.coordination.schedule import LATE_SECONDS, SOON_SECONDS, Check, Schedule
from detector.coordination.timelines import Row
from detector.durations import DAY, HOUR
from detector.flow.table import Table
from detector.flow.tables import Tables
from detector.records.alerts import Partners, Pattern
from detector.records.base import stable_id

MAX_TICK_WORK = 60_000  # In acts looked at. Further checks wait for the next tick, so that no call runs long.
CHECK_WORK = 25  # What a check costs beside its acts.
WEEK_HOURS = 168


class Forming:
    def __init__(
        self,
        tables: Tables,
        membership: Membership,
        posts: SharedPosts,
        schedule: Schedule,
        misses: NearMisses,
        options: CoordinationOptions,
    ) -> None:
        self._membership, self._schedule, self._misses, self._options = membership, schedule, misses, options
        self._timelines, self._posts = membership.timelines, posts
        self.texts: Table[float] = Table(tables, "pasted", float)  # Texts that many pasted, and when to look at each.

    def check_tag(self, tag: str, end: float, now: float) -> None:
        if rows := pastes.launched(self._timelines, tag, end):
            self._enrol(rows, now, tag if pastes.is_new(self._timelines, tag, rows[0].time) else None)

    def note_text(self, text: str, time: float) -> None:
        if text not in self.texts:
            self.texts.put(text, time + SOON_SECONDS)

    def check_texts(self, now: float, ended: bool = False) -> None:
        """Only later acts show that a text has stopped, and that the data has not merely ended."""
        latest = self._timelines.latest
        for text in sorted(text for text, due in self.texts.rows.items() if due <= latest or ended):
            self.texts.pop(text)
            timeline = self._timelines.by_target.get(("text", text))
            rows, odds = pastes.pasted_by_many(timeline, latest) if timeline else ([], 0)
            if odds is None:
                self.texts.put(text, latest + SOON_SECONDS)
            if odds is not None and odds >= math.log(MODEL.odds):
                self._enrol(rows, now, None)
            elif len(free := set(filter(self._membership.is_free, (row.account for row in rows)))) >= MIN_ACCOUNTS:
                reason = f"{len(free):,} accounts posted one text within {duration(rows[-1].time - rows[0].time)}."
                shortfall = "It has not been seen to stop short, so it may be a chain message or a shared headline."
                self._misses.offer(free, rows, math.log(len(free)), reason, shortfall, is_group=True)

    def place(self, now: float) -> None:
        """Place members' acts, and have the others who were at those pushes tested."""
        membership, by_account = self._membership, self._timelines.by_account
        if not membership.unplaced and not membership.widened:
            return
        membership.place_all()
        widened, membership.widened = membership.widened, {}
        for run, before in widened.items():
            timeline = self._timelines.by_target[run.key]
            group = membership.groups.rows[run.group]
            gap = gap_of(group, run.key)
            if before is None:
                rows = timeline.between(run.start - gap, run.end + gap)
            else:
                rows = timeline.between(run.start - gap, before[0] - gap) + timeline.between(before[1], run.end + gap)
            for account in {row.account for row in rows}.difference(membership.accounts[run.group]):
                if len(by_account[account]) > 1 and membership.is_free(account):
                    self._schedule.add(Check.JOIN, account, run.end + SOON_SECONDS)
                if account not in membership.members and group.pattern is not Pattern.AUDIENCE:
                    self._schedule.add(Check.RANK, account, run.end + DAY)

    def check_accounts(self, now: float) -> list[Partners]:
        records, work = [], 0
        for check, account in self._schedule.take(now):
            rows = self._timelines.by_account.get(account, [])[-MODEL.history :]
            # Tags are so common that they would drown the other acts, and so they are weighed apart.
            tags = [row for row in rows if row.key[0] == "tag"]
            parts = [[row for row in rows if row.key[0] != "tag"], tags[-MODEL.neighbours :]] if tags else [rows]
            found = [record for part in parts if part and (record := self._check(check, part, now))]
            if found and check == Check.RANK:
                records.append(max(found, key=lambda record: record.margin))
            elif found and now < rows[-1].time + LATE_SECONDS:
                self._schedule.add(Check.TEST, account, rows[-1].time + LATE_SECONDS)
            if (work := work + CHECK_WORK + len(rows)) > MAX_TICK_WORK:
                break
        return records

    def _check(self, check: int, rows: list[Row], now: float) -> Partners | None:
        """None if it has neither partners nor a group near it."""
        membership, account = self._membership, rows[0].account
        nearest = self._join(rows, now) if membership.runs_on and membership.is_free(account) else None
        is_member = account in membership.members
        if check == Check.JOIN or (is_member and check == Check.TEST):
            return None
        # A member's partners decide nothing, so fewer of its acts are weighed.
        trials = Trials(self._timelines, self._posts, rows[-2 * MODEL.neighbours :] if is_member else rows, now)
        ties = trials.ties(0 if is_member else MODEL.partners, least=LISTED_PARTNERS if check == Check.RANK else 0)
        if not is_member and (recurring := [tie for tie in ties if len(tie.met) > 1]):
            self._found(trials, recurring, now)
        margins = [ties[0].evidence - self._bar()] if ties else []
        if account in membership.members:
            nearest = membership.group_of(account), max(ties[0].evidence if ties else 0, math.log(MODEL.odds))
        group = None
        if nearest and nearest[0].pattern is not Pattern.AUDIENCE and nearest[1] >= math.log(MODEL.majority):
            group = nearest[0].id
            margins.append(nearest[1] - math.log(MODEL.odds))
        elif ties and check == Check.RANK and (burst := trials.burst()):
            margins.append(burst[0] - self._bar())
        return partners_record(self._timelines, trials, ties, group, max(margins)) if margins else None

    def _join(self, rows: list[Row], now: float) -> tuple[Group, float] | None:
        """Gives the group that it is likeliest to belong to, with the log odds, and joins it if they decide.

        The pushes of all leads are one partner, since one operator's accounts are often split among groups.
        """
        membership, groups, account = self._membership, self._membership.groups.rows, rows[0].account
        rows = [row for row in rows if row.push is None]  # A fan's acts as a fan are explained already.
        near = [
            (row, run)
            for row in rows
            if row.key in membership.runs_on
            for run in membership.runs_near(row, MODEL.flank)
            if account not in membership.accounts[run.group]
        ]
        if not near:
            return None
        trials = Trials(self._timelines, self._posts, rows, now)
        meetings: dict[str, dict[int, Meeting]] = {}
        for row, run in near:
            inside = min((run.end - run.start) / 2, gap_of(groups[run.group], row.key))
            gap = max(inside + max(run.start - row.time, row.time - run.end, 0), row.precision / 2)
            some, place = meetings.setdefault("" if groups[run.group].is_lead else run.group, {}), trials.places[row]
            if place not in some or gap < some[place].gap:
                some[place] = Meeting(place, row, gap, members=run.count, activity=membership.activity(run.group))
        ties = [trials.weigh(key, [some[place] for place in sorted(some)]) for key, some in meetings.items()]
        if not (best := max(filter(None, ties), key=lambda tie: (tie.evidence, tie.partner), default=None)):
            return None
        leads = Counter(run.group for row, run in near if groups[run.group].is_lead and row in best.met)
        group = groups[best.partner or leads.most_common(1)[0][0]]
        if best.evidence >= math.log(MODEL.odds):
            membership.join(group, account, now)
            membership.place(group, self._timelines.twins(best.met), gap=max(group.gap, best.scale))
        return group, best.evidence

    def _found(self, trials: Trials, ties: list[Tie], now: float) -> None:
        membership, account = self._membership, trials.rows[0].account
        bar = self._bar()
        taken = next((tie for tie in ties if tie.partner in membership.members), None)
        # A stray member is a lesser error than a false group.
        if taken and taken.evidence >= bar - math.log(MODEL.odds):
            self._bring(membership.group_of(taken.partner), account, [taken], now)
            return
        odds, circle = circle_of([tie for tie in ties if tie.partner not in membership.members])
        accounts = [account, *(tie.partner for tie in circle)]
        # Partners may all come for one reason, so the meetings with one of them must be evidence by themselves.
        proven = odds >= bar and max(tie.strength for tie in circle) >= math.log(MODEL.odds)
        if proven and len(accounts) >= MIN_ACCOUNTS:
            scale = median_high(tie.scale for tie in circle)
            self._bring(self._new_group(account, now, scale, odds), account, circle, now)
        elif circle and max(odds, circle[0].evidence) > 0:
            shortfall = "Two accounts are not a group." if proven else "Shared interests and chance could explain it."
            rows, evidence = [row for tie in circle for row in tie.met], circle[0].evidence + math.log(len(circle))
            self._misses.offer(accounts, rows, evidence, circle_reason(trials, circle), shortfall)

    def _bring(self, group: Group, account: str, ties: list[Tie], now: float) -> None:
        for member in (account, *(tie.partner for tie in ties)):
            self._membership.join(group, member, now)
        rows = self._timelines.twins(row for tie in ties for row in tie.met)
        self._membership.place(group, rows, proven=True, gap=max(group.gap, *(tie.scale for tie in ties)))
        self.place(now)

    def _enrol(self, rows: list[Row], now: float, launched: str | None) -> None:
        """Those who pasted go to the group that a good part of them is in, or else found one."""
        membership, enough = self._membership, MODEL.majority * MODEL.many_accounts
        accounts = dict.fromkeys(row.account for row in rows)
        free = [account for account in accounts if membership.is_free(account)]
        taken = Counter(membership.group_of(a).key for a in accounts if not membership.is_free(a))
        if taken and (largest := taken.most_common(1)[0])[1] >= enough:
            group = membership.groups.rows[largest[0]]
        elif len(free) >= enough:
            group = self._new_group(free[0], now, MODEL.occasion_seconds, math.log(len(free)))
        else:
            return
        for account in free:
            membership.join(group, account, now)
        group.pasted, group.launched = True, group.launched or launched
        membership.place(group, rows, proven=True, gap=HOUR)
        membership.changed.add(group.key)

    def _bar(self) -> float:
        """Evidence adds up over an account's acts, so to weigh it again is not another test."""
        timelines = self._timelines
        accounts, weeks = len(timelines.by_account), max(len(timelines.by_hour) / WEEK_HOURS, 1)
        tested = max(min(accounts, (len(timelines.rows) - accounts) / weeks), 1)
        return math.log(tested * len(MODEL.scales) / self._options.false_alarms)

    def _new_group(self, account: str, now: float, gap: float, evidence: float) -> Group:
        key = stable_id("found", account, now, len(self._membership.members))
        group = Group(key=key, founded=now, since=now, gap=gap, evidence=evidence)
        self._membership.found(group)
        return group
