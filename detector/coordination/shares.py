"""The share: what coordination needs to know of one event. Its only words are hashtags. Making it needs no state."""

import re
from itertools import accumulate
from urllib.parse import parse_qsl, urlencode, urlsplit

import msgspec

from detector.coordination.texts import fingerprint
from detector.events import MAX_ID_CHARS, Event, Kind
from detector.features import tags_in

MAX_LINKS = 3
MAX_TAG_CHARS = 120  # In all, so that an account's evidence fits in a record.

_LINK = re.compile(r"https?://[^\s<>\"]*[^\s<>\".,;:!?)]")
_REPOSTED = re.compile(r"RT @([\w.-]{1,256})")
_TRACKING = re.compile(r"utm_\w+|fbclid|gclid|igshid|si|ref|ref_src", re.IGNORECASE)


class Share(msgspec.Struct, frozen=True, gc=False, array_like=True, omit_defaults=True):
    time: float
    id: str
    kind: Kind
    account: str
    cascade: str
    handle: str | None = None
    parent: str | None = None
    source: str | None = None  # Whom a repost says that it copies.
    links: tuple[str, ...] = ()
    sketch: bytes | None = None
    tags: tuple[str, ...] = ()


def share_of(event: Event) -> Share:
    kind, text, tags = event.kind, event.text, _first_tags(event.text) if event.text else ()
    if kind is Kind.REPOST or kind is Kind.DELETE:  # Their words and links are somebody else's, or gone.
        copied = _REPOSTED.match(text) if text else None
        source = copied[1].lower() if copied else None
        return Share(
            event.time, event.id, kind, event.author, event.cascade, event.handle, None, source, (), None, tags
        )
    written = event.links or _LINK.findall(text or "")
    links = tuple(dict.fromkeys(filter(None, map(plain_link, written[:MAX_LINKS]))))
    sketch = fingerprint(text) if text else None
    return Share(
        event.time, event.id, kind, event.author, event.cascade, event.handle, event.parent, None, links, sketch, tags
    )


def _first_tags(text: str) -> tuple[str, ...]:
    tags = tags_in(text)
    return tuple(tag for tag, chars in zip(tags, accumulate(map(len, tags)), strict=True) if chars <= MAX_TAG_CHARS)


def plain_link(link: str) -> str:
    """One spelling for a page: no "www.", fragment or tracking parameter, and always https."""
    try:
        parts = urlsplit(link.strip() if "//" in link else f"//{link.strip()}")
    except ValueError:
        return ""
    host = parts.netloc.lower().removeprefix("www.")
    query = urlencode([pair for pair in parse_qsl(parts.query, True) if not _TRACKING.fullmatch(pair[0])])
    return f"https://{host}{parts.path.rstrip('/')}{'?' if query else ''}{query}"[:MAX_ID_CHARS] if host else ""
