"""Answers a first-order model's questions by lifted inference, where that is asked for or cheaper."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, reduce
from typing import Any, TypeVar

import numpy as np

from worldsum.errors import ImpossibleEvidence, TooLarge
from worldsum.grounding.rows import Codes, unpack
from worldsum.grounding.theory import Theory
from worldsum.grounding.typed import Typed
from worldsum.inference.evidence import Evidence, evidence_from
from worldsum.inference.exact.results import results_of
from worldsum.inference.lifted.census import KNOWN, Census
from worldsum.inference.lifted.counting import log_sum
from worldsum.inference.lifted.program import NotLiftable, Program, leaves
from worldsum.inference.lifted.totals import log_totals
from worldsum.inference.outcomes import LIFTED, Total
from worldsum.logic.parser import parse_query
from worldsum.logic.propositions import IS_TRUE, Proposition, Test, conjunction, negation, sizes_in
from worldsum.logic.syntax import Formula, Source
from worldsum.models.answers import Marginals
from worldsum.models.atom_sets import AtomSet
from worldsum.models.atoms import Atoms
from worldsum.models.numeric import LogZ, Probability, log_z, probability
from worldsum.models.states import BOOLEAN
from worldsum.models.vocabulary import Given, source_of
from worldsum.runtime.arrays import Floats
from worldsum.runtime.budget import Budget, budget_from

Result = TypeVar("Result")

_FEW_GROUNDINGS = 64  # of each rule: so small a model is grounded without a look at lifting
_GROUNDING_SECONDS, _TABLE_ENTRY_SECONDS = 2e-5, 5e-9  # a grounding is made, then planned for
_ATOM_BYTES = 100


class Lifter:
    def __init__(self, theory: Theory) -> None:
        self._theory = theory

    def answer(
        self, ask: Callable[[Question], Result], givens: Sequence[Given | Source], options: Mapping[str, Any]
    ) -> Result | None:
        """None if the ground model should answer. Raises ImpossibleEvidence for the caller to word."""
        method = options.get("method") or "auto"
        if method != LIFTED and (method not in ("auto", "exact") or not self._ground_seconds):
            return None
        budget = budget_from({**options, "method": "exact"})
        if method == LIFTED:
            return ask(Question(self._census, self._words, givens, budget))
        budget = budget._replace(seconds=min(budget.seconds, self._ground_seconds))
        with suppress(NotLiftable, TooLarge):
            return ask(Question(self._census, self._words, givens, budget))
        return None

    @cached_property
    def _census(self) -> Census:
        return Census(Program(self._theory))

    @cached_property
    def _words(self) -> Atoms:
        return _OpenAtoms(self._theory._replace(closed=()))

    @cached_property
    def _ground_seconds(self) -> float:
        """A rough time for an exact answer by grounding; 0 if lifting is not worth a try."""
        theory = self._theory
        formulas = [rule.formula for rule in theory.rules if rule.formula.types]
        counts = [theory.combinations(formula, range(len(formula.types))) for formula in formulas]
        with suppress(NotLiftable):
            if max(counts, default=0) > _FEW_GROUNDINGS:
                width = self._census.program.ground_width()
                return sum(counts) * _GROUNDING_SECONDS + 2 ** min(width, 100) * _TABLE_ENTRY_SECONDS
        return 0.0


class _OpenAtoms(Atoms):
    """Every atom is a variable, since the census knows which are closed. Quantifiers are declined."""

    def typed(self, formula: Formula, source: Source) -> Typed:
        typed = super().typed(formula, source)
        leaves(typed.body, f"the {source.name}")
        return typed


class Question:
    """One call's evidence and budget."""

    def __init__(self, census: Census, words: Atoms, givens: Sequence[Given | Source], budget: Budget) -> None:
        self._census, self._words, self._budget = census, words, budget
        self._atom_of = words.numbering.atom_of
        self._evidence = reduce(Evidence.merged, map(words.evidence, givens))

    def log_z(self) -> LogZ:
        total = self._totals(self._observed(), [True]).item() + self._census.program.log_constant
        return log_z(Total.exactly(total)._replace(method=LIFTED))

    def prob(self, query: str | Mapping[str, Any]) -> Probability:
        conditions = []
        if isinstance(query, Mapping):
            event = self._words.event(query)
        else:
            source = source_of(query, "query")
            formula, condition, interventions = parse_query(source, self._words.predicates)
            if interventions:
                raise NotLiftable("the query uses do(...)")
            event = self._words.proposition(formula, source)
            if condition is not None:
                self._evidence = self._evidence.merged(evidence_from([self._words.proposition(condition, source)]))
                conditions.append(query)
        log = self._log_shares(self._observed(), [event], *conditions).item(1)
        return probability(math.exp(log), log, 0.0, LIFTED)

    def marginals(self, chosen: AtomSet, with_observed: bool) -> Marginals:
        """Atoms that a renaming of constants turns into one another share one answer."""
        self._budget.check_fits(
            _ATOM_BYTES * len(chosen), f"the marginals of {len(chosen):,} atoms need", "ask for fewer"
        )
        census, numbering = self._observed(), self._words.numbering
        roles, count = self._roles(census)
        parts, orbits = chosen.parts, [np.zeros(0, np.int64)]
        if not with_observed:
            parts = AtomSet(numbering, chosen.undecided().parts).without(self._evidence.states).parts
        events: list[Proposition] = []
        for predicate, keys in parts:
            rows = unpack(keys, numbering.sizes[predicate])
            kinds = (rows[:, :1] == rows[:, -1:]).any(axis=1).astype(np.int64)
            for type_, column in zip(numbering.theory.predicates[predicate], rows.T):
                kinds = kinds * count + roles[type_][column]
            _, firsts, alike = np.unique(kinds, return_index=True, return_inverse=True)
            orbits.append(len(events) + alike)
            events += [Test(variable, IS_TRUE) for variable in numbering.variables(predicate, keys[firsts]).tolist()]
        logs = self._log_shares(census, events or [True]).ravel()
        targets = AtomSet(chosen.numbering, parts, np.concatenate(orbits))
        results = results_of(np.exp(logs), logs, None, LIFTED)
        return Marginals(targets, [BOOLEAN] * len(events), results, 2 * np.arange(len(events) + 1))

    def _roles(self, census: Census) -> tuple[dict[str, Codes], int]:
        """For each constant of each type, a number that interchangeable ones share; and how many numbers there are."""
        in_formulas = map(self._atom_of, sizes_in(conjunction(self._evidence.constraints)))
        apart = {constant for atom in in_formulas for constant in census.constants_in(atom)}
        numbers: dict[object, int] = {}
        roles: dict[str, Codes] = {}
        for type_, domain in census.program.theory.domains.items():
            profiles = [(type_, name) if (type_, name) in apart else census.profile(type_, name) for name in domain]
            roles[type_] = np.array([numbers.setdefault(profile, len(numbers)) for profile in profiles], np.int64)
        return roles, len(numbers)

    def _observed(self) -> Census:
        states, weights, _ = self._evidence
        logs = [(variable, KNOWN[state]) for variable, state in states.items()]
        with np.errstate(divide="ignore"):
            logs += [(variable, tuple(np.log(pair).tolist())) for variable, pair in weights]
        return self._census.given((self._atom_of(variable), pair) for variable, pair in logs)

    def _totals(self, census: Census, events: list[Proposition]) -> Floats:
        events = [conjunction([event, *self._evidence.constraints]) for event in events]
        return log_totals(census, events, self._atom_of, self._budget)

    def _log_shares(self, census: Census, events: list[Proposition], *conditions: str) -> Floats:
        """For each event, the log probabilities that it fails and holds. Both are summed: 1 - p would lose digits."""
        totals = self._totals(census, [side for event in events for side in (negation(event), event)]).reshape(-1, 2)
        peaks = totals.max(axis=1, keepdims=True)
        if peaks.min() == -math.inf:
            raise ImpossibleEvidence(*conditions)
        return totals - peaks - log_sum(totals - peaks)[:, None]
