"""Which column holds what in the tables that we know, and how a row becomes an event."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from detector.events import MAX_ID_CHARS, BadEvent, Event, Kind
from streams.readers.fields import BLANKS, read_count, read_flag, read_id
from streams.readers.options import COLUMN_FIELDS, ReadOptions
from streams.readers.times import read_time, snowflake_time
from streams.readers.tweets import outside_links, place, tweet_url, unescape

T = TypeVar("T")
Row = dict[str, str]  # Our field, to a cell that is not empty.

REQUIRED = ("id", "author", "time")
_KINDS = {kind.value: kind for kind in Kind} | {
    "tweet": Kind.POST,
    "original": Kind.POST,
    "retweet": Kind.REPOST,
    "share": Kind.REPOST,
    "comment": Kind.REPLY,
}
_LINK = re.compile(r"""https?://(?:(?![,;|]\s*https?://)[^\s"'\]])+""")


def column_name(header: str) -> str:
    return re.sub(r"[\s-]+", "_", header.strip().lower())


def row_event(row: Row, options: ReadOptions) -> Event:
    def cell(field: str, read: Callable[[str], T]) -> T | None:
        text = row.get(field)
        if text is None or (text.lower() in BLANKS and field not in REQUIRED):
            return None
        try:
            return read(text)
        except BadEvent as error:
            raise BadEvent(f"{field}: {error}") from None

    id_, author = cell("id", read_id), cell("author", read_id)
    time = cell("time", lambda text: read_time(text, options))
    if id_ is None or author is None or time is None:
        raise BadEvent(f"`{next(field for field in REQUIRED if field not in row)}` is missing")
    root, parent = cell("root", read_id), cell("parent", read_id)
    implied, named_root, named_parent = place(
        id_, cell("repost_of", read_id), cell("reply_to", read_id), cell("quote_of", read_id)
    )
    if implied is not Kind.POST:
        root, parent = (named_root or root), (parent or named_parent)
        root = None if root == id_ else root
    elif (root or parent or id_) != id_:
        implied = Kind.REPOST
    kind = cell("kind", _read_kind) or implied
    if kind not in (Kind.POST, Kind.DELETE) and not (root or parent):
        raise BadEvent(f"a {kind} needs a `root` or a `parent`")
    handle = row.get("handle", "").removeprefix("@")
    if len(handle) > MAX_ID_CHARS:
        raise BadEvent(f"handle: over {MAX_ID_CHARS} characters")
    return Event(
        id_,
        kind,
        author,
        time,
        id_ if kind is Kind.POST else root,
        parent,
        row.get("text"),
        handle or None,
        cell("followers", read_count),
        cell("following", read_count),
        cell("verified", read_flag),
        cell("account_created", lambda text: read_time(text, options, is_date=True)),
        cell("lang", str),
        cell("url", str),
        tuple(_LINK.findall(row["links"].replace("\\/", "/"))) if "links" in row else (),
    )


def _read_kind(text: str) -> Kind:
    if text.lower() not in _KINDS:
        raise BadEvent(f"{text[:40]!r} is not one of {', '.join(Kind)}")
    return _KINDS[text.lower()]


def _plain(row: Row, options: ReadOptions) -> list[Event]:
    return [row_event(row, options)]


def _tweet(row: Row, options: ReadOptions) -> list[Event]:
    row["text"] = unescape(row.get("text")) or ""
    row["links"] = " ".join(outside_links(_LINK.findall(row.get("links", ""))))
    row["url"] = tweet_url(row.get("id", "").strip("='\""))
    return _plain({field: text for field, text in row.items() if text}, options)


def _twarc(row: Row, options: ReadOptions) -> list[Event]:
    """twarc-csv escapes line breaks, and gives a retweet the original's full text, which is all we have of the root."""
    text = row["text"] = row.get("text", "").replace("\\n", "\n")
    if "repost_of" not in row or "original_author" not in row or text.startswith("RT @"):
        return _tweet(row, options)
    handle = row.get("original_handle", "")
    (repost,) = _tweet(row | {"text": f"RT @{handle}: {text}" if handle else ""}, options)
    if repost.root is None:
        return [repost]
    original = {"id": repost.root, "author": row["original_author"], "handle": handle, "text": text}
    original |= {"time": str(int(snowflake_time(repost.root))), "lang": row.get("lang", "")}
    return [*_tweet(original | {"links": row.get("links", "")}, options), repost]


