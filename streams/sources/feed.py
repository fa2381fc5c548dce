"""What every live source gives its driver."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Collection, Mapping
from contextlib import asynccontextmanager
from typing import Any, Protocol

import msgspec

from detector.records.base import utc
from detector.records.events import Event
from detector.retry_after import retry_after

MAX_WAIT_SECONDS = 900  # No service may park us for longer, whatever its headers say.


class Gap(msgspec.Struct, frozen=True):
    """A stretch of which events are missing for good."""

    start: float
    end: float
    cause: str

    def __str__(self) -> str:
        span = f"{utc(self.start):%Y-%m-%d %H:%M:%S} to {utc(self.end):%Y-%m-%d %H:%M:%S} UTC"
        return f"Events from {span} may be missing: {self.cause}."


class Batch(msgspec.Struct):
    """A moment of the feed. Its notes are saved with its events, and the source finds them again after a restart."""

    events: list[Event] = []
    since: float | None = None  # The feed's time at the first frame,
    now: float | None = None  # and at the last. Silence says nothing of how far the feed has got.
    frames: int = 0  # All that came, wanted or not.
    rejects: list[str] = []  # Reasons alone: the text of a record that cannot be read could never follow its deletion.
    gaps: list[Gap] = []
    dropped: str | None = None  # Why the connection was lost: "closed", "silent", "refused" or "rate-limited".
    notes: dict[str, object] = {}
    # Every batch gives the state of the line, so a source that cannot connect gives batches too.
    disconnected_since: float | None = None  # By this machine's clock. None while it is connected.
    trouble: str | None = None  # Why it is not, for people. It may quote the service.


class ConnectionLostError(Exception):
    """A failure that a source outlives. Its text is for people."""

    def __init__(self, dropped: str, trouble: str, asked_seconds: float = 0.0) -> None:
        super().__init__(trouble)
        self.dropped = dropped  # As in `Batch`.
        self.asked_seconds = asked_seconds  # How long the service asked us to stay away.


class Source(Protocol):
    name: str

    def batches(self) -> AsyncGenerator[Batch, None]:
        """Reconnects by itself. Each batch must be in the journal before the next is asked for."""
        ...


def asked_wait(headers: Mapping[str, str]) -> float:
    """The seconds that a refusal's headers ask us to stay away."""
    return min(retry_after(headers) or 0, MAX_WAIT_SECONDS)


@asynccontextmanager
async def cancelling(tasks: Collection[asyncio.Task[Any]]) -> AsyncIterator[None]:
    """Ends the tasks with the block. A `TaskGroup` would wrap their errors, and cannot hold a generator's `yield`."""
    try:
        yield
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
