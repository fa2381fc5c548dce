"""A post's words, as the encoder and the search by words read them."""

# ruff: noqa: SIM905

import html
import re
import unicodedata
from functools import lru_cache

import regex

from detector.records.events import Event

MAX_CHARS = 1000  # The encoders read no further than about this.
MAX_MESSAGE_CHARS = 20_000  # How far a long message is searched for a watched sentence.
TERM_CHARS, STEM_CHARS = 6, 4
MIN_WORDS_WITHOUT_TAGS = 4
CACHED_TEXTS = 4_096  # The gate, the ledger and the joiner each read a batch of posts in turn.

# Each language's commonest short words, as `words` spells them, but for those that are English words too.
_COMMON = {
    "en": "the and of to that this these those with for from are were been being have has had will would should could "
    "you your they their them there what who when where why how not but about just it its is be by at we our he she "
    "his her my if than then does did can out up says said after over",
    "es": "el la los las de del en un que una uno por para con es esta este estan pero como mas sus se lo le y hay fue "
    "muy ya sin",
    "pt": "de da que nao uma um os dos das com foi sao mais pelo pela ao em nas nos na voce isso por para como esta se",
    "fr": "de la le en un les des du et est une pour pas que qui dans sur avec sont ont ce cette au aux ne nous vous "
    "il elle",
    "it": "il la le un una che di gli del della sono non questo nel alla con da si",
    "de": "der die das des und ist nicht ein eine mit auf fur von zu den dem sich auch wird wurde werden sind bei im "
    "ich wir es sie",
    "nl": "de en het een niet zijn voor dat ook op",
    "sv": "och att det inte som en pa",
    "da": "og ikke er det som en pa",
    "pl": "nie sie jest ze na jak czy",
    "cs": "je jsou se na ze",
    "ro": "si sunt cu pe de la nu",
    "hu": "az hogy nem egy es",
    "tr": "bir ve bu icin ile degil",
    "id": "yang dan di ini itu tidak untuk dengan",
    "tl": "ang ng mga sa na",
    "sw": "kwa wa ni na ya",
    "vi": "cua khong va nguoi la",
}
COMMON_WORDS = {language: frozenset(some.split()) for language, some in _COMMON.items()}
_FILLERS = frozenset().union(
    *COMMON_WORDS.values(),
    "an as on in or no so do me us him all any some more most very too also now only into off here which while "
    "because get got one re ve ll don am via rt".split(),
)

_LINK = re.compile(r"https?://\S+|pic(?<!\wpic)\.twitter\.com/\S+")  # A leading \b would make the search slow.
_ADDRESSEES = re.compile(r"^(?:RT )?\.?(?:@[\w.-]+:? ?)+")
_NAME = re.compile(r"[#@](\w+)")
_CREDIT = re.compile(r"\bv[ií]a @\w+", re.IGNORECASE)
_JOINT = regex.compile(r"(?<=\p{Ll})(?=[\p{Lu}\d])|(?<=\p{Lu})(?=\p{Lu}\p{Ll})|_")
# Chinese, Japanese and Thai have no spaces, so each character is a word. Indic vowel signs are not in \w.
_UNSPACED = r"\u0e00-\u0e7f\u3040-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|(?:[^\W_{_UNSPACED}]++|[\u0900-\u0dff])+")
_ASCII_WORD = re.compile(r"[a-z0-9]+")  # The same words, found sooner, in a text with no other letter or digit.
_OTHER_LETTER = re.compile(rf"[^\W\x00-\x7f]|[{_UNSPACED}\u0900-\u0dff]")
_SENTENCE_END = re.compile(r"(?<=[.!?…\u061f।])(?<!\b[A-Z]\.)(?<!\b[A-Z][a-z]\.)\s+|(?<=[。\uff01\uff1f])|\n+")
_CALL = re.compile(
    r"\W*(?:(?:please|share|spread|retweet|rt|pass it on|tell everyone|teilen)\b|compart|difund|divulg|partag)", re.I
)
_DETAIL = regex.compile(r"\d|\s\p{Lu}\p{Ll}")
_CAPITALISED = regex.compile(r"\b\p{Lu}\w*")
_ACCENT = re.compile(r"[\u0300-\u036f]")


