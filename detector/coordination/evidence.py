"""Does a partner turn up beside an account more often than chance allows?

Two accounts meet when they act on one target within s seconds. With no arrangement, that has the chance

    crowd  = min(acts within s, acts between s and 3s away)
    timing = (crowd + K s / (s + usual gap)) / (crowd + acts further than s away + K)
    p      = max(their overlap * timing,  usual overlap * s / (s + time since they last met),  activity * crowd)

An ordinary crowd thins out slowly, so it shows on the flanks of a window too. A push does not, and so cannot pass for
its own crowd. The second term says that whoever was here just now is still here: within one occasion, only the choice
of targets is evidence. `activity` is the partner's share of all acts in the hours around. On hashtags and deletions
a group has one too, or a large one would be met by everybody. Two deletions share nothing but their time, so there
p is at least the number of the partner's acts that its own pace puts in such a window.

Against chance stands the idea that the partner comes by arrangement to a share t of the account's acts:

    evidence = max over s and t of [sum over meetings of log(t / p + 1 - t) + misses * log(1 - t) - log(candidates)]

The first meeting proves nothing, as somebody had to be there, and the candidates are all who were as near. The result
is in log odds.
"""

import math
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Callable
from functools import cached_property
from itertools import chain, compress
from operator import attrgetter
from typing import NamedTuple

import msgspec

from detector.coordination.actions import domain_of
from detector.coordination.model import MODEL
from detector.coordination.posts import SharedPosts
from detector.coordination.timelines import Row, TargetKey, Timelines, rows_between, time_of

BURST_SECONDS = MODEL.scales[2]  # The narrowest that holds a burst whose times are cut to the minute.
LISTED_PARTNERS = 3
_MARGIN = 1  # A partner is named if it is likelier one than not, by these log odds.
_COMMON = ("tag", "delete")  # Any hour has many of these, and people do not pick them as they pick posts.
_key_of = attrgetter("key")


class Meeting(msgspec.Struct, frozen=True, gc=False):
    place: int  # Of the account's event, among those that are weighed.
    row: Row  # The account's act.
    gap: float  # Seconds.
    other: Row | None = None  # The partner's act. None if the partner is a group.
    members: int = 0  # If it is, the acts of its push,
    activity: float = 0  # and its members' share of all acts.


class Tie(NamedTuple):
    partner: str  # An account, or a group's key.
    evidence: float
    scale: float
    shared: int  # The events whose target the partner acted on at any time.
    met: list[Row]  # The account's acts at which they met.
    strength: float  # The evidence before the cost of naming this partner among the candidates.


def reach_of(key: TargetKey) -> float:
    return MODEL.common_reach_seconds if key[0] in _COMMON else MODEL.scales[-1]


