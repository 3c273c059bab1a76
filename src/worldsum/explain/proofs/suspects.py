"""In a large logical model, the few groundings of hard rules that a proof is likely to need."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import product

import numpy as np

from worldsum.errors import TooLarge
from worldsum.explain.findings import Finding, together
from worldsum.explain.proofs.premises import ZEROS_A_SECOND
from worldsum.explain.questions import Query
from worldsum.grounding import plain
from worldsum.grounding.cases import cases_of
from worldsum.grounding.facts import FALSE
from worldsum.grounding.joined import JoinedRule
from worldsum.grounding.joins import Joiner
from worldsum.grounding.limits import grounding_budget
from worldsum.grounding.lowering import PLAIN_RULE
from worldsum.grounding.shapes import Shapes
from worldsum.grounding.theory import Rule, Theory
from worldsum.inference.entailment import PossibleWorlds
from worldsum.logic.propositions import Proposition, negation, sizes_in
from worldsum.models.logical import LogicalModel
from worldsum.runtime.kernel import clock

Instance = tuple[Rule, Sequence[str]]  # a constant for each free variable

ATOMS_A_SECOND, _ROWS_A_SECOND = 20_000, 2_000_000  # that a search gets through


def bindings(theory: Theory, rule: Rule) -> Iterator[tuple[str, ...]]:
    return product(*(theory.domains[rule.formula.types[variable]] for variable in rule.formula.free))


def suspects_in(model: LogicalModel, findings: list[Finding], denied: Query | None, seconds: float) -> list[int]:
    """The atoms of some conflict in the ground model, whose factors no longer say which rules they came from."""
    if "_lowered" not in vars(model):
        raise TooLarge("a large model is never ground just to say why")
    if model._lowered.broken:
        return []
    if np.count_nonzero(model._lowered.graph.zeros) > ZEROS_A_SECOND * seconds:
        raise TooLarge("the ground model has too many hard formulas to search")
    evidence = model._with_given(together(findings))
    if denied is not None:
        evidence = evidence._replace(constraints=(*evidence.constraints, negation(model._vocabulary.event(denied))))
    engine, observed, _ = model._reasoner.problem(evidence)
    worlds = PossibleWorlds(engine.graph, observed, seconds)
    factors = worlds.conflict(worlds.factors, minimal=False) or []
    variables = {variable for factor in factors for variable in engine.graph.scope(factor).tolist()}
    return sorted(variable for variable in variables if variable < len(model.variables))


def instances_touching(model: LogicalModel, rules: list[Rule], suspects: list[int], seconds: float) -> list[Instance]:
    """One grounding that the facts alone break, or else those that hold a suspect, the most suspect first."""
    theory, numbering, deadline = model._theory, model._vocabulary.numbering, clock() + seconds
    found: list[tuple[float, Instance]] = []
    suspected = set(suspects)
    with grounding_budget() as budget, closing(Joiner(numbering, budget.total_bytes)) as joiner:
        for rule in rules:
            if clock() > deadline:
                break
            if plain.instances(theory, rule.formula) > PLAIN_RULE and rule.formula.free:
                scored = _joined(rule, JoinedRule(rule.formula, numbering, joiner, Shapes(), _free), suspects, seconds)
            else:
                formulas = plain.groundings(numbering, rule.formula, decide=True)
                scored = zip((_suspicion(formula, suspected) for formula in formulas), bindings(theory, rule))
            for score, constants in scored:
                if score == np.inf:
                    return [(rule, constants)]
                found += [(score, (rule, constants))] if score else []
    return [instance for _, instance in sorted(found, key=lambda pair: -pair[0])]


def _suspicion(formula: Proposition, suspects: set[int]) -> float:
    scope = sizes_in(formula)
    return np.inf if formula is False else len(suspects.intersection(scope)) / max(len(scope), 1)


def _joined(
    rule: Rule, joined: JoinedRule, suspects: list[int], seconds: float
) -> Iterator[tuple[float, Sequence[str]]]:
    formula, numbering, joiner = rule.formula, joined._numbering, joined._joiner
    domains = {variable: numbering.theory.domains[formula.types[variable]] for variable in formula.free}
    for conditions, rest in cases_of(formula.body, formula, numbering):
        if rest is True or not 0 < joiner.bound(formula, conditions, formula.free)[0] <= _ROWS_A_SECOND * seconds:
            continue
        values, counts, _ = joiner.rows(formula, conditions, formula.free)
        for shape, places, scopes in joined._blocks(rest, values, len(counts)) if len(counts) else ():
            scores = np.isin(scopes, suspects).sum(axis=1) / max(scopes.shape[1], 1) + (np.inf if shape == FALSE else 0)
            for row in np.argsort(-scores)[: min(np.count_nonzero(scores), ATOMS_A_SECOND)]:
                yield scores[row], [domain[values[variable][places[row]]] for variable, domain in domains.items()]


def _free(work: float, formulas: int, width: int) -> None:
    """The rule has been ground once already, so it fits."""
