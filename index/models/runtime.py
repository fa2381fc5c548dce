"""Runs the encoders and the entailment model: in 8 bits with ONNX Runtime, or with torch where there is a GPU.

sentence-transformers defines each model. A child process exports it once to `MODEL_CACHE` (see `onnx_export`), so the
process that uses it imports no torch. A model that cannot be exported faithfully runs in torch.

Only texts with as many tokens share a batch. None is padded, so a text's result does not depend on the texts beside it.
"""

import ctypes
import logging
import os
import shutil
import subprocess
import sys
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from enum import StrEnum
from functools import cache
from hashlib import blake2b
from pathlib import Path
from typing import Protocol

import msgspec
import numpy as np
from cachetools import TTLCache
from filelock import FileLock
from huggingface_hub.constants import HF_ASSETS_CACHE
from numpy.typing import NDArray
from tokenizers import Encoding, Tokenizer

from detector.errors import TurfwatchError
from index.models.unigram import Tokens, UnigramTokenizer, Vocabulary

log = logging.getLogger(__name__)

MODEL_CACHE = Path(HF_ASSETS_CACHE, "turfwatch", "models-1")  # Beside the downloads. The number is the format's.
NETWORK, TOKENIZER, MANIFEST = "model.onnx", "tokenizer.json", "manifest.json"
EMBEDDINGS, VOCABULARY = "embeddings.npy", "vocabulary.msgpack"
DRAFT = "draft-"
CANNOT_LOAD = 3  # The exporter's exit status when there is no such model.

# A batch's activations should stay in the core's own cache.
BATCH_TOKENS = 256

# A live run asks again and again for a model that it cannot download, and each child takes seconds to start.
_unloadable: TTLCache[Path, str] = TTLCache(maxsize=16, ttl=30)

Input = str | tuple[str, str]


class Task(StrEnum):
    SENTENCE = "sentence"  # A text's unit vector, pooled as the model defines.
    CLS = "cls"  # The last layer's [CLS] vector of a BERT-like model, at unit length.
    ENTAILMENT = "entailment"  # A pair's probabilities of entailment, neutral and contradiction.


class Manifest(msgspec.Struct, frozen=True):
    """Written last, so an export without one was interrupted."""

    source: str
    prompt: str = ""  # Goes before every text.
    refusal: str | None = None  # Why the model has to run in torch.


class Model(Protocol):
    def run(self, inputs: Sequence[Input]) -> NDArray[np.float32]:
        """One row for each of one or more inputs."""


def open_model(source: str, task: Task) -> Model:
    """`source` is a folder, or a name on the Hugging Face hub."""
    # [CLS] vectors lie close together, so a small error matters. Their one user, the virtual node, has torch anyway.
    if task is not Task.CLS and not _has_gpu():
        folder = MODEL_CACHE / _export_name(source, task)
        try:
            manifest = _exported(source, task, folder)
            if not (refusal := manifest.refusal):
                return OnnxModel(folder, manifest.prompt)
        except OSError as error:
            refusal = str(error)
        log.warning("%s runs in torch, which takes more time and memory: %s", source, refusal)
    from index.models.torch_model import TorchModel

    return TorchModel(source, task)


class OnnxModel:
    """Each thread takes whole batches. Threads that shared a layer would all wait whenever one lost its core."""

    def __init__(self, folder: Path, prompt: str) -> None:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Read at import. Without it, ONNX Runtime reports to Microsoft.
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 3
        if not _has_vnni():
            # On such an x86 CPU, products with signed 8-bit weights overflow. This picks a slower kernel that cannot.
            options.add_session_config_entry("session.x64quantprecision", "1")
        self._prompt = prompt
        try:
            self.tokenizer = _tokenizer(folder)
            self._table = np.load(folder / EMBEDDINGS, mmap_mode="r")
            self._session = onnxruntime.InferenceSession(
                folder / NETWORK,
                options,
                providers=["CPUExecutionProvider"],
                # That fused kernel takes five times as long as its parts.
                disabled_optimizers=["SkipLayerNormFusion"],
            )
        except Exception as error:  # Both libraries raise Exception, or direct subclasses of it.
            raise TurfwatchError(f"cannot read the exported model {folder}, which is safe to delete: {error}") from None

    def run(self, inputs: Sequence[Input]) -> NDArray[np.float32]:
        texts = ((self._prompt + given,) if isinstance(given, str) else given for given in inputs)
        encodings = [self.tokenizer.encode(*one_or_two) for one_or_two in texts]
        batches = unpadded_batches([len(encoding.ids) for encoding in encodings], BATCH_TOKENS)
        each = _threads().map if len(batches) > 1 else map
        rows = each(self._forward, ([encodings[place] for place in batch] for batch in batches))
        return np.vstack(list(rows))[np.argsort(np.concatenate(batches))]

    def _forward(self, encodings: list[Encoding | Tokens]) -> NDArray[np.float32]:
        ids = np.array([encoding.ids for encoding in encodings], np.int64)
        type_ids = np.array([encoding.type_ids for encoding in encodings], np.int64)
        feed = {"ids": ids, "type_ids": type_ids, "embeddings": self._embeddings(ids)}
        return self._session.run(None, {given.name: feed[given.name] for given in self._session.get_inputs()})[0]

    def _embeddings(self, ids: NDArray[np.int64]) -> NDArray[np.float16]:
        """Read from the file, since a mapping of a multilingual table soon holds all its 200 to 400 MB."""
        table, (distinct, places) = self._table, np.unique(ids, return_inverse=True)
        size = table[0].nbytes
        with Path(table.filename).open("rb", buffering=0) as file:
            rows = [os.pread(file.fileno(), size, table.offset + token * size) for token in distinct.tolist()]
        return np.frombuffer(b"".join(rows), np.float16).reshape(len(rows), -1)[places]


