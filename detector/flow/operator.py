"""What every box of the flow is: told of an item, of the time or of the end, it returns its outputs.

An operator does no I/O and reads no clock. What a driver promises it, and what it must bear:

- The time never goes back. It is the dump's own in a scan or a replay, and the feed's or the broker's when live.
- Only `on_time` moves it. An item's own timestamp can be wrong by years, either way.
- Items can come ahead of the time, and from several partitions in any interleaving. An operator whose result depends
  on their order holds them until the time has passed them, and gives the same outputs however seldom it is told.
- An item can come twice.
- Whatever a call returns is consumed whole before the next call.
"""

import math
from collections.abc import Iterable
from typing import Any

import msgspec


class Operator:
    """Its state lies in tables that the driver supplies: see `tables.py`."""

    waiting = 0  # Items that the driver knows to be queued behind the one in hand.
    trouble: str | None = None  # What keeps it from working, such as a model that cannot be loaded.

    def on_item(self, item: Any) -> Iterable[Any]:
        raise NotImplementedError

    def on_time(self, now: float) -> Iterable[Any]:
        return ()

    def on_end(self) -> Iterable[Any]:
        """No item will follow. A driver that goes on all the same takes back what this writes."""
        return ()

    @property
    def next_time(self) -> float:
        """Until the time passes this, `on_time` has nothing to give, and a driver may put off calling it."""
        return math.inf

    @property
    def full(self) -> bool:
        """Asks the driver to keep further items queued, and only to tell it the time."""
        return False

    @property
    def held(self) -> int:
        """Roughly how many things it holds in memory."""
        return 0

    def caveats(self) -> list[str]:
        """What a reader of its results should know, such as that it skipped work under load."""
        return []

    def save(self) -> None:
        """Bring its tables up to date."""

    def restore(self, released: Iterable[bytes] = ()) -> None:
        """Called once, on a new operator, before anything else. `released` are the segments that 0.2.0 saved."""


class Raised(msgspec.Struct, frozen=True):
    """Follows a finding's first record, and the one with which it first turns urgent. Other updates bring none."""

    record: Any
    urgent: bool = True  # A person should hear of it.
    new: bool = True
