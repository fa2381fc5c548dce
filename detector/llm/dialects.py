"""How Ollama and OpenAI-compatible servers spell a request and a reply."""

import re
from typing import Annotated, Any, NamedTuple
from urllib.parse import urlsplit

import msgspec

from detector.llm.protocol import Prompt
from detector.llm.reading import Token
from detector.llm.transport import Failed

OLLAMA_URL = "http://127.0.0.1:11434"
OPENAI_URL = "https://api.openai.com/v1"
RIVALS = 20  # The most that OpenAI, Ollama, llama.cpp and vLLM give.

# Servers read a chat template's marks, such as <|im_end|>, </s> and [INST], wherever they stand.
_MARK = re.compile(r"<(?=[^\s<>]{1,60}>)|\[(?=/?[A-Z_]{3,30}\])")

Body = dict[str, Any]
_Count = Annotated[int, msgspec.Meta(ge=0)] | None


class Reply(NamedTuple):
    text: str
    tokens: list[Token]
    prompt_tokens: int
    completion_tokens: int
    cut_off: bool


class _Message(msgspec.Struct):
    content: str | None = None


def _messages(**turns: str) -> list[dict[str, str]]:
    return [{"role": role, "content": _MARK.sub(r"\g<0> ", text)} for role, text in turns.items() if text]


class _OllamaReply(msgspec.Struct):
    message: _Message
    logprobs: list[Token] | None = None
    prompt_eval_count: _Count = None
    eval_count: _Count = None
    done_reason: str | None = None


class Ollama:
    """Its own API, the only one on which a request can set the context and forbid truncation."""

    def __init__(self, model: str, url: str | None, context: int) -> None:
        self._model, self._context = model, context
        self.url = re.sub(r"(/v1|/api|/api/chat)?/*$", "", url or OLLAMA_URL) + "/api/chat"

    def request(self, prompt: Prompt, max_tokens: int, probabilities: bool) -> Body:
        return {
            "model": self._model,
            "messages": _messages(system=prompt.system, user=prompt.user, assistant=prompt.answer_start),
            "stream": False,
            "think": False,
            "truncate": False,
            "shift": False,
            "options": {
                "temperature": prompt.temperature,
                "seed": 1,
                "num_predict": max_tokens,
                "num_ctx": self._context,
            },
        } | ({"logprobs": True, "top_logprobs": RIVALS} if probabilities else {})

    def read(self, raw: bytes) -> Reply:
        reply = msgspec.json.decode(raw, type=_OllamaReply)
        counts = reply.prompt_eval_count or 0, reply.eval_count or 0
        return Reply(reply.message.content or "", reply.logprobs or [], *counts, reply.done_reason == "length")


class _Logprobs(msgspec.Struct):
    content: list[Token] | None = None


class _Choice(msgspec.Struct):
    message: _Message
    logprobs: _Logprobs | None = None
    finish_reason: str | None = None


class _Counts(msgspec.Struct):
    prompt_tokens: _Count = None
    completion_tokens: _Count = None


class _OpenAiReply(msgspec.Struct):
    choices: Annotated[list[_Choice], msgspec.Meta(min_length=1)]
    usage: _Counts | None = None
    system_fingerprint: str | None = None


class OpenAi:
    """Chat completions. They have no common way to start an answer, so `answer_start` is not sent."""

    def __init__(self, model: str, url: str | None) -> None:
        self._model = model
        base = (url or OPENAI_URL).rstrip("/").removesuffix("/chat/completions")
        self.url = base + ("" if urlsplit(base).path else "/v1") + "/chat/completions"

    def request(self, prompt: Prompt, max_tokens: int, probabilities: bool) -> Body:
        return {
            "model": self._model,
            "messages": _messages(system=prompt.system, user=prompt.user),
            "temperature": prompt.temperature,
            "seed": 1,
            "max_tokens": max_tokens,
        } | ({"logprobs": True, "top_logprobs": RIVALS} if probabilities else {})

    def read(self, raw: bytes) -> Reply:
        reply = msgspec.json.decode(raw, type=_OpenAiReply)
        choice, usage = reply.choices[0], reply.usage or _Counts()
        counts = usage.prompt_tokens or 0, usage.completion_tokens or 0
        # On this API Ollama cuts a long prompt to its context and says nothing. The round count gives it away.
        if reply.system_fingerprint == "fp_ollama" and counts[0] and counts[0] % 512 == 0:
            raise Failed(f"Ollama cut the prompt to {counts[0]:,} tokens: use --llm ollama:{self._model} instead")
        tokens = choice.logprobs.content if choice.logprobs else None
        return Reply(choice.message.content or "", tokens or [], *counts, choice.finish_reason == "length")
