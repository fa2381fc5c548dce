"""How much the first labels of a new event help the quick judge on the rest of that event.

python -m benchmarks.first_labels PHEME [--labels 50]

Each event is left out in turn. The library of the other four then takes that event's earliest threads, or its earliest
alerts, or as many threads drawn at random from the whole event, which is more than a live analyst could do. All are
tested on the threads that remain.
"""

import argparse
import random
from collections import defaultdict
from itertools import compress
from pathlib import Path

from detector.examples import Labelled
from detector.judges.quick.judge import Quick
from detector.stages import Stage
from index.encoder import VECTOR_CACHE, SentenceEncoder
from index.library import Library
from streams.readers.dump import open_dump
from turfwatch.evaluation.metrics import Outcomes, estimate, measure
from turfwatch.evaluation.splits import Split, make_folds
from turfwatch.labelled import labelled_cascades

SHOWN = ("macro_f1", "roc_auc", "calibration_error")


def outcomes(library: Library, test: list[Labelled]) -> Outcomes:
    verdicts = list(Quick(library, n=0).judge([cascade.stages[Stage.CLOSED] for cascade in test]))
    return Outcomes.of([cascade.label for cascade in test], verdicts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pheme", type=Path)
    parser.add_argument("--labels", type=int, default=50)
    args = parser.parse_args()
    with open_dump(args.pheme) as dump:
        folds = make_folds(list(labelled_cascades(dump)), Split.EVENT)
    encoder = SentenceEncoder(cache=VECTOR_CACHE)
    results: dict[str, list[Outcomes]] = defaultdict(list)
    for fold in folds:
        by_time = sorted(fold.test, key=lambda cascade: cascade.stages[Stage.CLOSED].started)
        flagged = outcomes(Library(encoder, fold.train), by_time).flagged
        given = {
            "none": [],
            "earliest": by_time[: args.labels],
            "alerts": list(compress(by_time, flagged))[: args.labels],
            "random": random.Random(0).sample(by_time, args.labels),
        }
        used = {cascade.id for cascades in given.values() for cascade in cascades}
        test = [cascade for cascade in by_time if cascade.id not in used]
        for name, cascades in given.items():
            results[name].append(outcomes(Library(encoder, fold.train + cascades), test))
            figures = measure(results[name][-1])
            print(f"{fold.name:20}{name:10}", *(f"{shown} {figures[shown]:.3f}" for shown in SHOWN), flush=True)
    for name, found in results.items():
        figures, gains = estimate(found), estimate(found, less=results["none"])
        print(f"mean over events, labels added: {name}")
        for shown in SHOWN:
            gain = gains[shown]
            print(
                f"  {shown} {figures[shown].value:.3f}, change {gain.value:+.3f} ({gain.low:+.3f} to {gain.high:+.3f})"
            )


if __name__ == "__main__":
    main()
