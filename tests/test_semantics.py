"""The worked examples and the rules of meaning, from Python and from the command line."""

import math

import pytest

import worldsum as ws

WORKED = [
    ("sprinkler", "Cloudy, Sprinkler, Rain, Wet", None, 0.03168),
    ("sprinkler", "Sprinkler, Rain, Wet", "Cloudy", 0.0792),
    ("sprinkler", "Wet", "not Cloudy, Rain", 0.945),
    ("sprinkler", "Sprinkler, Rain", None, 0.092),
    ("sprinkler", "Sprinkler", None, 0.1496 / 0.44),
    ("sprinkler", "Rain", None, 0.44),
    ("sprinkler", "Rain", "Wet", 0.6442914515),
    ("sprinkler", "Rain", "Wet, Sprinkler", 0.2898052692),
    ("sprinkler", "Wet", "Sprinkler", 0.9243529412),
    ("lightshow", "not Indoors, Outdoors", "Rain, LightShow", 0.8665613505),
    ("lightshow", "Outdoors", "Rain, LightShow", 0.8824329752),
    ("lightshow", "Outdoors", "Rain", 0.0134917934),
    ("lightshow", "not Indoors, Outdoors", "Rain", 0.0132491271),
]
HARD_LIGHTSHOW = "Indoors or Outdoors.\nnot (Indoors and Outdoors).\nRain -> Indoors.\nLightShow -> Outdoors."


def near(value):
    return pytest.approx(value, abs=1e-9)


@pytest.mark.parametrize(("name", "query", "given", "expected"), WORKED)
def test_worked_probabilities(cli, tier, name, query, given, expected):
    model, paper = ws.example(name), f"P({query} | {given})" if given else f"P({query})"
    assert model.prob(query, given) == near(expected)
    assert model.prob(paper) == near(expected)
    assert cli("query", name, query, "--given", given or "", "--json").data["probability"] == near(expected)
    assert cli("query", name, paper, "--json").data["probability"] == near(expected)


@pytest.mark.parametrize(("observed", "expected"), [([], False), (["Cloudy"], True), (["Cloudy", "Wet"], False)])
def test_independence_depends_on_the_evidence(cli, sprinkler, observed, expected):
    assert bool(sprinkler.independent("Sprinkler", "Rain", observed)) is expected
    outcome = cli("independent", "sprinkler", "Sprinkler", "Rain", "--observed", ",".join(observed), "--json")
    assert outcome.data["independent"] is expected


def test_a_descendant_of_a_collider_opens_it():
    nodes = [ws.CPT("A", 0.5), ws.CPT("B", 0.5), ws.NoisyOr("C", {"A": 0.5, "B": 0.5})]
    net = ws.BayesNet([*nodes, ws.NoisyOr("D", {"C": 0.5})])
    assert net.independent("A", "B")
    assert net.independent("A", "B", "D").path == ("A", "C", "B")


def test_seeing_is_not_doing(cli, sprinkler):
    assert sprinkler.causal().do({"Sprinkler": True}).prob("Wet") == near(0.9396)
    assert sprinkler.causal().prob("P(Wet | do(Sprinkler))") == near(0.9396)
    for question in (["P(Wet | do(Sprinkler))"], ["Wet", "--do", "Sprinkler=True"]):
        assert cli("query", "sprinkler", *question, "--causal", "--json").data["probability"] == near(0.9396)


def test_do_needs_a_network_declared_causal(sprinkler):
    assert sprinkler.causal().prob("P(Wet | do(Rain))") > 0.9
    with pytest.raises(ws.Error, match="causal"):
        sprinkler.do({"Rain": True})
    with pytest.raises(ws.Error, match="causal"):
        sprinkler.prob("P(Wet | do(Rain))")


def test_scores_of_the_light_show(cli):
    model, given = ws.example("lightshow"), "Rain, LightShow"
    scores = {(world["Indoors"], world["Outdoors"]): world.log_weight for world in model.top(9, given=given)}
    assert scores == near({(False, False): 9, (True, False): 15, (False, True): 17, (True, True): 13})
    joint = model.joint(["Indoors", "Outdoors"], given)
    assert joint[False, True] / joint[True, False] == near(math.e**2)
    assert model.log_z() == near(23.4785291836)
    top = cli("map", "lightshow", "--given", given, "--top", 4, "--json").data["top"]
    assert [world["log_weight"] for world in top] == near([17, 15, 13, 9])
    assert cli("logz", "lightshow", "--json").data["log_z"] == near(23.4785291836)


@pytest.mark.parametrize("kind", [ws.KnowledgeBase, ws.MarkovLogic])
def test_hard_rules_leave_no_world(cli, folder, kind):
    model, given = kind(HARD_LIGHTSHOW), "Rain, LightShow"
    assert model.log_z(given) == -math.inf
    with pytest.raises(ws.ImpossibleEvidence):
        model.prob("Outdoors", given)
    model.save("hard.mln")
    assert cli("logz", "hard.mln", "--given", given, "--json").data["log_z"] is None
    assert "impossible" in cli("query", "hard.mln", "Outdoors", "--given", given).err


def test_a_finite_weight_is_soft_however_large():
    model = ws.MarkovLogic("5000 A")
    assert model.prob("A") == 1
    assert model.prob("not A").log == near(-5000)
    assert model.entails("A").counterexample == {"A": False}
    assert model.prob("A", "not A") == 0


def test_an_atom_is_unknown_unless_its_predicate_is_closed():
    model = ws.example("smokers").observe("Friends(Anna, Bob)")
    assert 0 < model.prob("Friends(Bob, Carla)") < 1
    closed = model.observe(closed="Friends")
    assert closed.closed == ("Friends",)
    assert closed.entails("Friends(Anna, Bob) and not Friends(Bob, Carla)")
    assert closed.observe(open="Friends").log_z() == near(model.log_z())
    with pytest.raises(ws.ImpossibleEvidence, match="closed"):
        closed.prob("Smokes(Anna)", "Friends(Bob, Carla)")


def test_only_observe_adds_constants():
    model = ws.example("smokers")
    with pytest.raises(ws.UnknownName, match="Dora"):
        model.prob("Cancer(Anna)", "Smokes(Dora)")
    assert model.observe("Smokes(Dora)").prob("Cancer(Dora)") == near(1 / (1 + math.exp(-1.5)))
