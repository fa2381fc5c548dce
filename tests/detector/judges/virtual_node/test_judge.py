import json

import pytest

from detector.errors import TurfwatchError
from detector.judges.budget import Budget, BudgetedLlm
from detector.judges.virtual_node.graphs import Backbone, Head
from detector.judges.virtual_node.judge import VirtualNode
from detector.judges.virtual_node.subchains import Caps, SubchainScorer
from detector.judges.virtual_node.trainer import Recipe, train
from detector.records.verdicts import Label, Subchain
from index.library.knowledge import KnowledgeBase
from index.library.trained import checkpointed, load_model, save_model
from tests.detector.judges.virtual_node.fakes import WordEncoder, WordLlm, closed, stories, story, thread

BLIND = WordEncoder(blind=True)
DOZEN = stories(range(12))


def trained(labelled=DOZEN, llm=None, knowledge=None, recipe=None, **options):
    scorer = SubchainScorer(llm or WordLlm(), knowledge or KnowledgeBase(), Caps())
    return train(labelled, scorer, BLIND, recipe or Recipe(hidden=16, threshold=0.5, floor=0), **options)


def verdicts(model, *cascades, llm=None):
    return list(VirtualNode(model, llm or WordLlm(), BLIND, KnowledgeBase()).judge(list(map(closed, cascades))))


@pytest.fixture(scope="module")
def model():
    return trained(held_out=True)


@pytest.mark.parametrize("backbone", [Backbone.GAT, Backbone.GCN, Backbone.SAGE])
def test_a_dozen_cascades_teach_it_what_only_the_links_show(backbone):
    model = trained(recipe=Recipe(backbone=backbone, hidden=16, threshold=0.5, floor=0))
    assert [verdict.label for verdict in verdicts(model, story(100), story(101))] == [Label.ORGANIC, Label.SUSPECT]


def test_classifying_the_root_cannot_see_the_links():
    organic, suspect = verdicts(trained(recipe=Recipe(head=Head.ROOT, hidden=16)), story(100), story(101))
    assert organic.score == suspect.score


def test_the_threshold_that_validates_best_is_chosen():
    assert trained(recipe=Recipe(hidden=16, floor=0)).manifest.linking.threshold < 0.9  # At 0.9 no node would link.


def test_a_verdict_carries_every_subchain_and_counts_its_failures(model):
    (verdict,) = verdicts(model, story(101), llm=WordLlm(fails_on="agreed"))
    assert verdict.judge == "virtual-node"
    assert verdict.subchains == (
        Subchain("c101-1", 0.9, True),
        Subchain("c101-2", 0.9, True),
        Subchain("c101-3", None, False),
        Subchain("c101-4", 0.1, False),
        Subchain("c101-5", 0.9, True),
    )
    assert (verdict.usage.calls, verdict.usage.failures) == (6, 1)
    assert verdict.fallback == "llm-failed"
    assert verdict.caveat == "1 of 6 nodes are unscored: the server is down"


def test_with_nothing_scored_it_is_undecided_and_says_why(model):
    down, silent = verdicts(model, story(101), thread("p", None, [(0, None)]), llm=WordLlm(fails_on="story"))
    assert (down.label, down.score, silent.label) == (Label.UNDECIDED, None, Label.UNDECIDED)
    assert "server is down" in down.caveat
    assert "no text" in silent.caveat


def test_a_verdict_on_a_training_cascade_says_so(model):
    assert "trained on this cascade" in verdicts(model, story(1))[0].caveat


def test_every_example_has_a_held_out_score(model):
    flagged = {id_: score > 0.5 for id_, score in model.manifest.held_out.items()}
    assert flagged == {cascade.id: cascade.label is Label.SUSPECT for cascade in DOZEN}


def test_the_seed_decides_the_weights(model):
    assert trained().manifest.weights == model.manifest.weights
    assert trained(recipe=Recipe(hidden=16, threshold=0.5, floor=0, seed=1)).manifest.weights != model.manifest.weights


def test_training_that_ran_out_of_budget_goes_on_without_paying_twice(model):
    llm, knowledge = WordLlm(), KnowledgeBase()
    with pytest.raises(TurfwatchError, match="run it again"):
        trained(llm=BudgetedLlm(llm, Budget(calls=30)), knowledge=knowledge)
    assert trained(llm=llm, knowledge=knowledge).manifest.weights == model.manifest.weights
    assert len(llm.chosen) == len(set(llm.chosen))


def test_interrupted_training_keeps_the_networks_that_it_finished(model, tmp_path):
    def interrupt(step, done, total):
        if "held-out" in step and done == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        trained(held_out=True, fitter=checkpointed(tmp_path), progress=interrupt)
    finished = {path: path.stat().st_ino for path in tmp_path.iterdir()}
    assert len(finished) == 3
    assert trained(held_out=True, fitter=checkpointed(tmp_path)).manifest == model.manifest
    assert finished == {path: path.stat().st_ino for path in finished}


def test_training_refuses_too_few_labels_and_a_dead_llm():
    with pytest.raises(TurfwatchError, match="1 suspect and 2 organic"):
        trained(DOZEN[:3])
    with pytest.raises(TurfwatchError, match="the server is down"):
        trained(llm=WordLlm(fails_on="story"))
    assert trained(DOZEN[:4], held_out=True).manifest.held_out == {}


def test_a_saved_model_gives_the_same_verdicts(model, tmp_path):
    save_model(model, tmp_path)
    assert verdicts(load_model(tmp_path), story(101)) == verdicts(model, story(101))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 2}, "format 2"),
        ({"prompts": 0}, "another wording"),
        ({"weights": "0"}, "does not hold the weights"),
        ({"shape": {"backbone": "gcn", "head": "link", "hidden": 16}}, "does not hold the weights"),
        ({"caps": 3}, "damaged"),
        ({"llm": "ollama:other"}, "LLM ollama:other, not openai:words"),
        ({"encoder": "other"}, "encoder other, not blind"),
    ],
)
def test_a_mismatch_gets_a_clear_message(model, tmp_path, change, message):
    save_model(model, tmp_path)
    path = tmp_path / "virtual-node" / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(TurfwatchError, match=message):
        verdicts(load_model(tmp_path))