@dataclass(frozen=True)
class _Layout:
    columns: Mapping[str, str]  # Our field, to its column.
    events: Callable[[Row, ReadOptions], list[Event]] = _plain


_OWN = {field: field for field in COLUMN_FIELDS}
_LAYOUTS = (
    _Layout(_OWN),
    _Layout(  # twarc-csv
        {
            "id": "id",
            "author": "author_id",
            "time": "created_at",
            "root": "conversation_id",
            "repost_of": "referenced_tweets.retweeted.id",
            "reply_to": "referenced_tweets.replied_to.id",
            "quote_of": "referenced_tweets.quoted.id",
            "original_author": "retweeted_user_id",
            "original_handle": "retweeted_username",
            "text": "text",
            "handle": "author.username",
            "followers": "author.public_metrics.followers_count",
            "following": "author.public_metrics.following_count",
            "verified": "author.verified",
            "account_created": "author.created_at",
            "lang": "lang",
            "links": "entities.urls",
        },
        _twarc,
    ),
    _Layout(  # Twitter's information-operations archive
        {
            "id": "tweetid",
            "author": "userid",
            "time": "tweet_time",
            "repost_of": "retweet_tweetid",
            "reply_to": "in_reply_to_tweetid",
            "quote_of": "quoted_tweet_tweetid",
            "text": "tweet_text",
            "handle": "user_screen_name",
            "followers": "follower_count",
            "following": "following_count",
            "account_created": "account_creation_date",
            "lang": "tweet_language",
            "links": "urls",
        },
        _tweet,
    ),
    _Layout(  # coordination-network-toolkit
        {
            "id": "message_id",
            "author": "user_id",
            "time": "timestamp",
            "repost_of": "repost_id",
            "reply_to": "reply_id",
            "text": "message",
            "handle": "username",
            "links": "urls",
        }
    ),
    _Layout({"id": "content_id", "author": "account_id", "time": "timestamp_share", "repost_of": "object_id"}),
)


class Header:
    """A row of column names that fits a layout."""

    def __init__(self, layout: _Layout, columns: Mapping[str, str], names: list[str], options: ReadOptions) -> None:
        if twice := [name for name in columns.values() if names.count(name) > 1]:
            raise BadEvent(f"two columns are named {twice[0]!r}")
        self._positions = [(field, names.index(name)) for field, name in columns.items() if name in names]
        self._layout = layout
        self._options = options

    def events(self, cells: Sequence[str]) -> list[Event]:
        row = {field: text for field, at in self._positions if at < len(cells) and (text := cells[at].strip())}
        return self._layout.events(row, self._options)


def find_header(cells: Sequence[str], options: ReadOptions) -> Header | None:
    """The user's column map goes over whichever layout it completes. Raises `BadEvent` if it names a missing column."""
    names = [column_name(cell) for cell in cells]
    mapped = {field: column_name(name) for field, name in options.columns.items()}
    for layout in _LAYOUTS:
        columns = {field: name for field, name in layout.columns.items() if name not in mapped.values()} | mapped
        needed = [*REQUIRED, *(["repost_of"] if layout is not _LAYOUTS[0] else [])]
        if all(columns.get(field) in names for field in needed):
            if missing := [name for name in mapped.values() if name not in names]:
                raise BadEvent(f"--columns names {missing[0]!r}, and there is no such column")
            return Header(layout, columns, names, options)
    return None


def read_object(record: dict[str, Any], options: ReadOptions) -> list[Event]:
    """A flat JSON object, as a row with our own fields or the user's column map."""
    cells = {column_name(key): value for key, value in record.items() if value is not None}
    row: Row = {}
    for field, name in (_OWN | dict(options.columns)).items():
        value = cells.get(column_name(name), "")
        if field == "links" and isinstance(value, list):
            value = " ".join(map(str, value))
        if isinstance(value, list | dict) or (isinstance(value, bool) and field != "verified"):
            raise BadEvent(f"{field}: expected text or a number")
        if isinstance(value, float) and field in ("id", "author", "root", "parent"):
            raise BadEvent(f"{field}: the id {value} was saved as a float and may have lost digits; export it as text")
        if text := str(value).strip():
            row[field] = text
    if "kind" not in row and not options.columns:
        raise BadEvent("`kind` is missing")
    return _plain(row, options)
