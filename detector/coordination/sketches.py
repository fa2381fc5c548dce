"""Tells which texts are the same or nearly so, by bottom-k MinHash over pairs of neighbouring words (Broder 1997)."""

import re
import unicodedata
from itertools import pairwise
from zlib import crc32

from detector.coordination.model import MODEL

MAX_TEXT_CHARS = 2_000
HASHES = 16

Sketch = tuple[int, ...]

_ASIDE = re.compile(r"https?://\S+|[@#][\w.-]+")
# Chinese, Japanese and Thai have no spaces, so each character is a word. Indic vowel signs are not in \w.
_UNSPACED = r"\u0e00-\u0e7f\u3040-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|(?:[^\W{_UNSPACED}]|[\u0900-\u0dff])+")
_UNSPACED_OR_INDIC = re.compile(rf"[{_UNSPACED}\u0900-\u0dff]")
_PLAIN_WORD = re.compile(r"\w+")  # The same words in any other script, found in a third of the time.


def sketch_of(text: str) -> Sketch:
    """The smallest hashes, in order. Mentions, tags, links, case and punctuation do not count. Empty if short."""
    plain = _ASIDE.sub(" ", unicodedata.normalize("NFKC", text[:MAX_TEXT_CHARS]).casefold())
    word = _WORD if not plain.isascii() and _UNSPACED_OR_INDIC.search(plain) else _PLAIN_WORD
    words = " ".join(word.findall(plain)).encode().split()
    if sum(map(len, words)) + len(words) < MODEL.short_text_bytes:
        return ()
    return tuple(sorted(set(map(crc32, map(b" ".join, pairwise(words)))))[:HASHES])


def similar(one: Sketch, other: Sketch) -> bool:
    """The share of the union's smallest hashes that both have estimates their Jaccard similarity."""
    if one == other:
        return True
    both = set(one).intersection(other)
    if len(both) < MODEL.similar_text * max(len(one), len(other)):
        return False
    smallest = sorted({*one, *other})[:HASHES]
    return len(both.intersection(smallest)) >= MODEL.similar_text * len(smallest)
