"""Who acted near one account's recent acts, how near, and how likely that was anyway.

Chance is generous. At each time scale, another account's odds of landing that close are the larger of what strangers
would do, given how busy the target was then and how active the other is, and what people of like taste would do. On a
source that the account keeps going back to, every other is taken for a loyal fan.
"""

import math
from bisect import bisect_left, bisect_right
from collections import Counter
from itertools import filterfalse
from operator import attrgetter

import msgspec
import numpy as np
from numpy.typing import NDArray

from detector.coordination.history import RECENT_ACTS, Act, History, Signal, Target

SCALES = np.array([3.0, 10, 30, 100, 300, 1_000, 3_600])  # Seconds.
MIN_MEETINGS = 3
MIN_PARTNERS = 2
MAX_NEIGHBOURS = 256  # On each side of an act, so that a viral post costs no more than a busy one.

LIKE_TASTE = 0.3  # The share of one account's targets that another may act on too, with no arrangement.
LOYAL_FAN = 0.7  # The same for the posts of one source. No more than this is ever put down to chance,
WRITING_ALIKE = 0.4  # and no more than this for links, texts and deletions, which take more than a click.
QUICKEST_CROWD_SECONDS = 60  # People spread over at least this long, and over longer as a post ages.
SITTING_SECONDS = 600

Floats = NDArray[np.float64]


class Window(msgspec.Struct, gc=False):
    """The acts on one target around one act of the tested account, its own included."""

    row: int
    target: Target
    start: int
    end: int


class Neighbours(msgspec.Struct):
    acts: list[Act]
    others: list[str]  # Only those who were near often enough to be partners, in order.
    candidates: NDArray[np.intp]  # By scale: how many came that close, of those active enough to be partners.
    gaps: Floats  # Seconds, by act and other; infinite if they were not near.
    loyal: NDArray[np.bool_]  # By act: is its source one that the account went to again?
    activity: Floats  # By other: its share of all acts.
    crowd: Floats  # By scale and act: how many acted that close.
    floor: Floats  # By scale and act: the bounds on the odds of a meeting.
    ceiling: Floats

    def odds(self, scale: int, rows: NDArray[np.intp], columns: NDArray[np.intp]) -> Floats:
        """The chance of each of these meetings, with no arrangement."""
        strangers = self.activity[columns] * self.crowd[scale, rows]
        return np.minimum(np.maximum(strangers, self.floor[scale, rows]), self.ceiling[scale, rows])


def neighbours_of(history: History, account: str) -> Neighbours | None:
    """None if too few others turned up often enough for a test to be worth its cost."""
    acts = sorted(filterfalse(_alone, history.acts_of(account)[-RECENT_ACTS:]), key=attrgetter("time"))
    if len(acts) < MIN_MEETINGS:
        return None
    windows, own = _windows(acts), history.numbers[account]
    seen = np.frombuffer(b"".join([w.target.accounts[w.start : w.end] for w in windows]), np.intc)
    ordered = np.sort(seen)
    often = ordered[MIN_MEETINGS - 1 :]
    regulars = set(often[often == ordered[: len(often)]].tolist()) - {own}
    if len(regulars) < MIN_PARTNERS:
        return None

    sizes = [window.end - window.start for window in windows]
    times = np.frombuffer(b"".join([w.target.times[w.start : w.end] for w in windows]))
    places = np.repeat(np.arange(len(windows)), sizes)
    rows = np.array([window.row for window in windows])[places]
    near = np.abs(times - np.array([act.time for act in acts])[rows])
    # Some archives give times to the minute, and then the same minute is not the same second.
    if all(act.time % 60 == 0 for act in acts) and not (times % 60).any():
        near = np.maximum(near, 30)
    scales = np.searchsorted(SCALES, near).clip(max=len(SCALES) - 1)
    crowds = np.bincount(places * len(SCALES) + scales, minlength=len(windows) * len(SCALES)).reshape(len(windows), -1)

    activity = np.frombuffer(history.activity, np.intc)[seen]
    active = np.flatnonzero((activity >= MIN_MEETINGS) & (seen != own))
    nearest_first = active[np.lexsort((scales[active], seen[active]))]
    first = np.diff(seen[nearest_first], prepend=-1) != 0
    candidates = np.bincount(scales[nearest_first[first]], minlength=len(SCALES)).cumsum()

    numbers = np.array(sorted(regulars))
    columns = np.searchsorted(numbers, seen[active]).clip(max=len(numbers) - 1)
    hit = numbers[columns] == seen[active]
    gaps = np.full((len(acts), len(numbers)), np.inf)
    np.minimum.at(gaps, (rows[active[hit]], columns[hit]), near[active[hit]])
    # By name, since an account's number depends on what was forgotten before it came.
    names = [history.names[number] for number in numbers.tolist()]
    order = sorted(range(len(names)), key=names.__getitem__)
    shares = (np.frombuffer(history.activity, np.intc)[numbers[order]] - 1) / len(history.acts)
    loyal, crowd, floor, ceiling = _bounds(acts, windows, np.maximum(crowds.cumsum(axis=1) - 1, 1))
    return Neighbours(acts, sorted(names), candidates, gaps[:, order], loyal, shares, crowd, floor, ceiling)


