"""A group's accounts: on a ring with their ties, and as the rows of a timeline of their pushes."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from turfwatch.console.cases import Dossier, Member, Pushed

MAX_ACCOUNTS = 48
MAX_TIES = 400
MAX_PUSHES = 14
RADIUS = 140


class Seat(NamedTuple):
    member: Member
    x: float
    y: float
    degrees: float


class Column(NamedTuple):
    push: Pushed
    dots: list[tuple[int, float]]  # (row, seconds after its start)


class Group(NamedTuple):
    seats: list[Seat]
    ties: list[tuple[Seat, Seat, float]]  # With the weight as a share of the strongest.
    columns: list[Column]
    scale_seconds: float


def draw_group(dossier: Dossier) -> Group:
    """The most active accounts and the largest pushes, when there are more than can be told apart."""
    members, ties = {member.account: member for member in dossier.accounts[:MAX_ACCOUNTS]}, dossier.ties
    accounts = _neighbourly(list(members), ties)
    seats = {}
    for row, account in enumerate(accounts):
        angle = math.tau * row / len(accounts) - math.pi / 2
        x, y = round(RADIUS * math.cos(angle), 1), round(RADIUS * math.sin(angle), 1)
        seats[account] = Seat(members[account], x, y, round(math.degrees(angle), 1))
    pushes = dossier.pushes[:MAX_PUSHES]
    scale = max((push.seconds for push in pushes), default=0) or 1
    rows = {account: row for row, account in enumerate(accounts)}
    return Group(
        list(seats.values()),
        [(seats[one], seats[other], weight / (ties[0][2] or 1)) for one, other, weight in _strongest(ties)],
        [_column(push, rows) for push in pushes],
        scale,
    )


def _strongest(ties: Sequence[tuple[str, str, int]]) -> list[tuple[str, str, int]]:
    """Equal ties are drawn all or not at all, since a cut among them would show a structure that is not there."""
    weakest = ties[min(MAX_TIES, len(ties)) - 1][2] if ties else 0
    return [tie for tie in ties if tie[2] >= weakest]


def _column(push: Pushed, rows: dict[str, int]) -> Column:
    return Column(push, [(rows[account], seconds) for account, seconds in push.delays if account in rows])


def _neighbourly(accounts: list[str], ties: Iterable[tuple[str, str, int]]) -> list[str]:
    """Each next account is the one most tied to the last few, so that cells within a group sit together."""
    weights: dict[tuple[str, str], float] = defaultdict(float)
    for one, other, weight in ties:
        weights[one, other] = weights[other, one] = weight
    order, rest = accounts[:1], accounts[1:]
    while rest:
        order.append(max(rest, key=lambda account: sum(weights[account, seated] for seated in order[-4:])))
        rest.remove(order[-1])
    return order
