"""Fits and measures the matching of fact checks, on the tweets and Snopes checks of CheckThat! 2022 task 2A.

python -m benchmarks.claims_checks DATA_FOLDER STORE [--write] [--split dev|dev-test] [--speed]

STORE is a folder to which the checks are added. The weights are fitted on the `train` tweets and on headlines.
"""

import argparse
import random
import time
from datetime import date
from importlib.resources import files
from pathlib import Path

import msgspec
import numpy as np
from scipy.optimize import minimize

from benchmarks.claims_data import cached_encoders, rows
from detector.claims.records import Match
from detector.claims.spaces import Space
from detector.claims.words import statement
from detector.records.base import utc
from detector.records.examples import Encoder
from index.encoder import ENGLISH_ENCODER, SentenceEncoder
from index.factchecks.ranker import Candidates, Ranker, Signals, Weights, WeightsFile, shipped_weights
from index.factchecks.search import ACROSS, CheckSearch, is_about
from index.factchecks.store import Check
from streams.readers.options import ReadOptions
from turfwatch.assembly.factchecks import Wanted, add_checks, signed_time

CREDIT = "Fitted on CLEF CheckThat! 2022 task 2A (Nakov et al.; checks by Snopes), by benchmarks/claims_checks.py."
WRONG_SHOWN = 0.065  # The threshold is where this share of training tweets get a check once the right one is removed.
WITHOUT_WORDS = {"cosine", "recency", "one"}
HEADLINES, HEADLINE_CHECKS = 600, 4000
LARGE_STORE = 100_000


class Trial:
    """Each tweet's candidates, with its right check in the store and without."""

    def __init__(self, ranker: Ranker, tweets: list[dict[str, str]], vectors: np.ndarray, dated: bool) -> None:
        places = {check.url: place for place, check in enumerate(ranker.checks)}
        self.ranker, self.right = ranker, [places[tweet["url"]] for tweet in tweets]
        self.tweets = tweets
        self.present: list[Candidates] = []
        self.removed: list[Candidates] = []
        for tweet, vector, right in zip(tweets, vectors, self.right, strict=True):
            seconds = signed_time(tweet["text"]) if dated else None
            asked = statement(tweet["text"]), vector, utc(seconds).date() if seconds else None
            self.present.append(ranker.candidates(*asked))
            self.removed.append(ranker.candidates(*asked, without=right))

    def chances(self, found: Candidates, weights: np.ndarray) -> np.ndarray:
        return self.ranker.probabilities(found.places, found.signals @ weights)

    def report(self, name: str, model: Weights) -> None:
        weights = np.array([model.signals[signal] for signal in Signals._fields])
        precisions, shown = [], []
        for found, right in zip(self.present, self.right, strict=True):
            chances = self.chances(found, weights)
            best = [found.places[rank] for rank in np.argsort(-chances, kind="stable")[:5]]
            precisions.append(1 / (1 + best.index(right)) if right in best else 0)
            shown.append(best[0] == right and chances.max() >= model.shown_from)
        wrong = [self.chances(found, weights).max() >= model.shown_from for found in self.removed]
        print(
            f"{name}: MAP@5 {np.mean(precisions):.3f}; the right check is first and shown for {np.mean(shown):.1%}; "
            f"with it removed, a wrong one is shown for {np.mean(wrong):.1%}"
        )

    def report_claims(self, name: str, model: Weights, space: Space) -> None:
        """The same, had each tweet been a claim's title."""
        weights = np.array([model.signals[signal] for signal in Signals._fields])

        def shown(found: Candidates, tweet: dict[str, str]) -> int | None:
            chances = self.chances(found, weights)
            check = self.ranker.checks[place := found.places[chances.argmax()]]
            match = Match(url=check.url, claim=check.claim, score=chances.max(), shown=True, date=check.date)
            said, time = statement(tweet["text"]), signed_time(tweet["text"])
            return place if match.score >= model.shown_from and is_about(match, said, space, time) else None

        right = np.mean(np.equal(list(map(shown, self.present, self.tweets)), self.right))
        wrong = np.mean([place is not None for place in map(shown, self.removed, self.tweets)])
        print(f"{name}, as claims: the right check is shown for {right:.1%}, and in its place another for {wrong:.1%}")


