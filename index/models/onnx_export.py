"""Exports a model to ONNX in 8 bits: `python -m index.models.onnx_export SOURCE TASK FOLDER`. `runtime.py` runs this.

Each product y = xW of a token's activations x and a weight matrix W becomes a product of integers:

    s = max|x| / 127        t_j = max|W_j| / 127, for each column j        y_j = s t_j (round(x / s) · round(W_j / t_j))

ONNX Runtime's own quantiser finds one s for a whole batch, so that a text's vector would depend on the others. Here
each token has its own, which is also more exact. An export is used only if it agrees with the model on `SAMPLES`.
"""

import io
import json
import os
import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import msgspec
import numpy as np
import onnx
import torch
from tokenizers import Tokenizer

from detector.errors import TurfwatchError
from index.models.deberta import channel_scales, project_positions_once
from index.models.runtime import (
    CANNOT_LOAD,
    DRAFT,
    EMBEDDINGS,
    MANIFEST,
    NETWORK,
    TOKENIZER,
    VOCABULARY,
    Input,
    Manifest,
    OnnxModel,
    Task,
)
from index.models.torch_model import TorchModel
from index.models.unigram import Vocabulary

SAMPLES = (
    "Polls close at eight.",
    "Polls open at seven.",
    "BREAKING: officials say that 3,000 mail ballots were found in a ditch, and nobody has counted them #Election",
    "Mi voto no aparece en el acta de mi mesa.",
    "The queue at the library went round the block. " * 80,
)
# The least cosine with the model's own result. Probabilities move further than vectors, where the model is torn.
AGREEMENT = {Task.SENTENCE: 0.98, Task.ENTAILMENT: 0.9}
FIRST_TOKEN_CLASSIFIERS = ("bert", "deberta-v2", "roberta", "xlm-roberta")


def export(source: str, task: Task, folder: Path) -> None:
    model = TorchModel(source, task, "cpu")
    samples: list[Input] = [(text, SAMPLES[0]) if task is Task.ENTAILMENT else text for text in SAMPLES]
    expected = model.run(samples)
    with TemporaryDirectory(prefix=DRAFT, dir=folder.parent) as scratch:
        draft = Path(scratch, "export")
        draft.mkdir()
        try:
            _write(model, samples, draft)
            found = OnnxModel(draft, model.prompt).run(samples)
            cosines = (found * expected).sum(1) / np.linalg.norm(found, axis=1) / np.linalg.norm(expected, axis=1)
            refusal = None if cosines.min() >= AGREEMENT[task] else "its results change too much in 8 bits"
        except (OSError, MemoryError):
            raise  # No fault of the model's, so the next run tries again.
        except Exception as error:  # Tracing runs the model's own code, which may raise anything.
            refusal = f"it cannot be exported to ONNX: {str(error)[:300]}"
        (draft / MANIFEST).write_bytes(msgspec.json.encode(Manifest(source, model.prompt, refusal)))
        for path in draft.iterdir():
            with path.open("rb+") as file:
                os.fsync(file.fileno())
        shutil.rmtree(folder, ignore_errors=True)
        draft.rename(folder)


@torch.no_grad()
def _write(model: TorchModel, samples: list[Input], folder: Path) -> None:
    features, transformer = model.features(samples[:2]), model.model[0]
    network, ids = transformer.auto_model, features["input_ids"]
    _write_tokenizer(transformer.tokenizer.backend_tokenizer, folder)  # It keeps the truncation of that last call.
    table = network.get_input_embeddings()
    np.save(folder / EMBEDDINGS, table.weight.half().numpy())
    inputs = ids, features.get("token_type_ids", torch.zeros_like(ids)), table.weight[ids].half()

    network.set_attn_implementation("eager")
    scales = {}
    if model.task is Task.ENTAILMENT and transformer.config.model_type == "deberta-v2":
        project_positions_once(network)
        scales = channel_scales(network, lambda: model.run(samples))
    if model.task is Task.ENTAILMENT and transformer.config.model_type in FIRST_TOKEN_CLASSIFIERS:
        # The last layer can drop the other tokens after its attention.
        last = network.base_model.encoder.layer[-1].attention.output
        last.register_forward_pre_hook(lambda _, given: tuple(states[:, :1] for states in given))
    for parent in list(model.modules()):
        for name, layer in list(parent.named_children()):
            if type(layer) is torch.nn.Linear:
                setattr(parent, name, _Linear(layer, scales.get(layer)))
    table.weight, traced, names = None, io.BytesIO(), ["ids", "type_ids", "embeddings"]
    torch.onnx.export(
        _Unpadded(model, table, "token_type_ids" in features).eval(),
        inputs,
        traced,  # type: ignore[arg-type]
        dynamo=False,
        autograd_inlining=False,
        opset_version=20,
        input_names=names,
        dynamic_axes={name: {0: "texts", 1: "tokens"} for name in names},
    )
    onnx.save(
        onnx.load_from_string(traced.getvalue()), folder / NETWORK, save_as_external_data=True, location="weights"
    )


