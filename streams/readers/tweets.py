"""What Twitter's formats share."""

import re
from collections.abc import Iterable

import msgspec
from msgspec.structs import replace

from detector.events import Event, Kind

_OWN_PAGE = re.compile(r"https?://(\w+\.)?(twitter|x)\.com/(\w+|i/web)/status/")


class Url(msgspec.Struct, gc=False):
    url: str | None = None
    expanded_url: str | None = None


class Entities(msgspec.Struct, gc=False):
    urls: list[Url] | None = None


def outside_links(urls: Iterable[str | None]) -> tuple[str, ...]:
    """A tweet also links to its own photos and to what it quotes, which is not sharing a link."""
    return tuple({url: None for url in urls if url and not _OWN_PAGE.match(url)})


def links_in(entities: Entities | None) -> tuple[str, ...]:
    return outside_links([url.expanded_url or url.url for url in entities.urls]) if entities and entities.urls else ()


def unescape(text: str | None) -> str | None:
    """Twitter escapes these three and no others."""
    if text and "&" in text:
        return text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")
    return text or None


def place(
    id_: str, reposted: str | None, replied_to: str | None, quoted: str | None, conversation: str | None = None
) -> tuple[Kind, str | None, str | None]:
    """A tweet's kind, root and parent. A retweet names the original, not whom it was seen from, so it has no parent."""
    if reposted:
        return Kind.REPOST, reposted, None
    conversation = None if conversation == id_ else conversation
    if replied_to or conversation:
        return Kind.REPLY, conversation, replied_to
    if quoted:
        return Kind.QUOTE, None, quoted
    return Kind.POST, id_, None


def as_root(original: Event) -> Event:
    """Whatever is retweeted heads a cascade, be it a reply or a quote."""
    return original if original.root == original.id else replace(original, root=original.id)


def tweet_url(id_: str) -> str:
    return f"https://x.com/i/status/{id_}"
