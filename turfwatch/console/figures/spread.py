"""A cascade's growth against what is usual, on logarithmic axes."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from detector.records.snapshots import Snapshot
from turfwatch.console.cases import Usual
from turfwatch.console.phrases import number, span

LEFT, RIGHT, TOP, BOTTOM = 52, 500, 12, 190
_FIRST_SECOND = 10
_TIME_TICKS = (10, 60, 600, 3_600, 21_600, 86_400, 604_800, 2_592_000, 31_536_000)


class Spread(NamedTuple):
    line: str
    median: str
    band: str
    end: tuple[float, float]
    times: list[tuple[float, str]]
    sizes: list[tuple[float, str]]
    usual: Usual | None  # At the last age that both know,
    size_then: int  # when this cascade had so many posts.


def draw_spread(snapshot: Snapshot, usual: Sequence[Usual]) -> Spread:
    own = [*snapshot.spread] or [(0.0, snapshot.size)]
    last = max(own[-1][0], snapshot.age_seconds, 80)
    own.append((last, snapshot.size))
    shown = [point for point in usual if point.seconds <= last]
    decades = max(math.ceil(math.log10(max(snapshot.size, 1, *(point.high for point in shown)))), 1)

    def x(seconds: float) -> float:
        share = math.log(max(seconds / _FIRST_SECOND, 1), last / _FIRST_SECOND)
        return round(LEFT + (RIGHT - LEFT) * share, 1)

    def y(size: float) -> float:
        return round(BOTTOM - (BOTTOM - TOP) * math.log10(max(size, 1)) / decades, 1)

    def path(points: Iterable[tuple[float, float]]) -> str:
        return " ".join(f"{x(seconds)},{y(size)}" for seconds, size in points)

    return Spread(
        line=path(own),
        median=path((point.seconds, point.median) for point in shown),
        band=path([(p.seconds, p.high) for p in shown] + [(p.seconds, p.low) for p in reversed(shown)]),
        end=(x(last), y(snapshot.size)),
        times=[(x(tick), span(tick)) for tick in _TIME_TICKS if tick <= last],
        sizes=[(y(10**decade), number(10**decade)) for decade in range(decades + 1)],
        usual=shown[-1] if shown else None,
        size_then=max((size for seconds, size in own if shown and seconds <= shown[-1].seconds), default=1),
    )
