"""A model on a server.

Requests start with every option. At a refusal, a few tiny requests find which options the server takes. The first
prompt goes alone, so that this is done once. A model that thinks before it answers is given room to.
"""

import logging
import math
import re
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from threading import Lock
from time import monotonic, perf_counter

import msgspec
from msgspec.structs import replace

from detector.judges.llm.capabilities import PLAINEST, Capabilities, richest
from detector.judges.llm.choice import read_choice
from detector.judges.llm.dialects import Ollama, OpenAi, Reply
from detector.judges.llm.protocol import Answer, Prompt
from detector.judges.llm.transport import LONGEST_REST_SECONDS, REST_SECONDS, Failed, Refused, Resting, Transport
from detector.records.verdicts import Usage

log = logging.getLogger(__name__)

CHOICE_TOKENS = 8
RENEGOTIATE_SECONDS = 600

_PROBE = Prompt("Answer in one word, Yes or No.", "Is water wet?")
_OLLAMA_UNDER_OPENAI = "this server is Ollama, which cuts long prompts in silence under openai:. Use --llm ollama:MODEL"
_THOUGHTS = re.compile(r"^\s*<think>.*?(?:</think>|$)", re.DOTALL)


class ServedLlm:
    def __init__(self, name: str, dialect: Ollama | OpenAi, transport: Transport, concurrency: int) -> None:
        self.name = name
        self._dialect, self._transport, self._concurrency = dialect, transport, concurrency
        self._started = False
        self._can = Capabilities()
        self._negotiating, self._negotiated_at = Lock(), -math.inf
        self._warned = False

    def choose(self, prompts: Sequence[Prompt], yes: str, no: str) -> list[Answer]:
        def read(reply: Reply) -> Answer:
            if choice := read_choice(reply.text, reply.tokens, yes, no):
                return Answer(probability=choice[0], score_source=choice[1])
            return Answer(failure=f"the model answered neither {yes} nor {no}")

        return self._each(prompts, lambda prompt: self._call(prompt, CHOICE_TOKENS, True, read))

    def write(self, prompts: Sequence[Prompt], max_tokens: int) -> list[Answer]:
        def read(reply: Reply) -> Answer:
            return Answer(text=reply.text) if reply.text else Answer(failure="the model wrote nothing")

        return self._each(prompts, lambda prompt: self._call(prompt, max_tokens, False, read))

    def _each(self, prompts: Sequence[Prompt], call: Callable[[Prompt], Answer]) -> list[Answer]:
        answers = [] if self._started else [call(prompt) for prompt in prompts[:1]]
        self._started = True
        pool = ThreadPoolExecutor(self._concurrency)
        try:
            answers += pool.map(call, prompts[len(answers) :])
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
        if not self._warned and (failure := next(filter(None, (answer.failure for answer in answers)), None)):
            self._warned = True
            log.warning("an LLM call failed: %s", failure)
        return answers

    def _call(self, prompt: Prompt, max_tokens: int, probabilities: bool, read: Callable[[Reply], Answer]) -> Answer:
        started, counts = perf_counter(), (0, 0)
        try:
            reply = self._ask(prompt, max_tokens, probabilities)
            answer, counts = read(reply), (reply.prompt_tokens, reply.completion_tokens)
        except Resting as failure:
            return Answer(failure=str(failure))
        except Failed as failure:
            answer = Answer(failure=str(failure))
        usage = Usage(1, int(answer.failure is not None), *counts, perf_counter() - started)
        return replace(answer, usage=usage)

    def _ask(self, prompt: Prompt, max_tokens: int, probabilities: bool) -> Reply:
        """Tries what the server is known to take, then what a refusal taught, then with room to think."""
        tried: list[Capabilities] = []
        failure = speechless = Failed("the model used up its tokens before it answered")
        while can := next((can for can in (self._can, replace(self._can, thinks=True)) if can not in tried), None):
            tried.append(can)
            try:
                reply = self._post(prompt, max_tokens, probabilities, can)
            except Refused as refusal:
                failure = refusal if can == self._can else failure  # More room only adds reasons to refuse.
                self._negotiate()
                continue
            if reply.text or not reply.cut_off:
                if can.thinks:
                    self._can = replace(self._can, thinks=True)
                return reply
            failure = speechless
        raise failure

    def _negotiate(self) -> None:
        """Find what the server takes, unless that was done lately. One that takes nothing counts as down."""

        def accepts(can: Capabilities) -> bool:
            try:
                self._post(_PROBE, CHOICE_TOKENS, True, can)
            except Refused:
                return False
            return True

        with self._negotiating:
            if monotonic() < self._negotiated_at + RENEGOTIATE_SECONDS:
                return
            if not accepts(self._can):
                try:
                    self._post(_PROBE, CHOICE_TOKENS, True, PLAINEST)
                except Refused as refusal:
                    self._transport.rest(refusal, REST_SECONDS)
                    raise
                self._can = richest(accepts)
                log.info("%s takes %s", self.name, self._can)
            self._negotiated_at = monotonic()

    def _post(self, prompt: Prompt, max_tokens: int, probabilities: bool, can: Capabilities) -> Reply:
        raw = self._transport.post(self._dialect.request(prompt, max_tokens, probabilities, can))
        try:
            reply = self._dialect.read(raw)
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            raise Failed("the LLM server's reply is not a chat completion: check --llm-url") from None
        if reply.may_truncate:
            failure = Failed(_OLLAMA_UNDER_OPENAI)
            self._transport.rest(failure, LONGEST_REST_SECONDS)
            raise failure
        return reply._replace(text=_THOUGHTS.sub("", reply.text).strip())
