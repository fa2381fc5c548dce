import numpy as np
import pytest
import torch

from detector.judges.virtual_node.fit import LabelledGraph, fit, validation_loss
from detector.judges.virtual_node.graphs import Backbone, Graph, Head, Linking, Shape
from detector.judges.virtual_node.network import Network, collate


@pytest.mark.parametrize(
    ("probabilities", "floor", "linked"),
    [
        ([0.9, 0.6, 0.5, 0.7, 0.1, 0.1], 0.2, [1, 3]),  # Above the threshold, not at it; never the root.
        ([0.9, 0.1, 0.3, 0.2, 0.1, 0.1, 0.1], 0.2, [2, 3]),  # The floor rounds up.
        ([0.9, 0.1, 0.3], 0.0, []),
        ([0.1] * 31, 0.1, [1, 2, 3]),  # Ties go to the earliest.
        ([0.1] * 26, 0.28, [1, 2, 3, 4, 5, 6, 7]),  # 0.28 * 25 is a shade over 7 in floating point.
        ([0.1, None, 0.0, None], 1.0, [2]),
        ([0.9], 0.2, []),
    ],
)
def test_nodes_above_the_threshold_link_and_the_top_ones_fill_the_floor(probabilities, floor, linked):
    assert Linking(0.5, floor).linked(probabilities) == linked


def graph(seed, parents, links=()):
    vectors = np.random.default_rng(seed).normal(size=(len(parents) + 1, 6)).astype(np.float32)
    return Graph(vectors, np.array(parents, np.int64), links)


def network(backbone, head=Head.LINK):
    torch.manual_seed(0)
    return Network(6, Shape(backbone, head, 8)).eval()


@pytest.mark.parametrize("backbone", Backbone)
def test_the_virtual_node_receives_messages_and_sends_none(backbone):
    states = network(backbone).states
    unlinked, linked = (states(collate([graph(0, [0, 1, 0], links)])) for links in ([], [2, 3]))
    assert torch.allclose(unlinked[:-1], linked[:-1], atol=1e-6)
    assert not torch.allclose(unlinked[-1], linked[-1], atol=1e-3)
    assert torch.allclose(unlinked[-1], states(collate([graph(1, [0])]))[-1])  # It brings nothing of its own.


@pytest.mark.parametrize("backbone", Backbone)
@pytest.mark.parametrize(("changed", "watched"), [(0, 2), (2, 0)])
def test_messages_pass_both_down_and_up_the_tree(backbone, changed, watched):
    before, after, states = graph(0, [0, 1]), graph(0, [0, 1]), network(backbone).states
    after.vectors[changed] += 1
    assert not torch.allclose(states(collate([before]))[watched], states(collate([after]))[watched], atol=1e-4)


@pytest.mark.parametrize("head", Head)
def test_a_trees_score_does_not_depend_on_its_batch(head):
    graphs, scores = (
        [graph(0, [0, 0, 1], [3]), graph(1, []), graph(2, [0, 1], [1, 2])],
        network(Backbone.GAT, head).scores,
    )
    assert scores(graphs) == pytest.approx([scores([one]).item() for one in graphs], abs=1e-5)


def test_fitting_keeps_the_weights_from_before_it_learnt_noise_by_heart():
    examples, shape = (
        [LabelledGraph(str(n), n % 2 == 1, graph(n, [0, 0])) for n in range(40)],
        Shape(Backbone.SAGE, Head.POOL, 32),
    )
    fitted, loss = fit(examples, shape, seed=0)
    assert validation_loss(fitted, examples, seed=0) == pytest.approx(loss)
    assert loss < 0.8
