"""Fits one network: seeded, with both labels weighing the same, and stopped when validation loss stops falling."""

import copy
import math
import random
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch.nn.functional import binary_cross_entropy_with_logits

from detector.errors import TurfwatchError
from detector.judges.virtual_node.graphs import Graph, Shape
from detector.judges.virtual_node.network import Network, collate
from detector.records.examples import Labelled
from detector.records.verdicts import Label

FOLDS = 5  # One part in five validates.
MAX_EPOCHS = 100
PATIENCE_EPOCHS = 4
PATIENCE_STEPS = 20  # On a small library an epoch is a single step.
BATCH_GRAPHS = 128
LEARNING_RATE = 0.003
WEIGHT_DECAY = 0.05


class LabelledGraph(NamedTuple):
    """One stage of one labelled cascade."""

    cascade: str
    suspect: bool
    graph: Graph


class Fit(NamedTuple):
    network: Network
    loss: float  # On the validation cascades.


def require_both_labels(labelled: Sequence[Labelled]) -> int:
    """How many cascades have the rarer label."""
    suspects = sum(cascade.label is Label.SUSPECT for cascade in labelled)
    if (rarer := min(suspects, len(labelled) - suspects)) < 2:
        raise TurfwatchError(
            f"training needs 2 or more cascades of each label; there are {suspects} suspect and "
            f"{len(labelled) - suspects} organic"
        )
    return rarer


def draw_folds(examples: Sequence[LabelledGraph], seed: int) -> dict[str, int]:
    """Each cascade's fold, with all its stages. Fold 0 holds both labels."""
    folds: dict[str, int] = {}
    for suspect in (True, False):
        ids = sorted({example.cascade for example in examples if example.suspect is suspect})
        random.Random(seed).shuffle(ids)
        folds |= {id_: place % FOLDS for place, id_ in enumerate(ids)}
    return folds


def fit(examples: Sequence[LabelledGraph], shape: Shape, seed: int) -> Fit:
    """`examples` has two or more cascades of each label."""
    folds = draw_folds(examples, seed)
    learning = [example for example in examples if folds[example.cascade]]
    truth, weights = _targets(learning)
    patience = max(PATIENCE_EPOCHS, PATIENCE_STEPS // math.ceil(len(learning) / BATCH_GRAPHS))
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        network = _new_network([example.graph for example in learning], shape)
        optimiser = torch.optim.AdamW(network.parameters(), LEARNING_RATE, weight_decay=WEIGHT_DECAY, fused=True)
        best_loss, best_epoch, best_state = math.inf, 0, network.state_dict()
        for epoch in range(MAX_EPOCHS):
            network.train()
            for chosen in torch.randperm(len(learning)).split(BATCH_GRAPHS):
                optimiser.zero_grad()
                log_odds = network(collate([learning[place].graph for place in chosen.tolist()]))
                binary_cross_entropy_with_logits(log_odds, truth[chosen], weights[chosen]).backward()
                optimiser.step()
            loss = validation_loss(network, examples, seed)
            if loss < best_loss - 1e-3:
                best_loss, best_epoch, best_state = loss, epoch, copy.deepcopy(network.state_dict())
            elif epoch - best_epoch >= patience:
                break
    network.load_state_dict(best_state)
    return Fit(network, best_loss)


def validation_loss(network: Network, examples: Sequence[LabelledGraph], seed: int) -> float:
    """On those of the examples that `fit` keeps back with this seed."""
    folds = draw_folds(examples, seed)
    kept = [example for example in examples if not folds[example.cascade]]
    return binary_cross_entropy_with_logits(
        network.log_odds([example.graph for example in kept]), *_targets(kept)
    ).item()


def _targets(examples: Sequence[LabelledGraph]) -> tuple[torch.Tensor, torch.Tensor]:
    truth = torch.tensor([example.suspect for example in examples], dtype=torch.float32)
    return truth, 0.5 / torch.where(truth > 0, truth.mean(), 1 - truth.mean())


def _new_network(graphs: Sequence[Graph], shape: Shape) -> Network:
    vectors = torch.from_numpy(np.concatenate([graph.vectors for graph in graphs]))
    network = Network(vectors.shape[1], shape)
    network.centre = vectors.mean(0)
    spread = vectors.std(0)
    # An input that never varied here may vary later, and must not then swamp the rest.
    network.spread = torch.where(spread > 1e-5, spread, 1)
    return network
