"""Which language model is asked, and how."""

import os
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from pydantic import AnyHttpUrl, Field, NonNegativeInt, PositiveInt, SecretStr, field_validator

from detector.errors import TurfwatchError
from detector.judges import prompts
from detector.judges.balanced_rag import RagOptions
from detector.judges.budget import Budget, BudgetedLlm
from detector.judges.llm.connect import DEFAULT_LLM, LlmOptions, open_llm, split_spec
from detector.judges.llm.dialects import OPENAI_URL
from detector.judges.llm.protocol import Llm
from detector.records.base import stable_id
from index.library.answers import CachedLlm
from index.library.weighings import WeighingFile
from turfwatch.settings.base import PositiveSeconds, Settings


class LlmSettings(Settings):
    llm: str = Field(DEFAULT_LLM, description="local:MODEL_OR_FOLDER, ollama:MODEL or openai:MODEL.")
    llm_url: str | None = Field(None, description="The server's address, if it is not Ollama's or OpenAI's usual one.")
    llm_key: SecretStr | None = Field(None, exclude=True)
    llm_budget: NonNegativeInt | None = Field(None, description="The most LLM calls in this run. 0 loads no LLM.")
    llm_per_minute: PositiveInt | None = Field(None, description="The most LLM calls in a minute.")
    llm_timeout: PositiveSeconds = Field(120, description="How long to wait for a server's answer.")
    llm_concurrency: PositiveInt = Field(4, le=256, description="Requests to a server at a time.")
    llm_context: int = Field(8_192, ge=256, le=1_000_000, description="The longest prompt in tokens (local, Ollama).")
    llm_full_precision: bool = Field(False, description="Run a local model in float32 even where bfloat16 is faster.")
    llm_cache: Path | None = Field(None, description="A file in which to keep answers, so that none is paid for twice.")

    @field_validator("llm")
    @classmethod
    def _names_a_model(cls, spec: str) -> str:
        try:
            return ":".join(split_spec(spec))
        except TurfwatchError as error:
            raise ValueError(error) from None

    @field_validator("llm_url")
    @classmethod
    def _is_an_address(cls, url: str | None) -> str | None:
        if url is None:
            return None
        try:
            parsed = AnyHttpUrl(url)
        except ValueError:
            raise ValueError("give an address such as http://127.0.0.1:11434") from None
        # Settings are written into summaries, so a secret has no place in one.
        if parsed.username or parsed.password or parsed.query:
            raise ValueError("leave passwords and queries out of the address; a key goes in TURFWATCH_LLM_KEY")
        return url.strip()

    def changed(self, **changes: Any) -> Self:
        """Other settings, with a model and a budget of their own."""
        return self.model_construct(**{name: getattr(self, name) for name in self.model_fields_set} | changes)

    def open(self) -> Llm:
        """The same one for the judge and for claims, so that a local model is loaded once."""
        return self._opened

    def budget(self) -> Budget:
        """The run's one budget."""
        return self._budget

    def patient(self) -> BudgetedLlm:
        """For work that has nothing to fall back on: it waits for a limit by the minute."""
        return BudgetedLlm(self.open(), self.budget(), patient=True)

    @cached_property
    def _opened(self) -> Llm:
        options = LlmOptions(
            url=self.llm_url,
            timeout_seconds=self.llm_timeout,
            concurrency=self.llm_concurrency,
            context=self.llm_context,
            full_precision=self.llm_full_precision,
        )
        llm = open_llm(self.llm, options, self.key())
        return CachedLlm(llm, self.llm_cache, f"{self.llm_url} {self.llm_full_precision}") if self.llm_cache else llm

    def key(self) -> str | None:
        """OPENAI_API_KEY is often set for other programs, so it goes to OpenAI's own host alone, and only over TLS."""
        if self.llm_key:
            return self.llm_key.get_secret_value()
        address = AnyHttpUrl(self.llm_url or OPENAI_URL)
        own = (address.scheme, address.host, address.port) == ("https", AnyHttpUrl(OPENAI_URL).host, 443)
        return os.environ.get("OPENAI_API_KEY") if own and self.llm.startswith("openai:") else None

    @cached_property
    def _budget(self) -> Budget:
        unset = self.llm_budget is None and self.llm_per_minute is None
        return Budget(self.llm_budget, self.llm_per_minute, rationed=unset)

    def weighing_file(self, library: Path, options: RagOptions) -> WeighingFile:
        """Where this model's answers on the library's examples are kept."""
        name = stable_id(self.llm, self.llm_url, options, prompts.VERSION)
        return WeighingFile(library / "weighing" / f"{name}.json")
