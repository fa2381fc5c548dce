"""One JSON record of any platform, to events. Its keys say which format it is."""

import re
from collections.abc import Callable, Collection

import msgspec

from detector.events import BadEvent, Event, decode_event
from streams.readers import jetstream, twitter_v1, twitter_v2, zeeschuimer
from streams.readers.intake import BAD_RECORD, reason_for
from streams.readers.layouts import column_name, read_object
from streams.readers.options import Format, ReadOptions

_keys = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
# Tools that cut text to length cut emoji in half, and write the half that is left as an escape.
_ESCAPE = re.compile(rb"\\(?:\\|ud[89ab]..\\ud[c-f]..|(?P<half>ud[89a-f]..))", re.IGNORECASE)


def format_of(keys: Collection[str]) -> Format | None:
    names = set(map(column_name, keys))
    if {"source_platform", "data"} <= names:
        return Format.ZEESCHUIMER
    if "time_us" in names or "$type" in names:
        return Format.JETSTREAM
    if "kind" in names or {"id", "author", "time"} <= names:
        return Format.EVENTS
    if names & {"id_str", "user", "delete", "statuses"} or names & twitter_v1.NOTICES:
        return Format.TWITTER_V1
    if names & {"data", "author_id", "edit_history_tweet_ids", "errors", "meta"}:
        return Format.TWITTER_V2
    return None


class RecordParser:
    """Records come in runs of one format, so the last one's parser is tried before the keys are looked at."""

    def __init__(self, options: ReadOptions | None = None) -> None:
        self._options = options = options or ReadOptions()
        self._parsers: dict[Format, Callable[[bytes], list[Event]]] = {
            Format.EVENTS: self._own_event,
            Format.TWITTER_V1: twitter_v1.parse,
            Format.TWITTER_V2: twitter_v2.parse,
            Format.ZEESCHUIMER: zeeschuimer.parse,
            Format.JETSTREAM: jetstream.parse,
        }
        self._mapped = set(map(column_name, options.columns.values()))
        self._forced = options.format in self._parsers
        self._last = self._parsers.get(options.format, self._own_event)

    def parse(self, raw: bytes) -> list[Event]:
        """The events of one record, originals first; none for a notice. Raises `BadEvent`."""
        try:
            return self._last(raw)
        except BAD_RECORD:
            pass
        try:
            raw = _ESCAPE.sub(lambda escape: rb"\ufffd" if escape["half"] else escape[0], raw)
            if not self._forced:
                keys = _keys(raw)
                found = format_of(keys) if self._mapped.isdisjoint(map(column_name, keys)) else Format.EVENTS
                if found is None:
                    raise BadEvent("not a record of a known format; name its fields with --columns")
                self._last = self._parsers[found]
            return self._last(raw)
        except BAD_RECORD as error:
            raise BadEvent(reason_for(error)) from None

    def _own_event(self, raw: bytes) -> list[Event]:
        """An event that is not spelled to the letter is read like a row of a table."""
        try:
            if not self._options.columns:
                return [decode_event(raw)]
        except BadEvent:
            pass
        return read_object(msgspec.json.decode(raw, type=dict), self._options)
