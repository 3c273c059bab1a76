"""The two first-order kinds of model: knowledge bases and Markov logic."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import cached_property
from types import MappingProxyType
from typing import Any, ClassVar, Self

from worldsum.errors import ModelError
from worldsum.factors.graph import FactorGraph
from worldsum.grounding.theory import Fact, GroundAtom, read_theory
from worldsum.grounding.typed import Apply, Connect, Node, check_types
from worldsum.inference.evidence import Evidence
from worldsum.logic.parser import parse_formula
from worldsum.logic.syntax import Source, conjuncts
from worldsum.models.atoms import Atoms, read_atom
from worldsum.models.lifted import LiftableModel
from worldsum.models.likelihood import Likelihood, weights_of
from worldsum.models.model import Structure
from worldsum.models.states import BOOLEAN
from worldsum.models.vocabulary import Given, Names, evidence_source, name_list


class Facts(tuple[Fact, ...]):
    """Ground atoms and their truth, checked against a model's predicates, as a .db file gives them."""


class LogicalModel(LiftableModel):
    _all_hard: ClassVar[bool]
    # Evidence that is more than facts is kept as given, since its atoms' numbers change with the domains.
    _other_evidence: tuple[Source | Mapping[str, Any], ...] = ()

    def __init__(self, rules: str | Iterable[str] | Source, closed: Names = ()) -> None:
        if not isinstance(rules, Source):
            lines = list(rules) if isinstance(rules, Iterable) and not isinstance(rules, str) else [rules]
            if not all(isinstance(line, str) for line in lines):
                raise ModelError(f"rules must be text, not {rules!r}; read a file with ws.load")
            rules = Source("\n".join(lines), "rules")
        self._theory = read_theory(rules, self._all_hard).with_closed(name_list(closed, "closed predicates"), ())

    @property
    def closed(self) -> tuple[str, ...]:
        return self._theory.closed

    @property
    def domains(self) -> Mapping[str, tuple[str, ...]]:
        """The constants of each type."""
        return MappingProxyType(self._theory.domains)

    @property
    def predicates(self) -> Mapping[str, tuple[str, ...]]:
        """The types of each predicate's arguments."""
        return MappingProxyType(self._theory.predicates)

    @property
    def rules(self) -> tuple[str, ...]:
        """Each formula as it was written."""
        return tuple(rule.text for rule in self._theory.rules)

    def _size(self) -> str:
        return f"{len(self._theory.rules):,} rules"

    @cached_property
    def _vocabulary(self) -> Atoms:  # type: ignore[override]
        return Atoms(self._theory)

    @cached_property
    def _evidence(self) -> Evidence:  # type: ignore[override]
        variables = self._vocabulary.grounding.variables
        evidence = Evidence({variables[atom]: int(truth) for atom, truth in self._theory.facts if atom in variables})
        for other in self._other_evidence:
            evidence = evidence.merged(self._vocabulary.evidence(other))
        return evidence

    @cached_property
    def _lowered(self) -> tuple[FactorGraph, list[list[int]]]:
        return self._vocabulary.grounding.lower()

    def _lower(self) -> FactorGraph:
        return self._lowered[0]

    def _structure(self) -> Structure:
        return Structure([()] * len(self._vocabulary.states), self._lowered[1])

    def _has_evidence(self) -> bool:
        return bool(self._theory.facts or self._other_evidence)

    def _observed(
        self, evidence: Given | Source | Facts, description: str, close: list[str], reopen: list[str]
    ) -> Self:
        theory = self._theory
        facts: list[Fact] = []
        constants: list[tuple[str | None, str]] = []
        other: Source | Mapping[str, Any] | None = None
        atoms: list[GroundAtom] = []
        if isinstance(evidence, Facts):
            facts += evidence
        elif isinstance(evidence, Mapping):
            other = {}
            for name, value in evidence.items():
                atom, _, _ = read_atom(name, theory)
                weights = weights_of(value, name, BOOLEAN)
                atoms.append(atom)
                if sorted(weights) == [0.0, 1.0]:
                    facts.append((atom, weights[1] > 0))
                else:
                    other[name] = Likelihood(dict(zip(BOOLEAN.labels, weights)))
        elif source := evidence_source(evidence):
            for part in conjuncts(parse_formula(source)):
                typed = check_types(part, source, theory.predicates, in_rule=False)
                constants += [(type_, name.text) for type_, name in typed.constants]
                if fact := as_fact(typed.body):
                    facts.append(fact)
                else:
                    other = source
        for predicate, arguments in (*atoms, *(atom for atom, _ in facts)):
            constants += zip(theory.predicates[predicate], arguments)
        theory = theory.with_constants(constants).with_closed(close, reopen)
        observed = self._rebuilt(
            _theory=theory._replace(facts=(*theory.facts, *facts)),
            _other_evidence=(*self._other_evidence, other) if other else self._other_evidence,
            _observations=self._also_observed(description),
        )
        if other:
            observed._vocabulary.evidence(other)  # a mistake in it should show now
        return observed


class KnowledgeBase(LogicalModel):
    """Classical logic: every formula is hard, and all worlds that satisfy them weigh the same."""

    kind = "knowledge base"
    _all_hard = True


class MarkovLogic(LogicalModel):
    """Formulas with weights. A world weighs exp of the sum of the weights of its true groundings."""

    kind = "Markov logic network"
    _all_hard = False

    @property
    def weights(self) -> list[float | None]:
        """Each rule's weight: infinity for a hard rule, and None for a formula that has none."""
        return [rule.weight for rule in self._theory.rules]

    def _default_targets(self, evidence: Evidence) -> Mapping[str, int]:
        return {
            name: variable for name, variable in self._vocabulary.numbers.items() if variable not in evidence.states
        }


def as_fact(node: Node) -> Fact | None:
    truth = True
    while isinstance(node, Connect) and len(node.parts) == 1 and not node.bound:
        truth, node = truth ^ (node.operator == "not"), node.parts[0]
    return ((node.predicate, tuple(map(str, node.terms))), truth) if isinstance(node, Apply) else None
