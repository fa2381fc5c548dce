"""Turns texts into unit vectors. A model is not loaded until a text needs it."""

import os
import sqlite3
import threading
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import cache, cached_property
from pathlib import Path

import numpy as np
from cachetools import RRCache
from numpy.typing import NDArray

from detector.claims.records import Embedded
from detector.claims.spaces import Space, unpack
from detector.errors import TurfwatchError
from detector.records.examples import vector_key
from index.models.runtime import Model, Task, open_model

ENGLISH_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
CLS = "cls:"  # Before the name of a BERT-like model, asks for its [CLS] vector.
VECTOR_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "turfwatch" / "vectors-2.sqlite"

# About 85 MB. A scan's judge asks for the texts that claims embedded, in the same order: were the oldest forgotten
# first, it would find none once there were too many. So one is forgotten at random.
REMEMBERED_TEXTS = 50_000
_CHUNK = 1024

Vectors = NDArray[np.float32]


class SentenceEncoder:
    """`cache` is a file that keeps vectors between runs, by a hash of model and text. Processes can share it."""

    def __init__(
        self,
        name: str = ENGLISH_ENCODER,
        cache: Path | None = None,
        progress: Callable[[int, int], None] | None = None,
        remembered: int = REMEMBERED_TEXTS,
    ) -> None:
        source = name.removeprefix(CLS)
        self.name = name.removesuffix(source) + (str(Path(source).resolve()) if Path(source).is_dir() else source)
        self._cache = cache
        self._progress = progress
        self._recent: RRCache[bytes, Vectors] = RRCache(remembered)
        self._lock = threading.Lock()
        self.embedded = 0  # Texts that went through the model.

    def encode(self, texts: Sequence[str]) -> Vectors:
        if not texts:
            return np.empty((0, self.encode([""]).shape[1]), np.float32)
        with self._lock:
            keys = {text: vector_key(self.name, text) for text in texts}
            found = {text: self._recent[key] for text, key in keys.items() if key in self._recent}
            # Only texts with as many tokens share a batch, and texts of like length often have.
            missing = sorted(keys.keys() - found.keys(), key=lambda text: (len(text), text))
            for start in range(0, len(missing), _CHUNK):
                chunk = missing[start : start + _CHUNK]
                found |= self._through_cache(chunk, self._cache) if self._cache else self._embed(chunk)
                if self._progress:
                    self._progress(start + len(chunk), len(missing))
            self._recent.update((keys[text], found[text].copy()) for text in missing[: int(self._recent.maxsize)])
        return np.stack([found[text] for text in texts])

    def remember(self, key: bytes, vector: Vectors) -> None:
        """Take a vector that another process has made."""
        with self._lock:
            self._recent[key] = vector

    def _through_cache(self, texts: list[str], path: Path) -> dict[str, Vectors]:
        keys = {text: vector_key(self.name, text) for text in texts}
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with closing(sqlite3.connect(path, timeout=60)) as db, db:
                db.execute("CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB NOT NULL)")
                query = f"SELECT key, vector FROM vectors WHERE key IN ({','.join('?' * len(keys))})"
                kept = dict(db.execute(query, list(keys.values())))
                fresh = self._embed([text for text in texts if keys[text] not in kept])
                rows = [(keys[text], vector.tobytes()) for text, vector in fresh.items()]
                db.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?)", rows)
        except sqlite3.Error as error:
            raise TurfwatchError(f"cannot use the vector cache {path}, which is safe to delete: {error}") from None
        return {text: np.frombuffer(kept[key], np.float32) for text, key in keys.items() if key in kept} | fresh

    def _embed(self, texts: list[str]) -> dict[str, Vectors]:
        if not texts:
            return {}
        self.embedded += len(texts)
        return dict(zip(texts, self.model.run(texts), strict=True))

    @cached_property
    def model(self) -> Model:
        return open_model(self.name.removeprefix(CLS), Task.CLS if self.name.startswith(CLS) else Task.SENTENCE)


@cache
def shared_encoder(name: str) -> SentenceEncoder:
    """The process's one encoder of this name, so that claims and the judge load it once and embed a text once."""
    return SentenceEncoder(name)


def claim_encoders() -> dict[Space, SentenceEncoder]:
    return {Space.ENGLISH: shared_encoder(ENGLISH_ENCODER), Space.MULTILINGUAL: shared_encoder(MULTILINGUAL_ENCODER)}


def remember_vector(embedded: Embedded) -> None:
    """A library whose encoder is the claims' own then need not embed that post."""
    claim_encoders()[embedded.space].remember(embedded.key, unpack(embedded.vector))
