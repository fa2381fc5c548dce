"""X API v2: pages, stream frames, and tweets flattened by twarc. `includes` may be missing."""

from collections.abc import Iterator
from datetime import datetime
from typing import Annotated

import msgspec

from detector.events import BadEvent, Event, Kind
from streams.readers.fields import Count, Handle, Id, known
from streams.readers.times import in_range, snowflake_time
from streams.readers.tweets import Entities, as_root, links_in, place, tweet_url, unescape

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


class _Includes(msgspec.Struct):
    users: list[_User] = []
    tweets: list[_Tweet] = []


class _Record(_Tweet):
    data: list[_Tweet] | _Tweet | None = None
    includes: _Includes | None = None
    errors: list[msgspec.Raw] | None = None
    meta: dict[str, msgspec.Raw] | None = None


_decode = msgspec.json.Decoder(_Record, strict=False).decode
_NOBODY = _User()


def parse(raw: bytes) -> list[Event]:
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
    included = {tweet.id: tweet for tweet in includes.tweets}
    return [event for tweet in tweets for event in _with_original(tweet, users, included)]


def _with_original(
    tweet: _Tweet, users: dict[str | None, _User], included: dict[str | None, _Tweet]
) -> Iterator[Event]:
    event = _event(tweet, users)
    for reference in tweet.referenced_tweets or ():
        original = included.get(reference.id, reference)
        if original.author_id and original.id == (event.parent or event.root):
            source = _event(original, users)
            yield as_root(source) if event.kind is Kind.REPOST else source
    yield event


def _event(tweet: _Tweet, users: dict[str | None, _User]) -> Event:
    user = tweet.author or users.get(tweet.author_id, _NOBODY)
    author = tweet.author_id or user.id
    if tweet.id is None or author is None:
        raise BadEvent("a tweet needs `id` and `author_id`; ask the API for the tweet field author_id")
    named = {reference.type: reference.id for reference in tweet.referenced_tweets or ()}
    kind, root, parent = place(
        tweet.id, named.get("retweeted"), named.get("replied_to"), named.get("quoted"), tweet.conversation_id
    )
    whole = tweet.note_tweet or tweet
    metrics = user.public_metrics or _Metrics()
    return Event(
        tweet.id,
        kind,
        author,
        in_range(tweet.created_at.timestamp()) if tweet.created_at else snowflake_time(tweet.id),
        root,
        parent,
        unescape(whole.text),
        user.username,
        known(metrics.followers_count),
        known(metrics.following_count),
        user.verified,
        in_range(user.created_at.timestamp()) if user.created_at else None,
        tweet.lang,
        tweet_url(tweet.id),
        links_in(whole.entities or tweet.entities),
    )
