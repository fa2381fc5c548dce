"""Tells an audience, whose members each react to something, from a crew.

An audience has a cue: a post appears, or an account reposts it, or something happens on air, and they follow. People
come at their own pace, so their log delays are widely spread, and some come late. A crew stops short, or
comes in step, or in one order:

    trailing = late acts * log(late_people / late_crew) + others * log((1 - late_people) / (1 - late_crew))
    in step  = df / 2 * (v - 1 - log v), where v < 1 is the variance of the log delays over least_spread squared
    in order = the same sum as `trailing`, over pairs who swap places or keep them from one occasion to the next

All are log odds. A cue makes an audience likelier to begin with, by the model's odds. Where the delays do not yet
decide, the group is neither an audience nor a lead.
"""

import math
from collections import Counter
from itertools import chain, pairwise
from statistics import fmean, median
from typing import NamedTuple

from detector.coordination.membership import Run
from detector.coordination.model import MODEL
from detector.coordination.posts import SharedPosts
from detector.coordination.timelines import Row, Timelines
from detector.durations import DAY

MAX_PUSHES = 64  # The latest are enough to decide.


class Audience(NamedTuple):
    of: str
    occasions: int  # Those that follow the cue.
    out_of: int
    delay: float  # The median, in seconds.
    decided: bool  # If not, they may be an audience or a crew.


class _Occasion(NamedTuple):
    """One time that the group acted, seen on the target that drew most accounts."""

    run: Run
    everyone: list[Row]
    own: list[Row]  # The members' acts, in a push or not, so that the slow ones are seen.


class _Cue(NamedTuple):
    name: str
    time: float


def audience_of(
    timelines: Timelines, posts: SharedPosts, accounts: set[str], runs: list[Run], now: float
) -> Audience | None:
    """None for a crew. `runs` are in time order."""
    occasions = _occasions(timelines, accounts, runs[-MAX_PUSHES:])
    cues = zip(_leader(occasions), _authors(posts, occasions), [_onset(posts, one) for one in occasions], strict=True)
    cued = [(cue, one) for some, one in zip(cues, occasions, strict=True) if (cue := next(filter(None, some), None))]
    if cued and sum(len(one.own) for _, one in cued) >= MODEL.majority * sum(len(one.own) for one in occasions):
        odds = _people_odds(cued, timelines.latest) + math.log(MODEL.odds)
        return None if odds < -math.log(MODEL.odds) else _audience(cued, len(occasions), odds > math.log(MODEL.odds))
    if len(occasions) == 1 and occasions[0].run.key[0] in ("repost", "reply"):
        # A list of posts that the data lacks, in one go. Readers of a thread would keep arriving for hours.
        cued = [(_unseen(occasions[0]), occasions[0])]
        trails = trailing(occasions[0].own, cued[0][0].time, now, least=MODEL.scales[-1])
        if trails is None or trails >= math.log(MODEL.odds):
            return _audience(cued, 1, decided=False)
    return None


def trailing(rows: list[Row], cue: float, now: float, least: float = 0, most: float = math.inf) -> float | None:
    """The log odds that these acts trail off as people's do. None until the late ones have had time to come.

    No delay under `least` is late, and every one over `most` is.
    """
    bound = min(MODEL.late * median(_delays(rows, cue)), most)
    if now - cue < 2 * bound:
        return None
    late = sum(not -row.precision <= row.time - cue <= max(bound, least) for row in rows)
    people, crew = MODEL.late_people, MODEL.late_crew
    return late * math.log(people / crew) + (len(rows) - late) * math.log((1 - people) / (1 - crew))


