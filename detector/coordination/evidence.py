"""Writes what is known of a group as an alert of bounded size."""

import math
from collections import Counter
from collections.abc import Mapping
from statistics import median

import msgspec
from msgspec.structs import replace

from detector.alerts import CoordinationAlert, Push, State
from detector.coordination.neighbours import SCALES
from detector.coordination.surprise import Meeting
from detector.features import MAX_TAGS
from detector.records import encode, utc

MAX_ALERT_BYTES = 300_000
MAX_LISTED = 16_384
SMALLEST_CHANCE = 1e-99  # No model of people deserves more digits.

_NAMES = {
    "repost": "posts reposted",
    "reply": "posts replied to",
    "link": "links",
    "text": "texts",
    "delete": "deletions",
}


class Member(msgspec.Struct):
    """An account whose own test found partners."""

    seen: float = 0.0
    handle: str | None = None
    log_chance: float = 0.0
    partners: dict[str, float] = {}
    meetings: list[Meeting] = []
    founder: bool = False
    group: str | None = None


def group_alert(id_: str, members: Mapping[str, Member], ties: Mapping[tuple[str, str], float]) -> CoordinationAlert:
    pushes = _pushes(members)
    # The members' tests share their data, so their chances do not multiply: the typical founder's stands.
    chance = max(math.exp(median([m.log_chance for m in members.values() if m.founder] or [0])), SMALLEST_CHANCE)
    strongest = sorted(ties, key=lambda pair: (-ties[pair], pair))
    whole = CoordinationAlert(
        id=id_,
        incident=id_,
        time=utc(max(member.meetings[-1].time for member in members.values())),
        reason=_reason(len(members), pushes, chance),
        tags=_tags(members),
        accounts=tuple(members),
        handles={account: member.handle for account, member in members.items() if member.handle},
        cascades=tuple(dict.fromkeys(cascade for push in pushes for cascade in push.cascades)),
        pushes=tuple(pushes),
        ties=tuple((*pair, ties[pair]) for pair in strongest),
        chance=float(f"{chance:.2g}"),
    )
    alert, most = whole, MAX_LISTED
    while len(encode(alert)) > MAX_ALERT_BYTES:
        most //= 2
        alert = _shortened(whole, most)
    return alert


def merged_alert(alert: CoordinationAlert, successor: str) -> CoordinationAlert:
    reason = f"These {len(alert.accounts):,} accounts turned out to belong to another group, and are listed there."
    return replace(alert, incident=successor, state=State.CLEARED, reason=reason)


def _pushes(members: Mapping[str, Member]) -> list[Push]:
    """A push is a run of acts on one target. It ends at a long pause, or when an account comes round again."""
    by_target: dict[tuple[str, str], list[tuple[float, str, str]]] = {}
    for account, member in members.items():
        for meeting in member.meetings:
            by_target.setdefault((meeting.signal, meeting.target), []).append((meeting.time, account, meeting.cascade))
    pushes = []
    for (signal, target), acts in by_target.items():
        runs: list[dict[str, tuple[float, str]]] = []
        last = -math.inf
        for time, account, cascade in sorted(acts):
            if time - last > SCALES[-1] or account in runs[-1]:
                runs.append({})
            runs[-1][account], last = (time, cascade), time
        for run in runs:
            if len(run) > 1:
                start = min(run.values())[0]
                cascades = tuple(dict.fromkeys(cascade for _, cascade in run.values()))
                delays = tuple((account, round(time - start, 3)) for account, (time, _) in run.items())
                pushes.append(Push(str(signal), target, cascades, utc(start), delays))
    return sorted(pushes, key=lambda push: (push.start, push.signal, push.target))


def _tags(members: Mapping[str, Member]) -> tuple[str, ...]:
    """Those under which it acted most."""
    counts = Counter(tag for member in members.values() for meeting in member.meetings for tag in meeting.tags)
    return tuple(sorted(counts, key=lambda tag: (-counts[tag], tag))[:MAX_TAGS])


def odds(chance: float) -> str:
    if chance < 1e-9:
        return "under 1 in a billion"
    return f"1 in {float(f'{1 / chance:.2g}'):,.0f}" if chance < 0.5 else "even or better"


def _reason(accounts: int, pushes: list[Push], chance: float) -> str:
    kinds = ", ".join(f"{_NAMES[signal]}: {n:,}" for signal, n in Counter(p.signal for p in pushes).most_common())
    span = median([push.acts[-1][1] for push in pushes] or [0])
    return (
        f"{accounts:,} accounts acted together in {len(pushes):,} pushes ({kinds}), a typical one within "
        f"{math.ceil(span):,} s. The odds of that by chance are {odds(chance)}."
    )


def _shortened(alert: CoordinationAlert, most: int) -> CoordinationAlert:
    """The accounts are the last thing to be cut. The reason keeps the whole counts."""
    few = max(most // 64, 2)
    pushes = [
        replace(push, cascades=push.cascades[:few], acts=push.acts[:few]) for push in alert.pushes[-min(few, 32) :]
    ]
    return replace(
        alert,
        accounts=alert.accounts[:most],
        handles={
            account: alert.handles[account] for account in alert.accounts[: most // 8] if account in alert.handles
        },
        cascades=alert.cascades[-max(most // 16, 2) :],
        pushes=tuple(pushes),
        ties=alert.ties[: most // 16],
    )
