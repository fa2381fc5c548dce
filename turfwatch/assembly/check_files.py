"""Reads fact checks from ClaimReview JSON, or from a desk's own table."""

import html
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from detector.records.base import utc
from detector.records.events import BadEvent, Rejected
from index.factchecks.store import Check
from streams.readers.containers.delimited import DELIMITERS, delimited_rows, opening_lines, split_line
from streams.readers.containers.json_records import is_json, json_records
from streams.readers.containers.sources import Source, Unreadable, decoded, is_workbook, walk
from streams.readers.containers.workbooks import open_workbook, sheet_rows
from streams.readers.options import ReadOptions
from streams.readers.tables.column_names import bare_name
from streams.readers.tables.table import MAX_TITLE_LINES, RawRow
from streams.readers.times import order_shown, read_time

MAX_CLAIM_CHARS = 2000  # Longer claims are cut.
MAX_URL_CHARS = 2000
MAX_LABEL_CHARS = 300
MAX_APPEARANCES = 200

# Each field's own name comes first, and wins over the others.
_COLUMNS = {
    "url": ("url", "link", "reviewurl", "factcheckurl"),
    "claim": ("claim", "claimreviewed", "claimtext", "statement"),
    "title": ("title", "headline"),
    "rating": ("rating", "verdict", "textualrating", "reviewrating"),
    "publisher": ("publisher", "factchecker", "organisation", "organization"),
    "date": ("date", "datepublished", "published", "reviewdate"),
    "lang": ("lang", "language", "inlanguage"),
    "appearances": ("appearances", "appearance"),
}
_FEED_OPENS = re.compile(rb'"dataFeedElement"\s*:\s*(?=\[)')
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_NO_HEADER = "found no columns named url and claim (title, rating, publisher and date are read too)"


class Undated(NamedTuple):
    """A check that is kept though its date could not be read."""

    reason: str


class Unread(NamedTuple):
    """A file, or the rest of one."""

    reason: str


Found = Check | Rejected | Undated | Unread


def read_checks(paths: Sequence[Path], options: ReadOptions) -> Iterator[Found]:
    for source in walk(paths):
        try:
            if is_workbook(source.head):
                yield from _workbook(source, options)
                continue
            source = decoded(source, options.encoding)
            yield from _json(source, options) if is_json(source.head) else _delimited(source, options)
        except Unreadable as error:
            yield Unread(f"{source.name}: {error}")


def _json(source: Source, options: ReadOptions) -> Iterator[Found]:
    # A feed is one object of 200 MB. Its list is read an element at a time, and what follows the list is passed over.
    if feed := _FEED_OPENS.search(source.head):
        next(source.chunks)
        source = Source(source.name, source.path, chain([source.head[feed.end() :]], source.chunks))
    for raw in json_records(source):
        if feed and not raw.startswith(b"{"):
            continue
        try:
            reviews = list(_reviews(json.loads(raw, strict=False)))
        except (ValueError, RecursionError) as error:
            yield _rejected(source, source.line, raw, f"not valid JSON ({error})")
            continue
        for review in reviews or [{}]:
            yield from _check(_review_fields(review), options, source, source.line, raw)


def _reviews(value: Any) -> Iterator[Mapping[str, Any]]:
    for one in _listed(value):
        if isinstance(one, dict):
            inside = [one[key] for key in ("dataFeedElement", "item", "@graph") if key in one]
            if inside:
                yield from chain.from_iterable(map(_reviews, inside))
            elif "ClaimReview" in _listed(one.get("@type", "ClaimReview")) or "claimReviewed" in one:
                yield one


