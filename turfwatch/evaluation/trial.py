"""Runs each method on each fold, and gathers the figures."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import msgspec
import numpy as np

from detector.cascades.stages import Stage
from detector.judges.coverage import WithinCoverage
from detector.records.base import SCHEMA
from detector.records.examples import Encoder, Labelled
from detector.records.verdicts import Label, Verdict
from index.library.library import Library
from turfwatch.evaluation.leaks import Leaks
from turfwatch.evaluation.methods import QUICK, Method
from turfwatch.evaluation.metrics import Figure, Outcomes, calibration_bins, estimate, measure
from turfwatch.evaluation.splits import Fold, Split

FEW_IN_A_FOLD = 20


class Result(msgspec.Struct, frozen=True, kw_only=True):
    """One method at one stage."""

    method: str
    stage: Stage
    cascades: int
    suspects: int
    undecided: int
    llm_calls: int  # Paid for in this run; an answer from the cache is none.
    pooled: bool  # Whether the folds were too small to measure one by one and average.
    figures: dict[str, Figure]
    less_quick: dict[str, Figure]  # These figures less those of `quick` on the same cascades.
    folds: dict[str, dict[str, float]]
    calibration: list[tuple[float, float, int]]
    curve: list[tuple[float, float]]  # (recall, precision), over all folds together.


class Evaluation(msgspec.Struct, frozen=True, kw_only=True):
    schema: int = SCHEMA
    split: Split
    cascades: int
    suspects: int
    warnings: list[str]
    leaks: Leaks
    results: list[Result]
    settings: dict[str, Any]
    versions: dict[str, str]


def run_trial(
    folds: Sequence[Fold],
    methods: Sequence[Method],
    encoder: Encoder,
    stages: Sequence[Stage],
    sample: int | None,
    progress: Callable[[str, int, int | None], None],
) -> tuple[list[Result], list[str]]:
    """The results, and a warning for each method that left cascades undecided or fell back."""
    share = min(1, sample / sum(len(fold.test) for fold in folds)) if sample else 1
    whole = {fold.name: fold.test for fold in folds}
    sampled = {fold.name: _sampled(fold.test, share) for fold in folds}
    tests = {method.name: sampled if method.calls_llm else whole for method in methods}
    verdicts: dict[tuple[str, Stage], dict[str, Verdict]] = defaultdict(dict)
    for fold in folds:
        library = Library(encoder, fold.train)
        for name, _, fit in methods:
            judge = WithinCoverage(fit(library), library)
            total = len(stages) * sum(map(len, tests[name].values()))
            for stage in stages:
                for verdict in judge.judge([cascade.stages[stage] for cascade in tests[name][fold.name]]):
                    # Only the outcome is needed, and examples would be most of the memory.
                    verdicts[name, stage][verdict.cascade] = msgspec.structs.replace(verdict, examples=(), drivers=None)
                    progress(name, sum(len(verdicts[name, s]) for s in stages), total)
    results = [_result(method.name, stage, tests[method.name], verdicts) for stage in stages for method in methods]
    warnings = []
    for method in methods:
        given = [verdict for stage in stages for verdict in verdicts[method.name, stage].values()]
        if lesser := [v for v in given if v.label is Label.UNDECIDED or v.fallback]:
            why = lesser[0].caveat or lesser[0].fallback
            warnings.append(
                f"{method.name}: {len(lesser):,} of {len(given):,} verdicts are undecided or fell back. {why}"
            )
    return results, warnings


def _sampled(test: Sequence[Labelled], share: float) -> list[Labelled]:
    """The same share of each label. A larger sample holds a smaller one, so its cached answers serve again."""
    by_label = ([cascade for cascade in test if cascade.label is label] for label in (Label.SUSPECT, Label.ORGANIC))
    kept = {cascade.id for cascades in by_label for cascade in cascades[: math.ceil(len(cascades) * share)]}
    return [cascade for cascade in test if cascade.id in kept]


def _result(
    method: str, stage: Stage, tests: dict[str, list[Labelled]], verdicts: dict[tuple[str, Stage], dict[str, Verdict]]
) -> Result:
    def outcomes(name: str) -> list[Outcomes]:
        given = verdicts[name, stage]
        return [Outcomes.of([c.label for c in test], [given[c.id] for c in test]) for test in tests.values()]

    ours, quick = outcomes(method), outcomes(QUICK)
    whole = Outcomes.pooled(ours)
    pooled = any(min(fold.suspect.sum(), (~fold.suspect).sum()) < FEW_IN_A_FOLD for fold in ours)
    measured, against = ([whole], [Outcomes.pooled(quick)]) if pooled else (ours, quick)
    given = verdicts[method, stage].values()
    return Result(
        method=method,
        stage=stage,
        cascades=len(whole.scores),
        suspects=int(whole.suspect.sum()),
        undecided=sum(verdict.label is Label.UNDECIDED for verdict in given),
        llm_calls=sum(verdict.usage.calls for verdict in given),
        pooled=pooled,
        figures=estimate(measured),
        less_quick={} if method == QUICK else estimate(measured, less=against),
        folds=dict(zip(tests, map(measure, ours), strict=True)),
        calibration=calibration_bins(whole),
        curve=_curve(whole),
    )


def _curve(outcomes: Outcomes) -> list[tuple[float, float]]:
    suspect, _, scores = outcomes
    if not suspect.any():
        return []
    thresholds = np.unique(np.quantile(scores[suspect], np.linspace(0, 1, 50), method="lower"))[::-1]
    return [(float((scores[suspect] >= cut).mean()), float(suspect[scores >= cut].mean())) for cut in thresholds]