class Trials:
    """One account's latest acts. Each of its events is an occasion to meet a partner, or to miss it."""

    def __init__(self, timelines: Timelines, posts: SharedPosts, rows: list[Row], now: float) -> None:
        self.rows, self._timelines, self._posts, self._now = rows, timelines, posts, now
        events: dict[tuple[str, bool], int] = {}
        self.places = {row: events.setdefault((row.id, row.key[0] == "delete"), len(events)) for row in rows}
        self.events = len(events)
        self._distinct = 1.0  # The share of its neighbours' acts that are by different accounts.
        self._neighbours = 1
        self._timings: dict[float, dict[Row, tuple[float, int]]] = {}
        self._activities: dict[Row, float] = {}
        self._candidates: dict[float, float] = {}

    @cached_property
    def _loyal(self) -> set[Row]:
        """Its acts on an author or a site that it goes back to, where another fan would be too."""
        sources = {row: source for row in self.rows if (source := self._source(row))}
        visits = Counter(sources.values())
        return {row for row, source in sources.items() if visits[source] > 1}

    def _source(self, row: Row) -> str | None:
        signal, target = row.key
        if signal in ("repost", "reply"):
            return post.source if (post := self._posts.get(target)) else None
        return domain_of(target) if signal == "link" else None

    def ties(self, most: int, least: int) -> list[Tie]:
        """To the accounts that turn up beside it most: up to `most` that stand out, and `least` in any case."""
        often = self._regulars() if self.events > 1 else []
        regulars = [name for name, _ in often[:least]] + self._standing_out(often[least:most])
        if least and not regulars and (burst := self.burst()):
            company = self._timelines.by_target[burst[1].key].nearest(burst[1].time, BURST_SECONDS, least)
            regulars = [name for name in dict.fromkeys(company) if name != burst[1].account][:least]
        acts: dict[TargetKey, list[Row]] = {}
        for row in self.rows if regulars else ():
            acts.setdefault(row.key, []).append(row)
        ties, idle = [], 0
        for partner in regulars:
            if tie := self.weigh(partner, self._meetings(partner, acts)):
                ties.append(tie)
            idle += not tie or tie.evidence + math.log(MODEL.partners) < _MARGIN
            if idle == LISTED_PARTNERS:  # Those that turned up less often would add nothing to a circle either.
                break
        return sorted(ties, key=lambda tie: (-tie.evidence, tie.partner))

    def burst(self) -> tuple[float, Row] | None:
        """Its act in the sharpest burst, with the log of the burst's acts over its flanks'. Once proves nothing."""
        crowds = [(*self.crowd(row, BURST_SECONDS), row) for row in self.rows if row.key[0] != "tag"]
        bursts = [(math.log(near / (crowd + 1)), row) for near, crowd, row in crowds if near > MODEL.flank * crowd + 1]
        return max(bursts, key=lambda burst: burst[0], default=None)

    def weigh(self, partner: str, shared: list[Meeting]) -> Tie | None:
        """`shared` has one meeting an event, in time order. None if they never came near."""
        near = [one for one in shared if one.gap <= reach_of(one.row.key)]
        gaps, best = sorted([one.gap for one in near]), None
        for scale in MODEL.scales:
            count = bisect_right(gaps, scale)
            # A window that cuts a push in two has the rest on its flanks, so one wider than the last gap is tried.
            too_wide = scale > MODEL.scales[1] and bisect_right(gaps, scale / MODEL.flank**2) == count
            if not count or too_wide or (count == 1 < len(gaps) and near[0].other):
                continue
            met = near if count == len(near) else [one for one in near if one.gap <= scale]
            apart, prior = len(shared) - count, MODEL.prior_acts
            overlap = (apart + prior * MODEL.overlap) / (self.events - count + prior)
            strength = _log_ratio(self._chances(met, scale, overlap), self.events - met[0].place - count)
            evidence = strength - self._naming_cost(met[0], scale)
            if best is None or evidence > best.evidence:
                best = Tie(partner, evidence, scale, len(shared), [one.row for one in met], strength)
            elif best.evidence > 0:
                break  # Past the scale of an arrangement, a wider one only takes in chance meetings.
        return best

    def crowd(self, row: Row, scale: float) -> tuple[int, int]:
        """The other acts within `scale` of this one, and how many of them its flanks account for."""
        times, time = self._timelines.by_target[row.key].times, row.time
        near = bisect_right(times, time + scale) - bisect_left(times, time - scale) - 1
        wide = MODEL.flank * max(scale, row.precision)
        if not near or time + wide > self._now:  # Until then the later flank is not known.
            return near, near
        return near, min(near, bisect_right(times, time + wide) - bisect_left(times, time - wide) - 1 - near)

    def _chances(self, met: list[Meeting], scale: float, overlap: float) -> list[float]:
        """Of each meeting after the first."""
        timings, activities, timelines = self._timings.setdefault(scale, {}), self._activities, self._timelines
        chances, last, like = [], met[0].row.time, MODEL.overlap * scale
        for meeting in met[1:]:
            row, other = meeting.row, meeting.other
            timing, crowd = timings.get(row) or timings.setdefault(row, self._timing(row, scale))
            if row.key[0] != "tag":
                timing *= max(overlap, MODEL.nearly_all) if row in self._loyal else overlap
            elif other:  # A tag can be used again and again, and each use is a chance to meet.
                timing *= [act.key for act in timelines.around(other)].count(row.key)
            busy = crowd * meeting.activity if row.key[0] in _COMMON else 0.0
            if crowd and other:
                busy = crowd * (activities.get(other) or activities.setdefault(other, timelines.activity(other)))
            if other and row.key[0] == "delete":
                busy = max(busy, (len(timelines.around(other)) - 1) * scale / MODEL.around_seconds)
            chances.append(min(max(timing, like / (scale + row.time - last), busy), 1))
            last = row.time
        return chances

    def _timing(self, row: Row, scale: float) -> tuple[float, int]:
        """With the crowd. A tag is in use for months, so only the hours around count."""
        timeline, around = self._timelines.by_target[row.key], MODEL.around_seconds
        near, crowd = self.crowd(row, scale)
        acts = timeline.count(row.time - around, row.time + around) if row.key[0] == "tag" else len(timeline.times)
        usual = scale / (scale + MODEL.usual_gap_seconds)
        return (crowd + MODEL.prior_acts * usual) / (crowd + acts - 1 - near + MODEL.prior_acts), crowd

    def _naming_cost(self, first: Meeting, scale: float) -> float:
        if first.other is None:  # For a group: the odds of bystanders to members, at the first push that it came to.
            near, crowd = self.crowd(first.row, scale)
            return math.log(max((near + 1 - first.members) / first.members, 1)) if crowd else 0
        if scale not in self._candidates:
            acts = self._total(lambda row: self.crowd(row, scale)[0])
            self._candidates[scale] = math.log(max(acts * self._distinct, 1))
        return self._candidates[scale]

    def _total(self, count: Callable[[Row], int]) -> float:
        """Over its acts, from an even sample if they are many."""
        some = self.rows[:: len(self.rows) // MODEL.neighbours + 1]
        return sum(map(count, some)) * len(self.rows) / len(some)

    def _regulars(self) -> list[tuple[str, int]]:
        """The accounts that turned up beside it more than once, with how often."""
        by_target, by_account = self._timelines.by_target, self._timelines.by_account
        windows = [by_target[row.key].nearest(row.time, reach_of(row.key), MODEL.neighbours) for row in self.rows]
        seen: set[str] = set()
        again: set[str] = set()
        for window in windows:
            again.update(seen.intersection(window))
            seen.update(window)
        again.discard(self.rows[0].account)
        self._distinct = (len(seen) - 1) / max(sum(map(len, windows)) - len(windows), 1)
        counts = Counter(filter(again.__contains__, chain.from_iterable(windows))) if again else Counter()
        # As in a cosine, a busy account must turn up more often.
        often = counts.most_common(MODEL.neighbours)
        often.sort(key=lambda some: (1 - some[1]) ** 2 / len(by_account[some[0]]), reverse=True)
        self._neighbours = len(seen)
        return often

    def _standing_out(self, often: list[tuple[str, int]]) -> list[str]:
        """The others are not worth weighing: by a Poisson bound, their activity alone would bring them as often."""
        if not often:
            return []
        crowd = self._total(lambda row: min(self.crowd(row, reach_of(row.key))[1], 2 * MODEL.neighbours))
        rate, names = (crowd + 1) / len(self._timelines.rows), []
        for name, count in often:
            again, expected = count - 1, rate * len(self._timelines.by_account[name])
            surprise = again * math.log(again / expected) - again + expected if again > expected else -math.inf
            if surprise > math.log(self._neighbours / MODEL.partners):
                names.append(name)
        return names

    def _meetings(self, partner: str, acts: dict[TargetKey, list[Row]]) -> list[Meeting]:
        """For each event, the partner's nearest act on any of its targets. One act of the partner's is one meeting."""
        start, end = self.rows[0].time - MODEL.around_seconds, self.rows[-1].time + MODEL.around_seconds
        theirs: dict[TargetKey, list[Row]] = {}
        during = rows_between(self._timelines.by_account[partner], start, end)
        for other in compress(during, map(acts.__contains__, map(_key_of, during))):
            theirs.setdefault(other.key, []).append(other)
        nearest: dict[int, Meeting] = {}
        for key, others in theirs.items():
            for row in acts[key]:
                other = others[0] if len(others) == 1 else _nearest(others, row.time)
                # Where times are cut to the minute, the same minute is not the same second.
                place, gap = self.places[row], max(abs(row.time - other.time), row.precision / 2, other.precision / 2)
                if place not in nearest or gap < nearest[place].gap:
                    nearest[place] = Meeting(place, row, gap, other)
        once = {meeting.other: meeting for meeting in sorted(nearest.values(), key=lambda one: (-one.gap, -one.place))}
        return sorted(once.values(), key=attrgetter("place"))


def _log_ratio(chances: list[float], misses: int) -> float:
    best = -math.inf
    for turnout in MODEL.turnouts:
        ratio = sum(map(math.log, [turnout / p + 1 - turnout for p in chances])) + misses * math.log(1 - turnout)
        if ratio < best:
            break  # It is concave in the turnout.
        best = ratio
    return best


def _nearest(rows: list[Row], time: float) -> Row:
    place = bisect_left(rows, time, key=time_of)
    return min(rows[max(place - 1, 0) : place + 1], key=lambda row: abs(row.time - time))


def circle_of(ties: list[Tie]) -> tuple[float, list[Tie]]:
    """The strongest of these ties taken together, with their log odds.

    To name m partners among n candidates costs log C(n, m), which is about m log n - log m!. Each tie has paid its
    log n, and the prior on m is 1 / m(m + 1).
    """
    total, best = 0.0, (-math.inf, 0)
    for count, tie in enumerate(ties, 1):
        total += tie.evidence + math.log(count)
        if tie.evidence + math.log(count) > _MARGIN:
            best = max(best, (total - math.log(count * (count + 1)), count))
    return best[0], ties[: best[1]]