def _people_odds(cued: list[tuple[_Cue, _Occasion]], now: float) -> float:
    trails = 0.0
    followers: list[tuple[list[Row], list[float]]] = []
    for cue, occasion in cued:
        rows = [row for row in occasion.own if row.time + row.precision >= cue.time and _name(row) != cue.name]
        if len(rows) > 1 and now - rows[0].time >= 2 * MODEL.late * (rows[len(rows) // 2].time - rows[0].time):
            followers.append((rows, _delays(rows, cue.time)))
            odds = trailing(rows, cue.time, now) or 0
            trails += max(odds, 0) if occasion.run.key[0] == "tag" else odds  # A tag's tail was cut by us.
    in_step = _in_step(followers)
    shape = min(trails, -in_step) if in_step >= math.log(MODEL.odds) else trails
    return shape - max(_in_order([rows for rows, _ in followers]), 0)


def _in_step(followers: list[tuple[list[Row], list[float]]]) -> float:
    squares, freedom = 1e-9, sum(len(rows) - 1 for rows, _ in followers)
    for rows, delays in followers:
        mean = fmean(map(math.log, delays))
        for row, delay in zip(rows, delays, strict=True):  # Times that are cut hide a spread of their own.
            squares += (math.log(delay) - mean) ** 2 + (row.precision / 2 / delay) ** 2
    variance = min(squares / max(freedom, 1) / MODEL.least_spread**2, 1)
    return freedom / 2 * (variance - 1 - math.log(variance))


def _in_order(occasions: list[list[Row]]) -> float:
    """As when one hand goes down a list of accounts. Each is compared with the next by name.

    People who read two posts in one visit keep their order too, so no one occasion can decide.
    """
    odds, crew, people = 0.0, 1 - MODEL.late_crew, MODEL.same_order
    for before, after in pairwise({row.account: row.time for row in reversed(rows)} for rows in occasions):
        order = sorted(before.keys() & after.keys())
        signs = [(before[one] - before[other]) * (after[one] - after[other]) for one, other in pairwise(order)]
        ratios = [crew / people if sign > 0 else (1 - crew) / (1 - people) for sign in signs if sign]
        odds += min(sum(map(math.log, ratios)), math.log(MODEL.odds))
    return odds


def _delays(rows: list[Row], cue: float) -> list[float]:
    return [max(row.time - cue, row.precision / 2, 1) for row in rows]


def _audience(cued: list[tuple[_Cue, _Occasion]], out_of: int, decided: bool) -> Audience:
    names = Counter(cue.name for cue, _ in cued)
    delay = median([delay for cue, one in cued for delay in _delays(one.own, cue.time)])
    return Audience(min(names, key=lambda name: (-names[name], name)), len(cued), out_of, delay, decided)


def _occasions(timelines: Timelines, accounts: set[str], runs: list[Run]) -> list[_Occasion]:
    """All that a group does on one post is one observation. So is a list that it works through, account by account."""
    firsts: dict[object, Run] = {}
    for run in runs:
        firsts.setdefault(run.key if run.key[0] in ("repost", "reply") else run, run)
    crowds = {run: _around(timelines, run) for run in firsts.values()}
    # Members were chosen for coming at the same time, so those who chose the same targets at other times count too.
    lists = [{row.account for row in rows} for run, rows in crowds.items() if run.key[0] != "tag"]
    visits = Counter(chain.from_iterable(lists))
    regulars = accounts | {name for name, count in visits.items() if count > max(MODEL.majority * len(lists), 1)}
    occasions: list[_Occasion] = []
    busy_until = -math.inf
    for run, everyone in crowds.items():
        own = [row for row in everyone if row.account in regulars]
        if len({row.account for row in own}) > 1:
            if own[0].time > busy_until:
                occasions.append(_Occasion(run, everyone, own))
            elif len(everyone) > len(occasions[-1].everyone):
                occasions[-1] = _Occasion(run, everyone, own)
            busy_until = max(busy_until, own[len(own) // 2].time)
    return occasions


def _around(timelines: Timelines, run: Run) -> list[Row]:
    timeline = timelines.by_target[run.key]
    if run.key[0] == "tag":  # It is in use all day, so only this burst's tail belongs to it.
        return timeline.between(run.start, run.start + MODEL.flank * (run.end - run.start))
    reach = DAY if run.key[0] in ("repost", "reply") else MODEL.around_seconds
    return timeline.between(run.start - reach, run.end + reach)


def _authors(posts: SharedPosts, occasions: list[_Occasion]) -> list[_Cue | None]:
    """The authors whom they go back to."""
    written = [posts.get(one.run.key[1]) for one in occasions]
    visits = Counter(post.source for post in written if post)
    return [
        _Cue(post.source, post.time or _unseen(one).time) if post and post.source and visits[post.source] > 1 else None
        for post, one in zip(written, occasions, strict=True)
    ]


def _leader(occasions: list[_Occasion]) -> list[_Cue | None]:
    """The account, member or not, that nearly always shares the same thing just ahead of them."""
    ahead = list(map(_ahead, occasions))
    counts = Counter(name for some in ahead for name in some)
    leader = min(counts, key=lambda name: (-counts[name], name), default="")
    leads = counts[leader] >= max(2, MODEL.nearly_all * len(occasions))
    return [_Cue(leader, some[leader]) if leads and leader in some else None for some in ahead]


def _ahead(occasion: _Occasion) -> dict[str, float]:
    run, everyone, own = occasion
    if run.key[0] not in ("repost", "reply", "link"):
        return {}
    # A few may have found it by themselves, and sooner.
    edge, middle = own[int(len(own) * (1 - MODEL.nearly_all))].time, own[len(own) // 2].time
    latest = min(edge, middle - MODEL.reaction_seconds)
    ahead = {_name(row): row.time for row in everyone if edge - MODEL.scales[-1] <= row.time <= latest}
    # On Bluesky a repost says through whose it came, and that one may not be in the data.
    for via in {row.via for row in own if row.via and row.via.startswith("at://")}:
        ahead.setdefault(via.split("/")[2], own[0].time - MODEL.reaction_seconds)
    return ahead


def _onset(posts: SharedPosts, occasion: _Occasion) -> _Cue | None:
    """Something new that they may all have seen: a post, or a moment of a live event."""
    run, everyone, own = occasion
    share = len({row.account for row in own}) / len({row.account for row in everyone})
    if run.key[0] == "tag" and share < MODEL.nearly_all:
        return _Cue(f"#{run.key[1]}", run.start - MODEL.reaction_seconds)
    if run.key[0] not in ("repost", "reply"):
        return None
    if (post := posts.get(run.key[1])) and post.time and post.source:
        return _Cue(post.source, post.time)
    # The post is not in the data, but they began in the first half of a larger crowd.
    return _unseen(occasion) if share < MODEL.majority and own[0].time <= everyone[len(everyone) // 2].time else None


def _unseen(occasion: _Occasion) -> _Cue:
    return _Cue("an account that the data does not name", occasion.everyone[0].time - MODEL.reaction_seconds)


def _name(row: Row) -> str:
    return row.handle.lower() if row.handle else row.account
