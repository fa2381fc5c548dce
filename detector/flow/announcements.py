"""Says when a finding first deserves a person's attention, so that a restart neither counts nor prints it again."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from detector.flow.operator import Operator, Raised
from detector.flow.table import Table, TableOperator

MAX_REMEMBERED = 200_000


class Announcing(Operator):
    """Wraps an operator. A record of type `kind` is `Raised` when it is first seen, and when it first turns urgent."""

    def __init__(self, inner: TableOperator, kind: type, urgent: Callable[[Any], bool]) -> None:
        self.inner = inner
        self.announced = Table[bool](inner.tables, "announced", bool, MAX_REMEMBERED)  # By id: whether as urgent.
        self._kind, self._urgent = kind, urgent

    def on_item(self, item: Any) -> Iterable[Any]:
        self.inner.waiting = self.waiting
        outputs = self.inner.on_item(item)
        return outputs and self._announce(outputs)

    def on_time(self, now: float) -> Iterable[Any]:
        self.inner.waiting = self.waiting
        return self._announce(self.inner.on_time(now))

    def on_end(self) -> Iterable[Any]:
        return self._announce(self.inner.on_end())

    @property
    def next_time(self) -> float:
        return self.inner.next_time

    @property
    def held(self) -> int:
        return self.inner.held

    @property
    def full(self) -> bool:
        return self.inner.full

    @property
    def trouble(self) -> str | None:  # type: ignore[override]
        return self.inner.trouble

    def caveats(self) -> list[str]:
        return self.inner.caveats()

    def save(self) -> None:
        self.inner.save()

    def restore(self, released: Iterable[bytes] = ()) -> None:
        """In 0.2.0 a segment began with "a" if it was this operator's, and with "i" if it was the inner one's."""
        self.inner.restore(b"announced:" * segment.startswith(b"a") + segment[1:] for segment in released)

    def _announce(self, outputs: Iterable[Any]) -> Iterator[Any]:
        for record in outputs:
            yield record
            if isinstance(record, self._kind):
                id_, urgent = record.id, self._urgent(record)  # type: ignore[attr-defined]
                if (before := self.announced.get(id_)) is None or urgent > before:
                    self.announced.put(id_, urgent)
                    yield Raised(record, urgent, new=before is None)
