"""Where every reader puts what it finds: events, bad records, labels, topics and follows."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import msgspec

from detector.records.events import BadEvent, Event, Rejected
from detector.records.verdicts import Label
from streams.readers.containers.sources import TOO_LONG, Source, Unreadable
from streams.readers.notes import Notes
from streams.readers.options import MAX_OPENING_REJECTS, MAX_RECORD_BYTES

T = TypeVar("T")
OnReject = Callable[[Rejected], object]

NOT_UTF8 = "the text is not UTF-8; save the file as UTF-8, or name its encoding, as in --encoding cp1252"
BAD_RECORD = (BadEvent, msgspec.DecodeError, UnicodeError, RecursionError)


def reason_for(error: Exception) -> str:
    if isinstance(error, RecursionError):
        return "the JSON is nested too deeply"
    if isinstance(error, UnicodeError) or "Invalid UTF-8" in str(error):
        return NOT_UTF8
    return str(error)


class Intake:
    def __init__(self, add: Callable[[Event], None], on_reject: OnReject | None, notes: Notes) -> None:
        self.add = add
        self.notes = notes
        self.labels: dict[str, Label] = {}
        self.topics: dict[str, str] = {}
        self.follows: dict[str, set[str]] = {}
        self.accepted = 0  # Records, of which a notice holds no event and a page many.
        self.rejected = 0
        self.gave_up_on_rejects = False
        self.first_rejected: Rejected | None = None
        self._on_reject = on_reject

    def not_a_post(self) -> None:
        self.accepted += 1
        self.notes.counts["rows_not_posts"] += 1

    def take(
        self,
        source: Source,
        records: Iterable[T],
        parse: Callable[[T], Iterable[Event]],
        raw_of: Callable[[Any], bytes] = bytes,
    ) -> None:
        """Parse each record of a file, and set the bad ones aside."""
        accepted, rejected, add = self.accepted, self.rejected, self.add
        for record in records:
            try:
                if isinstance(record, bytes) and len(record) > MAX_RECORD_BYTES:
                    raise BadEvent(TOO_LONG)
                for event in parse(record):
                    add(event)
                self.accepted += 1
            except BAD_RECORD as error:
                self.notes.skipped(self._set_aside(source, reason_for(error), raw_of(record)))
                if self.accepted == accepted and self.rejected - rejected >= MAX_OPENING_REJECTS:
                    self.gave_up_on_rejects = True
                    raise Unreadable(
                        f"its first {MAX_OPENING_REJECTS:,} records are bad; the rest is not read"
                    ) from None

    def give_up(self, source: Source, reason: str) -> None:
        """The rest of the file is not read."""
        self.notes.given_up(self._set_aside(source, reason))

    def _set_aside(self, source: Source, reason: str, raw: bytes = b"") -> Rejected:
        record = Rejected.of(source.name, max(source.line, 1), reason, raw)
        self.rejected += 1
        self.first_rejected = self.first_rejected or record
        if self._on_reject:
            self._on_reject(record)
        return record
