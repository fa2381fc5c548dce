"""Durations as people write them: 90s, 10m, 1.5h, 2d."""

import re

MINUTE, HOUR, DAY = 60, 3_600, 86_400
_UNITS = {"d": DAY, "h": HOUR, "m": MINUTE, "s": 1}


def parse_duration(text: str) -> float:
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?([dhms])", text.strip().lower())
    if not match:
        raise ValueError(f"{text!r} is not a duration such as 30s, 10m, 1h or 2d")
    return float(match[1]) * _UNITS[match[2]]


def format_duration(seconds: float) -> str:
    """Exact, in the largest unit that divides it."""
    for unit, length in _UNITS.items():
        if seconds >= length and seconds % length == 0:
            return f"{seconds // length:.0f}{unit}"
    return f"{seconds:.10g}s"
