import numpy as np
import pytest

from detector.errors import TurfwatchError
from index.encoder import ENGLISH_ENCODER
from index.entailment import MULTILINGUAL_ENTAILMENT_MODEL, Entailment
from index.models.runtime import OnnxModel, Task, open_model

CLAIM = "Ballots were dumped in a ditch."
PAIRS = [
    ("Workers found a box of ballots that somebody had dumped in a ditch.", CLAIM),
    ("The election office opens at nine.", "The election office has three clerks."),
    ("No ballots were dumped anywhere.", CLAIM),
]


def test_the_columns_are_entailment_neutral_and_contradiction():
    found = Entailment().probabilities(PAIRS)
    assert found.argmax(axis=1).tolist() == [0, 1, 2]
    assert found.sum(axis=1) == pytest.approx(1, abs=1e-5)
    assert Entailment().probabilities([]).shape == (0, 3)


def test_a_pair_is_read_once_and_its_answer_does_not_depend_on_the_others():
    model = Entailment()
    pairs = [*PAIRS, ("No ballots were stolen anywhere.", CLAIM), ("word " * 5000, CLAIM), ("", ""), PAIRS[0]]
    together = model.probabilities(pairs)
    assert model.read == len(pairs) - 1
    assert np.array_equal(np.vstack([model.probabilities([pair]) for pair in pairs]), together)


def test_the_multilingual_model_in_8_bits_answers_as_it_does_in_torch():
    from index.models.torch_model import TorchModel

    said = "Dicen que en la mesa 12 anularon votos, pero el tribunal todavía no ha confirmado nada."
    pairs = [*PAIRS, *((said, claim) for claim in ("Anularon votos.", "El tribunal lo confirmó.", "Hubo fraude."))]
    exported = open_model(MULTILINGUAL_ENTAILMENT_MODEL, Task.ENTAILMENT)
    assert isinstance(exported, OnnxModel)
    expected = TorchModel(MULTILINGUAL_ENTAILMENT_MODEL, Task.ENTAILMENT).run(pairs)
    assert abs(exported.run(pairs) - expected).max(axis=1).mean() < 0.04


def test_a_model_of_another_kind_is_a_clear_error():
    with pytest.raises(TurfwatchError, match="its labels are not entailment"):
        Entailment(ENGLISH_ENCODER).probabilities(PAIRS)
