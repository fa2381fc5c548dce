"""X API v2: pages, stream frames, and tweets flattened by twarc. `includes` may be missing."""

import re
from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Annotated, Any

import msgspec

from detector.records.events import BadEvent, Event, Kind
from streams.readers.fields import Count, Handle, Id, Reported, known, reported
from streams.readers.platforms.tweets import (
    Entities,
    OnEdit,
    as_root,
    ignore_edit,
    links_in,
    place,
    reference_field,
    tags_of,
    tweet_url,
    unescape,
)
from streams.readers.tables.cells import media_id
from streams.readers.times import in_range, snowflake_time

_Time = Annotated[datetime, msgspec.Meta(tz=True)]


class _Metrics(msgspec.Struct, gc=False):
    followers_count: Count | None = None
    following_count: Count | None = None


class _User(msgspec.Struct, gc=False):
    id: Id | None = None
    username: Handle | None = None
    created_at: _Time | None = None
    verified: bool | None = None
    public_metrics: _Metrics | None = None


class _PostMetrics(msgspec.Struct, gc=False):
    retweet_count: Reported = None
    repost_count: Reported = None
    like_count: Reported = None
    impression_count: Reported = None


class _Attachments(msgspec.Struct, gc=False):
    media_keys: list[str] | None = None


class _Note(msgspec.Struct, gc=False):
    text: str | None = None
    entities: Entities | None = None


class _Tweet(msgspec.Struct, gc=False):
    """Also an item of `referenced_tweets`: a type and an id, or the whole tweet once flattened."""

    id: Id | None = None
    type: str | None = None
    author_id: Id | None = None
    author: _User | None = None
    created_at: _Time | None = None
    conversation_id: Id | None = None
    referenced_tweets: "list[_Tweet] | None" = None
    text: str | None = None
    note_tweet: _Note | None = None
    entities: Entities | None = None
    lang: str | None = None
    attachments: _Attachments | None = None
    public_metrics: _PostMetrics | None = None
    edit_history_tweet_ids: list[Id] | None = None
    # The names since August 2026.
    referenced_posts: "list[_Tweet] | None" = None
    note_post: _Note | None = None
    edit_history_post_ids: list[Id] | None = None

    @property
    def references(self) -> "list[_Tweet]":
        return self.referenced_tweets or self.referenced_posts or []

    @property
    def versions(self) -> list[str]:
        """Each edit has an id of its own. The oldest comes first."""
        return self.edit_history_tweet_ids or self.edit_history_post_ids or []

    @property
    def first_id(self) -> str | None:
        return versions[0] if len(versions := self.versions) > 1 else self.id


class _Includes(msgspec.Struct):
    users: list[_User] = []
    tweets: list[_Tweet] = []
    posts: list[_Tweet] = []


class _Record(_Tweet):
    data: list[_Tweet] | _Tweet | None = None
    includes: _Includes | None = None
    errors: list[msgspec.Raw] | None = None
    meta: dict[str, msgspec.Raw] | None = None


_decode = msgspec.json.Decoder(_Record, strict=False).decode
_NOBODY = _User()
_ZONED = re.compile(r"T[\d:.]+(Z|[+-][\d:]+)$")
_NO_METRICS = _PostMetrics()
KEYS = frozenset(_Record.__struct_fields__)


def is_as_sent(record: Mapping[str, Any]) -> bool:
    """A table that was saved as JSON can have the same keys, with its ids and times spelled in other ways."""
    if "author_id" not in record:
        return not record.keys().isdisjoint(
            ("data", "errors", "meta", "edit_history_tweet_ids", "edit_history_post_ids")
        )
    if any(isinstance(record.get(key), list | dict) for key in ("referenced_tweets", "referenced_posts", "author")):
        return not isinstance(record.get("id"), int | float)
    return (
        all(isinstance(id_, str) and id_.isdigit() for id_ in (record.get("id"), record["author_id"]))
        and not any(isinstance(record.get(key), str) for key in ("author", "referenced_tweets", "referenced_posts"))
        and bool(_ZONED.search(str(record.get("created_at", "T0Z"))[:50]))
    )


def parse(raw: bytes, on_edit: OnEdit = ignore_edit) -> list[Event]:
    """The events of one record, originals first. An empty page or an error frame has none."""
    try:
        record = _decode(raw)
    except msgspec.DecodeError as error:
        raise BadEvent(str(error)) from None
    if record.data is None and record.id is None and (record.errors or record.meta):
        return []
    tweets = record.data if isinstance(record.data, list) else [record.data or record]
    includes = record.includes or _Includes()
    users = {user.id: user for user in includes.users}
    included = {tweet.id: tweet for tweet in includes.tweets or includes.posts}
    for any_ in (*tweets, *included.values(), *(one for tweet in tweets for one in tweet.references)):
        any_.author = any_.author or users.get(any_.author_id)
        if len(any_.versions) > 1:
            on_edit(any_.versions)
    return [event for tweet in tweets for event in _with_original(tweet, included)]


def _with_original(tweet: _Tweet, included: dict[str | None, _Tweet]) -> Iterator[Event]:
    event = _event(tweet, included)
    for reference in tweet.references:
        original = included.get(reference.id, reference)
        if original.author_id and original.first_id == (event.parent or event.root):
            source = _event(original, included)
            yield as_root(source) if event.kind is Kind.REPOST else source
    yield event


def _event(tweet: _Tweet, included: dict[str | None, _Tweet]) -> Event:
    user = tweet.author or _NOBODY
    author = tweet.author_id or user.id
    if tweet.id is None or author is None:
        raise BadEvent("a tweet needs `id` and `author_id`; ask the API for the tweet field author_id")
    id_ = tweet.first_id or tweet.id
    named = {reference_field(one.type): included.get(one.id, one).first_id for one in tweet.references}
    conversation = None if tweet.conversation_id in tweet.versions else tweet.conversation_id
    kind, root, parent = place(id_, named.get("repost_of"), named.get("reply_to"), named.get("quote_of"), conversation)
    whole = tweet.note_tweet or tweet.note_post or tweet
    text, counts = unescape(whole.text), tweet.public_metrics or _NO_METRICS
    metrics = user.public_metrics or _Metrics()
    return Event(
        id_,
        kind,
        author,
        in_range(tweet.created_at.timestamp()) if tweet.created_at else snowflake_time(tweet.id),
        root,
        parent,
        text,
        user.username,
        known(metrics.followers_count),
        known(metrics.following_count),
        user.verified,
        in_range(user.created_at.timestamp()) if user.created_at else None,
        tweet.lang,
        tweet_url(tweet.id),
        links_in(whole.entities or tweet.entities),
        tags_of(whole.entities or tweet.entities, text),
        tuple(map(media_id, tweet.attachments.media_keys or ())) if tweet.attachments else (),
        reported(counts.repost_count if counts.retweet_count is None else counts.retweet_count),
        reported(counts.like_count),
        reported(counts.impression_count),
    )
