import math

import pytest

from detector.judges.llm.choice import Token, read_choice


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Fake", 1),
        ("**real**.", 0),
        ('Label: "FAKE"', 1),
        ("Fake. It names no source", 1),
        ("Fake because it names no source", 1),
        ("This post is fake.", 1),
        ("Real people would not.\nLabel: Real is wrong.\nFinal Decision: **Fake**", 1),
        ("1. It reads as fake.\n2. Yet it is sourced.\nReal", 0),
        ("It is not fake", None),
        ("Fake or Real?", None),
        ("Decision: Fake/Real", None),
        ("Really hard to say", None),
        ("Real people wrote", None),
        ("", None),
    ],
)
def test_only_a_decision_is_read_as_one(text, expected):
    assert read_choice(text, [], "Fake", "Real") == (None if expected is None else (expected, "parsed-answer"))


def token(text, **rivals):
    return Token(text, 0, [Token(name.replace("_", " "), math.log(p) if p else -9999) for name, p in rivals.items()])


@pytest.mark.parametrize(
    ("tokens", "expected"),
    [
        ([token("Fake", Fake=0.5, _fake=0.1, Real=0.2, The=0.2)], 0.75),
        ([token("F", F=0.6, Real=0.2, For=0.2), token("ake", ake=1)], 0.75),
        ([token("Label", Label=0.9, Real=0.1), token(":"), token(" Real", _Real=0.8, _Fake=0.2)], 0.2),
        ([token("The", The=0.9, Fake=0.03, Real=0.01), token(" post")], 0.75),
        ([token("Fake", Fake=0.8, The=0.1, It=0.01)], 0.8 / 0.81),
    ],
)
def test_probabilities_are_read_where_the_decision_is_made(tokens, expected):
    text = "".join(one.token for one in tokens)
    assert read_choice(text, tokens, "Fake", "Real") == (pytest.approx(expected), "token-probabilities")


def test_probabilities_that_say_nothing_are_not_passed_off_as_such():
    assert read_choice("Real", [token("Real", Real=1, Fake=0)], "Fake", "Real") == (0, "parsed-answer")
    assert read_choice("The", [token("The", The=0.9, Real=0.1)], "Fake", "Real") is None
