"""Decides which posts are worth embedding: those that pass the screen, and those that spread.

A post spreads if its cascade grows, another account posts its words, or the platform reports a large count. The gate
keeps the other posts and their reactions, and lets them through if they spread later or the screen changes. It needs no
vectors, so it runs ahead of the claims, and the texts that it passes are embedded together.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import msgspec

from detector.claims.cues import from_fact_checker
from detector.claims.languages import is_english
from detector.claims.manner import reply_disputes
from detector.claims.screen import Screen
from detector.claims.spaces import Space
from detector.claims.words import links_in, passage, statement, words
from detector.flow.table import Table
from detector.flow.tables import Tables
from detector.records.base import stable_id
from detector.records.events import Event, Kind
from detector.text.retweets import retweeted_name

MAX_CASCADES = 100_000
MAX_EVENTS = 300_000  # Ids remembered, so that an event that comes twice counts once.
MAX_KEPT = 50  # Reactions kept of a cascade that has not passed. Later ones are only counted.
LARGE_REPOSTS = 10
LARGE_LIKES = 100
LARGE_VIEWS = 10_000
MIN_REPEATED_CHARS = 20  # Anything shorter is a greeting or a cheer, which strangers write alike.
LANGUAGE_MEMORY = 200  # Posts over which the stream's main language is judged.


class Post(msgspec.Struct, frozen=True, gc=False, array_like=True):
    """A post, reply or quote with words. One that is known only from a repost has no author."""

    id: str
    time: float
    text: str | None  # None once it is deleted.
    lang: str | None = None
    author: str | None = None
    handle: str | None = None
    followers: int | None = None
    url: str | None = None
    reposts: int | None = None
    views: int | None = None
    from_checker: bool = False


class Reaction(msgspec.Struct, frozen=True, gc=False, array_like=True):
    """A repost of a cascade's first post, or a reply or quote that disputes it, without its words."""

    id: str
    time: float
    author: str
    handle: str | None
    followers: int | None
    repost: bool
    disputes: bool


class Passed(NamedTuple):
    post: Post
    space: Space
    sentence: int | None  # Of a long message, the one to read.
    spreads: bool
    again: bool  # It has passed before.
    reactions: list[Reaction]  # Those not passed before.
    uncounted: int  # And how many more reposts there were.

    @property
    def said(self) -> str:
        """What the encoder is given."""
        return statement(passage(self.post.text or "", self.sentence))


class Cascade(msgspec.Struct, gc=False, array_like=True):
    post: Post | None = None
    reactions: list[Reaction] = []
    uncounted: int = 0
    spreads: bool = False
    passed: bool = False
    english: bool = True
    size: int = 1
    sentence: int | None = None


class _Copies(msgspec.Struct, gc=False, array_like=True):
    """Cascades with the same words, that wait for a second account to post them."""

    author: str | None
    cascades: list[str]
    repeated: bool = False


