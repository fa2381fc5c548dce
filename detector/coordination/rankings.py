"""What falls short of an alert: each account's closest partners, and the strongest near misses."""

from collections.abc import Collection, Container

from msgspec.structs import replace

from detector.coordination.evidence import LISTED_PARTNERS, Tie, Trials
from detector.coordination.model import MODEL
from detector.coordination.patterns import duration
from detector.coordination.timelines import Row, Timelines
from detector.flow.table import Table
from detector.flow.tables import Tables
from detector.records.alerts import NearMiss, Partner, Partners, State
from detector.records.base import stable_id, utc

MAX_NEAR_MISSES = 100
MAX_ACCOUNTS = 100  # Listed in one.
MAX_TARGETS = 20


def partners_record(
    timelines: Timelines, trials: Trials, ties: list[Tie], group: str | None, margin: float
) -> Partners:
    last = trials.rows[-1]
    partners = tuple(
        Partner(tie.partner, timelines.handle(tie.partner), tie.shared, len(tie.met), tie.scale, round(tie.evidence, 2))
        for tie in ties[:LISTED_PARTNERS]
    )
    return Partners(
        id=last.account,
        handle=last.handle,
        time=utc(last.time),
        acts=trials.events,
        partners=partners,
        group=group,
        margin=round(margin, 2),
    )


def circle_reason(trials: Trials, circle: list[Tie]) -> str:
    tie = circle[0]
    return (
        f"{'Of these, one' if len(circle) > 1 else 'One'} account shares {tie.shared:,} of another's "
        f"{trials.events:,} acts on what others shared too, {len(tie.met):,} of them within {duration(tie.scale)}."
    )


class NearMisses:
    """Keeps the strongest. Two that share most of their accounts are one, under the id of the stronger."""

    def __init__(self, tables: Tables, timelines: Timelines) -> None:
        self.open: Table[NearMiss] = Table(tables, "misses", NearMiss)
        self.news: list[NearMiss] = []  # For the caller to publish and clear.
        self._timelines = timelines

    def offer(
        self,
        accounts: Collection[str],
        rows: list[Row],
        evidence: float,
        reason: str,
        shortfall: str,
        is_group: bool = False,
    ) -> None:
        """`rows` are their acts together. A group that is held back takes the place of the circles within it."""
        evidence, ranked = (
            round(evidence, 2),
            sorted(self.open.rows.values(), key=lambda miss: (-miss.evidence, miss.id)),
        )
        listed, members = sorted(accounts)[:MAX_ACCOUNTS], set(accounts)
        met = [miss for miss in ranked if not members.isdisjoint(miss.accounts)]
        same = [miss for miss in met if _among(miss, members) > MODEL.majority * min(len(miss.accounts), len(listed))]
        rivals = same or ranked[MAX_NEAR_MISSES - 1 :]
        if rivals and rivals[0].evidence > evidence and not (is_group and same):
            return
        rows = sorted(rows, key=lambda row: (row.time, row.serial))
        miss = NearMiss(
            id=same[0].id if same else stable_id("near miss", listed, rows[0].id),
            time=utc(rows[-1].time),
            accounts=tuple(listed),
            account_count=len(accounts),
            handles={account: handle for account in listed if (handle := self._timelines.handle(account))},
            reason=reason,
            shortfall=shortfall,
            evidence=evidence,
            targets=tuple(dict.fromkeys(row.key for row in rows))[-MAX_TARGETS:],
        )
        self._clear([rival for rival in rivals if rival.id != miss.id])
        if miss != self.open.get(miss.id):
            self.open.put(miss.id, miss)
            self.news.append(miss)

    def settle(self, members: Container[str]) -> None:
        """These accounts have an alert now."""
        self._clear([m for m in self.open.rows.values() if _among(m, members) > MODEL.majority * len(m.accounts)])

    def forget(self, oldest: float) -> None:
        self._clear([miss for miss in self.open.rows.values() if miss.time.timestamp() < oldest])

    def _clear(self, misses: list[NearMiss]) -> None:
        for miss in sorted(misses, key=lambda miss: miss.id):
            self.open.pop(miss.id)
            self.news.append(replace(miss, state=State.CLEARED))


def _among(miss: NearMiss, members: Container[str]) -> int:
    return sum(map(members.__contains__, miss.accounts))
