"""What an event can be found by.

A term is stored as a hash, since a full-text index keeps a removed term until its next merge, and a deleted post's
words must go at once. Removing an event takes the very terms that it was added with, so a change to `terms_of` needs
a version of the store that indexes the events again.
"""

import re
import unicodedata
from functools import lru_cache
from hashlib import blake2b

import regex

from detector.coordination import actions
from detector.coordination.actions import plain_link
from detector.records.events import Event, Kind
from detector.text.tags import tags_in

_OPAQUE = "id://"
QUOTES = str.maketrans(dict.fromkeys("‘’ʼ`", "'") | dict.fromkeys("“”„«»", '"'))
_ACCENTS = re.compile("[\u0300-\u036f]")
LINK = re.compile(r"https?://[^\s<>\"]*[^\s<>\".,;:!?)]", re.IGNORECASE)
_MENTION = re.compile(r"(?<![a-zA-Z0-9])@(\w(?:[\w.-]*\w)?)")
_ASCII_WORD = re.compile(r"\w+")
# In a script with no spaces, or with endings joined on, each character is a term and a word is found as a phrase.
_ONE_BY_ONE = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Extended_Pictographic}"
_WORD = regex.compile(rf"[{_ONE_BY_ONE}]|[\w--[{_ONE_BY_ONE}\ufe0f\u200d]]+", regex.VERSION1)


def fold(text: str) -> str:
    """One spelling, whatever the case, accents, width or kind of quotation mark."""
    if text.isascii():
        return text.lower()
    bare = _ACCENTS.sub("", unicodedata.normalize("NFKD", text.translate(QUOTES)))
    return unicodedata.normalize("NFC", bare).casefold()


def links_of(event: Event) -> list[str]:
    return list(dict.fromkeys([*event.links, *(LINK.findall(event.text) if event.text else ())]))


def tags_of(event: Event) -> list[str]:
    return list(dict.fromkeys([*event.tags, *tags_in(event.text)]))


def domain_of(link: str) -> str:
    """Without any port. Empty for a data set's opaque id of a link, unless that is id://DOMAIN/LINK."""
    return actions.domain_of(plain_link(link)).partition(":")[0]


def terms_of(event: Event) -> str:
    terms = [account(event.author)]
    if event.handle:
        terms.append(account(event.handle))
    terms += map(tag, tags_of(event))
    terms += (hashed(f"link {name}") for name in event.media)
    terms += map(_link_and_domains, links_of(event))
    if event.url:
        terms.append(link(event.url))
    if event.kind is Kind.REPOST and (event.text or event.links or event.tags or event.media):
        terms += (copy_of(copied) for copied in dict.fromkeys((event.root, event.parent)) if copied)
    if event.text:
        terms += map(mention, _MENTION.findall(event.text)) if "@" in event.text else ()
        terms.append(words(LINK.sub(" ", event.text)))
    return " ".join(terms)


def account(name: str) -> str:
    return hashed(f"account {name.removeprefix('@').casefold()}")


def mention(name: str) -> str:
    return hashed(f"mention {name.removeprefix('@').casefold()}")


def tag(name: str) -> str:
    return hashed(f"tag {fold(name).removeprefix('#')}")


def link(url: str) -> str:
    return hashed(f"link {plain_link(url) or url}")


def copy_of(event: str) -> str:
    """Finds the reposts that hold a copy of an event's words."""
    return hashed(f"copy of {event}")


@lru_cache(maxsize=4_096)
def _link_and_domains(url: str) -> str:
    """news.example.com is found as example.com too."""
    if url.startswith(_OPAQUE):
        return " ".join([link(url), link(url.rpartition("/")[2]), hashed(f"domain {domain_of(url)}")])
    labels = domain_of(url).split(".")
    return " ".join([link(url), *(hashed(f"domain {'.'.join(labels[at:])}") for at in range(len(labels) - 1))])


def words(text: str) -> str:
    return " ".join(filter(None, map(_words_of_token, text.split())))


@lru_cache(maxsize=131_072)
def _words_of_token(token: str) -> str:
    token = fold(token)
    return " ".join(map(hashed, (_ASCII_WORD if token.isascii() else _WORD).findall(token)))


@lru_cache(maxsize=65_536)
def hashed(term: str) -> str:
    return blake2b(term.encode(errors="replace"), digest_size=7).hexdigest()
