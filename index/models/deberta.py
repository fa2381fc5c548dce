"""Makes the export of a DeBERTa model cheaper, and keeps it exact in 8 bits.

Its attention from token i to token j, at the relative position r, gains two terms (He et al. 2021, section 3.1):

    bias = (query_i · position_key_r + key_j · position_query_r) / sqrt(3 d)

transformers projects all 512 positions for every text, which costs as much as the rest of a short one. Here they are
projected once, and a text of n tokens meets only the 2n - 1 that it can have.

A few channels of its activations are far larger than the rest, which would round to nothing beside them. So each
channel x is divided, and its weights w are multiplied, by sqrt(max|x| / max|w|) (SmoothQuant: Xiao et al. 2023).
"""

from collections.abc import Callable
from typing import Any

import torch

from index.models.torch_model import PAIR_TOKENS


def project_positions_once(network: Any) -> None:
    encoder = network.base_model.encoder
    for attention in (layer.attention.self for layer in encoder.layer):
        as_in_v3 = attention.share_att_key and set(attention.pos_att_type) == {"c2p", "p2c"}
        if as_in_v3 and attention.pos_ebd_size >= PAIR_TOKENS:
            attention.disentangled_attention_bias = _PositionBias(attention, encoder.get_rel_embedding()).forward


def channel_scales(network: Any, run_samples: Callable[[], object]) -> dict[torch.nn.Module, torch.Tensor]:
    """For each linear layer."""
    peaks: dict[Any, torch.Tensor] = {}

    def note(layer: torch.nn.Module, given: tuple[torch.Tensor]) -> None:
        peak = given[0].abs().flatten(0, -2).amax(0).clamp(min=0.01)
        peaks[layer] = peak.maximum(peaks.get(layer, peak))

    hooks = [layer.register_forward_pre_hook(note) for layer in network.modules() if type(layer) is torch.nn.Linear]
    run_samples()
    for hook in hooks:
        hook.remove()
    return {layer: (peak / layer.weight.abs().amax(0)).sqrt() for layer, peak in peaks.items()}


class _PositionBias:
    def __init__(self, attention: Any, positions: torch.Tensor) -> None:
        self.heads, self.zero = attention.num_attention_heads, attention.pos_ebd_size  # The place of r = 0.
        scale = (3 * attention.attention_head_size) ** 0.5
        self.keys, self.queries = (
            (project(positions) / scale).T.reshape(self.heads, attention.attention_head_size, -1)
            for project in (attention.key_proj, attention.query_proj)
        )

    def forward(self, query: torch.Tensor, key: torch.Tensor, relative: torch.Tensor, *_: Any) -> torch.Tensor:
        """`query` and `key` are (texts * heads, n, d), and `relative` is (1, n, n)."""
        to_keys = self._terms(query, self.keys, relative)
        return to_keys + self._terms(key, self.queries, -relative).transpose(1, 2)

    def _terms(self, tokens: torch.Tensor, positions: torch.Tensor, relative: torch.Tensor) -> torch.Tensor:
        n = tokens.size(1)
        within_reach = positions[:, :, self.zero - n + 1 : self.zero + n]
        products = (tokens.view(-1, self.heads, n, tokens.size(2)) @ within_reach).flatten(0, 1)
        return products.gather(2, (relative + n - 1).expand(tokens.size(0), n, n))
