"""Events, and a claims operator that needs no model."""

from functools import cache

import numpy as np

from detector.claims.manner import weights
from detector.claims.models import Models
from detector.claims.operator import Claims, ClaimsOptions
from detector.claims.records import Claim, ClaimPost, Correction
from detector.claims.spaces import Space
from detector.claims.topics import parse_topics, parse_tracked
from detector.claims.words import terms, words
from detector.records.base import utc
from detector.records.events import Event, Kind

START = 1_700_000_000.0
DITCH = "Mail ballots dumped in a ditch outside Marlow"
PENS = "Felt pens bleed through paper and spoil it"
SOUP = "Lentil soup tastes better with smoked paprika"


@cache
def _fitted_directions():
    fitted = [model[space].vector for model in (weights().disputes, weights().checkable) for space in Space]
    return np.linalg.qr(np.array(fitted).T)[0]


@cache
def _direction(term):
    """Square to the fitted weights, so that a text's manner is told by its cue words and length alone."""
    drawn, fitted = np.random.default_rng(list(term.encode())).normal(size=384), _fitted_directions()
    return drawn - fitted @ (fitted.T @ drawn)


class TermEncoder:
    """Texts that share terms get like vectors."""

    name = "terms"

    def __init__(self):
        self.asked = []

    def encode(self, texts):
        self.asked += texts
        vectors = np.array([sum(map(_direction, terms(text) or ["none"])) for text in texts], np.float32)
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


class TermEntailment:
    """A text entails one whose terms it has, unless it calls it false. One that lacks some is likelier to differ."""

    def __init__(self):
        self.asked = []

    def probabilities(self, pairs):
        self.asked += pairs
        return np.array([self._answer(*pair) for pair in pairs], np.float32)

    def _answer(self, premise, hypothesis):
        if {"false", "not"} & set(words(premise)) - set(words(hypothesis)):
            return 0.01, 0.01, 0.98
        return (0.98, 0.015, 0.005) if set(terms(hypothesis)) <= set(terms(premise)) else (0.01, 0.69, 0.3)


def operator(min_size=1, topics="", checks=None, encoders=None, track="", entailment=None, llm=None, tables=None):
    """`track` can be a list, whose lines are read again as it changes."""
    encoders = encoders or dict.fromkeys(Space, TermEncoder())
    models = Models(encoders, dict.fromkeys(Space, entailment or TermEntailment()), llm)
    watched = parse_topics(topics)
    lines = [track] if isinstance(track, str) else track
    return Claims(
        models, lambda: watched, lambda: parse_tracked("\n".join(lines)), checks, ClaimsOptions(min_size), tables
    )


def correction(id_, action, **fields):
    """They apply in the order of their ids."""
    return Correction(id=id_, time=utc(START), action=action, **fields)


def post(id_, text, at=0, author=None, **more):
    return Event(id_, Kind.POST, author or f"{id_}-author", START + at, text=text, **more)


def reposts(root, count, at=1, **more):
    return [Event(f"{root}-r{n}", Kind.REPOST, f"fan{n}", START + at + n, root, root, **more) for n in range(count)]


def reply(id_, root, text, at=5, **more):
    return Event(id_, Kind.REPLY, f"{id_}-author", START + at, root, root, text, **more)


def delete(id_, at):
    return Event(id_, Kind.DELETE, f"{id_}-author", START + at, root=id_)


def feed(claims, items):
    return [record for item in items for record in claims.on_item(item)]


def run(items, claims=None, **options):
    claims = claims or operator(**options)
    return [*feed(claims, items), *claims.on_end()]


def standing(records):
    """The claims as they were last written, the most urgent first."""
    last = {record.id: record for record in records if isinstance(record, Claim)}
    listed = (claim for claim in last.values() if not claim.merged_into and (claim.posts or claim.tracked))
    return sorted(listed, key=lambda claim: -claim.priority)


def placed(records):
    last = {record.cascade: record for record in records if isinstance(record, ClaimPost)}
    return {cascade: record for cascade, record in last.items() if record.claim}