def _alone(act: Act) -> bool:
    """A post in the account's own words was no occasion to meet, so its partners did not miss it."""
    return act.targets[0].signal is Signal.TEXT and len(act.targets) == len(act.targets[0].times) == 1


def _windows(acts: list[Act]) -> list[Window]:
    """Where the account used one link or text twice, the two windows meet half way, so that no act is in both."""
    uses: dict[Target, list[int]] = {}
    for row, act in enumerate(acts):
        for target in act.targets:
            uses.setdefault(target, []).append(row)
    windows, widest = [], float(SCALES[-1])
    for target, rows in uses.items():
        times, taken = target.times, 0
        for row, following in zip(rows, [*rows[1:], None], strict=True):
            time = acts[row].time
            reach = widest if following is None else min(widest, (acts[following].time - time) / 2)
            middle = (bisect_left(times, time) + bisect_right(times, time)) // 2
            start = max(bisect_left(times, time - widest), middle - MAX_NEIGHBOURS, taken)
            taken = min(bisect_right(times, time + reach), middle + MAX_NEIGHBOURS)
            windows.append(Window(row, target, start, max(start, taken)))
    return windows


def _source(target: Target) -> object:
    """What one can be a fan of: a post's author, or else the thing itself, such as a daily greeting."""
    return target.source or target


def _bounds(acts: list[Act], windows: list[Window], crowds: Floats) -> tuple[NDArray[np.bool_], Floats, Floats, Floats]:
    visits = Counter(_source(window.target) for window in windows)
    facts = []
    for window in windows:
        target, time = window.target, acts[window.row].time
        pause = time - acts[window.row - 1].time if window.row else math.inf
        # Whoever was here a moment ago is still here, however old the post.
        spread = QUICKEST_CROWD_SECONDS + min(max(time - target.born, 0), pause, SCALES[-1])
        most = LOYAL_FAN if target.signal in (Signal.REPOST, Signal.REPLY) else WRITING_ALIKE
        facts.append(
            (spread, most, max(len(target.times) - 1, 1), visits[_source(target)] > 1, pause < SITTING_SECONDS)
        )
    spreads, mosts, sizes, loyal, sitting = np.array(facts).T[:, :, None]
    quickest = -np.expm1(-2 * SCALES / spreads)
    ceilings = mosts * quickest
    alike = LIKE_TASTE * np.where(sitting, quickest, np.minimum(crowds / sizes, quickest))
    floors = np.where(loyal, ceilings, alike)

    # An act with several targets is charged the odds of the likeliest.
    by_window = np.stack([np.broadcast_to(loyal, crowds.shape), crowds, floors, ceilings], axis=1)
    by_act = np.zeros((len(acts), *by_window.shape[1:]))
    np.maximum.at(by_act, [window.row for window in windows], by_window)
    return by_act[:, 0, 0] > 0, by_act[:, 1].T, by_act[:, 2].T, by_act[:, 3].T
