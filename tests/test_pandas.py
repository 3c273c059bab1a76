"""pandas objects as tables of a model, and as evidence."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import worldsum as ws

WEIGHTS = pd.DataFrame([[1, 2], [3, 4]], index=["y", "x"], columns=["v", "u"]).rename_axis(index="A", columns="B")


@pytest.mark.parametrize("states", [None, ["x", "y"]])
def test_a_series_is_a_distribution_by_its_labels(states):
    assert ws.BayesNet([ws.CPT("A", pd.Series({"y": 0.7, "x": 0.3}), states=states)]).prob("A=x") == approx(0.3)


def test_a_series_without_labels_goes_by_position():
    assert ws.BayesNet([ws.CPT("A", pd.Series([0.7, 0.3]), states=["x", "y"])]).prob("A=x") == approx(0.7)


@pytest.mark.parametrize(
    "table",
    [
        pd.Series({"y": 0.9, "x": 0.2}),
        {"y": pd.Series({True: 0.9, False: 0.1}), "x": pd.Series({False: 0.8, True: 0.2})},
        pd.Series({(True, "y"): 0.9, (False, "y"): 0.1, (True, "x"): 0.2, (False, "x"): 0.8}).rename_axis(["B", "A"]),
    ],
)
def test_a_series_with_parents(table):
    net = ws.BayesNet([ws.CPT("A", {"x": 0.5, "y": 0.5}), ws.CPT("B", table, parents="A")])
    assert net.prob("B", given="A=x") == approx(0.2)


@pytest.mark.parametrize("states", [None, {"A": ["x", "y"], "B": ["u", "v"]}])
@pytest.mark.parametrize("table", [WEIGHTS, WEIGHTS.T, WEIGHTS.unstack(), WEIGHTS.rename_axis(index=None)])
def test_a_potential_follows_its_labels(table, states):
    assert ws.MarkovNet([ws.Potential(["A", "B"], table, states)]).prob("A=x, B=v") == approx(0.3)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: ws.Potential(["A"], [1, 2], states={"a": ["x", "y"]}), "did you mean 'A'"),
        (lambda: ws.Potential(["A", "B"], WEIGHTS, states={"A": ["x", "z"]}), "unknown state 'y'"),
        (lambda: ws.Potential(["A", "B"], WEIGHTS.unstack()[1:]), "each combination"),
        (lambda: ws.Potential(["A"], WEIGHTS), "one level"),
        (lambda: ws.CPT("A", pd.Series([0.5, 0.5], ["x", "x"])), "twice"),
        (lambda: ws.CPT("B", [pd.Series({"x": 1})], parents="A"), "labels"),
    ],
)
def test_labels_that_do_not_fit(make, message):
    with pytest.raises(ws.ModelError, match=message):
        make()


def test_a_row_is_evidence(sprinkler):
    frame = pd.DataFrame({"Cloudy": [True], "Wet": [None]})
    assert sprinkler.observe(frame.iloc[0]).prob("Rain") == sprinkler.prob("Rain", frame.iloc[0]) == approx(0.8)
    assert sprinkler.independent("Rain", "Sprinkler", frame.iloc[0])
    with pytest.raises(ws.ImpossibleEvidence, match="Wet=True"):
        sprinkler.marginals(given=pd.Series({"Wet": True, "Rain": False, "Sprinkler": False}))
    with pytest.raises(ws.Error, match="predict"):
        sprinkler.observe(frame)


@pytest.mark.parametrize("kind", [pd.Index, np.array])
def test_observed_names_in_an_array(sprinkler, kind):
    assert sprinkler.independent("Wet", "Cloudy", given=kind(["Rain", "Sprinkler"]), seconds=3)
