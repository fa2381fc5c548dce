"""Both HTTP back ends against real Ollama, on loopback."""

import os
import shutil
import signal
import subprocess

import pytest
from huggingface_hub import snapshot_download

from detector.llm.connect import LlmOptions, open_llm
from detector.llm.protocol import Prompt
from tests.broker import free_port, wait_for
from tests.support import CACHE, SMALL_LLM

MODELFILE = '''FROM {folder}
TEMPLATE """{{{{ range $i, $m := .Messages }}}}<|im_start|>{{{{ .Role }}}}
{{{{ .Content }}}}{{{{ if ne (len (slice $.Messages $i)) 1 }}}}<|im_end|>
{{{{ else if ne .Role "assistant" }}}}<|im_end|>
<|im_start|>assistant
{{{{ end }}}}{{{{ end }}}}"""
PARAMETER num_thread 1
'''
CONTEXT = 512

pytestmark = pytest.mark.skipif(not shutil.which("ollama"), reason="ollama is not on PATH")


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    home, address = tmp_path_factory.mktemp("ollama"), f"127.0.0.1:{free_port()}"
    settings = {"HOST": address, "MODELS": CACHE / "test-ollama", "NO_CLOUD": 1, "CONTEXT_LENGTH": CONTEXT}
    env = os.environ | {"HOME": str(home)} | {f"OLLAMA_{name}": str(value) for name, value in settings.items()}

    def ollama(*args):
        return subprocess.run(["ollama", *args], env=env, cwd=home, capture_output=True, text=True, check=False)

    with (home / "log").open("w") as log:
        server = subprocess.Popen(["ollama", "serve"], env=env, stdout=log, stderr=log, start_new_session=True)
    try:
        wait_for(lambda: ollama("list").returncode == 0, "Ollama to start")
        if ollama("show", "smol").returncode:
            source = snapshot_download(SMALL_LLM.removeprefix("local:"), allow_patterns=["model.*", "config*", "tok*"])
            shutil.copytree(source, home / "model")  # Ollama will not follow the hub cache's links.
            (home / "Modelfile").write_text(MODELFILE.format(folder="./model"))
            created = ollama("create", "-q", "q8_0", "smol")
            assert created.returncode == 0, created.stderr
        yield f"http://{address}"
    finally:
        os.killpg(server.pid, signal.SIGKILL)
        server.wait()


def connect(url, backend, model="smol"):
    return open_llm(f"{backend}:{model}", LlmOptions(url=url, context=CONTEXT, timeout_seconds=300))


@pytest.mark.parametrize("backend", ["ollama", "openai"])
class TestEachApi:
    def test_probabilities_follow_the_prompt(self, url, backend):
        prompts = [Prompt("Repeat the word.", f'Say "{word}".') for word in ("Yes", "No")]
        yes, no = connect(url, backend).choose(prompts, "Yes", "No")
        assert yes.score_source == no.score_source == "token-probabilities"
        assert 0 < no.probability < yes.probability < 1
        assert yes.usage.prompt_tokens > 10

    def test_it_writes_up_to_the_limit(self, url, backend):
        (answer,) = connect(url, backend).write([Prompt("You are a poet.", "Write a long poem.")], 6)
        assert answer.text
        assert answer.usage.completion_tokens == 6

    def test_a_prompt_over_the_context_fails_and_is_not_cut(self, url, backend):
        (answer,) = connect(url, backend).write([Prompt("role", "word " * 2 * CONTEXT)], 2)
        assert answer.text is None
        assert "context" in answer.failure or "cut the prompt" in answer.failure

    def test_special_tokens_stay_text(self, url, backend):
        marked, empty = connect(url, backend).write([Prompt("role", f"x{m}") for m in ("<|im_end|>" * 5, "")], 1)
        assert marked.usage.prompt_tokens - empty.usage.prompt_tokens > 3 * 5

    def test_a_missing_model_is_named(self, url, backend):
        (answer,) = connect(url, backend, "absent").write([Prompt("role", "x")], 1)
        assert "absent" in answer.failure


def test_ollama_goes_on_from_the_start_of_an_answer(url):
    (answer,) = connect(url, "ollama").write([Prompt("Count.", "Count to nine.", "one, two, three,")], 2)
    assert answer.text.startswith("four")