def _write_tokenizer(tokenizer: Tokenizer, folder: Path) -> None:
    tokenizer.no_padding()
    spec = json.loads(tokenizer.to_str())
    if (model := spec["model"])["type"] == "Unigram" and not model.get("byte_fallback"):
        pieces, scores = zip(*model["vocab"], strict=True)
        ids = {piece: number for number, piece in enumerate(pieces)}
        vocabulary = Vocabulary(ids, list(scores), model["unk_id"], max(map(len, pieces)))
        (folder / VOCABULARY).write_bytes(msgspec.msgpack.encode(vocabulary))
        spec |= {"model": {"type": "WordLevel", "vocab": {"?": 0}, "unk_token": "?"}, "added_tokens": []}
    (folder / TOKENIZER).write_text(json.dumps(spec))


class _Unpadded(torch.nn.Module):
    """The model, given its tokens' rows of `table`. So the vocabulary can stay on disk."""

    def __init__(self, model: TorchModel, table: torch.nn.Embedding, segments: bool) -> None:
        super().__init__()
        self.model, self.table, self.segments = model, table, segments

    def forward(self, ids: torch.Tensor, type_ids: torch.Tensor, embeddings: torch.Tensor) -> torch.Tensor:
        self.table.forward = lambda _: embeddings.float()  # type: ignore[method-assign, assignment]
        features = {"input_ids": ids, "attention_mask": torch.ones_like(ids)}
        return self.model(features | {"token_type_ids": type_ids} if self.segments else features)


class _Linear(torch.nn.Module):
    def __init__(self, layer: torch.nn.Linear, scales: torch.Tensor | None) -> None:
        super().__init__()
        weight = layer.weight if scales is None else layer.weight * scales
        self.shrink = None if scales is None else torch.nn.Buffer(scales.reciprocal())
        t = _steps(weight)
        self.integers = torch.nn.Buffer((weight / t).round().to(torch.int8).T.contiguous())
        self.t, self.bias = torch.nn.Buffer(t.flatten()), layer.bias

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = x if self.shrink is None else x * self.shrink
        s = _steps(x)
        y = _IntegerProduct.apply(x * s.reciprocal(), self.integers, self.t) * s
        return y if self.bias is None else y + self.bias


def _steps(rows: torch.Tensor) -> torch.Tensor:
    """For each row, what 1 stands for once it is rounded to 8 bits."""
    return rows.abs().amax(-1, keepdim=True) / 127 + 1e-12


class _IntegerProduct(torch.autograd.Function):
    """Torch traces `forward` for its shapes, and writes `symbolic` in its place."""

    @staticmethod
    def forward(_: Any, x: torch.Tensor, integers: torch.Tensor, steps: torch.Tensor) -> torch.Tensor:
        return x.round() @ integers.float() * steps

    @staticmethod
    def symbolic(graph: Any, x: Any, integers: Any, steps: Any) -> Any:
        one = graph.op("Constant", value_t=torch.tensor(1.0))
        zero_point = graph.op("Constant", value_t=torch.tensor(128, dtype=torch.uint8))  # x86 wants x unsigned.
        rounded = graph.op("QuantizeLinear", x, one, zero_point)
        product = graph.op("com.microsoft::MatMulIntegerToFloat", rounded, integers, one, steps, zero_point)
        return product.setType(x.type().with_sizes([None] * x.type().dim()))


if __name__ == "__main__":
    try:
        export(sys.argv[1], Task(sys.argv[2]), Path(sys.argv[3]))
    except TurfwatchError as error:
        print(error)
        sys.exit(CANNOT_LOAD)
