"""Finds the fact checks of a text or a post. It follows additions to the folder while it runs."""

import logging
import re
import threading
import time as clock
from collections.abc import Mapping
from datetime import date, timedelta
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from detector.claims.records import Match
from detector.claims.spaces import Space, Vector
from detector.claims.words import statement, terms
from detector.errors import TurfwatchError
from detector.records.base import utc
from detector.records.examples import Encoder
from index.entailment import claim_entailment
from index.factchecks.ranker import Ranker, Signals, shipped_weights
from index.factchecks.store import Check, CheckStore, halves

log = logging.getLogger(__name__)

MATCHES = 5
REREAD_SECONDS = 60  # Reading a large store takes seconds, and an `add` changes it many times.
EMBEDDED_ON_THE_SPOT = 1000  # Up to this many checks that lack a multilingual vector get one when it is first needed.
ACROSS = "across"  # The weights for a check in another language, where shared words can tell nothing.
ACROSS_DOUBT = 1.5  # In log odds. Those weights were fitted within English, and proved too bold on real streams.
LEAST_TERMS = 3  # Fewer name a subject, not a claim.
# A check that came out so long after a post is about something later, such as the next election. Nine in ten of
# Snopes's checks follow their tweet within two months. An older check stays, since rumours come back.
LATEST_CHECK = timedelta(days=183)
SUREST = 0.99  # A score is not believed beyond this, so shared words never outvote a clear lack of entailment.

_TWEET = re.compile(r"//(?:\w+\.)?(?:twitter|x)\.com/(?:[^/?#]+/)+status(?:es)?/(\d+)", re.IGNORECASE)
_BLUESKY = re.compile(r"(?://bsky\.app/profile/[^/]+/post|^at://[^/]+/app\.bsky\.feed\.post)/(\w+)")
_AROUND = re.compile(r"^https?://(?:www\.)?|/?(?:#.*)?$")


def post_key(link: str) -> str:
    """One name for a post, however a link or an id spells it. A Bluesky link has a handle where the id has a DID."""
    if found := _TWEET.search(link):
        return found[1]
    return f"bluesky:{found[1]}" if (found := _BLUESKY.search(link)) else _AROUND.sub("", link.strip())


def is_about(match: Match, said: str, space: Space, time: float | None) -> bool:
    """Whether a check is of this very assertion. Many posts share names and a day with the check of something else.

    "Beyoncé sings for Clinton" scores 0.99 with the check of "Clinton paid Beyoncé $62 million". So the text must also
    entail the checked claim, with a probability e such that the two opinions together give even odds:

        score / (1 - score) * e / (1 - e) ≥ 1,    which is    score + e ≥ 1
    """
    if time is not None and match.date and date.fromisoformat(match.date) - utc(time).date() > LATEST_CHECK:
        return False
    entails = float(claim_entailment()[space].probabilities([(said, statement(match.claim))])[0, 0])
    return min(match.score, SUREST) + entails >= 1


class CheckSearch:
    def __init__(self, folder: Path, encoders: Mapping[Space, Encoder]) -> None:
        self._store, self._encoders = CheckStore(folder), encoders
        self._lock = threading.Lock()
        self._looked = clock.monotonic()
        self._read()

    @property
    def version(self) -> str:
        with self._lock:
            if clock.monotonic() - self._looked >= REREAD_SECONDS:
                self._looked = clock.monotonic()
                try:
                    if self._store.version() != self._contents.version:
                        self._read()
                except TurfwatchError as error:
                    log.warning("%s; keeping the fact checks that were read before", error)
            return self._contents.version

    def citing(self, post_id: str, url: str | None) -> list[Match]:
        if not self._citing:
            return []
        found = self._citing.get(post_key(post_id)) or self._citing.get(post_key(url or "")) or []
        return [_match(check, 1.0, shown=True, cited=True) for check in found]

    def match(self, said: str, vector: Vector, space: Space, time: float | None) -> list[Match]:
        """For a claim in a stream, where few have a check."""
        found = self.ranked(said, vector, space, time)
        return [replace(match, shown=match.shown and is_about(match, said, space, time)) for match in found]

    def ranked(self, said: str, vector: Vector, space: Space, time: float | None) -> list[Match]:
        """For a text that someone suspects of having a check. It may state the claim, deny it or only show it."""
        ranker = self.ranker(space)
        if ranker is None:
            return []
        day: date | None = None if time is None else utc(time).date()
        places, signals = ranker.candidates(said, vector, day)
        checks, models = [ranker.checks[place] for place in places], shipped_weights()
        chosen = [models[space if space is Space.ENGLISH or check.space is space else ACROSS] for check in checks]
        weights = np.array([[model.signals[name] for name in Signals._fields] for model in chosen])
        doubts = [ACROSS_DOUBT * (model is models[ACROSS]) for model in chosen]
        chances = ranker.probabilities(places, (signals * weights).sum(axis=1) - doubts)
        shown = (chances >= [model.shown_from for model in chosen]) & (len(set(terms(said))) >= LEAST_TERMS)
        return [
            _match(checks[rank], round(float(chances[rank]), 4), bool(shown[rank]))
            for rank in np.argsort(-chances, kind="stable")[:MATCHES]
        ]

    def caveats(self) -> list[str]:
        return list(self._caveats.values())

    def ranker(self, space: Space) -> Ranker | None:
        with self._lock:
            if space not in self._rankers:
                self._rankers[space] = self._build(space)
            return self._rankers[space]

    def _read(self) -> None:
        self._contents = self._store.read()
        self._rankers: dict[Space, Ranker | None] = {}
        self._caveats: dict[Space, str] = {}
        citing: dict[str, list[Check]] = {}
        for check in self._contents.checks.values():
            for key in filter(None, set(map(post_key, check.appearances))):
                citing.setdefault(key, []).append(check)
        self._citing = citing

    def _build(self, space: Space) -> Ranker | None:
        stored = self._contents.vectors[space]
        checks = [check for key, check in self._contents.checks.items() if key in stored]
        lacking = [check for key, check in self._contents.checks.items() if key not in stored]
        parts = [halves((stored[key] for key in self._contents.checks if key in stored), len(checks))] if checks else []
        if lacking and space is Space.ENGLISH:
            self._caveats[space] = (
                f"Posts in English were not compared with the fact checks in other languages ({len(lacking):,}); "
                "--claims-encoder multilingual does that."
            )
        elif len(lacking) > EMBEDDED_ON_THE_SPOT:
            self._caveats[space] = (
                f"Posts that the multilingual encoder read were not compared with {len(lacking):,} fact checks in "
                "English; add those again with --across-languages."
            )
        elif lacking:
            checks += lacking
            parts.append(self._encoders[space].encode([check.said for check in lacking]))
        return Ranker(checks, np.vstack(parts)) if checks else None


def _match(check: Check, score: float, shown: bool, cited: bool = False) -> Match:
    return Match(
        url=check.url,
        claim=check.claim,
        score=score,
        shown=shown,
        title=check.title,
        publisher=check.publisher,
        rating=check.rating,
        date=check.date,
        cited=cited,
    )