class Gate:
    def __init__(self, tables: Tables, min_size: int, space: Space | None, wanted: Callable[[Post], bool]) -> None:
        self._min_size = min_size
        self._space = space  # For every post, whatever its language.
        self._wanted = wanted  # Whatever its size: a fact check cites it, or an analyst names it.
        self._cascades: Table[Cascade] = Table(tables, "cascades", Cascade, MAX_CASCADES)
        self._copies: Table[_Copies] = Table(tables, "copies", _Copies, MAX_CASCADES)
        self._seen: Table[str] = Table(tables, "seen", str, MAX_EVENTS)  # A reaction's id, and its cascade.
        self._shares: Table[float] = Table(tables, "shares", float)
        self.deleted: Table[bool] = Table(tables, "deleted", bool, MAX_CASCADES)
        self.screen = Screen(())

    def take(self, event: Event) -> Iterator[Passed]:
        if event.id != event.cascade and event.id not in self._seen:
            self._seen.put(event.id, event.cascade)
            yield from self._react(event)
        if event.kind is not Kind.REPOST or event.id == event.cascade:
            yield from self._head(event)  # A reply or a quote has words of its own.

    def delete(self, event_id: str) -> None:
        self.deleted.put(event_id, True)
        cascade = self._cascades.get(event_id)
        if cascade and cascade.post and cascade.post.text:
            cascade.post = msgspec.structs.replace(cascade.post, text=None)
            self._cascades.put(event_id, cascade)

    def look_again(self, posts: Iterable[str] | None = None) -> Iterator[Passed]:
        """At these posts or at all, since the screen or what is wanted has changed."""
        for key in list(self._cascades.rows if posts is None else posts):
            if (cascade := self._cascades.get(key)) and cascade.post and cascade.post.text:
                before = cascade.sentence, cascade.spreads
                cascade.spreads |= self._wanted(cascade.post)
                screened = self._read(cascade)
                if (screened and not cascade.passed) or (cascade.sentence, cascade.spreads) != before:
                    yield from self._consider(key, cascade, screened)

    def _head(self, event: Event) -> Iterator[Passed]:
        if not (said := self._said(event, event.id)):
            return
        cascade = self._cascades.get(event.id) or Cascade()
        known, heads = cascade.post, event.id == event.cascade
        if not (known and known.author and (event.reposts or 0) <= (known.reposts or 0)):
            cascade.post = Post(
                event.id,
                event.time,
                event.text,
                event.lang,
                event.author,
                event.handle,
                event.followers,
                event.url,
                event.reposts,
                event.views,
                from_fact_checker(event.handle, links_in(event)),
            )
        assert cascade.post
        thread = None if heads else self._cascades.get(event.cascade)
        every_post = self._min_size == 1 and not (thread and thread.post)
        cascade.spreads |= every_post or _large(event) or self._wanted(cascade.post)
        if heads and not known:
            yield from self._note_copy(event.id, cascade, said)
        yield from self._consider(event.id, cascade, self._read(cascade))

    def _react(self, event: Event) -> Iterator[Passed]:
        key, repost = event.cascade, event.kind is Kind.REPOST
        if repost and event.parent and (parent := self._cascades.get(event.parent)) and parent.post:
            key = event.parent  # A repost of a reply passes on the reply, and not the post that began the thread.
        cascade, screened = self._cascades.get(key) or Cascade(), False
        if repost and cascade.post is None and (said := self._said(event, key)):
            handle = retweeted_name(event.text)
            checker = from_fact_checker(handle, links_in(event))
            cascade.post = Post(
                key, event.time, event.text, event.lang, handle=handle, reposts=event.reposts, from_checker=checker
            )
            cascade.spreads |= (event.reposts or 0) >= LARGE_REPOSTS or self._wanted(cascade.post)
            yield from self._note_copy(key, cascade, said)
            screened = self._read(cascade)
        cascade.size += 1
        disputes = not repost and event.parent in (None, key) and reply_disputes(event)
        if len(cascade.reactions) >= MAX_KEPT:
            cascade.uncounted += repost
        elif repost or disputes:
            cascade.reactions.append(
                Reaction(event.id, event.time, event.author, event.handle, event.followers, repost, disputes)
            )
        yield from self._consider(key, cascade, screened)

    def _said(self, event: Event, post_id: str) -> str | None:
        said = statement(event.text) if event.text and post_id not in self.deleted else ""
        return said if any(map(str.isalnum, said)) else None

    def _read(self, cascade: Cascade) -> bool:
        """Whether its post passes the screen."""
        assert cascade.post
        text = cascade.post.text or ""
        cascade.sentence = self.screen.sentence_of(text)
        return cascade.sentence is not None or self.screen.passes(statement(text), cascade.post.lang)

    def _consider(self, key: str, cascade: Cascade, screened: bool = False) -> Iterator[Passed]:
        self._cascades.put(key, cascade)
        post = cascade.post
        if post is None:
            return
        cascade.spreads |= max(cascade.size, 1 + (post.reposts or 0)) >= max(2, self._min_size)
        if not cascade.passed:
            if not post.text or not (screened or cascade.spreads):
                return
            cascade.english = self._english(statement(post.text), post.lang)
        again, reactions, uncounted = cascade.passed, cascade.reactions, cascade.uncounted
        cascade.passed, cascade.reactions, cascade.uncounted = True, [], 0
        space = self._space or (Space.ENGLISH if cascade.english else Space.MULTILINGUAL)
        yield Passed(post, space, cascade.sentence, cascade.spreads, again, reactions, uncounted)

    def _note_copy(self, key: str, cascade: Cascade, said: str) -> Iterator[Passed]:
        assert cascade.post
        if len(said) < MIN_REPEATED_CHARS:
            return
        digest, author = stable_id(words(said)), cascade.post.author
        copies = self._copies.get(digest) or _Copies(author, [])
        self._copies.put(digest, copies)
        copies.repeated = copies.repeated or author != copies.author
        if not copies.repeated:
            copies.cascades = [*copies.cascades, key][:MAX_KEPT]
            return
        cascade.spreads = True
        earlier, copies.cascades = copies.cascades, []
        for other_key in earlier:
            if (other := self._cascades.get(other_key)) and not other.spreads:
                other.spreads = True
                yield from self._consider(other_key, other)

    def _english(self, said: str, lang: str | None) -> bool:
        """A post whose language cannot be told is taken to be in the stream's main one."""
        english, share = is_english(said, lang), self._shares.get("english")
        if english is None:
            return share is None or share >= 0.5
        share = 0.5 if share is None else share
        self._shares.put("english", share + (english - share) / LANGUAGE_MEMORY)
        return english


def _large(event: Event) -> bool:
    return (
        (event.reposts or 0) >= LARGE_REPOSTS or (event.likes or 0) >= LARGE_LIKES or (event.views or 0) >= LARGE_VIEWS
    )
