"""Sorts a logical model's evidence into facts, and what is more than facts."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from worldsum.grounding.facts import Fact, NewFacts
from worldsum.grounding.theory import Theory
from worldsum.grounding.typed import Apply, Connect, Node, check_types
from worldsum.logic.parser import parse_formula
from worldsum.logic.syntax import Atom, Formula, Source, conjuncts
from worldsum.models.atoms import read_atom
from worldsum.models.likelihood import Likelihood, weights_of
from worldsum.models.states import BOOLEAN


def read_formula(source: Source, theory: Theory, new: NewFacts) -> Source | None:
    """Add its facts. Returns the formula if it holds anything else."""
    facts = []
    for part in conjuncts(parse_formula(source)):
        fact, constants = read_fact(part, source, theory)
        new.constants += constants
        facts.append(fact)
    new.add((*fact, None) for fact in facts if fact)
    return None if all(facts) else source


def read_fact(formula: Formula, source: Source, theory: Theory) -> tuple[Fact | None, list[tuple[str | None, str]]]:
    """The formula as a fact, if it is one, and its constants with their types."""
    match formula:
        case Atom(value, (), (call,), "=") if call.text in theory.functions and call.arguments:
            formula = Atom(call, (value, *call.arguments))
        case Atom(function, arguments, (value,), "=") if function.text in theory.functions:
            formula = Atom(function, (value, *arguments))
    typed = check_types(formula, source, theory.predicates, False, theory.functions)
    return _as_fact(typed.body), [(type_, name.text) for type_, name in typed.constants]


def _as_fact(node: Node) -> Fact | None:
    truth = True
    while isinstance(node, Connect) and len(node.parts) == 1 and not node.bound:
        truth, node = truth ^ (node.operator == "not"), node.parts[0]
    return ((node.predicate, tuple(map(str, node.terms))), truth) if isinstance(node, Apply) else None


def read_mapping(evidence: Mapping[str, Any], theory: Theory, new: NewFacts) -> dict[str, Likelihood]:
    """Add the atoms that it decides. Returns the others."""
    facts, others = [], {}
    for name, value in evidence.items():
        atom, _, _ = read_atom(name, theory)
        weights = weights_of(value, name, BOOLEAN)
        new.constants += zip(theory.predicates[atom[0]], atom[1])
        if sorted(weights) == [0.0, 1.0]:
            facts.append((atom, weights[1] > 0, None))
        else:
            others[name] = Likelihood(dict(zip(BOOLEAN.labels, weights)))
    new.add(facts)
    return others