def _review_fields(review: Mapping[str, Any]) -> dict[str, str]:
    """Any property of schema.org can be missing, a text, an object or a list of those."""
    plain = {field: _text(review.get(name)) for field, name in _columns(list(review)).items()}
    reviewed = [one for one in _listed(review.get("itemReviewed")) if isinstance(one, dict)]
    seen = (post for one in reviewed for key in ("firstAppearance", "appearance") for post in _listed(one.get(key)))
    spelled = {
        "title": _text(review.get("name")),
        "rating": _text(review.get("reviewRating"), "alternateName", "name"),
        "publisher": _text(review.get("author"), "name") or _text(review.get("publisher"), "name"),
        # A check is no older than the claim that it reviews.
        "date": plain.get("date") or _text(reviewed, "datePublished"),
        "lang": _text(review.get("inLanguage"), "alternateName"),
        "appearances": " ".join(_text(post, "url") for post in seen),
    }
    return plain | {field: text for field, text in spelled.items() if text}


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _text(value: Any, *keys: str) -> str:
    for one in _listed(value):
        for text in [one.get(key) for key in (*keys, "@value")] if isinstance(one, dict) else [one]:
            if isinstance(text, str) and text.strip():
                return text.encode(errors="replace").decode()  # Half an emoji cannot be stored.
    return ""


def _columns(names: Sequence[str]) -> dict[str, str]:
    bare = {bare_name(name[:100]): name for name in reversed(names)}
    found = {field: next((bare[name] for name in known if name in bare), None) for field, known in _COLUMNS.items()}
    return {field: name for field, name in found.items() if name}


def _is_header(cells: Sequence[str]) -> bool:
    return {"url", "claim"} <= _columns(cells).keys()


def _delimited(source: Source, options: ReadOptions) -> Iterator[Found]:
    for line, text in enumerate(opening_lines(source), 1):
        for delimiter in DELIMITERS:
            if _is_header(names := split_line(text, delimiter)):
                yield from _table(source, names, list(delimited_rows(source, names, delimiter, line)), options)
                return
    raise Unreadable(_NO_HEADER)


def _workbook(source: Source, options: ReadOptions) -> Iterator[Found]:
    with open_workbook(source) as workbook:
        sheets = [list(sheet_rows(s)) for s in map(workbook.get_sheet_by_name, workbook.sheet_names) if s.start]
    tables = [rows[at:] for rows in sheets for at, row in enumerate(rows[:MAX_TITLE_LINES]) if _is_header(row.cells)]
    if not tables:
        raise Unreadable(_NO_HEADER)
    for header, *rows in tables:
        yield from _table(source, header.cells, rows, options)


def _table(source: Source, names: list[str], rows: list[RawRow], options: ReadOptions) -> Iterator[Found]:
    places = {field: names.index(name) for field, name in _columns(names).items()}
    table = [{field: row.cells[at] for field, at in places.items() if at < len(row.cells)} for row in rows]
    orders = {order_shown(fields.get("date", "")) for fields in table} - {None}
    if options.date_order is None and len(orders) == 1:
        options = replace(options, date_order=orders.pop())
    for row, fields in zip(rows, table, strict=True):
        if row.fault:
            yield _rejected(source, row.line, row.raw, row.fault)
        else:
            yield from _check(fields, options, source, row.line, row.raw)


def _check(fields: Mapping[str, str], options: ReadOptions, source: Source, line: int, raw: bytes) -> Iterator[Found]:
    def text(field: str, most: int = MAX_LABEL_CHARS) -> str | None:
        return " ".join(_CONTROLS.sub(" ", html.unescape(fields.get(field, ""))).split())[:most] or None

    url, claim, day = fields.get("url", "").strip(), text("claim", MAX_CLAIM_CHARS), None
    if not claim or not any(map(str.isalnum, claim)):
        yield _rejected(source, line, raw, "it has no claim")
        return
    if not 0 < len(url) <= MAX_URL_CHARS:
        yield _rejected(source, line, raw, f"its url is over {MAX_URL_CHARS} characters" if url else "it has no url")
        return
    if written := text("date"):
        try:
            day = utc(read_time(written, options, is_date=True)).date().isoformat()
        except BadEvent as error:
            yield Undated(f"{source.name}, line {line}: {error}")
    seen = tuple(link for link in fields.get("appearances", "").split() if "//" in link and len(link) <= MAX_URL_CHARS)
    yield Check(
        url, claim, text("title"), text("rating"), text("publisher"), day, text("lang", 20), seen[:MAX_APPEARANCES]
    )


def _rejected(source: Source, line: int, raw: bytes, reason: str) -> Rejected:
    return Rejected.of(source.name, line, reason, raw)
