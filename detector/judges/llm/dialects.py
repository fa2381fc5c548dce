"""How Ollama and OpenAI-compatible servers spell a request and a reply."""

import re
from typing import Annotated, Any, NamedTuple
from urllib.parse import urlsplit

import msgspec

from detector.judges.llm.capabilities import Capabilities
from detector.judges.llm.choice import Token
from detector.judges.llm.protocol import Prompt

OLLAMA_URL = "http://127.0.0.1:11434"
OPENAI_URL = "https://api.openai.com/v1"

# Servers read a chat template's marks, such as <|im_end|>, </s> and [INST], wherever they stand.
_MARK = re.compile(r"<(?=[^\s<>]{1,60}>)|\[(?=/?[A-Z_]{3,30}\])")

Body = dict[str, Any]
_Count = Annotated[int, msgspec.Meta(ge=0)] | None


class Reply(NamedTuple):
    text: str
    tokens: list[Token]
    prompt_tokens: int
    completion_tokens: int
    cut_off: bool  # The answer ran into its limit.
    may_truncate: bool = False  # This server shortens a long prompt and says nothing.


class _Message(msgspec.Struct, frozen=True):
    content: str | None = None


def _messages(prompt: Prompt, can: Capabilities, answer_start: str = "") -> list[dict[str, str]]:
    system, user = (prompt.system, prompt.user) if can.system_role else ("", f"{prompt.system}\n\n{prompt.user}")
    turns = {"system": system, "user": user, "assistant": answer_start}
    return [{"role": role, "content": _MARK.sub(r"\g<0> ", text)} for role, text in turns.items() if text]


def _sampling(prompt: Prompt, can: Capabilities) -> Body:
    return ({"temperature": prompt.temperature} if can.temperature else {}) | ({"seed": 1} if can.seed else {})


def _probabilities(can: Capabilities, wanted: bool) -> Body:
    return {"logprobs": True, "top_logprobs": can.top_logprobs} if wanted and can.top_logprobs else {}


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

    def request(self, prompt: Prompt, max_tokens: int, probabilities: bool, can: Capabilities) -> Body:
        return {
            "model": self._model,
            "messages": _messages(prompt, can, prompt.answer_start),
            "stream": False,
            "truncate": False,
            "shift": False,
            "options": {"num_predict": can.limit(max_tokens), "num_ctx": self._context} | _sampling(prompt, can),
            **({"think": False} if can.thinking_switch else {}),
            **_probabilities(can, probabilities),
        }

    def read(self, raw: bytes) -> Reply:
        reply = msgspec.json.decode(raw, type=_OllamaReply)
        counts = reply.prompt_eval_count or 0, reply.eval_count or 0
        return Reply(reply.message.content or "", reply.logprobs or [], *counts, reply.done_reason == "length")


class _Logprobs(msgspec.Struct):
    content: list[Token] | None = None


class _Choice(msgspec.Struct):
    message: _Message = _Message()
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

    def request(self, prompt: Prompt, max_tokens: int, probabilities: bool, can: Capabilities) -> Body:
        return {
            "model": self._model,
            "messages": _messages(prompt, can),
            **({can.limit_field: can.limit(max_tokens)} if can.limit_field else {}),
            **_sampling(prompt, can),
            **_probabilities(can, probabilities),
        }

    def read(self, raw: bytes) -> Reply:
        reply = msgspec.json.decode(raw, type=_OpenAiReply)
        choice, usage = reply.choices[0], reply.usage or _Counts()
        counts = usage.prompt_tokens or 0, usage.completion_tokens or 0
        tokens = choice.logprobs.content if choice.logprobs else None
        cut_off, ollama = choice.finish_reason == "length", reply.system_fingerprint == "fp_ollama"
        return Reply(choice.message.content or "", tokens or [], *counts, cut_off, may_truncate=ollama)
