"""Screens and embeds texts ahead of the claims operator and the judge, so that many workers can share that cost.

It is only a head start. The operator screens every post again, and embeds whatever has no vector here: a text that two
accounts posted in different partitions, say, or one near a sentence that an analyst has just tracked. A text's vector
does not depend on who computes it, so the claims are the same with any number of embedders, or none. Nothing is saved.
"""

import threading
from collections.abc import Callable, Iterable, Iterator

from detector.claims.gate import Gate, Passed
from detector.claims.models import Models
from detector.claims.records import Embedded
from detector.claims.screen import Screen
from detector.claims.spaces import pack
from detector.claims.topics import Sentence
from detector.records.events import Event, Kind


def unread(passed: Iterable[Passed]) -> Iterator[Passed]:
    return (one for one in passed if one.post.text and not one.again)


class Embedder:
    """One serves all the partitions of a process."""

    def __init__(self, models: Models, watched: Callable[[], list[Sentence]], gate: Gate) -> None:
        self._models, self._watched, self._gate = models, watched, gate
        self._sentences: list[Sentence] = []
        self._lock = threading.Lock()

    def embed(self, events: Iterable[Event]) -> list[Embedded]:
        with self._lock:
            if (sentences := self._watched()) != self._sentences:
                self._sentences, self._gate.screen = sentences, Screen(sentences)
            passed: list[Passed] = []
            for event in events:
                if event.kind is Kind.DELETE:
                    self._gate.delete(event.id)
                else:
                    passed += self._gate.take(event)
            self._models.try_again()
            texts = {one.post.id: (one.space, one.said) for one in unread(passed)}
            vectors = self._models.encode_ahead(texts.values())
            return [
                Embedded(post, text[0], self._models.key(*text), pack(vectors[text]))
                for post, text in texts.items()
                if text in vectors
            ]
