"""How an answer moves with each number in the model."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from functools import cache
from typing import Any, Unpack

import numpy as np

from worldsum.errors import Error
from worldsum.explain.levers import levers_of
from worldsum.explain.questions import Query, Question, truth
from worldsum.explain.rankings import Ranking
from worldsum.explain.sections import Section, shown
from worldsum.explain.slopes import answer_gradient
from worldsum.explain.tables import Tables
from worldsum.factors.gates import MOST_CELLS, define
from worldsum.factors.graph import GraphBuilder
from worldsum.grounding.limits import limited_by
from worldsum.grounding.lowering import ground_rules
from worldsum.grounding.theory import HARD
from worldsum.inference.reasoner import Reasoner, only_exact
from worldsum.logic.propositions import IS_TRUE, Test, renamed
from worldsum.models.logical import LogicalModel
from worldsum.models.model import Model, Options
from worldsum.models.numeric import Probability
from worldsum.models.vocabulary import Given
from worldsum.runtime.budget import Budget, budget_from


def sensitivity(model: Model, query: Query, given: Given = None, **options: Unpack[Options]) -> Ranking:
    """The derivative of P(query | given) by each number in the model: table entries, noisy causes, rule weights.

    As a conditional probability moves, the rest of its row keeps its proportions. Tables' numbers are ranked by
    `leverage`, the derivative by a probability's log-odds or by the log of a potential's entry.
    """
    budget = only_exact(budget_from(options), "a sensitivity")
    settings: Any = {**options, "method": "exact"}
    answer, question = model.prob(query, given, **settings), Question(model, query, given)
    heading = Section(f"How {question.text} = {shown(answer)} moves with each number", (), ("number", "slope"))
    if isinstance(model, LogicalModel):
        with limited_by(options):
            return _by_rules(question, answer, budget, heading)
    names, _, values, slopes, leverages, printed = levers_of(question, Tables(question.model), answer, budget)
    columns = {"value": values, "slope": slopes, "leverage": leverages}
    return Ranking(heading, names, columns, np.abs(leverages), printed=printed)


def _by_rules(question: Question, answer: Probability, budget: Budget, heading: Section) -> Ranking:
    model = question.asked
    assert isinstance(model, LogicalModel)
    rules = model._theory.rules
    soft = [place for place, rule in enumerate(rules) if rule.weight != HARD]
    if not soft:
        raise Error(
            f"this {model.kind} has only hard rules, and no number to vary; soften it with to_markov_logic(weight)"
        )
    weights = np.array([rules[place].weight for place in soft])
    if not weights.all():  # a rule that weighs 0 has a slope too, so it must not be left out
        rules = tuple(rule._replace(weight=rule.weight or math.ulp(0)) for rule in rules)
        question = Question(model._rebuilt(_theory=model._theory._replace(rules=rules)), question.query, question.given)
    by_rule = _weight_slopes(question.focused, answer, budget)
    slopes = np.array([by_rule[id(rules[place])] for place in soft])
    repeats = Counter(rules[place].text for place in soft)
    names = [rules[place].text + f" #{place + 1}" * (repeats[rules[place].text] > 1) for place in soft]
    return Ranking(heading, names, {"value": weights, "slope": slopes}, np.abs(slopes))


def _weight_slopes(question: Question, answer: Probability, budget: Budget) -> defaultdict[int, float]:
    """By each soft rule's `id`. A table of ones goes over each ground formula, and its true entries add up."""
    model = question.model
    assert isinstance(model, LogicalModel)
    rules = [rule for rule in model._theory.rules if rule.weight != HARD]
    base, ones = model._reasoner.graph, cache(np.ones)
    builder, probes, terms = GraphBuilder(base=base), dict[tuple[int, ...], int](), []
    for index, shape, scopes, counts, _ in ground_rules(model._vocabulary.numbering, rules, budget):
        if isinstance(shape, bool):
            continue
        if 2 ** scopes.shape[1] > MOST_CELLS:
            gates = [[define(builder, renamed(shape, scope))] for scope in scopes.tolist()]
            shape, scopes = Test(0, IS_TRUE), np.array(gates)
        width, factors = scopes.shape[1], []
        for scope in map(tuple, scopes.tolist()):
            if scope not in probes:
                probes[scope] = builder.count
                builder.add(scope, ones(2**width))
            factors.append(probes[scope])
        true = np.flatnonzero(truth(shape, dict(enumerate(np.indices([2] * width).reshape(width, -1)))))
        terms.append((rules[index], factors, true, counts))
    graph = builder.build()
    gradient = answer_gradient(question, Reasoner(graph), answer, budget, by_logs=True)
    slopes = defaultdict[int, float](float)
    for rule, factors, true, counts in terms:
        slopes[id(rule)] += counts @ gradient[graph.value_starts[factors][:, None] + true].sum(axis=1)
    return slopes
