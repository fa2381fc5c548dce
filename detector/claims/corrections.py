"""Lays analysts' corrections over the places that the ledger chose. The ledger's own choices are never changed.

So a correction can come before the posts that it names, and taking one back leaves no trace.
"""

from dataclasses import dataclass, field

from detector.claims.ledger import Ledger
from detector.claims.members import Member
from detector.claims.records import Action, Correction, Stance, split_id
from detector.claims.topics import MAX_SENTENCES
from detector.flow.table import Table
from detector.flow.tables import Tables

MAX_CORRECTIONS = 100_000


@dataclass
class _Overlay:
    moved: dict[str, str | None] = field(default_factory=dict)  # A post's claim, or None if it is struck.
    stances: dict[str, Stance] = field(default_factory=dict)
    merged: dict[str, str] = field(default_factory=dict)  # Into a claim that is not itself merged.
    titles: dict[str, str] = field(default_factory=dict)


class Corrections:
    def __init__(self, tables: Tables, ledger: Ledger) -> None:
        self._ledger = ledger
        self.table: Table[Correction] = Table(tables, "corrections", Correction, MAX_CORRECTIONS)
        self.named: set[str] = set()  # The posts and claims that any of them names.
        self.tracked: tuple[str, ...] = ()
        self._overlay = _Overlay()

    def take(self, correction: Correction) -> None:
        """One that was taken back stays so, in whatever order the two records come."""
        if correction.id not in self.table or correction.undone:
            self.table.put(correction.id, correction)

    def place(self, post: str) -> tuple[str | None, Stance]:
        wording, overlay = self._ledger.wording_of(post), self._overlay
        claim = overlay.moved.get(post, wording.claim) if wording else None
        if wording is None or claim is None:
            return None, Stance.RELATED
        return overlay.merged.get(claim, claim), overlay.stances.get(post, wording.stance)

    def members(self, claim: str) -> list[tuple[Member, Stance]]:
        """The earliest first."""
        parts = [claim, *(lost for lost, into in self._overlay.merged.items() if into == claim)]
        posts = {post for part in parts for post in self._ledger.posts_of(part)}
        posts.update(post for post, to in self._overlay.moved.items() if to in parts)
        places = ((post, *self.place(post)) for post in posts)
        found = [(self._ledger.members.rows[post], stance) for post, at, stance in places if at == claim]
        return sorted(found, key=lambda pair: (pair[0].post.time, pair[0].post.id))

    def merged_into(self, claim: str) -> str | None:
        return self._overlay.merged.get(claim)

    def title(self, claim: str) -> str | None:
        return self._overlay.titles.get(claim)

    def apply(self) -> tuple[set[str], set[str]]:
        """Go through them all again. Gives the posts and the claims that may have changed."""
        standing = sorted((one for one in self.table.rows.values() if not one.undone), key=lambda c: (c.time, c.id))
        self.named = {name for one in standing for name in (one.claim, one.into, *one.posts) if name}
        self.tracked = tuple(one.text for one in standing if one.action is Action.TRACK and one.text)[-MAX_SENTENCES:]
        before, self._overlay = self._overlay, _Overlay()
        for correction in standing:
            self._apply(correction)
        after = self._overlay
        merges = before.merged.items() ^ after.merged.items()
        claims = {claim for pair in merges for claim in pair}
        claims.update(claim for claim, _ in before.titles.items() ^ after.titles.items())
        posts = {post for post, _ in before.moved.items() ^ after.moved.items()}
        posts.update(post for post, _ in before.stances.items() ^ after.stances.items())
        posts.update(post for lost, _ in merges for post in self._ledger.posts_of(lost))
        posts.update(after.moved if merges else ())
        return posts, claims

    def _apply(self, correction: Correction) -> None:
        overlay, posts = self._overlay, correction.posts
        claim, into = self._claim(correction.claim), self._claim(correction.into)
        match correction.action:
            case Action.RETITLE if claim and correction.text:
                overlay.titles[claim] = correction.text
            case Action.STANCE:
                overlay.stances |= dict.fromkeys(posts, correction.stance)
            case Action.ADD if claim:
                overlay.moved |= dict.fromkeys(posts, claim)
                overlay.stances |= dict.fromkeys(posts, correction.stance)
            case Action.STRIKE:
                overlay.moved |= dict.fromkeys(posts)
            case Action.MERGE if claim and into and claim != into:
                overlay.merged = {lost: into if at == claim else at for lost, at in overlay.merged.items()}
                overlay.merged[claim] = into
            case Action.SPLIT:
                for post in posts:
                    denies = self.place(post)[1] is Stance.DENIES
                    overlay.stances[post] = Stance.DENIES if denies else Stance.ASSERTS
                overlay.moved |= dict.fromkeys(posts, split_id(correction.id))

    def _claim(self, anchor: str | None) -> str | None:
        if anchor is None:
            return None
        if anchor in self._ledger.entries or anchor in self._overlay.moved.values():
            return self._overlay.merged.get(anchor, anchor)
        return self.place(anchor)[0]
