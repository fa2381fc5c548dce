"""Decides which claim a wording belongs to. Nearness finds the candidates, and `stance.judge` decides.

A wording goes to the first of these that there is:

1. a tracked claim that it asserts, or else denies;
2. another claim that it asserts, or else denies;
3. a claim of its own, if it can be a title and is on a topic, or spreads and is near no tracked claim;
4. the nearest claim, as `related`;
5. no claim, until one is founded near it.

Every step asks its models before it changes anything, so a wording whose model cannot be loaded can be tried again.
"""

from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from cachetools import FIFOCache

from detector.claims.checks import FactChecks
from detector.claims.ledger import Entry, Ledger, Wording
from detector.claims.manner import FACT_CHECKER, checkable, post_disputes
from detector.claims.members import Member
from detector.claims.models import Models
from detector.claims.records import Match, Stance
from detector.claims.spaces import Space, Vector, pack, unpack
from detector.claims.stance import BARS, Judgement, Reading, is_copy, judge, log_odds
from detector.claims.topics import Topics
from detector.claims.tracked import Tracked
from detector.claims.words import passage, statement
from detector.errors import TurfwatchError
from detector.flow.table import Table
from detector.flow.tables import Tables
from detector.records.base import stable_id

# Cosines. The multilingual encoder puts any two texts nearer than the English one does.
NEAR_TRACKED = {Space.ENGLISH: 0.5, Space.MULTILINGUAL: 0.65}
NEAR = {Space.ENGLISH: 0.65, Space.MULTILINGUAL: 0.72}
MAX_GIVEN = 50_000  # Vectors that wait for their posts' time: 85 MB.
CANDIDATES = 2
EARLIER_CANDIDATES = 5  # Wordings that a new claim looks back at.
TITLE_DISPUTES, TITLE_CHECKABLE = 0.25, 0.25  # A title sounds less like a denial, and more checkable, than these.
PLAINLY_CHECKABLE = 0.7
WORTH_ASKING = 0.3  # A title that is less surely on a topic than this ranks low whatever it entails.
# Entailment is the main cost. Claims on no topic get this many English pairs, and one more for every ten texts read.
# Past that only copies join them, and other posts found their own claims.
FREE_PAIRS, PAIRS_A_TEXT = 500, 0.1
PAIR_COST = {Space.ENGLISH: 1, Space.MULTILINGUAL: 4}


class _Candidate(NamedTuple):
    claim: str
    post: Reading
    statement: Reading
    watched: bool


