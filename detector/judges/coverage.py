"""What a library can speak to. A judge that learnt from it gives no score outside that, and says why."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, cached_property, lru_cache
from typing import Any, Protocol

import regex

from detector.cascades.stages import Stage
from detector.records.examples import ExampleSource, Labelled
from detector.records.snapshots import Snapshot
from detector.records.verdicts import NOTHING_KNOWN, Judge, Known, Verdict, verdict_on

NO_WORDS = "No verdict: none of the post's words are known, and the judge goes mostly by what a post says."
# A library has a language, or posts with no words, if this many of its examples are such, or this share of them.
ENOUGH_EXAMPLES = 30
ENOUGH_SHARE = 0.1
# A post is in another language only if under this share of its words are in the library, whatever its tag says...
FAMILIAR_WORDS = 0.5
# ...and another language is this many times as likely as the library's. A tag that says so too lowers the bar.
ODDS, ODDS_WITH_TAG = 10, 2
RARE_WORD_SHARE = 0.001  # A word in fewer of the examples is not one of the library's: it may be a foreign quotation.
MAX_EXAMPLES = 20_000  # Of a larger library the last are read: a random sample, and the analysts' labels.

_NOT_WORDS = regex.compile(r"https?://\S+|@[\w-]+")
_WORD = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}]|[\p{L}\p{M}]+")


def words_of(text: str | None) -> list[str]:
    """The post's words, without links, handles, numbers and emoji."""
    return _WORD.findall(_NOT_WORDS.sub(" ", text or "").lower())


class Coverage:
    def __init__(self, labelled: Sequence[Labelled]) -> None:
        labelled = labelled[-MAX_EXAMPLES:]
        self._posts = [
            (closed, words_of(closed.root.text)) for closed in (one.stages[Stage.CLOSED] for one in labelled)
        ]
        self._gap = lru_cache(maxsize=MAX_EXAMPLES)(self._find_gap)  # A post comes again at each window.
        self._enough = min(ENOUGH_EXAMPLES, ENOUGH_SHARE * len(labelled))
        wordless = sum(not words for _, words in self._posts)
        self._has_wordless = wordless >= self._enough
        self._has_words = len(labelled) - wordless >= max(self._enough, 1)

    @cached_property
    def _vocabulary(self) -> frozenset[str]:
        holders = Counter(word for _, words in self._posts for word in set(words))
        return frozenset(word for word, count in holders.items() if count >= RARE_WORD_SHARE * len(self._posts))

    @cached_property
    def languages(self) -> list[str]:
        """The commonest first."""
        counts = Counter(filter(None, (language_of(post) for post, _ in self._posts)))
        return [language for language, count in counts.most_common() if count >= self._enough]

    def gap(self, snapshot: Snapshot) -> str | None:
        """Why the library cannot speak to this snapshot, if it cannot."""
        return self._gap(snapshot.root.text or "", _stated(snapshot))

    def _find_gap(self, text: str, stated: str | None) -> str | None:
        if not self._has_words:  # Then it has learnt from spread and accounts alone, which every cascade has.
            return None
        if not (words := words_of(text)):
            return None if self._has_wordless else NO_WORDS
        if sum(word in self._vocabulary for word in words) >= FAMILIAR_WORDS * len(words) or not self.languages:
            return None
        chances = dict(_identifier().rank(_spaced(text)))
        tagged = stated is not None and stated not in self.languages
        language = max(chances, key=chances.__getitem__)
        if chances[language] < (ODDS_WITH_TAG if tagged else ODDS) * max(chances.get(own, 0) for own in self.languages):
            return None
        named = f" ({language})" if language == stated or chances[language] >= 0.5 else ""
        return f"No verdict: the post's language{named} seems not to be the library's ({', '.join(self.languages)})."


def language_of(snapshot: Snapshot) -> str | None:
    """As stated by the platform, or else as detected. None for a post with no words."""
    return (_stated(snapshot) or _likeliest(_spaced(snapshot.root.text))) if words_of(snapshot.root.text) else None


def _stated(snapshot: Snapshot) -> str | None:
    """Longer codes, such as X's "und" and "qme", say that the platform could not tell."""
    code = (snapshot.lang or "").lower().replace("_", "-").partition("-")[0]
    code = {"in": "id", "iw": "he"}.get(code, code)  # X keeps these two withdrawn codes.
    return code if len(code) == 2 else None


def _spaced(text: str | None) -> str:
    return " ".join(_NOT_WORDS.sub(" ", text or "").lower().split())


@lru_cache(maxsize=2 * MAX_EXAMPLES)  # The examples' posts come again at every change to the library.
def _likeliest(text: str) -> str:
    return _identifier().classify(text)[0]


@cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)


class CoveringLibrary(ExampleSource, Protocol):
    @property
    def coverage(self) -> Coverage: ...


class WithinCoverage:
    """Passes on the snapshots that the library can speak to. The rest are undecided, and cost nothing.

    With no library, only a post with no words is kept back.
    """

    def __init__(self, judge: Judge, library: CoveringLibrary | None) -> None:
        self._judge, self._library = judge, library

    def judge(
        self, snapshots: Sequence[Snapshot], waiting: int = 0, known: Mapping[str, Known] = NOTHING_KNOWN
    ) -> Iterator[Verdict]:
        if self._library is None:
            gaps, versions = [None if words_of(snapshot.root.text) else NO_WORDS for snapshot in snapshots], {}
        else:
            gaps, versions = list(map(self._library.coverage.gap, snapshots)), self._library.versions
        covered = [snapshot for snapshot, gap in zip(snapshots, gaps, strict=True) if not gap]
        verdicts = self._judge.judge(covered, waiting, known)
        for snapshot, gap in zip(snapshots, gaps, strict=True):
            yield verdict_on(snapshot, "none", None, caveat=gap, versions=versions) if gap else next(verdicts)