def fit(trials: list[Trial], used: set[str]) -> Weights:
    """Maximum likelihood, with a little ridge. The threshold is set on the first trial, the dated tweets."""
    mask = np.array([name in used for name in Signals._fields])
    asked = [(found, right) for t in trials for found, right in zip(t.present + t.removed, t.right * 2, strict=True)]
    signals = np.array([found.signals for found, _ in asked]) * mask
    truth = np.array([np.equal(found.places, right) for found, right in asked])

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        scores = signals @ weights
        odds = np.exp(scores)
        total = 1 + odds.sum(axis=1)
        slope = np.einsum("tc,tcs->s", odds / total[:, None] - truth, signals)
        return np.log(total).sum() - scores[truth].sum() + 0.05 * weights @ weights, slope + 0.1 * weights

    weights = minimize(loss, np.zeros(len(mask)), jac=True, method="L-BFGS-B").x.round(3)
    wrong = [trials[0].chances(found, weights).max() for found in trials[0].removed]
    shown_from = round(float(np.quantile(wrong, 1 - WRONG_SHOWN)), 3)
    return Weights(dict(zip(Signals._fields, weights.tolist(), strict=True)), shown_from)


def headlines(checks: list[Check], encoder: Encoder) -> Trial:
    """The tweets are long, and short texts look alike more easily. So headlines are matched with their claims too."""
    asking = random.Random(1).sample([check for check in checks if (check.title or "").endswith("?")], HEADLINE_CHECKS)
    bare = [Check(check.url, check.claim) for check in asking]
    texts = [{"url": check.url, "text": check.title} for check in asking[:HEADLINES]]
    ranker = Ranker(bare, encoder.encode([check.said for check in bare]))
    return Trial(ranker, texts, encoder.encode([statement(text["text"]) for text in texts]), dated=False)


def speed(ranker: Ranker, texts: list[str]) -> None:
    """The store is filled up with synthetic checks: the halves of two real ones, and the sum of their vectors."""
    draw = random.Random(1)
    pairs = np.array([draw.sample(range(len(ranker.checks)), 2) for _ in range(LARGE_STORE - len(ranker.checks))])
    made = [Check(str(n), ranker.checks[a].claim, ranker.checks[b].title) for n, (a, b) in enumerate(pairs)]
    vectors = ranker.vectors[pairs[:, 0]] + ranker.vectors[pairs[:, 1]]
    vectors = np.vstack([ranker.vectors, vectors / np.linalg.norm(vectors, axis=1, keepdims=True)])
    large, encoder = Ranker([*ranker.checks, *made], vectors), SentenceEncoder(ENGLISH_ENCODER)
    weights = np.array(list(shipped_weights()[Space.ENGLISH].signals.values()))
    encoder.encode(["warm up"])
    began = time.process_time()
    queries = [encoder.encode([text])[0] for text in texts]
    embedded = time.process_time()
    for text, vector in zip(texts, queries, strict=True):
        places, signals = large.candidates(text, vector, date(2020, 1, 1))
        large.probabilities(places, signals @ weights)
    matching, embedding = time.process_time() - embedded, embedded - began
    print(
        f"A match among {LARGE_STORE:,} checks takes {1e3 * matching / len(texts):.1f} ms of CPU, "
        f"{matching / embedding:.2f} times as long as embedding its query"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("store", type=Path)
    parser.add_argument("--split", default="dev", choices=["train", "dev", "dev-test"])
    parser.add_argument("--write", action="store_true", help="fit, and replace weights.json")
    parser.add_argument("--speed", action="store_true", help="measure only the speed")
    options = parser.parse_args()
    encoders, tweets = cached_encoders(), rows(options.data / "snopes-tweets.csv")
    wanted = Wanted(across_languages=True)
    add_checks([options.data / "snopes.csv.xz"], options.store, encoders, wanted, ReadOptions(), lambda *_: None)
    search = CheckSearch(options.store, encoders)
    if options.speed:
        return speed(search.ranker(Space.ENGLISH), [statement(t["text"]) for t in tweets if t["split"] == "dev"])

    def trials(space: Space, split: str) -> list[Trial]:
        some = [tweet for tweet in tweets if tweet["split"] == split]
        vectors = encoders[space].encode([statement(tweet["text"]) for tweet in some])
        return [Trial(search.ranker(space), some, vectors, dated) for dated in (True, False)]

    models = dict(shipped_weights()) if not options.write else {}
    for space in Space:
        names = {str(space): set(Signals._fields)} | ({ACROSS: WITHOUT_WORDS} if space is Space.MULTILINGUAL else {})
        if options.write:
            training = [*trials(space, "train"), headlines(list(search.ranker(space).checks), encoders[space])]
            models |= {name: fit(training, used) for name, used in names.items()}
        dated, undated = trials(space, options.split)
        for name in names:
            dated.report(f"{options.split}, {name}", models[name])
            undated.report(f"{options.split}, {name}, ignoring dates", models[name])
        dated.report_claims(f"{options.split}, {space}", models[space], space)
    if options.write:
        target = Path(str(files("index.factchecks"))) / "weights.json"
        target.write_bytes(msgspec.json.format(msgspec.json.encode(WeightsFile(CREDIT, models))) + b"\n")


if __name__ == "__main__":
    main()
