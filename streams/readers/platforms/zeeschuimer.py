"""Posts from X as the Zeeschuimer browser extension captures them: v1.1 tweets, split up and wrapped.

4CAT's NDJSON holds the same posts without the capture around them.
"""

from typing import Generic, TypeVar

import msgspec
from msgspec.structs import replace

from detector.records.events import BadEvent, Event
from streams.readers.fields import Count, Handle, Id, Reported
from streams.readers.platforms.tweets import Entities, OnEdit
from streams.readers.platforms.twitter_v1 import EditHistory, Extended, Tweet, User, tweet_events

T = TypeVar("T")


class _Result(msgspec.Struct, Generic[T]):
    result: T | None = None


class _Relationships(msgspec.Struct):
    followers: Count | None = None
    following: Count | None = None


class _Account(msgspec.Struct):
    rest_id: Id | None = None
    legacy: User = msgspec.field(default_factory=User)
    core: User | None = None  # Since 2025 the handle, the date and the badge have moved out of `legacy`.
    verification: User | None = None
    relationship_counts: _Relationships | None = None  # Since 2026, so have the counts.


class _Core(msgspec.Struct):
    user_results: _Result[_Account]


class _Note(msgspec.Struct):
    text: str | None = None
    entity_set: Entities | None = None


class _LongText(msgspec.Struct):
    note_tweet_results: _Result[_Note]


class _Legacy(Tweet):
    user_id_str: Handle | None = None
    retweeted_status_result: "_Result[_Post] | None" = None


class _Views(msgspec.Struct):
    count: Reported = None


class _Edits(EditHistory):
    edit_control_initial: EditHistory | None = None  # On an edit, this has the list.


class _Post(msgspec.Struct):
    rest_id: Id | None = None
    core: _Core | None = None
    legacy: _Legacy | None = None
    user: User | None = None  # In place of `core`, in searches captured before 2023.
    note_tweet: _LongText | None = None
    views: _Views | None = None
    edit_control: _Edits | None = None
    quoted_status_result: "_Result[_Post] | None" = None
    tweet: "_Post | None" = None  # A post with limited visibility is wrapped once more.


class _Capture(msgspec.Struct):
    source_platform: str = "x.com"
    data: msgspec.Raw = msgspec.Raw()


_decode_capture = msgspec.json.Decoder(_Capture).decode
_decode_post = msgspec.json.Decoder(_Post, strict=False).decode


def parse(raw: bytes, on_edit: OnEdit) -> list[Event]:
    capture = _decode_capture(raw)
    if capture.source_platform not in ("twitter.com", "x.com"):
        raise BadEvent(f"only Zeeschuimer captures from X are read, and this is from {capture.source_platform[:40]!r}")
    tweet = _tweet(_decode_post(capture.data or raw))
    if tweet is None:
        raise BadEvent("the capture holds no post")
    return tweet_events(tweet, on_edit)


def _tweet(post: _Post | None) -> Tweet | None:
    post = post and (post.tweet or post)
    if post is None or post.legacy is None:
        return None
    legacy = post.legacy
    account = (post.core and post.core.user_results.result) or _Account(legacy=post.user or User())
    named = account.core or account.legacy
    user = replace(
        account.legacy,
        id_str=account.rest_id or legacy.user_id_str or account.legacy.id_str,
        screen_name=named.screen_name,
        created_at=named.created_at,
        verified=(account.verification or account.legacy).verified,
    )
    if counts := account.relationship_counts:
        user = replace(user, followers_count=counts.followers, friends_count=counts.following)
    note = post.note_tweet.note_tweet_results.result if post.note_tweet else None
    return replace(
        legacy,
        id_str=post.rest_id or legacy.id_str,
        user=user,
        view_count=post.views and post.views.count,
        edit_history=post.edit_control and (post.edit_control.edit_control_initial or post.edit_control),
        extended_tweet=note and Extended(note.text, note.entity_set),
        retweeted_status=legacy.retweeted_status_result and _tweet(legacy.retweeted_status_result.result),
        quoted_status=post.quoted_status_result and _tweet(post.quoted_status_result.result),
    )
