"""Loads a chat model for the CPU, in the fastest form that the CPU has."""

from typing import Any

import torch
import transformers

from detector.errors import TurfwatchError
from detector.llm.trie import ATTENTION


class _Linear(torch.nn.Module):
    """A linear layer of a given precision. On x86 its weights are laid out for oneDNN once, not at every call."""

    def __init__(self, layer: torch.nn.Linear, dtype: torch.dtype) -> None:
        super().__init__()
        self._dtype = dtype
        self._packed = torch.backends.mkldnn.is_available() and torch.cpu.get_capabilities().get("avx2", False)
        weight = layer.weight.detach().to(dtype)
        self._weight = torch.ops.mkldnn._reorder_linear_weight(weight) if self._packed else weight
        self._bias = None if layer.bias is None else layer.bias.detach().to(dtype)

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        inputs = inputs.to(self._dtype)
        if self._packed:
            return torch.ops.mkldnn._linear_pointwise(inputs, self._weight, self._bias, "none", [], "")
        return torch.nn.functional.linear(inputs, self._weight, self._bias)


def load_model(source: str, full_precision: bool) -> tuple[Any, Any]:
    """The tokenizer and the model, from a folder or the Hugging Face hub. Only safetensors weights are read."""
    # Without its instructions bfloat16 is emulated, which is slower than float32.
    native = torch.cpu.get_capabilities().get("avx512_bf16", False)
    dtype = torch.bfloat16 if native and not full_precision else torch.float32
    transformers.logging.disable_progress_bar()
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(source, trust_remote_code=False)
        if not tokenizer.chat_template:
            raise ValueError("it has no chat template; choose an instruction-tuned model")
        model = transformers.AutoModelForCausalLM.from_pretrained(
            source, dtype=dtype, attn_implementation=ATTENTION, use_safetensors=True, trust_remote_code=False
        )
    except (OSError, ValueError) as error:
        reason = str(error).strip().partition("\n")[0]
        raise TurfwatchError(f"cannot load the model {source}: {reason}") from None
    head = model.get_output_embeddings()
    for name in [name for name, module in model.named_modules() if type(module) is torch.nn.Linear]:
        layer = model.get_submodule(name)
        # Logits rounded to bfloat16 move in steps of an eighth, which would tie many scores.
        model.set_submodule(name, _Linear(layer, torch.float32 if layer is head else dtype))
    return tokenizer, model
