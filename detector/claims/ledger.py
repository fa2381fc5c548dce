"""What claims hold: cascades, the wordings of their first posts, and the claim that each wording is placed in.

A claim holds no counts. They are summed from its cascades whenever it is written, so no move can leave them wrong.
Past a limit, what was touched longest ago is forgotten; what was published of it stands. Nothing here needs a model.
"""

from collections import defaultdict
from collections.abc import Iterator

import msgspec

from detector.claims.cues import cues_in
from detector.claims.gate import Passed
from detector.claims.members import Member
from detector.claims.nearest import Nearest
from detector.claims.records import Match, Stance
from detector.claims.spaces import Space, unpack
from detector.claims.topics import Nearness
from detector.claims.words import passage, statement
from detector.flow.table import Table
from detector.flow.tables import Tables
from detector.records.base import stable_id

MAX_CLAIMS = 20_000
MAX_UNPLACED = 20_000  # Wordings that wait for a claim to be about.
MAX_MEMBERS = 100_000


class Wording(msgspec.Struct, gc=False, array_like=True):
    """One text, however many posts have it. Its words stay with those posts."""

    space: Space
    spreads: bool = False  # One of its posts does.
    vector: bytes | None = None  # None until it is read, and once all its posts are deleted.
    disputes: float = 0  # By its manner alone.
    checkable: float = 0
    topics: tuple[Nearness, ...] = ()
    alleges: float | None = None  # How plainly it states its nearest watched sentence, from 0 to 1. Only for a title.
    compared: bool = False  # With the claims near it. A claim that is founded later looks for it.
    claim: str | None = None
    stance: Stance = Stance.RELATED
    denies: float = 0  # The probability that it denies that claim.
    checked: str | None = None  # The version of the fact checks that `matches` came from.
    matches: tuple[Match, ...] = ()


class Entry(msgspec.Struct, gc=False, array_like=True):
    """A claim. Posts are judged against its `statement`, or against the desk's sentence if it is `tracked`."""

    statement: str | None = None  # A wording.
    tracked: bool = False
    into: str | None = None  # The claim that its statement moved to.


