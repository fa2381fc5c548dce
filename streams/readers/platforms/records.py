"""One JSON record of any platform, to events. Its keys say which format it is."""

import re
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from itertools import chain
from typing import Any

import msgspec

from detector.records.events import BadEvent, Event, Kind, decode_event
from detector.text.retweets import retweeted_name
from streams.readers.fields import attempt
from streams.readers.intake import BAD_RECORD, reason_for
from streams.readers.notes import Notes
from streams.readers.options import MAX_RECORD_BYTES, Format, ReadOptions
from streams.readers.platforms import bluesky, jetstream, twitter_v1, twitter_v2, zeeschuimer
from streams.readers.retweets import root_by_text
from streams.readers.rounded_ids import is_rounded, with_true_ids
from streams.readers.tables.cells import flat_cells
from streams.readers.tables.checks import MIN_TYPED_RETWEETS, has_typed_retweets
from streams.readers.tables.clock import precision_of
from streams.readers.tables.column_names import column_name, fields_named
from streams.readers.tables.layouts import OWN, REQUIRED, UNKNOWN, layout_of
from streams.readers.tables.objects import Objects
from streams.readers.tables.table import Table, mapped_names

_CORE = (*REQUIRED, "kind", "repost_of", "reply_to", "quote_of", "is_repost", "root", "parent", "text", "handle")
_NAMES_AN_ORIGINAL = re.compile(rb'"retweeted_status": ?\{|"type": ?"re(tweet|post)ed"')
_decode = msgspec.json.Decoder(dict[str, Any]).decode
# Tools that cut text to length cut emoji in half, and write the half that is left as an escape.
_ESCAPE = re.compile(rb"\\(?:\\|ud[89ab]..\\ud[c-f]..|(?P<half>ud[89a-f]..))", re.IGNORECASE)
# Python and DuckDB write a missing number as JSON does not allow, and R writes a missing list as an empty object.
_NOTHING = re.compile(rb'"[^"\\]*+(?:\\.[^"\\]*+)*+"?|(?P<nothing>NaN|-?Infinity|(?<=[: ])\{\})')


def format_of(record: Mapping[str, Any]) -> Format:
    """TABLE for an object that is to be read as a row."""
    names = record.keys()
    if {"source_platform", "data"} <= names or (isinstance(record.get("legacy"), dict) and names & {"rest_id", "user"}):
        return Format.ZEESCHUIMER
    if bluesky.is_view(record):
        return Format.BLUESKY
    if "time_us" in names or "$type" in names:
        return Format.JETSTREAM
    if "kind" in names and ({*REQUIRED} <= names or not _named_otherwise(record, OWN.columns, REQUIRED)):
        return Format.EVENTS
    if twitter_v1.is_as_sent(record) and not _named_otherwise(record, twitter_v1.KEYS, ("repost_of", "is_repost")):
        return Format.TWITTER_V1
    # A table can have a tweet's keys, and its words or its ties under others.
    has_its_words = "text" in names or "author_id" not in names or names <= twitter_v2.KEYS
    if not (has_its_words and twitter_v2.is_as_sent(record)):
        return Format.TABLE
    is_whole = "data" in names or not _named_otherwise(record, twitter_v2.KEYS, _CORE)
    return Format.TWITTER_V2 if is_whole else Format.TABLE


def _named_otherwise(record: Mapping[str, Any], keys: Container[str], fields: Iterable[str]) -> bool:
    """Whether a record has one of these fields under a key that a format lacks, and so would lose it."""
    others = flat_cells({key: value for key, value in record.items() if key not in keys})
    return any(not fields_named(name).keys().isdisjoint(fields) for name, _ in others)


def unwrapped(raws: Iterator[bytes]) -> Iterator[bytes]:
    """The rows of a file such as {"tweets": [...]}, which is no platform's page. Other records pass as they are."""
    for raw in raws:
        rows = _rows_within(raw)
        if rows is None:
            return chain([raw], raws)
        return chain(rows, (row for raw in raws for row in _rows_within(raw) or [raw]))
    return raws


def _rows_within(raw: bytes) -> list[bytes] | None:
    try:
        record = _decode(_mended(raw)) if len(raw) <= MAX_RECORD_BYTES else {}
    except BAD_RECORD:
        return None
    if _has_layout(record):
        return None
    inner = [rows for value in record.values() if isinstance(value, dict) for rows in _lists_of_objects(value)]
    if known := [rows for rows in inner if _has_layout(rows[0])]:  # As TikTok and CrowdTangle nest their pages.
        return [*map(msgspec.json.encode, known[0])]
    lists = _lists_of_objects(record)
    if len(lists) != 1 or _named_otherwise(record, (), ("author",)):
        return None
    is_foreign_page = lists[0] is record.get("data") and _named_otherwise(lists[0][0], twitter_v2.KEYS, _CORE)
    is_foreign_page = is_foreign_page and "includes" not in record
    return [*map(msgspec.json.encode, lists[0])] if is_foreign_page or format_of(record) is Format.TABLE else None


def _lists_of_objects(record: Mapping[str, Any]) -> list[list[dict[str, Any]]]:
    return [value for value in record.values() if value and isinstance(value, list) and isinstance(value[0], dict)]


def _has_layout(record: dict[str, Any]) -> bool:
    return layout_of(name for name, _ in flat_cells(record)) is not UNKNOWN


def _mended(raw: bytes) -> bytes:
    raw = _ESCAPE.sub(lambda escape: rb"\ufffd" if escape["half"] else escape[0], raw)
    if b"NaN" in raw or b"Infinity" in raw or b"{}" in raw:
        return _NOTHING.sub(lambda token: b"null" if token["nothing"] else token[0], raw)
    return raw


