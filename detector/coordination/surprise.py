"""The test of one account: do the same others turn up beside it more often than chance allows?

Against chance (see `neighbours`) stands the idea that some partners turn up by arrangement, with some turnout. A
partner's first meeting proves nothing, as somebody had to be there; each later act, met or missed, moves a likelihood
ratio. The ratio is then charged for the choice of partners, turnout and time scale. That makes it an e-value: under
chance it reaches x at most once in x tests.
"""

import math
from itertools import product

import msgspec
import numpy as np
from numpy.typing import NDArray

from detector.coordination.history import History, Signal
from detector.coordination.neighbours import MIN_MEETINGS, MIN_PARTNERS, SCALES, Floats, Neighbours, neighbours_of

# On sources visited once, and on those visited again. A booster is told from a fan by how seldom it misses.
TURNOUTS = np.array([pair for pair in product((0, 0.15, 0.5, 0.9), (0, 0.8)) if any(pair)])
MARGIN = 1.0  # What a partner must add, in nats, to be named.
# By scale. People who follow one story read the same few posts in one sitting, so slow pushes prove less.
FOUNDING_MEETINGS = (3, 3, 3, 4, 4, 5, 5)
JOINING_EVIDENCE = 2.0  # In nats. It counts only if founders of a group name the account in return.


class Meeting(msgspec.Struct, frozen=True, gc=False, array_like=True):
    """An act of the tested account at which partners turned up."""

    time: float
    signal: Signal
    target: str
    cascade: str
    tags: tuple[str, ...]


class Finding(msgspec.Struct, frozen=True):
    time: float  # Of the test.
    account: str
    handle: str | None
    log_chance: float  # Of how often chance would give as much, in all the tests of one horizon.
    partners: dict[str, float]  # The evidence on each, in nats.
    meetings: tuple[Meeting, ...]
    founding: bool  # Whether it is enough to found a group, and not only to join one.


class _Case(msgspec.Struct):
    evidence: float
    scale: int
    columns: NDArray[np.intp]
    weights: Floats
    sustained: bool


def examine(history: History, account: str, now: float, false_alarms: float) -> Finding | None:
    near = neighbours_of(history, account)
    if near is None:
        return None
    cases = [case for scale in range(len(SCALES)) if (case := _best_case(near, scale))]
    if not cases:
        return None
    # Any act may lead to a test, so the acts in the horizon count the tests.
    log_tests = math.log(len(history.acts) * len(SCALES) * len(TURNOUTS))
    founding = [case for case in cases if case.sustained and log_tests - case.evidence <= math.log(false_alarms)]
    case = max(founding or cases, key=lambda case: case.evidence)
    if case.evidence < JOINING_EVIDENCE:
        return None
    partners = [near.others[column] for column in case.columns]
    weights = dict(zip(partners, case.weights.round(1).tolist(), strict=True))
    handle, meetings = near.acts[-1].handle, _meetings(near, case)
    return Finding(now, account, handle, log_tests - case.evidence, weights, meetings, bool(founding))


def _best_case(near: Neighbours, scale: int) -> _Case | None:
    met = near.gaps <= SCALES[scale]
    regulars = np.flatnonzero(met.sum(axis=0) >= MIN_MEETINGS)
    if len(regulars) < MIN_PARTNERS:
        return None
    ratios = _log_ratios(near, scale, met[:, regulars], regulars)
    order = np.argsort(-ratios, axis=1, kind="stable")
    ranked = np.take_along_axis(ratios, order, axis=1)

    # Naming m of the candidates costs log C(candidates, m), and choosing m itself log m(m + 1).
    named = np.arange(1, len(regulars) + 1)
    costs = np.log((near.candidates[scale] - named + 1) / named)
    totals = np.cumsum(ranked - costs, axis=1) - np.log(named * (named + 1))
    totals[(ranked < np.maximum(costs, 0) + MARGIN) | (named < MIN_PARTNERS)] = -np.inf
    turnout, last = np.unravel_index(np.argmax(totals), totals.shape)
    if totals[turnout, last] <= 0:
        return None
    columns = regulars[order[turnout, : last + 1]]
    sustained = int((met[:, columns].sum(axis=0) >= FOUNDING_MEETINGS[scale]).sum()) >= MIN_PARTNERS
    return _Case(float(totals[turnout, last]), scale, columns, ranked[turnout, : last + 1], sustained)


def _log_ratios(near: Neighbours, scale: int, met: NDArray[np.bool_], regulars: NDArray[np.intp]) -> Floats:
    """By turnout and regular. With turnout t and odds p, a meeting has probability t + (1 - t)p."""
    later = np.arange(len(met))[:, None] > met.argmax(axis=0)
    turnouts = TURNOUTS[:, near.loyal.astype(int)]
    ratios = np.log1p(-turnouts) @ (later & ~met)
    rows, columns = np.nonzero(later & met)
    odds = near.odds(scale, rows, regulars[columns])
    for ratio, gains in zip(ratios, np.log1p(turnouts[:, rows] * (1 / odds - 1)), strict=True):
        ratio += np.bincount(columns, gains, len(regulars))
    return ratios


def _meetings(near: Neighbours, case: _Case) -> tuple[Meeting, ...]:
    present = (near.gaps[:, case.columns] <= SCALES[case.scale]).any(axis=1)
    return tuple(
        Meeting(act.time, target.signal, target.name, act.cascade, target.tags)
        for act, met in zip(near.acts, present, strict=True)
        if met
        for target in act.targets
    )