class Ledger:
    def __init__(self, tables: Tables) -> None:
        # `forget` bounds these tables together.
        self.members: Table[Member] = Table(tables, "posts", Member)
        self.wordings: Table[Wording] = Table(tables, "texts", Wording)
        self.entries: Table[Entry] = Table(tables, "entries", Entry)
        self._unplaced: Table[bool] = Table(tables, "unplaced", bool)
        self._posts: dict[str, set[str]] = defaultdict(set)  # By wording.
        self._wordings: dict[str | None, set[str]] = defaultdict(set)  # By claim.
        self.statements = {space: Nearest() for space in Space}  # Under their claims' ids.
        self.undecided = {space: Nearest() for space in Space}  # Wordings that neither assert nor deny any claim.
        # What has changed. The operator empties them.
        self.to_place: dict[str, None] = {}
        self.moved: dict[str, None] = {}

    def rebuild(self) -> None:
        for post, member in self.members.rows.items():
            self._posts[member.wording].add(post)
        for key, wording in self.wordings.rows.items():
            self._index(key, wording)

    def wording_of(self, post: str) -> Wording | None:
        member = self.members.get(post)
        return self.wordings.rows[member.wording] if member else None

    def members_with(self, key: str) -> list[Member]:
        return [self.members.rows[post] for post in self._posts.get(key, ())]

    def speaker(self, key: str) -> Member | None:
        """The earliest that still has these words."""
        worded = (member for member in self.members_with(key) if member.post.text)
        return min(worded, key=lambda member: (member.post.time, member.post.id), default=None)

    def wordings_of(self, claim: str) -> list[str]:
        return sorted(self._wordings.get(claim, ()))

    def posts_of(self, claim: str) -> Iterator[str]:
        return (post for key in self._wordings.get(claim, ()) for post in self._posts[key])

    def take(self, passed: Passed) -> int:
        """Count what the gate passed. Gives how much the cascade's reach has grown."""
        post, member = passed.post, self.members.get(passed.post.id)
        same = member and (post.text, passed.sentence) == (member.post.text, member.sentence)
        key = member.wording if member and (same or not post.text) else wording_key(passed)
        if key is None:
            return 0
        if member is None:
            # A cascade that was forgotten must not found its old claim again, since what was published stands.
            founds = stable_id("claim", post.id, *([passed.reactions] if passed.again else []))
            member, before = Member(post, key, founds), 0
        else:
            before = member.reach
        member.count(passed)
        member.sentence = passed.sentence
        self.members.put(post.id, member)
        if post.id not in self._posts[key]:
            self._reword(member, key, passed.space)
        wording = self.wordings.rows[key]
        if post.text and (wording.vector is None or passed.spreads > wording.spreads):
            wording.spreads |= passed.spreads
            self.wordings.put(key, wording)
            self.to_place[key] = None
        if wording.claim:
            self.entries.put(wording.claim, self.entries.rows[wording.claim])
        return member.reach - before

    def delete(self, post: str) -> None:
        """Drop a post's words, and its vector with the last of them. Its counts stay, as it stays in its tree."""
        member = self.members.get(post)
        if member is None or member.post.text is None:
            return
        member.post = msgspec.structs.replace(member.post, text=None)
        self.members.put(post, member)
        self.moved[post] = None
        self._after_loss(member.wording)

    def place(self, key: str, claim: str | None, stance: Stance = Stance.RELATED, denies: float = 0) -> None:
        wording = self.wordings.rows[key]
        before, stated = wording.claim, self.states(key)
        self._unindex(key, wording)
        wording.claim, wording.stance, wording.denies = claim, stance, denies
        self.wordings.put(key, wording)
        self._index(key, wording)
        self.moved |= dict.fromkeys(sorted(self._posts[key]))
        if claim:
            self.entries.put(claim, self.entries.rows[claim])
            self._unplaced.pop(key)
        else:
            self._unplaced.put(key, True)
        if before and stated and before != claim:
            self.entries.rows[before].into = claim
            self.restate(before)

    def found(self, key: str, claim: str) -> None:
        """Make this wording the statement of a claim, which may be one that has lost its own."""
        self.entries.put(claim, Entry(statement=key))
        self.place(key, claim, Stance.ASSERTS)

    def states(self, key: str) -> bool:
        entry = self.entries.get(self.wordings.rows[key].claim or "")
        return bool(entry and entry.statement == key)

    def restate(self, claim: str) -> None:
        """It has lost its statement. The post that carried it furthest stands in, and the rest are judged again."""
        entry, keys = self.entries.rows[claim], self.wordings_of(claim)
        worded = [key for key in keys if self.wordings.rows[key].vector]
        heirs = [key for key in worded if self.wordings.rows[key].stance is Stance.ASSERTS]
        heir = max(heirs, key=lambda key: sum(member.reach for member in self.members_with(key)), default=None)
        if entry.tracked or entry.into:
            heir = None
        for index in self.statements.values():
            index.remove(claim)
        self.entries.put(claim, Entry(into=entry.into))
        if heir:
            self.found(heir, claim)
        for key in worded:
            if key != heir:
                self.wordings.rows[key].compared = False
                self.place(key, None)
                self.to_place[key] = None

    def forget(self) -> None:
        """A tracked claim loses its posts only when no other claim is left."""
        while len(self._unplaced) > MAX_UNPLACED:
            self._drop(next(iter(self._unplaced.rows)))
        while len(self.entries) > MAX_CLAIMS or (len(self.members) > MAX_MEMBERS and any(self._wordings)):
            claims = self.entries.rows.items()
            claim, entry = next((pair for pair in claims if not pair[1].tracked), next(iter(claims)))
            for key in self.wordings_of(claim):
                self._drop(key)
            self.entries.put(claim, entry) if entry.tracked else self.entries.pop(claim)

    def _reword(self, member: Member, key: str, space: Space) -> None:
        """It is new, or its words are: a cut retweet's original has come, or another of its sentences is watched."""
        old, member.wording = member.wording, key
        self._posts[key].add(member.post.id)
        self.moved[member.post.id] = None
        if key not in self.wordings:
            self.wordings.put(key, Wording(space))
        if old != key:
            self._posts[old].discard(member.post.id)
            self._after_loss(old)
            if not self._posts[old]:
                self._drop(old)

    def _after_loss(self, key: str) -> None:
        if self.speaker(key):
            return
        wording = self.wordings.rows[key]
        self._unindex(key, wording)
        wording.vector = None
        self.wordings.put(key, wording)
        self._index(key, wording)
        if wording.claim is None:
            self._unplaced.put(key, True)
        elif self.states(key):
            self.restate(wording.claim)

    def _drop(self, key: str) -> None:
        self._unindex(key, self.wordings.rows[key])
        self.wordings.pop(key)
        self._unplaced.pop(key)
        for post in self._posts.pop(key, ()):
            self.members.pop(post)

    def _index(self, key: str, wording: Wording) -> None:
        self._wordings[wording.claim].add(key)
        if wording.vector and wording.stance is Stance.RELATED:
            self.undecided[wording.space].put(key, unpack(wording.vector))
        elif wording.vector and wording.claim and self.states(key):
            self.statements[wording.space].put(wording.claim, unpack(wording.vector))

    def _unindex(self, key: str, wording: Wording) -> None:
        self._wordings[wording.claim].discard(key)
        if wording.claim and not self._wordings[wording.claim]:
            del self._wordings[wording.claim]
        self.undecided[wording.space].remove(key)
        if wording.claim and self.states(key):
            self.statements[wording.space].remove(wording.claim)


def wording_key(passed: Passed) -> str | None:
    """A fact checker's post is no copy of the same words from anyone else, nor is a post that ends in #debunked."""
    text = passed.post.text
    if not text:
        return None
    said = passage(text, passed.sentence, around=1)
    return stable_id(statement(said), passed.post.from_checker, cues_in(said))
