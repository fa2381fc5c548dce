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
from detector.examples import Labelled
from detector.verdicts import Label
from detector.virtual_node.graphs import Graph, Shape
from detector.virtual_node.network import Network, collate

FOLDS = 5  # One part in five validates.
MAX_EPOCHS = 100
PATIENCE_EPOCHS = 4
PATIENCE_STEPS = 20  # On a small library an epoch is a single step.
BATCH_GRAPHS = 128
LEARNING_RATE = 0.003
WEIGHT_DECAY = 0.05


class Case(NamedTuple):
    """One stage of one labelled cascade."""

    cascade: str
    suspect: bool
    graph: Graph


class Fit(NamedTuple):
    network: Network
    loss: float  # On the validation cascades.


def require_both_labels(labelled: Sequence[Labelled]) -> None:
    suspects = sum(cascade.label is Label.SUSPECT for cascade in labelled)
    if min(suspects, len(labelled) - suspects) < 2:
        raise TurfwatchError(
            f"training needs 2 or more cascades of each label; there are {suspects} suspect and "
            f"{len(labelled) - suspects} organic"
        )


def draw_folds(cases: Sequence[Case], seed: int) -> dict[str, int]:
    """Each cascade's fold, with all its stages. Fold 0 holds both labels."""
    folds: dict[str, int] = {}
    for suspect in (True, False):
        ids = sorted({case.cascade for case in cases if case.suspect is suspect})
        random.Random(seed).shuffle(ids)
        folds |= {id_: place % FOLDS for place, id_ in enumerate(ids)}
    return folds


def fit(cases: Sequence[Case], shape: Shape, seed: int) -> Fit:
    """`cases` has two or more cascades of each label."""
    folds = draw_folds(cases, seed)
    learning = [case for case in cases if folds[case.cascade]]
    truth, weights = _targets(learning)
    patience = max(PATIENCE_EPOCHS, PATIENCE_STEPS // math.ceil(len(learning) / BATCH_GRAPHS))
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        network = _new_network([case.graph for case in learning], shape)
        optimiser = torch.optim.AdamW(network.parameters(), LEARNING_RATE, weight_decay=WEIGHT_DECAY, fused=True)
        best_loss, best_epoch, best_state = math.inf, 0, network.state_dict()
        for epoch in range(MAX_EPOCHS):
            network.train()
            for chosen in torch.randperm(len(learning)).split(BATCH_GRAPHS):
                optimiser.zero_grad()
                log_odds = network(collate([learning[place].graph for place in chosen.tolist()]))
                binary_cross_entropy_with_logits(log_odds, truth[chosen], weights[chosen]).backward()
                optimiser.step()
            loss = validation_loss(network, cases, seed)
            if loss < best_loss - 1e-3:
                best_loss, best_epoch, best_state = loss, epoch, copy.deepcopy(network.state_dict())
            elif epoch - best_epoch >= patience:
                break
    network.load_state_dict(best_state)
    return Fit(network, best_loss)


def validation_loss(network: Network, cases: Sequence[Case], seed: int) -> float:
    """On those of the cases that `fit` keeps back with this seed."""
    folds = draw_folds(cases, seed)
    kept = [case for case in cases if not folds[case.cascade]]
    return binary_cross_entropy_with_logits(network.log_odds([case.graph for case in kept]), *_targets(kept)).item()


def _targets(cases: Sequence[Case]) -> tuple[torch.Tensor, torch.Tensor]:
    truth = torch.tensor([case.suspect for case in cases], dtype=torch.float32)
    return truth, 0.5 / torch.where(truth > 0, truth.mean(), 1 - truth.mean())


def _new_network(graphs: Sequence[Graph], shape: Shape) -> Network:
    vectors = torch.from_numpy(np.concatenate([graph.vectors for graph in graphs]))
    network = Network(vectors.shape[1], shape)
    network.centre = vectors.mean(0)
    spread = vectors.std(0)
    # An input that never varied here may vary later, and must not then swamp the rest.
    network.spread = torch.where(spread > 1e-5, spread, 1)
    return network
