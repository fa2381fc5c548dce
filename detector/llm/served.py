"""A model on a server.

What the server can do is learnt from the first prompt, which goes alone, so that finding out costs no extra call:
an option that it refuses is left out from then on, and a model that thinks before it answers is given room to.
"""

import logging
import re
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from time import perf_counter

import msgspec

from detector.llm.dialects import Body, Ollama, OpenAi, Reply
from detector.llm.protocol import Answer, Prompt
from detector.llm.reading import read_choice
from detector.llm.transport import Failed, Refused, Resting, Transport
from detector.verdicts import Usage

log = logging.getLogger(__name__)

CHOICE_TOKENS = 8
THINKING_TOKENS = 2_048

_OPTIONAL = ("logprobs", "max_tokens", "temperature", "seed", "think")
_TOO_LONG = re.compile(r"context[ _](?:length|size|window)", re.IGNORECASE)
_THOUGHTS = re.compile(r"^\s*<think>.*?(?:</think>|$)", re.DOTALL)


class ServedLlm:
    def __init__(self, name: str, dialect: Ollama | OpenAi, transport: Transport, concurrency: int) -> None:
        self.name = name
        self._dialect, self._transport, self._concurrency = dialect, transport, concurrency
        self._probed = False
        self._refused: frozenset[str] = frozenset()
        self._thinks = False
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
        answers = [] if self._probed else [call(prompt) for prompt in prompts[:1]]
        self._probed = True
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
        return msgspec.structs.replace(answer, usage=usage)

    def _ask(self, prompt: Prompt, max_tokens: int, probabilities: bool) -> Reply:
        """Each turn of the loop learns something new of the server, so it ends."""
        while True:
            refused, thinks = self._refused, self._thinks
            body = self._dialect.request(prompt, max_tokens + THINKING_TOKENS * thinks, probabilities)
            try:
                reply = self._dialect.read(self._transport.post(_without(body, refused)))
            except Refused as refusal:
                named = {name for name in _OPTIONAL if name in body and name in str(refusal)} - refused
                if not named or _TOO_LONG.search(str(refusal)):
                    raise
                self._refused |= named
                continue
            except (msgspec.DecodeError, UnicodeError, RecursionError):
                raise Failed("the LLM server's reply is not a chat completion: check --llm-url") from None
            text = _THOUGHTS.sub("", reply.text).strip()
            if text or thinks or not reply.cut_off:
                return reply._replace(text=text)
            self._thinks = True


def _without(body: Body, refused: frozenset[str]) -> Body:
    kept = {name: value for name, value in body.items() if name.removeprefix("top_") not in refused}
    return kept | ({"max_completion_tokens": body["max_tokens"]} if "max_tokens" in refused else {})
