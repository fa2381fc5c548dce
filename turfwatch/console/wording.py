"""Numbers, times and names as a person reads them."""

from datetime import UTC, datetime

from detector.durations import parse_duration
from detector.snapshots import Features

_SPANS = ((63_072_000, 31_536_000, "y"), (172_800, 86_400, "d"), (5_400, 3_600, "h"), (90, 60, "min"))

_FEATURES = {
    "depth": "Depth",
    "breadth": "Widest level",
    "structural_virality": "Structural virality",
    "guessed_edge_share": "Guessed edges",
    "first_delay_seconds": "First response",
    "median_delay_seconds": "Median delay",
    "peak_per_minute": "Busiest minute",
    "burstiness": "Burstiness, −1 to 1",
    "reply_share": "Replies",
    "quote_share": "Quotes",
    "distinct_account_share": "Distinct accounts",
    "new_account_share": "Accounts under 30 days",
    "verified_share": "Verified accounts",
    "median_followers": "Median followers",
    "deleted_share": "Deleted since",
    "avg_degree_centrality": "Degree centrality",
    "avg_eigenvector_centrality": "Eigenvector centrality",
}


def number(value: float | None) -> str:
    if value is None:
        return "unknown"
    return f"{value:,.0f}" if abs(value) >= 100 or value == int(value) else f"{value:.3g}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def score(value: float | None) -> str:
    return "none" if value is None else f"{value:.2f}"


def span(seconds: float | None) -> str:
    if seconds is None:
        return "unknown"
    for least, length, unit in _SPANS:
        if seconds >= least or (seconds > 0 and seconds % length == 0):
            return f"{round(seconds / length, 1 if seconds < 10 * length else 0):,g} {unit}"
    return f"{round(seconds, 1 if seconds < 10 else 0):g} s"


def moment(time: datetime) -> str:
    time = time.astimezone(UTC)
    return f"{time.day} {time:%b %Y, %H:%M} UTC"


def window(trigger: str) -> str:
    kind, _, value = trigger.partition(":")
    try:
        return {"size": lambda: counted(int(value), "post"), "age": lambda: span(parse_duration(value))}[kind]()
    except (KeyError, ValueError):
        return trigger


def features(values: Features) -> list[tuple[str, str]]:
    return [(title, _feature(name, values[name])) for name, title in _FEATURES.items() if name in values]


def _feature(name: str, value: float | None) -> str:
    if value is not None and name.endswith("_share"):
        return f"{value:.0%}"
    return span(value) if name.endswith("_seconds") else number(value)


def clip(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"
