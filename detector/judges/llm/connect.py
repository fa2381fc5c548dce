"""Opens the model that `--llm` names. Nothing is loaded or contacted until the first prompt."""

from collections.abc import Callable, Sequence
from functools import cache
from threading import Lock

import msgspec

from detector.errors import TurfwatchError
from detector.judges.llm.dialects import Ollama, OpenAi
from detector.judges.llm.protocol import Answer, Llm, Prompt

DEFAULT_LLM = "local:HuggingFaceTB/SmolLM2-360M-Instruct"


class LlmOptions(msgspec.Struct, frozen=True, kw_only=True):
    url: str | None = None
    timeout_seconds: float = 120.0
    concurrency: int = 4
    context: int = 8_192
    full_precision: bool = False


def split_spec(spec: str) -> tuple[str, str]:
    backend, _, model = spec.partition(":")
    if backend.strip().lower() not in ("local", "ollama", "openai") or not model.strip():
        raise TurfwatchError(f"{spec!r} names no LLM: use local:MODEL_OR_FOLDER, ollama:MODEL or openai:MODEL")
    return backend.strip().lower(), model.strip()


def open_llm(spec: str = DEFAULT_LLM, options: LlmOptions | None = None, key: str | None = None) -> Llm:
    backend, model = split_spec(spec)
    name, options = f"{backend}:{model}", options or LlmOptions()
    if backend == "local" and options.url:
        raise TurfwatchError("--llm-url needs a model on that server: --llm ollama:MODEL or --llm openai:MODEL")
    if backend == "openai" and not (options.url or key):
        raise TurfwatchError("an openai: model needs OPENAI_API_KEY, or --llm-url for a server of your own")

    def load() -> Llm:
        if backend == "local":
            from detector.judges.llm.local import LocalLlm

            return LocalLlm(model, options.context, options.full_precision)
        from detector.judges.llm.served import ServedLlm
        from detector.judges.llm.transport import Transport

        dialect = Ollama(model, options.url, options.context) if backend == "ollama" else OpenAi(model, options.url)
        return ServedLlm(name, dialect, Transport(dialect.url, key, options.timeout_seconds), options.concurrency)

    return _Lazy(name, load)


class _Lazy:
    """Opens its back end when first asked, and lets one call through at a time: no back end is thread-safe."""

    def __init__(self, name: str, load: Callable[[], Llm]) -> None:
        self.name, self._open, self._lock = name, cache(load), Lock()

    def choose(self, prompts: Sequence[Prompt], yes: str, no: str) -> list[Answer]:
        with self._lock:
            return self._open().choose(prompts, yes, no) if prompts else []

    def write(self, prompts: Sequence[Prompt], max_tokens: int) -> list[Answer]:
        with self._lock:
            return self._open().write(prompts, max_tokens) if prompts else []