@lru_cache(maxsize=CACHED_TEXTS)
def statement(text: str, closing_tags: bool = False) -> str:
    """What a post says: without its links, addressees or closing hashtags, and with #RunTogether names parted.

    Stored vectors were made from what this returns, so a change to it is a change of their format.
    """
    plain = _without_links_or_addressees(html.unescape(text[: 4 * MAX_CHARS]))
    if "#" in plain and not closing_tags:
        plain = _without_closing_tags(plain)
    return _NAME.sub(lambda name: _parted(name[1]), plain)[:MAX_CHARS].strip()


@lru_cache(maxsize=4_096)  # Hashtags and names repeat, and the search is slow.
def _parted(name: str) -> str:
    return _JOINT.sub(" ", name)


def _without_links_or_addressees(text: str) -> str:
    return _ADDRESSEES.sub("", " ".join(_LINK.sub(" ", text).split()))


def _without_closing_tags(plain: str) -> str:
    """Every post of a watched hashtag has it, which would make them all look alike. A short post needs its tags."""
    pieces = plain.split(" ")
    end = len(pieces)
    while end and pieces[end - 1].startswith("#"):
        end -= 1
    if end < MIN_WORDS_WITHOUT_TAGS:
        return plain
    return " ".join(pieces[: end + (pieces[end - 1].lower() in _FILLERS)])  # As in "switching to #Clinton".


def sentences(text: str) -> list[str]:
    return [part for part in map(str.strip, _SENTENCE_END.split(text[:MAX_MESSAGE_CHARS])) if part]


def passage(text: str, sentence: int | None, around: int = 0) -> str:
    """A message's sentence at this place, with `around` more on each side, or all of it."""
    if sentence is None:
        return text
    return " ".join(sentences(text)[max(0, sentence - around) : sentence + around + 1])


def is_question(sentence: str) -> bool:
    return sentence.rstrip(" !").endswith(("?", "\uff1f", "\u061f"))


def assertion(said: str) -> str:
    """Without the questions, cries and calls to share around it, unless they hold a name or a number."""

    def states(part: str) -> bool:
        return len(terms(part)) > 1 and not (is_question(part) or _CALL.match(part))

    return " ".join(part for part in sentences(said) if states(part) or _DETAIL.search(part)) or said


def words(text: str) -> list[str]:
    """In lower case and without accents, which people leave out at will."""
    if text.isascii():
        return _ASCII_WORD.findall(text.lower())
    bare = _ACCENT.sub("", unicodedata.normalize("NFKD", text).lower())
    return (_WORD if _OTHER_LETTER.search(bare) else _ASCII_WORD).findall(bare)


def terms(text: str) -> list[str]:
    """The words that carry meaning, cut short so that their forms meet. Crude, but the same for every language."""
    kept = (word for word in words(text) if word not in _FILLERS and (len(word) > 1 or not word.isascii()))
    return [word.removesuffix("s")[:TERM_CHARS] for word in kept]


def stems(text: str) -> set[str]:
    """Shorter still, so that "votos" meets "voto" and "rigging" meets "rigged"."""
    return {term[:STEM_CHARS] for term in terms(text)}


def untagged(text: str) -> str:
    """Its `statement` without any hashtag or mention."""
    return statement(_NAME.sub(" ", text))


def accounts_spoken_of(text: str) -> set[str]:
    """In lower case. Not those that it is addressed to, credits with "via", or closes with."""
    pieces = _CREDIT.sub(" ", _without_links_or_addressees(text)).split()
    while pieces and pieces[-1].startswith(("@", "#")):
        pieces.pop()
    return {name[0].lower() for piece in pieces if piece.startswith("@") and (name := _NAME.match(piece))}


def plain_stems(text: str) -> set[str]:
    """What it says of those that it names: "Ann Lee is a threat to #Marlow" gives the stem of "threat" alone.

    A headline or a cry has capitals throughout, so there only hashtags and mentions are left out.
    """
    said = untagged(text)
    uncapitalised, every = stems(_CAPITALISED.sub(" ", said)), stems(said)
    return uncapitalised if 3 * len(uncapitalised) >= len(every) else every


def links_in(event: Event) -> tuple[str, ...]:
    return event.links or tuple(_LINK.findall(event.text or ""))
