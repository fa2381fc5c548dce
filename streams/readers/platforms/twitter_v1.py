"""Twitter API v1.1: tweets, search pages, and a stream's notices."""

from collections.abc import Mapping
from typing import Any

import msgspec

from detector.records.events import BadEvent, Event, Kind
from streams.readers.fields import Count, Handle, Id, Reported, Whole, known, reported
from streams.readers.platforms.tweets import (
    Entities,
    OnEdit,
    as_root,
    links_in,
    media_of,
    place,
    tags_of,
    tweet_url,
    unescape,
)
from streams.readers.times import in_range, snowflake_time, twitter_time

NOTICES = frozenset(
    {"limit", "scrub_geo", "status_withheld", "user_withheld", "disconnect", "warning", "friends", "friends_str"}
)
_Number = int | float | str | None  # Tools that pass numbers through JavaScript round them, so the text is preferred.


class User(msgspec.Struct, gc=False):
    id: _Number = None
    id_str: Id | None = None
    screen_name: Handle | None = None
    followers_count: Count | None = None
    friends_count: Count | None = None
    verified: bool | None = None
    created_at: str | None = None


class Extended(msgspec.Struct, gc=False):
    full_text: str | None = None
    entities: Entities | None = None
    extended_entities: Entities | None = None


class EditHistory(msgspec.Struct, gc=False):
    edit_tweet_ids: list[Id] | None = None


class Tweet(msgspec.Struct, gc=False):
    id: _Number = None
    id_str: Id | None = None
    created_at: str | None = None
    user: User | None = None
    text: str | None = None
    full_text: str | None = None
    extended_tweet: Extended | None = None
    entities: Entities | None = None
    extended_entities: Entities | None = None
    lang: str | None = None
    retweet_count: Reported = None
    favorite_count: Reported = None
    view_count: Reported = None  # Not in the API. Zeeschuimer's captures have it elsewhere.
    edit_history: EditHistory | None = None
    in_reply_to_status_id: _Number = None
    in_reply_to_status_id_str: Handle | None = None
    quoted_status_id_str: Handle | None = None
    conversation_id_str: Handle | None = None
    retweeted_status: "Tweet | None" = None
    quoted_status: "Tweet | None" = None


class _Deleted(msgspec.Struct):
    id: _Number = None
    id_str: Id | None = None
    user_id: _Number = None
    user_id_str: Id | None = None


class _Delete(msgspec.Struct):
    status: _Deleted
    timestamp_ms: Whole | None = None


class _Record(Tweet):
    delete: _Delete | None = None
    statuses: list[Tweet] | None = None


_decode = msgspec.json.Decoder(_Record, strict=False).decode
_keys = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
KEYS = frozenset(_Record.__struct_fields__)


def is_as_sent(record: Mapping[str, Any]) -> bool:
    user = record.get("user")
    if isinstance(user, dict) and "created_at" in record:
        return "id" in user or "id_str" in user
    return "delete" in record or "statuses" in record or (len(record) < 3 and not NOTICES.isdisjoint(record))


def parse(raw: bytes, on_edit: OnEdit) -> list[Event]:
    """The events of one record, originals first. A notice has none."""
    record = _decode(raw)
    if record.delete:
        return [_deletion(record.delete)]
    if record.statuses is not None:
        return [event for tweet in record.statuses for event in tweet_events(tweet, on_edit)]
    if record.user is None and not NOTICES.isdisjoint(_keys(raw)):
        return []
    return tweet_events(record, on_edit)


def tweet_events(tweet: Tweet, on_edit: OnEdit) -> list[Event]:
    event = tweet_event(tweet)
    original = tweet.retweeted_status or (tweet.quoted_status if event.kind is Kind.QUOTE else None)
    for one in (tweet, original):
        if one and one.edit_history and len(versions := one.edit_history.edit_tweet_ids or ()) > 1:
            on_edit(versions)
    if original is None or original.user is None:  # A withheld or trimmed original is only an id.
        return [event]
    return [as_root(tweet_event(original)) if tweet.retweeted_status else tweet_event(original), event]


def tweet_event(tweet: Tweet) -> Event:
    user = tweet.user
    if user is None or tweet.created_at is None:
        raise BadEvent("a tweet needs `user` and `created_at`")
    id_ = tweet.id_str or _id(tweet.id)
    retweeted, quoted, replied_to = tweet.retweeted_status, tweet.quoted_status, tweet.in_reply_to_status_id
    kind, root, parent = place(
        id_,
        (retweeted.id_str or _id(retweeted.id)) if retweeted else None,
        tweet.in_reply_to_status_id_str or (_id(replied_to) if replied_to else None),
        tweet.quoted_status_id_str or ((quoted.id_str or _id(quoted.id)) if quoted else None),
        tweet.conversation_id_str,
    )
    whole = tweet.extended_tweet or tweet
    text = unescape(whole.full_text or tweet.text)
    return Event(
        id_,
        kind,
        user.id_str or _id(user.id),
        twitter_time(tweet.created_at),
        root,
        parent,
        text,
        user.screen_name,
        known(user.followers_count),
        known(user.friends_count),
        user.verified,
        twitter_time(user.created_at) if user.created_at else None,
        tweet.lang,
        tweet_url(id_),
        links_in(whole.entities),
        tags_of(whole.entities, text),
        media_of(whole.extended_entities or tweet.extended_entities or whole.entities),
        reported(tweet.retweet_count),
        reported(tweet.favorite_count),
        reported(tweet.view_count),
    )


def _id(number: _Number) -> str:
    if isinstance(number, float):
        raise BadEvent(f"the id {number} was saved as a float and has lost digits; export it again as text")
    if number is None or not 0 < len(str(number)) <= 64:
        raise BadEvent("a tweet or its user has no usable id")
    return str(number)


def _deletion(notice: _Delete) -> Event:
    """Old notices have no time. They count from the tweet's own, so its words are never kept."""
    status = notice.status
    id_ = status.id_str or _id(status.id)
    time = snowflake_time(id_) if notice.timestamp_ms is None else in_range(notice.timestamp_ms / 1000)
    return Event(id_, Kind.DELETE, status.user_id_str or _id(status.user_id), time)
