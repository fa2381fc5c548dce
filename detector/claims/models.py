"""The models that claims use, for each space. One that cannot be loaded is not asked again until `try_again`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, Protocol

from detector.claims.llm import LlmChecker
from detector.claims.spaces import Space, Vector
from detector.errors import TurfwatchError
from detector.records.examples import Encoder, vector_key


class Entails(Protocol):
    def probabilities(self, pairs: Sequence[tuple[str, str]]) -> Vector:
        """A row for each (premise, hypothesis). The columns are entailment, neutral and contradiction."""
        ...


class Models:
    def __init__(
        self, encoders: Mapping[Space, Encoder], entailment: Mapping[Space, Entails], llm: LlmChecker | None = None
    ) -> None:
        self._encoders, self._entailment, self.llm = encoders, entailment, llm
        self.failures: dict[str, str] = {}
        self.pairs = 0  # Put to an entailment model.

    def encode(self, texts: Sequence[str], space: Space) -> Vector:
        return self.ask(f"the {space} encoder", lambda: self._encoders[space].encode(texts))

    def key(self, space: Space, text: str) -> bytes:
        return vector_key(self._encoders[space].name, text)

    def encode_ahead(self, texts: Iterable[tuple[Space, str]]) -> dict[tuple[Space, str], Vector]:
        """Together they cost less. Those whose model fails are left out, for whoever needs them to meet that error."""
        wanted = dict.fromkeys(texts)
        vectors: dict[tuple[Space, str], Vector] = {}
        for space in Space:
            if some := [text for text in wanted if text[0] is space]:
                with suppress(TurfwatchError):
                    vectors.update(zip(some, self.encode([said for _, said in some], space), strict=True))
        return vectors

    def entail(self, premise: str, hypothesis: str, space: Space) -> Vector:
        model, self.pairs = self._entailment[space], self.pairs + 1
        return self.ask(f"the {space} entailment model", lambda: model.probabilities([(premise, hypothesis)])[0])

    def ask(self, name: str, call: Callable[[], Any]) -> Any:
        if name not in self.failures:
            try:
                return call()
            except TurfwatchError as error:
                self.failures[name] = str(error)
        raise TurfwatchError(self.failures[name])

    def try_again(self) -> None:
        self.failures.clear()
