"""What the coordination detector is told."""

import msgspec


class CoordinationOptions(msgspec.Struct, frozen=True):
    false_alarms: float = 0.01  # Groups that chance alone may raise in one horizon.
    allowed: frozenset[str] = frozenset()  # Account ids, and handles in lower case without "@".
    horizon_seconds: float = 7 * 86_400
    max_acts: int = 1_000_000  # A stream that brings more within the horizon has a shorter one.
    grace_seconds: float = 30