class RecordParser:
    """Records come in runs of one format, so the last one's parser is tried before the keys are looked at.

    With `notes`, the events go to a `Dump`, which looks for the true ids of rounded parents.
    """

    def __init__(self, options: ReadOptions | None = None, notes: Notes | None = None) -> None:
        self._options = options = options or ReadOptions()
        self._is_stream = notes is None
        self._notes = notes = notes or Notes()
        self.objects = Objects(options, notes)
        self._parsers: dict[Format, Callable[[bytes], list[Event]]] = {
            Format.EVENTS: self._own_event,
            Format.TWITTER_V1: partial(twitter_v1.parse, on_edit=notes.edited),
            Format.TWITTER_V2: partial(twitter_v2.parse, on_edit=notes.edited),
            Format.ZEESCHUIMER: partial(zeeschuimer.parse, on_edit=notes.edited),
            Format.JETSTREAM: jetstream.parser(),
            Format.BLUESKY: bluesky.parse,
        }
        self._precision: int | None = None  # Of a file of events whose times are all round, and which does not say.
        self._texts_decide = False  # Tweets fetched without `referenced_tweets` show a retweet in no other way.
        self._row_keys: set[str] | None = None  # In a file of rows, a record with the keys of the first is one too.
        self._mapped = mapped_names(options)
        self._forced = options.format if options.format in (*self._parsers, Format.TABLE) else None
        self._last = self._parsers.get(options.format)

    def sample(self, raws: Sequence[bytes]) -> None:
        """Look at a file's first records. Raises `BadEvent` if they are all rows, and their columns are unclear."""
        rows, found = [], Format.TABLE
        for raw in raws:
            with suppress(*BAD_RECORD):
                record = _decode(_mended(raw))
                if (found := self._format(record)) is not Format.TABLE:
                    break
                rows.append(record)
        if found is Format.EVENTS:
            events = [event for raw in raws if (event := attempt(decode_event, raw))]
            self._precision = precision_of([event.time for event in events if not event.time_precision])
            if has_typed_retweets(events):
                self._notes.warn("Many events open with RT @ and are not of the kind repost. They are read as given.")
        elif found in (Format.TWITTER_V1, Format.TWITTER_V2) and not any(map(_NAMES_AN_ORIGINAL.search, raws)):
            self._texts_decide = sum(raw.count(b'"RT @') for raw in raws) >= MIN_TYPED_RETWEETS
        elif found is Format.TABLE and rows:
            self.objects.sample(rows)
            self._row_keys = {*rows[0]}

    def parse(self, raw: bytes) -> list[Event]:
        """The events of one record, originals first; none for a notice. Raises `BadEvent`."""
        if self._last and not (self._options.keep_columns or self._texts_decide):
            try:
                return self._last(raw)
            except BAD_RECORD:
                pass
        try:
            try:
                events = self._by_its_keys(raw)
            except BAD_RECORD:
                if (mended := _mended(raw)) == raw:
                    raise
                events = self._by_its_keys(mended)
        except BAD_RECORD as error:
            raise BadEvent(reason_for(error)) from None
        return [*map(self._as_its_text_says, events)] if self._texts_decide else events

    def _as_its_text_says(self, event: Event) -> Event:
        if event.kind is not Kind.POST or not retweeted_name(event.text):
            return event
        self._notes.counts["reposts_by_text"] += 1
        return msgspec.structs.replace(event, kind=Kind.REPOST, root=root_by_text(None, event.text, event.id))

    def _by_its_keys(self, raw: bytes) -> list[Event]:
        record = _decode(raw)
        self._last = None if record.keys() == self._row_keys else self._parsers.get(self._format(record))
        if not self._last:
            return self._settled(self.objects.events(record))
        events = self._last(raw)
        cells = {column_name(key): cell for key, cell in flat_cells(record)} if self._options.keep_columns else {}
        kept = {name: cell for name in self._options.keep_columns if (cell := cells.get(column_name(name)))}
        if events and kept:
            self._notes.kept_columns.update(kept)
            events[-1] = msgspec.structs.replace(events[-1], columns=(events[-1].columns or {}) | kept)
        return events

    def _format(self, record: dict[str, Any]) -> Format:
        if self._forced not in (None, Format.EVENTS):
            return self._forced or Format.TABLE
        if self._mapped and any(column_name(key) in self._mapped for key in record):
            return Format.TABLE
        return self._forced or format_of(record)

    def _settled(self, events: list[Event]) -> list[Event]:
        if self._is_stream:
            return [with_true_ids(one) if is_rounded(one.root) or is_rounded(one.parent) else one for one in events]
        return events

    def _own_event(self, raw: bytes) -> list[Event]:
        """An event that is not spelled to the letter is read like a row of a table."""
        if not self._mapped:
            try:
                event = decode_event(raw)
                if self._precision and not (event.time_precision or event.time % self._precision):
                    event = msgspec.structs.replace(event, time_precision=self._precision)
                return [event]
            except BadEvent:
                pass
        record = _decode(raw)
        if self._format(record) is not Format.EVENTS:
            raise BadEvent("not an event")
        values = {column_name(key): value for key, value in record.items()}
        for field in (*REQUIRED, "root", "parent", "text"):
            if isinstance(values.get(field), list | dict | bool):
                raise BadEvent(f"{field}: expected text or a number")
        cells = dict(flat_cells(values))
        return self._settled(self._own_table.events([cells.get(name, "") for name in OWN.columns]))

    @cached_property
    def _own_table(self) -> Table:
        return Table(list(OWN.columns), [], replace(self._options, columns={}), self._notes)
