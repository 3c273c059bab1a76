"""Models too large to enumerate, whose answers are known from algebra."""

import math
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import worldsum as ws

pytestmark = pytest.mark.usefixtures("compiled")
NAMES = [f"X{i}" for i in range(200)]


@pytest.mark.parametrize("scale", [1e-140, 1, 1e140])
def test_a_long_markov_chain(scale):
    n, table = 2000, scale * np.array([[999, 1], [1, 999]])
    chain = ws.MarkovNet([ws.Potential([f"X{i}", f"X{i + 1}"], table) for i in range(n)])
    assert chain.log_z() == approx(math.log(2) + n * math.log(1000 * scale), rel=1e-12)
    marginals = chain.marginals(given={"X0": 1})
    assert marginals.array[1::2] == approx((1 + 0.998 ** np.arange(n + 1)) / 2, rel=1e-9)
    best = chain.most_likely(given={"X0": 1})
    assert set(best.values()) == {1}
    assert best.log_weight == approx(n * math.log(999 * scale), rel=1e-12)


def test_evidence_far_below_the_smallest_float():
    n = 1500
    links = [ws.CPT(f"X{i + 1}", {True: 0.1, False: 0.0}, f"X{i}") for i in range(n)]
    net = ws.BayesNet([ws.CPT("X0", 0.1), *links])
    expected = (n + 1) * math.log(0.1)
    assert net.prob(f"X{n}").log == approx(expected, rel=1e-12)
    assert net.marginals()[f"X{n}"][True].log == approx(expected, rel=1e-12)
    assert net.log_likelihood(pd.DataFrame({f"X{n}": [True, None]})) == approx([expected, 0], abs=1e-8)
    assert net.prob("X0", f"X{n}") == approx(1)
    assert net.sample(2, f"X{n}", seed=0).to_numpy().all()


def test_a_200_way_or():
    clause, some = " or ".join(NAMES), 1 - 0.99**200
    net = ws.BayesNet([ws.CPT(name, 0.01) for name in NAMES])
    assert net.prob(clause) == approx(some, rel=1e-10)
    assert net.marginals(given=clause).array[1::2] == approx(0.01 / some, rel=1e-10)
    assert sum(net.most_likely(given=clause).values()) == 1
    assert ws.KnowledgeBase(clause).prob("X7", ", ".join(f"!{name}" for name in NAMES[8:])) == approx(128 / 255)
    soft = ws.MarkovLogic(f"-200 {clause}")
    assert soft.log_z() == approx(math.log1p((2**200 - 1) * math.exp(-200)), abs=1e-10)
    assert soft.prob(clause).log == approx(200 * math.log(2) - 200, rel=1e-10)


def test_a_noisy_or_of_200_parents():
    priors, chances = np.linspace(0.001, 0.02, 200), np.linspace(0.9, 0.1, 200)
    effect = ws.NoisyOr("Y", dict(zip(NAMES, chances)), leak=0.01)
    net = ws.BayesNet([*map(ws.CPT, NAMES, priors), effect])
    quiet = 0.99 * np.prod(1 - priors * chances)
    assert net.prob("not Y") == approx(quiet, rel=1e-10)
    posterior = priors * (1 - quiet * (1 - chances) / (1 - priors * chances)) / (1 - quiet)
    assert net.marginals(NAMES, "Y").array[1::2] == approx(posterior, rel=1e-9)
    assert net.plan().multiplications < 200 * 200


def test_a_long_chain_of_implications():
    kb = ws.KnowledgeBase([f"{a} -> {b}" for a, b in pairwise(NAMES)])
    assert kb.log_z() == approx(math.log(201))
    assert kb.entails("X199", "X0")
    assert not kb.entails("X0", "X199")


@pytest.mark.parametrize("count", [3, 6])
def test_underflow_in_a_noisy_node_makes_nothing_impossible(count):
    causes = {name: {True: [1e-140, 1]} for name in NAMES[:count]}
    net = ws.BayesNet([*(ws.CPT(name, 1.0) for name in causes), ws.NoisyMax("Y", causes, ["lo", "hi"])])
    assert net.prob("Y=lo").log == approx(count * math.log(1e-140))
    assert not net.entails("Y=hi")