class Joiner:
    def __init__(
        self, tables: Tables, ledger: Ledger, models: Models, checks: FactChecks | None, space: Space | None
    ) -> None:
        self._ledger, self._models, self._checks, self._space = ledger, models, checks, space
        self.topics, self.tracked = Topics([], models), Tracked((), models)
        self.waiting: Table[bool] = Table(tables, "waiting", bool)  # Those whose model failed. `Claims.full` bounds it.
        self._spent: Table[float] = Table(tables, "spent", float)
        self.given: FIFOCache[bytes, bytes] = FIFOCache(MAX_GIVEN)  # By embedders. It is not saved.
        self._ahead: dict[tuple[Space, str], Vector] = {}
        self._tracked_matches: dict[str, tuple[str, tuple[Match, ...]]] = {}
        self.texts_embedded = 0

    def embed_ahead(self, texts: Iterable[tuple[Space, str]]) -> None:
        """These are about to be read, and cost less together."""
        given = {text: self.given.pop(self._models.key(*text), None) for text in dict.fromkeys(texts)}
        self._ahead = {text: unpack(vector) for text, vector in given.items() if vector}
        self._ahead |= self._models.encode_ahead(text for text, vector in given.items() if not vector)

    def place_all(self) -> None:
        to_place = self._ledger.to_place
        while to_place:
            del to_place[key := next(iter(to_place))]
            try:
                self._place(key)
                self.waiting.pop(key)
            except TurfwatchError:
                self.waiting.put(key, True)

    def follow_tracked(self) -> list[str]:
        """Give each tracked sentence its claim and what has been said of it. Returns the claims added or removed."""
        ledger, sentences = self._ledger, self.tracked.sentences
        had = {claim for claim, entry in ledger.entries.rows.items() if entry.tracked}
        new = Tracked((sentence for claim, sentence in sentences.items() if claim not in had), self._models)
        for claim in new.sentences:
            ledger.entries.put(claim, Entry(tracked=True))
        for claim in (gone := sorted(had - sentences.keys())):
            ledger.restate(claim)
        for key, wording in list(ledger.wordings.rows.items()) if new.sentences else ():
            near = True  # If the model fails, `place_all` will keep the wording until it loads.
            with suppress(TurfwatchError):
                post = self._reading(key)
                near = bool(post and new.near(post, NEAR_TRACKED[post.space]))
            if near:
                wording.compared = False
                ledger.wordings.put(key, wording)
                ledger.to_place[key] = None
        return [*new.sentences, *gone]

    def follow_topics(self) -> None:
        for key, wording in list(self._ledger.wordings.rows.items()):
            post = self._reading(key)
            if post and (topics := self.topics.nearest(post.said, post.vector, post.space)) != wording.topics:
                wording.topics, wording.alleges = topics, None
                self._ledger.place(key, wording.claim, wording.stance, wording.denies)
                self._ledger.to_place[key] = None

    def alleges(self, key: str) -> float:
        """Nearness cannot tell "the machines are rigged" from "here is how to report a rigged machine"."""
        wording = self._ledger.wordings.rows[key]
        worth = wording.topics and wording.topics[0].strength >= WORTH_ASKING
        if worth and wording.alleges is None and (post := self._reading(key)):
            with suppress(TurfwatchError):
                entails = float(self._models.entail(post.said, wording.topics[0].sentence, post.space)[0])
                entailed = (log_odds(entails) - log_odds(0)) / (log_odds(BARS[post.space].entailed) - log_odds(0))
                wording.alleges = round(min(1.0, entailed) * min(1.0, wording.checkable / PLAINLY_CHECKABLE), 2)
                self._ledger.wordings.put(key, wording)
        return wording.alleges or 0

    def neighbours(self, claim: str) -> list[str]:
        """The claims on a topic whose statements are near this one's. They may be one story with other details."""
        ledger = self._ledger
        entry = ledger.entries.get(claim)
        wording = ledger.wordings.get(entry.statement or "") if entry else None
        if not (wording and wording.vector and wording.topics):
            return []
        near = ledger.statements[wording.space].near(unpack(wording.vector), NEAR[wording.space], EARLIER_CANDIDATES)
        stated = ((other, ledger.wordings.rows[ledger.entries.rows[other].statement or ""]) for _, other in near)
        return [other for other, its in stated if other != claim and its.topics]

    def matches(self, claim: str, title: Member | None) -> tuple[Match, ...]:
        """The fact checks of a claim's statement. None while their model cannot be loaded."""
        if self._checks is None:  # As when a folder is corrected far from its fact checks.
            return self._ledger.wordings.rows[title.wording].matches if title else ()
        version = self._checks.version
        with suppress(TurfwatchError):
            if claim in self.tracked.sentences:
                if self._tracked_matches.get(claim, ("",))[0] != version:
                    self._tracked_matches[claim] = version, self._match(self.tracked.reading(claim, self._space), None)
                return self._tracked_matches[claim][1]
            if title and (post := self._reading(title.wording)):
                wording = self._ledger.wordings.rows[title.wording]
                if wording.checked != version:
                    wording.matches, wording.checked = self._match(post, title.post.time), version
                    self._ledger.wordings.put(title.wording, wording)
                return wording.matches
        return ()

    def _match(self, claim: Reading, time: float | None) -> tuple[Match, ...]:
        checks = self._checks
        assert checks
        found = self._models.ask("fact checks", lambda: checks.match(claim.said, claim.vector, claim.space, time))
        llm = self._models.llm
        return tuple(
            match
            for match in found
            if match.shown and (llm is None or llm.stance(claim.said, match.claim) in (None, Stance.ASSERTS))
        )

    def _place(self, key: str) -> None:
        ledger = self._ledger
        wording, speaker = ledger.wordings.get(key), ledger.speaker(key)
        if wording is None or speaker is None:
            return
        if wording.vector is None:
            self._read(key, wording, speaker)
        post = self._reading(key)
        assert post
        tracked = [_Candidate(*found, True) for found in self.tracked.near(post, NEAR_TRACKED[post.space])]
        settled = wording.stance is not Stance.RELATED
        near = [] if settled else self._claims_near(post, wording)
        decided = None if wording.compared else self._decide(tracked) or self._decide(near)
        if decided:
            ledger.place(key, decided[0], *decided[1])
        elif settled:
            ledger.place(key, wording.claim, wording.stance, wording.denies)
        elif _can_title(wording) and (wording.topics or (wording.spreads and not tracked)):
            self._found(key, post, speaker)
        else:
            ledger.place(key, next((candidate.claim for candidate in tracked + near), None))
        wording.compared = True

    def _read(self, key: str, wording: Wording, speaker: Member) -> None:
        text, space = speaker.post.text or "", wording.space
        said = statement(passage(text, speaker.sentence))
        vector = self._ahead[space, said] if (space, said) in self._ahead else self._models.encode([said], space)[0]
        wording.topics = self.topics.nearest(said, vector, space)
        disputes = post_disputes(passage(text, speaker.sentence, around=1), vector, space)
        wording.disputes = max(disputes, FACT_CHECKER * speaker.post.from_checker)
        wording.checkable, wording.vector = checkable(passage(text, speaker.sentence), vector, space), pack(vector)
        self._ledger.wordings.put(key, wording)
        self._spend(-PAIRS_A_TEXT)
        self.texts_embedded += 1

    def _reading(self, key: str) -> Reading | None:
        wording, speaker = self._ledger.wordings.rows[key], self._ledger.speaker(key)
        if not (wording.vector and speaker and speaker.post.text):
            return None
        written, around = (passage(speaker.post.text, speaker.sentence, more) for more in (0, 1))
        vector = unpack(wording.vector)
        return Reading(statement(written), statement(around), wording.space, vector, wording.disputes, written=written)

    def _claims_near(self, post: Reading, wording: Wording) -> list[_Candidate]:
        ledger, found = self._ledger, []
        for _, claim in ledger.statements[post.space].near(post.vector, NEAR[post.space], CANDIDATES):
            key = ledger.entries.rows[claim].statement or ""
            if stated := self._reading(key):
                found.append(_Candidate(claim, post, stated, _watched(ledger.wordings.rows[key])))
        return found

    def _decide(self, candidates: list[_Candidate]) -> tuple[str, Judgement] | None:
        denied = None
        for claim, post, stated, watched in candidates:
            if is_copy(post, stated):
                return claim, Judgement(Stance.ASSERTS, 0)
            if watched or (self._spent.get("pairs") or 0) < FREE_PAIRS:
                before, judgement = self._models.pairs, judge(post, stated, self._models, ask_llm=watched)
                self._spend(0 if watched else (self._models.pairs - before) * PAIR_COST[post.space])
                if judgement.stance is Stance.ASSERTS:
                    return claim, judgement
                if judgement.stance is Stance.DENIES:
                    denied = denied or (claim, judgement)
        return denied

    def _found(self, key: str, stated: Reading, speaker: Member) -> None:
        ledger, claim = self._ledger, speaker.founds
        while (taken := ledger.entries.get(claim)) and (taken.statement or ledger.wordings_of(claim)):
            claim = stable_id("claim", claim)
        watched, earlier = _watched(ledger.wordings.rows[key]), []
        for _, other in ledger.undecided[stated.space].near(stated.vector, NEAR[stated.space], EARLIER_CANDIDATES):
            if other != key and (post := self._reading(other)):
                earlier.append((other, self._decide([_Candidate(claim, post, stated, watched)])))
        ledger.found(key, claim)
        for other, decided in earlier:
            if decided:
                ledger.place(other, claim, *decided[1])
            elif ledger.wordings.rows[other].claim is None:
                ledger.place(other, claim)

    def _spend(self, pairs: float) -> None:
        self._spent.put("pairs", (self._spent.get("pairs") or 0) + pairs)


def _can_title(wording: Wording) -> bool:
    return wording.disputes < TITLE_DISPUTES and wording.checkable >= TITLE_CHECKABLE


def _watched(statement: Wording) -> bool:
    return bool(statement.topics or statement.matches)
