"""Trains a virtual-node model from labelled cascades.

An interrupted run resumes: the knowledge base has every answer that was paid for, and a `fitter` can keep every
network that was finished.
"""

import logging
from collections.abc import Callable, Sequence
from itertools import product
from typing import NamedTuple

import msgspec
import numpy as np

from detector.errors import TurfwatchError
from detector.judges.budget import SPENT
from detector.judges.virtual_node.fit import FOLDS, Fit, LabelledGraph, draw_folds, fit, require_both_labels
from detector.judges.virtual_node.graphs import Backbone, Head, Linking, Shape, text_graphs
from detector.judges.virtual_node.manifest import Manifest
from detector.judges.virtual_node.model import Model, digest, pack
from detector.judges.virtual_node.subchains import SubchainScorer
from detector.records.examples import Encoder, Labelled
from detector.records.verdicts import Label

log = logging.getLogger(__name__)

HIDDEN_SIZES = (32, 64)
# A small model's probabilities bunch anywhere between 0 and 1, so thresholds are also tried among its own scores.
THRESHOLD_QUANTILES = (0.5, 0.8)
CASCADES_AT_ONCE = 16

Progress = Callable[[str, int, int], None]  # A step's name, how much of it is done, and its total.


class Recipe(msgspec.Struct, frozen=True, kw_only=True):
    """What is None is chosen on validation cascades."""

    backbone: Backbone = Backbone.GAT
    head: Head = Head.LINK
    hidden: int | None = None
    threshold: float | None = None
    floor: float = 0.2
    seed: int = 0


class Sample(NamedTuple):
    """An example before the linking rule is chosen."""

    example: LabelledGraph
    probabilities: list[float | None]


Fitter = Callable[[Sequence[LabelledGraph], Shape, int], Fit]


def _silent(step: str, done: int, total: int) -> None:
    pass


def train(
    labelled: Sequence[Labelled],
    scorer: SubchainScorer,
    encoder: Encoder,
    recipe: Recipe,
    *,
    held_out: bool = False,
    fitter: Fitter = fit,
    progress: Progress = _silent,
) -> Model:
    """`held_out` costs five more networks, and gives the scores by which this judge can be weighed against others."""
    rarer = require_both_labels(labelled)
    held_out = held_out and rarer >= 3  # With a cascade held out, a fit still needs two of each label.
    samples = read_samples(labelled, scorer, encoder, progress)
    shape, linking, best = choose(samples, recipe, fitter, progress)
    manifest = Manifest(
        llm=scorer.llm.name,
        encoder=encoder.name,
        weights=digest(pack(best.network)),
        caps=scorer.caps,
        shape=shape,
        linking=linking,
        seed=recipe.seed,
        validation_loss=round(best.loss, 4),
        cascades=frozenset(cascade.id for cascade in labelled),
        held_out=_cross_validate(samples, shape, linking, recipe.seed, fitter, progress) if held_out else {},
    )
    return Model(manifest, best.network)


def read_samples(
    labelled: Sequence[Labelled], scorer: SubchainScorer, encoder: Encoder, progress: Progress = _silent
) -> list[Sample]:
    """One for each stage of each cascade, except a stage at which it had not grown."""
    samples: dict[tuple[str, int], Sample] = {}
    failures = unscored = seen = 0
    for start in range(0, len(labelled), CASCADES_AT_ONCE):
        progress("Scoring subchains", start, len(labelled))
        some = labelled[start : start + CASCADES_AT_ONCE]
        cuts = [(cascade, snapshot) for cascade in some for snapshot in cascade.stages.values()]
        trees = list(scorer.score([snapshot for _, snapshot in cuts]))
        if any(tree.failure == SPENT for tree in trees):
            raise TurfwatchError(f"{SPENT} after {start} of {len(labelled)} cascades: run it again to go on from there")
        failures += sum(tree.probabilities.count(None) for tree in trees if tree.failure)
        unscored, seen = unscored + sum(tree.unscored for tree in trees), seen + len(trees)
        if unscored > seen / 2 and (reason := next((tree.failure for tree in trees if tree.failure), None)):
            raise TurfwatchError(f"the LLM scored too few cascades to train on: {reason}")
        graphs = text_graphs([tree.nodes for tree in trees], encoder)
        for (cascade, _), tree, graph in zip(cuts, trees, graphs, strict=True):
            example = LabelledGraph(cascade.id, cascade.label is Label.SUSPECT, graph)
            samples[cascade.id, len(tree.nodes)] = Sample(example, tree.probabilities)
    progress("Scoring subchains", len(labelled), len(labelled))
    if unscored == seen:
        raise TurfwatchError("these cascades have no text, and virtual-node judges by what posts say")
    if failures:
        log.warning("failed LLM calls left %d nodes unscored: train again to retry those alone", failures)
    return list(samples.values())


def link(samples: Sequence[Sample], linking: Linking) -> list[LabelledGraph]:
    return [example._replace(graph=example.graph._replace(links=linking.linked(odds))) for example, odds in samples]


def choose(
    samples: Sequence[Sample], recipe: Recipe, fitter: Fitter = fit, progress: Progress = _silent
) -> tuple[Shape, Linking, Fit]:
    """Of the sizes and thresholds that the recipe leaves open, those with the least validation loss."""
    thresholds = {0.5 if recipe.threshold is None else recipe.threshold}
    seen = [odds for sample in samples for odds in sample.probabilities[1:] if odds is not None]
    if recipe.threshold is None and recipe.head is Head.LINK and seen:
        thresholds.update(np.quantile(seen, THRESHOLD_QUANTILES).round(4).tolist())
    options = list(product([recipe.hidden] if recipe.hidden else HIDDEN_SIZES, sorted(thresholds)))
    tried: list[tuple[Shape, Linking, Fit]] = []
    for hidden, threshold in options:
        progress("Fitting networks", len(tried), len(options))
        shape, linking = Shape(recipe.backbone, recipe.head, hidden), Linking(threshold, recipe.floor)
        tried.append((shape, linking, fitter(link(samples, linking), shape, recipe.seed)))
    progress("Fitting networks", len(options), len(options))
    return min(tried, key=lambda trial: trial[2].loss)


def _cross_validate(
    samples: Sequence[Sample], shape: Shape, linking: Linking, seed: int, fitter: Fitter, progress: Progress
) -> dict[str, float]:
    examples = link(samples, linking)
    folds = draw_folds(examples, seed + 1)  # Not the draw that chose the size and threshold.
    by_size = sorted(examples, key=lambda example: len(example.graph.vectors))
    closed = {example.cascade: example.graph for example in by_size}
    scores: dict[str, float] = {}
    for fold in sorted(set(folds.values())):
        progress("Scoring held-out cascades", fold, FOLDS)
        network = fitter([example for example in examples if folds[example.cascade] != fold], shape, seed).network
        ids = [id_ for id_ in closed if folds[id_] == fold]
        scores.update(zip(ids, network.scores([closed[id_] for id_ in ids]).tolist(), strict=True))
    progress("Scoring held-out cascades", FOLDS, FOLDS)
    return scores
