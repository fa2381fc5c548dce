"""The coordination detector in one piece: events and the time go in, alerts come out. No I/O, no clock."""

import math

from detector.alerts import CoordinationAlert
from detector.coordination.examiner import Examiner
from detector.coordination.groups import Groups
from detector.coordination.options import CoordinationOptions
from detector.coordination.shares import share_of
from detector.events import Event


class Coordinator:
    def __init__(self, options: CoordinationOptions | None = None) -> None:
        self._options = options or CoordinationOptions()
        self.examiner = Examiner(self._options)
        self.groups = Groups()

    def add(self, event: Event) -> list[CoordinationAlert]:
        """Queue an event. Only `advance` moves time, so that one wrong timestamp cannot, and so only it has news."""
        self.examiner.add(share_of(event))
        return []

    def advance(self, now: float) -> list[CoordinationAlert]:
        findings = self.examiner.advance(now)
        return self.groups.add(findings, self._options) if findings else []

    def finish(self) -> list[CoordinationAlert]:
        return self.advance(math.inf)
