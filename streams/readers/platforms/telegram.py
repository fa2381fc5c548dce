"""Telegram Desktop's JSON export, of one chat or of a whole account. It is one document, so it is read as a stream.

A message's number is unique only in its chat, so an event's id is `tg:CHAT/NUMBER`. A forward names its source's
channel but not its message, so it is tied to the original by its words.
"""

import re
from collections.abc import Iterator
from typing import Any

import ijson
import msgspec

from detector.records.events import BadEvent, Event, Kind
from streams.readers.containers.sources import ChunkFile, Source, Unreadable
from streams.readers.fields import Count, Handle, Id, Whole, known
from streams.readers.intake import Intake
from streams.readers.options import ReadOptions
from streams.readers.retweets import links_in_text, root_by_text, tags_in_text
from streams.readers.times import in_range, read_time

MAX_DEPTH = 50
_CHATS = ("", "chats.list.item.", "left_chats.list.item.")
_MESSAGES = re.compile(rb'"messages"\s*:\s*\[')
_SIGNS = re.compile(rb'"(from_id|date_unixtime|text_entities|actor_id)"\s*:|"type"\s*:\s*"(public|private)_\w+"')
_WHOLE_ACCOUNT = re.compile(rb'\s*\{\s*"about"\s*:\s*"[^"]*("\s*,\s*"(personal_information|chats|contacts)"|Telegram)')


class _Part(msgspec.Struct):
    type: str = ""
    text: str = ""
    href: str | None = None


class _Reaction(msgspec.Struct):
    count: Count = 0


class _Message(msgspec.Struct):
    id: int
    type: str = "message"
    date: str | None = None  # In the zone of the computer that exported it.
    date_unixtime: Whole | None = None  # Since 2022.
    sender: Handle | None = msgspec.field(name="from", default=None)
    from_id: Id | int | None = None
    forwarded_from: Handle | msgspec.UnsetType | None = msgspec.UNSET  # None for a deleted account.
    forwarded_from_id: Handle | None = None
    reply_to_message_id: int | None = None
    reply_to_peer_id: Handle | None = None
    action: str | None = None
    text: str | list[str | _Part] = ""
    rich_message: Any = None
    photo_file_size: int | None = None
    file_size: int | None = None
    media_type: str | None = None
    width: int | None = None
    height: int | None = None
    reactions: list[_Reaction] | None = None


def is_export(head: bytes) -> bool:
    return head.lstrip().startswith(b"{") and bool(
        (_MESSAGES.search(head) and _SIGNS.search(head)) or _WHOLE_ACCOUNT.match(head)
    )


def read_export(source: Source, intake: Intake, options: ReadOptions) -> None:
    """`source.line` counts messages, not lines."""
    topics: set[tuple[str, int | None]] = set()  # In a forum, each message of a topic answers the one that opened it.

    def parse(found: tuple[str, Any]) -> list[Event]:
        source.line += 1
        chat, message = found[0], msgspec.convert(found[1], _Message, strict=False)
        if message.action == "topic_created":
            topics.add((chat, message.id))
        if (chat, message.reply_to_message_id) in topics and not message.reply_to_peer_id:
            message.reply_to_message_id = None
        if message.type in ("service", "unsupported"):
            intake.notes.counts["rows_not_posts"] += 1
            return []
        event = _event(chat, message, options)
        intake.notes.counts["reposts_by_text"] += event.kind is Kind.REPOST
        return [event]

    intake.take(source, _messages(source), parse, lambda found: msgspec.json.encode(found[1]))


def _messages(source: Source) -> Iterator[tuple[str, Any]]:
    """Each message with its chat's id. Telegram writes that first; if a tool has moved it, the messages wait."""
    chat: str | None = None
    waiting: list[Any] = []
    tokens = ijson.parse(ChunkFile(source.chunks), use_float=True, multiple_values=True)
    items, ids, ends = ({f"{place}{key}".rstrip(".") for place in _CHATS} for key in ("messages.item", "id", ""))
    try:
        for path, token, value in tokens:
            if path.count(".") > MAX_DEPTH:
                raise Unreadable("the JSON is nested too deeply")
            if path in items and token == "start_map":
                waiting.append(_object(tokens, path))
            elif path in ids:
                chat = str(value)[:64]
            if waiting and chat is not None:
                yield from ((chat, message) for message in waiting)
                waiting.clear()
            if path in ends and token == "end_map":
                if waiting:
                    raise Unreadable("a chat has no `id`")
                chat = None
    except (ijson.JSONError, UnicodeError) as error:
        cause = str(error).partition("\n")[0]
        raise Unreadable(f"the export is cut off or damaged, and what came before was read ({cause})") from None


def _object(tokens: Iterator[tuple[str, str, Any]], at: str) -> Any:
    builder = ijson.ObjectBuilder()
    builder.event("start_map", None)
    for path, token, value in tokens:
        builder.event(token, value)
        if token == "end_map" and path == at:
            break
        if len(builder.containers) > MAX_DEPTH:
            raise Unreadable("the JSON is nested too deeply")
    return builder.value


def _event(chat: str, message: _Message, options: ReadOptions) -> Event:
    if message.date_unixtime is None and not message.date:
        raise BadEvent("a message needs a `date`")
    time = read_time(message.date or "", options) if message.date_unixtime is None else in_range(message.date_unixtime)
    written = message.text if isinstance(message.text, list) else [message.text]
    parts = [_Part(text=part) if isinstance(part, str) else part for part in written]
    text = "".join(part.text for part in parts).strip() or _rich_text(message.rich_message).strip()
    links = [part.href or part.text for part in parts if part.type in ("link", "text_link")]
    links = [link if "://" in link else f"https://{link}" for link in links]
    id_, media = f"tg:{chat}/{message.id}", _media(message)
    kind, root, parent = Kind.POST, id_, None
    if message.forwarded_from is not msgspec.UNSET or message.forwarded_from_id:
        name = message.forwarded_from or message.forwarded_from_id
        kind, root = Kind.REPOST, root_by_text(name, text, media[0] if media else id_)
    elif message.reply_to_message_id:
        peer = re.sub(r"^[a-z]+", "", message.reply_to_peer_id or chat)
        kind, parent = Kind.REPLY, f"tg:{peer[:64]}/{message.reply_to_message_id}"
    return Event(
        id_,
        kind,
        str(message.from_id or f"channel{chat}"),
        time,
        None if parent else root,
        parent,
        text or None,
        message.sender,
        links=tuple(dict.fromkeys(links)) or links_in_text(text),
        tags=tags_in_text(text),
        media=media,
        likes=known(min(sum(reaction.count for reaction in message.reactions), 10**12)) if message.reactions else None,
    )


def _rich_text(value: Any, key: str = "") -> str:
    """The words of nested blocks, a line for each block, item or cell."""
    if isinstance(value, dict):
        return "".join(_rich_text(inner, name) for name, inner in value.items())
    if isinstance(value, list):
        return ("" if key.startswith("text") else "\n").join(_rich_text(inner, key) for inner in value)
    return value if isinstance(value, str) and key.startswith("text") else ""


def _media(message: _Message) -> tuple[str, ...]:
    """An export names files after their place in it. What two copies of one picture share is its size."""
    size = message.photo_file_size or message.file_size
    if not (size and message.width and message.height) or message.media_type == "sticker":
        return ()
    return (f"{message.width}x{message.height}:{size}",)
