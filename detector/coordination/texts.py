"""Tells which texts are the same or nearly so, by MinHash over their words."""

import re
import unicodedata
from hashlib import blake2b, shake_128

import numpy as np

MIN_TEXT_BYTES = 25  # Anything shorter is a greeting or a cheer, which strangers write at the same moment.
MAX_WORDS = 200
HASHES = 48
SIMILAR = 0.55  # The share of words that two texts have in common.
BANDS = 10
BAND_BYTES = 6
GENERATION_SECONDS = 7_200
GENERATION_KEYS = 500_000

_ASIDE = re.compile(r"https?://\S+|@[\w.-]+")
# Chinese, Japanese and Thai have no spaces, so each character is a word. Indic vowel signs are not in \w.
_UNSPACED = r"\u0e00-\u0e7f\u3040-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|(?:[^\W{_UNSPACED}]|[\u0900-\u0dff])+")


def fingerprint(text: str) -> bytes | None:
    """A sketch of the words, with mentions, links, case and punctuation aside. A short text has none."""
    plain = _ASIDE.sub(" ", unicodedata.normalize("NFKC", text).casefold())
    words = {word.encode() for word in _WORD.findall(plain)[:MAX_WORDS]}
    if sum(map(len, words)) + len(words) < MIN_TEXT_BYTES:
        return None
    hashes = b"".join([shake_128(word).digest(2 * HASHES) for word in words])
    return np.frombuffer(hashes, "<u2").reshape(-1, HASHES).min(axis=0).tobytes()


class Texts:
    """Names each text after the first like it that is still in use. Two generations of keys bound the memory."""

    def __init__(self) -> None:
        self._new: dict[bytes, bytes] = {}
        self._old: dict[bytes, bytes] = {}
        self._generation = 0

    def name(self, sketch: bytes, time: float) -> str:
        generation = int(time // GENERATION_SECONDS)
        if generation > self._generation or len(self._new) > GENERATION_KEYS:
            self._old, self._new, self._generation = self._new, {}, generation
        keys = [sketch[start : start + BAND_BYTES] for start in range(0, BANDS * BAND_BYTES, BAND_BYTES)]
        known = (self._new.get(key) or self._old.get(key) for key in keys)
        first = next((other for other in known if other and _similar(sketch, other)), sketch)
        self._new.update(dict.fromkeys(keys, first))
        return blake2b(first, digest_size=8).hexdigest()


def _similar(one: bytes, other: bytes) -> bool:
    return bool(np.count_nonzero(np.frombuffer(one, "<u2") == np.frombuffer(other, "<u2")) >= SIMILAR * HASHES)
