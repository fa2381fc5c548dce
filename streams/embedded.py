"""The driver that needs no broker: the whole flow in one process."""

from collections import OrderedDict
from collections.abc import Callable, Iterable

from detector.alerts import CascadeAlert, next_alert
from detector.events import Event
from detector.grower import Grower
from detector.snapshots import Snapshot
from detector.verdicts import Verdict
from streams.results import Record

MAX_REMEMBERED_ALERTS = 50_000


class Pipeline:
    """Hands every record to `publish`. The caller judges the snapshots among them when it suits, and `conclude`s each.

    Not thread-safe.
    """

    def __init__(self, grower: Grower, publish: Callable[[Record], None]) -> None:
        self.grower = grower
        self._publish = publish
        self._alerts: OrderedDict[str, CascadeAlert] = OrderedDict()

    def advance(self, now: float) -> None:
        self._publish_all(self.grower.advance(now))

    def add(self, event: Event) -> None:
        self._publish_all(self.grower.add(event))

    def finish(self) -> None:
        self._publish_all(self.grower.close_all())

    def conclude(self, snapshot: Snapshot, verdict: Verdict) -> None:
        self._publish(verdict)
        if alert := next_alert(self._alerts.get(snapshot.cascade), snapshot, verdict):
            self.remember(alert)
            self._publish(alert)

    def remember(self, alert: CascadeAlert) -> None:
        """Note an alert as published, so that later verdicts update or clear it."""
        self._alerts[alert.cascade] = alert
        self._alerts.move_to_end(alert.cascade)
        if len(self._alerts) > MAX_REMEMBERED_ALERTS:
            self._alerts.popitem(last=False)

    def _publish_all(self, records: Iterable[Record]) -> None:
        for record in records:
            self._publish(record)
