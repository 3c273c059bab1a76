"""Grounds a theory by trying every combination of constants."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import product

import numpy as np

from worldsum.errors import ModelError, TooLarge
from worldsum.factors.gates import require, reward
from worldsum.factors.graph import FactorGraph, GraphBuilder
from worldsum.grounding.theory import HARD, GroundAtom, Theory
from worldsum.grounding.typed import Apply, Connect, Equal, Node, Term, Typed
from worldsum.logic.propositions import IS_TRUE, Proposition, Test, connect, factors_of, sizes_in
from worldsum.runtime.progress import report

MOST_ATOMS = 2_000_000
MOST_INSTANCES = 20_000_000  # of atoms, within all groundings of all rules


class Grounding:
    """Each atom of an open predicate is a variable. The atoms of a closed one are constants."""

    def __init__(self, theory: Theory) -> None:
        self._theory = theory
        self._facts = dict(theory.facts)
        domains = {
            predicate: [theory.domains[type_] for type_ in types]
            for predicate, types in theory.predicates.items()
            if predicate not in theory.closed
        }
        counts = {predicate: math.prod(map(len, its_domains)) for predicate, its_domains in domains.items()}
        if sum(counts.values()) > MOST_ATOMS:
            largest = max(counts, key=counts.__getitem__)
            raise TooLarge(
                f"there would be {sum(counts.values()):,} ground atoms, {counts[largest]:,} of them of "
                f"'{largest}', and the limit is {MOST_ATOMS:,}; close that predicate or use fewer constants"
            )
        atoms = ((predicate, constants) for predicate in domains for constants in product(*domains[predicate]))
        self.variables: dict[GroundAtom, int] = {atom: variable for variable, atom in enumerate(atoms)}

    def variable_of(self, atom: GroundAtom) -> int:
        """Two variables past the open atoms, one always false and one always true, stand for closed ones."""
        return self.variables.get(atom, len(self.variables) + self._facts.get(atom, False))

    def proposition(self, formula: Typed) -> Proposition:
        """A formula with no free variables."""
        if (count := self._instances(formula, formula.body)) > MOST_INSTANCES:
            raise TooLarge(f"this formula stands for {count:,} ground atoms, and the limit is {MOST_INSTANCES:,}")
        return next(self._groundings(formula, self._open_test))

    def lower(self) -> tuple[FactorGraph, list[list[int]]]:
        """The factor graph, and the variables of each ground rule that the facts leave undecided."""
        theory = self._theory
        self._check_rules()
        hard: dict[Proposition, None] = {}
        soft: dict[Proposition, list[float]] = {}
        if len(self._facts) < len(set(theory.facts)):
            hard[False] = None
        for rule in theory.rules:
            counts = Counter(self._groundings(rule.formula, self._decided_test) if rule.weight else ())
            for ground, count in counts.items():
                if rule.weight == HARD:
                    hard.update(dict.fromkeys(factors_of(ground)))
                elif rule.weight and ground is not False:
                    soft.setdefault(ground, []).append(rule.weight * count)

        builder = GraphBuilder([2] * len(self.variables))
        for truth in (False, True) if theory.closed else ():
            builder.add([builder.add_variable(2)], np.array([not truth, truth], np.float64))
        for ground in hard:
            require(builder, ground)
        for done, (ground, weights) in enumerate(soft.items()):
            report("Making factors", done, len(soft))
            reward(builder, ground, math.fsum(weights))
        return builder.build(), [list(sizes_in(ground)) for ground in (*hard, *soft)]

    def _check_rules(self) -> None:
        theory = self._theory
        counts = []
        for rule in theory.rules:
            if rule.weight is None:
                message = "this formula has no weight: put one before it, or a full stop after it to make it hard"
                raise theory.source.locate(ModelError(message), rule.offset)
            counts.append(
                self._combinations(rule.formula, rule.formula.free) * self._instances(rule.formula, rule.formula.body)
            )
        if sum(counts) > MOST_INSTANCES:
            message = (
                f"the rules' groundings would hold {sum(counts):,} atoms, {max(counts):,} of them in this rule's, "
                f"and the limit is {MOST_INSTANCES:,}"
            )
            raise theory.source.locate(TooLarge(message), theory.rules[counts.index(max(counts))].offset)

    def _domains(self, formula: Typed, variables: Sequence[int]) -> list[tuple[str, ...]]:
        return [self._theory.domains[formula.types[variable]] for variable in variables]

    def _combinations(self, formula: Typed, variables: Sequence[int]) -> int:
        return math.prod(map(len, self._domains(formula, variables)))

    def _instances(self, formula: Typed, node: Node) -> int:
        if not isinstance(node, Connect):
            return 1
        return self._combinations(formula, node.bound) * sum([self._instances(formula, part) for part in node.parts])

    def _open_test(self, atom: GroundAtom) -> Proposition:
        variable = self.variables.get(atom)
        return self._facts.get(atom, False) if variable is None else Test(variable, IS_TRUE)

    def _decided_test(self, atom: GroundAtom) -> Proposition:
        truth = self._facts.get(atom)
        return self._open_test(atom) if truth is None else truth

    def _groundings(self, formula: Typed, test: Callable[[GroundAtom], Proposition]) -> Iterator[Proposition]:
        values = [""] * len(formula.types)

        def constant(term: Term) -> str:
            return term if isinstance(term, str) else values[term]

        def instances(node: Node, variables: Sequence[int]) -> Iterator[Proposition]:
            for constants in product(*self._domains(formula, variables)):
                for variable, value in zip(variables, constants):
                    values[variable] = value
                yield ground(node)

        def ground(node: Node) -> Proposition:
            if isinstance(node, Apply):
                return test((node.predicate, tuple(map(constant, node.terms))))
            if isinstance(node, Connect):
                return connect(
                    node.operator, instances(node.parts[0], node.bound) if node.bound else map(ground, node.parts)
                )
            return constant(node.left) == constant(node.right) if isinstance(node, Equal) else node

        total = self._combinations(formula, formula.free)
        for done, instance in enumerate(instances(formula.body, formula.free)):
            if done % 4096 == 4095:
                report("Grounding", done, total)
            yield instance
