"""The grammar of formulas and rules, and its errors."""

import math

import pytest

import worldsum as ws

PEOPLE = "person = {Anna, Bob}\ncity = {Oslo}\nSmokes(person)\nLives(person, city)\n"


@pytest.fixture(scope="module")
def net():
    return ws.BayesNet(
        [
            *map(ws.CPT, ["A", "B", "C", "v", "下雨"], [0.1, 0.3, 0.6, 0.2, 0.7]),
            ws.CPT("Age", {"young": 0.2, "adult": 0.5, ">=7.5": 0.3}),
            ws.CPT("Blood pressure", {"high": 0.25, "low": 0.75}),
            ws.CPT("Asked", {"YES": 0.9, "no": 0.1}),
        ]
    )


@pytest.mark.parametrize(
    ("text", "meaning"),
    [
        ("not A and B", "(not A) and B"),
        ("A or B and C", "A or (B and C)"),
        ("A v B -> C", "(A or B) -> C"),
        ("A -> B <-> C", "(A -> B) <-> C"),
        ("A or B, C", "(A or B) and C"),
        ("v v v", "v"),
        ("A\n  and B // a comment", "A and B"),
        ("P(A=1, B=0)", "A and not B"),
    ],
)
def test_precedence(net, text, meaning):
    assert net.prob(text) == pytest.approx(net.prob(meaning))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Age=adult", 0.5),
        ("Age!=young", 0.8),
        ("Age in {young, adult}", 0.7),
        ('Age=">=7.5"', 0.3),
        ('"Blood pressure"=high', 0.25),
        ("下雨=1", 0.7),
        ("Asked", 0.9),
        ("Asked=false", 0.1),
        ({"Age": {"young", "adult"}, "A": "True"}, 0.07),
    ],
)
def test_atoms(net, text, expected):
    assert net.prob(text) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("text", "error", "message"),
    [
        ("", ws.ParseError, "expected a formula"),
        ("A and", ws.ParseError, "column 6: expected a formula"),
        ("(A or B", ws.ParseError, r"column 8: .*'\)'"),
        ("A B", ws.ParseError, "column 3: expected an operator"),
        ("A and\n  B $", ws.ParseError, r"line 2, column 5: unexpected '\$'"),
        ('Age="adult', ws.ParseError, "column 5: this quote is never closed"),
        ("A | B", ws.ParseError, r"column 3: .*'A or B'.*'P\(A \| B\)'"),
        ("A -> B -> C", ws.ParseError, "column 8: .*both ways"),
        ("A, B -> C", ws.ParseError, "column 2: .*both ways"),
        ("Age", ws.ParseError, "name one: Age=young"),
        ("exists x: A", ws.ParseError, "needs predicates"),
        ("A and Askd", ws.UnknownName, "column 7: .*did you mean 'Asked'"),
        ("Age=adlut", ws.UnknownName, "column 5: .*did you mean 'adult'"),
        pytest.param("(" * 5000 + "A" + ")" * 5000, ws.ParseError, "nest", id="brackets"),
        pytest.param("!" * 5000 + "A", ws.ParseError, "nest", id="negations"),
        (None, ws.Error, "must be text"),
    ],
)
def test_faults_in_a_query(net, text, error, message):
    with pytest.raises(error, match=message):
        net.prob(text)


@pytest.mark.parametrize("word", ["not", "A and", "A or", "A ->", "A <->"])
@pytest.mark.parametrize("depth", [90, 190])
@pytest.mark.parametrize("kind", ["network", "logic"])
def test_deep_nesting_is_answered_or_refused(net, kind, word, depth):
    model = net if kind == "network" else ws.KnowledgeBase("A or B")
    try:
        assert 0 <= model.prob(f"{word} (" * depth + "B" + ")" * depth) <= 1
    except ws.ParseError as error:
        assert "nest" in str(error)


@pytest.mark.parametrize(
    ("rule", "error", "message"),
    [
        ("1 Smoks(x)", ws.UnknownName, "line 5, column 3: .*did you mean 'Smokes'"),
        ("1 Smokes(x, y)", ws.ModelError, "line 5, column 3: 'Smokes' takes 1 argument"),
        ("1 Lives(x, y) -> Smokes(y)", ws.ModelError, "line 5, column 25: .*city.*person"),
        ("1 Smokes(anna)", ws.ModelError, "line 5, column 10: .*spelled like a constant"),
        ("1 Smokes(x).", ws.ParseError, "line 5, column 12: .*not both"),
        ("1e999 Smokes(x)", ws.ParseError, "line 5, column 1: .*too large"),
        ("1 x = y", ws.ModelError, "line 5, .*no type"),
        ("Smokes(x) -> Smokes(Bob)", ws.ModelError, "weight"),
    ],
)
def test_faults_in_a_rule(rule, error, message):
    with pytest.raises(error, match=message):
        ws.MarkovLogic(PEOPLE + rule).log_z()


def test_a_quantifier_reaches_as_far_right_as_it_can():
    kb = ws.KnowledgeBase(PEOPLE)
    assert kb.prob("exists x: Smokes(x) and Lives(x, Oslo)") == pytest.approx(1 - 0.75**2)
    assert kb.prob("forall x, y: Smokes(x), Smokes(y)") == pytest.approx(0.25)
    with pytest.raises(ws.UnknownName, match="forall"):
        kb.prob("Smokes(x)")


def test_commas_before_an_arrow_join_the_premises_of_a_rule():
    assert ws.MarkovLogic("2 A, B => C").log_z() == pytest.approx(math.log(7 * math.e**2 + 1))


def test_a_predicate_called_p():
    kb = ws.KnowledgeBase("thing = {A, B}\nP(thing)\nP(A) -> P(B)")
    assert kb.prob("P(A)") == pytest.approx(1 / 3)
    assert kb.prob("P(P(A) | P(B))") == pytest.approx(1 / 2)