def _tokenizer(folder: Path) -> Tokenizer | UnigramTokenizer:
    tokenizer = Tokenizer.from_file(str(folder / TOKENIZER))
    if not (folder / VOCABULARY).exists():
        return tokenizer
    return UnigramTokenizer(tokenizer, msgspec.msgpack.decode((folder / VOCABULARY).read_bytes(), type=Vocabulary))


def unpadded_batches(lengths: Sequence[int], tokens: int) -> list[list[int]]:
    """Places in `lengths`, in batches of one length and about `tokens` tokens."""
    by_length = defaultdict(list)
    for place, length in enumerate(lengths):
        by_length[length].append(place)
    batches = []
    for length, places in by_length.items():
        size = max(1, tokens // max(1, length))
        batches += [places[start : start + size] for start in range(0, len(places), size)]
    return batches


def _export_name(source: str, task: Task) -> str:
    """A folder whose files change is exported again. A name on the hub keeps the revision that was first exported."""
    files = sorted(path for path in Path(source).rglob("*") if path.is_file()) if Path(source).is_dir() else []
    stamps = [(str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in files]
    return f"{Path(source).name[:80]}-{blake2b(repr((source, task.value, stamps)).encode(), digest_size=8).hexdigest()}"


def _exported(source: str, task: Task, folder: Path) -> Manifest:
    if not (folder / MANIFEST).exists():
        MODEL_CACHE.mkdir(parents=True, exist_ok=True)
        # One lock for all models, since an export takes up to 3 GB.
        with FileLock(MODEL_CACHE / "lock"):
            if not (folder / MANIFEST).exists():
                _export(source, task, folder)
    try:
        return msgspec.json.decode((folder / MANIFEST).read_bytes(), type=Manifest)
    except msgspec.DecodeError as error:
        raise TurfwatchError(f"cannot read the exported model {folder}, which is safe to delete: {error}") from None


def _export(source: str, task: Task, folder: Path) -> None:
    if reason := _unloadable.get(folder):
        raise TurfwatchError(reason)
    for draft in MODEL_CACHE.glob(f"{DRAFT}*"):  # Left by an export that was killed.
        shutil.rmtree(draft, ignore_errors=True)
    log.warning("Preparing %s. This is done once, and kept in %s", source, MODEL_CACHE)
    # -P, so that no module is taken from the working directory.
    command = [sys.executable, "-P", "-m", "index.models.onnx_export", source, task, str(folder)]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
    child = subprocess.run(command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, errors="replace")
    if child.returncode == CANNOT_LOAD:
        _unloadable[folder] = reason = child.stdout.strip()
        raise TurfwatchError(reason)
    if child.returncode:
        raise OSError(f"its export ended with status {child.returncode}. {child.stderr.strip()[-300:]}")


@cache
def _has_gpu() -> bool:
    """Torch takes seconds to import, so it is asked only where NVIDIA's or AMD's driver is installed."""
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        if not Path("/dev/kfd").exists():
            return False
    import torch

    return torch.cuda.is_available()


def _has_vnni() -> bool:
    cpus = Path("/proc/cpuinfo")
    return cpus.exists() and "_vnni" in cpus.read_text()


@cache
def _threads() -> ThreadPoolExecutor:
    """One for each core that the process may use, up to 8, or as many as `OMP_NUM_THREADS` says."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return ThreadPoolExecutor((int(asked) if asked.isdecimal() else 0) or min(cores, 8), "model")
