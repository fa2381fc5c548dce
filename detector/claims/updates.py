"""Decides when a claim is written again, and writes the places of its cascades as they change.

A claim is written at the end of the tick in which it changes materially, `SETTLE_SECONDS` after any other change, and
at each of `AGES` after its newest post, when its trend or its priority may have changed by time alone.
"""

import heapq
import math
from collections.abc import Iterable, Iterator

import msgspec

from detector.claims.description import Describer
from detector.claims.ledger import MAX_CLAIMS
from detector.claims.priority import FADING
from detector.claims.records import DISPUTES, Claim, ClaimPost, Context, Stance
from detector.durations import DAY, HOUR
from detector.flow.table import Table
from detector.flow.tables import Tables
from detector.records.base import stable_id

SETTLE_SECONDS = 600
AGES = (HOUR, 2 * HOUR, *(days * DAY for days in FADING))
MATERIAL_GROWTH = 0.5
SMALL = 6  # Growth below this reach is not material.
FEW_CASCADES = 50  # Up to here, each new cascade is material.

Output = Claim | ClaimPost | Context


class Written(msgspec.Struct, gc=False, array_like=True):
    """What was last published of a claim, and when it is next to be looked at."""

    due: float | None = None
    changed: bool = False  # By more than the passing of time.
    digest: str = ""
    cascades: int = 0
    reach: int = 0
    gained: int = 0  # Reach since then.
    context: tuple[str, ...] = ()


class Publisher:
    def __init__(self, tables: Tables, describer: Describer) -> None:
        self._describer, self._ledger, self._corrections = describer, describer.ledger, describer.corrections
        self.written: Table[Written] = Table(tables, "published", Written, 2 * MAX_CLAIMS)
        self._dues: list[tuple[float, str]] = []  # A heap. An entry that `written` does not confirm is stale.

    @property
    def next_time(self) -> float:
        return self._dues[0][0] if self._dues else math.inf

    def rebuild(self) -> None:
        self._dues = sorted((row.due, claim) for claim, row in self.written.rows.items() if row.due is not None)

    def counted(self, post: str, gained: int, tick: float) -> None:
        if claim := self._corrections.place(post)[0]:
            row = self.written.get(claim) or Written()
            row.gained += gained
            self.written.put(claim, row)
            grown = row.gained >= MATERIAL_GROWTH * max(row.reach, 2 * SMALL)
            self.look_again(claim, tick if grown else tick + SETTLE_SECONDS)

    def moved(self, posts: Iterable[str], tick: float) -> Iterator[Output]:
        """These may have another claim or stance, or have lost their words."""
        for post in posts:
            if (member := self._ledger.members.get(post)) is None:
                continue
            before, (claim, stance) = member.written, self._corrections.place(post)
            for touched in filter(None, (before[0], claim)):
                row = self.written.get(touched)
                minor = row and row.cascades > FEW_CASCADES and before[0] is None
                self.look_again(touched, tick + SETTLE_SECONDS if minor else tick)
            if (claim, stance) != before:
                member.written = claim, stance
                self._ledger.members.put(post, member)
                denies = self._ledger.wordings.rows[member.wording].denies
                if (denies >= DISPUTES) != (stance is Stance.DENIES):  # An analyst has said otherwise.
                    denies = float(stance is Stance.DENIES)
                yield ClaimPost(
                    id=stable_id("claim post", post), cascade=post, claim=claim, disputes=denies, stance=stance
                )
                if (checks := self._checks_of(claim)) or self._checks_of(before[0]):
                    yield _context(post, stance, checks)

    def look_again(self, claim: str, due: float, changed: bool = True) -> None:
        row = self.written.get(claim) or Written()
        row.changed |= changed
        if row.due is None or due < row.due:
            row.due = due
            heapq.heappush(self._dues, (due, claim))
        self.written.put(claim, row)

    def write(self, until: float) -> Iterator[Output]:
        """Each claim as it stood when it was due, so that it does not matter how seldom this is called."""
        while self._dues and self._dues[0][0] <= until:
            due, claim = heapq.heappop(self._dues)
            if (row := self.written.get(claim)) and row.due == due:
                yield from self._write(claim, row, due or until)

    def write_changed(self, present: float) -> Iterator[Output]:
        while changed := sorted(claim for claim, row in self.written.rows.items() if row.changed):
            for claim in changed:
                yield from self._write(claim, self.written.rows[claim], present)

    def _write(self, claim: str, row: Written, present: float) -> Iterator[Output]:
        forgotten = not row.changed and not self._corrections.members(claim)
        row.due, row.changed, row.gained = None, False, 0
        self.written.put(claim, row)
        if forgotten:
            return
        record = self._describer.describe(claim, present)
        if (digest := stable_id(record)) != row.digest and (row.digest or record.posts or record.tracked):
            for other in self._describer.joiner.neighbours(claim) if record.reach != row.reach else ():
                self.look_again(other, present + SETTLE_SECONDS)
            row.digest, row.cascades, row.reach = digest, record.cascades, record.reach
            yield record
        if (context := tuple(match.sentence for match in record.factchecks)) != row.context:
            row.context = context
            yield from (_context(member.post.id, its, context) for member, its in self._corrections.members(claim))
        last = math.ceil(record.time.timestamp())
        if record.posts and (later := [last + age for age in AGES if last + age > present]):
            self.look_again(claim, later[0], changed=False)

    def _checks_of(self, claim: str | None) -> tuple[str, ...]:
        row = self.written.get(claim or "")
        return row.context if row else ()


def _context(cascade: str, stance: Stance, checks: tuple[str, ...]) -> Context:
    if stance is Stance.DENIES and checks:
        return Context(cascade, (*checks, "This post seems to dispute that claim, not to spread it."))
    return Context(cascade, checks if stance is Stance.ASSERTS else ())
