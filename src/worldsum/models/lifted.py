"""Answers a first-order model's questions by lifted inference, where that is asked for or cheaper."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property
from itertools import product
from typing import Any, ClassVar, TypeVar, Unpack

import numpy as np

from worldsum.errors import ImpossibleEvidence, TooLarge, unknown
from worldsum.grounding.theory import GroundAtom, Theory
from worldsum.grounding.typed import Apply, Connect, Equal, Node, Typed, check_types
from worldsum.inference.evidence import NO_EVIDENCE, evidence_from
from worldsum.inference.exact.execution import Results
from worldsum.inference.lifted.census import KNOWN, Census
from worldsum.inference.lifted.counting import Work, log_sum
from worldsum.inference.lifted.program import NotLiftable, Program, leaves
from worldsum.inference.lifted.totals import check_fits, log_totals
from worldsum.inference.reasoner import budget_from
from worldsum.logic.parser import parse_query
from worldsum.logic.propositions import IS_TRUE, Proposition, Test, conjunction, connect, negation, sizes_in
from worldsum.logic.syntax import Formula, Source, atom_text
from worldsum.models.answers import Answer, Distribution, LogZ, Marginals, Probability
from worldsum.models.atoms import read_atom
from worldsum.models.model import Model, Options
from worldsum.models.states import BOOLEAN, States
from worldsum.models.vocabulary import Given, Names, Vocabulary, name_list, source_of
from worldsum.runtime.arrays import Floats
from worldsum.runtime.budget import Budget

Result = TypeVar("Result")

_FEW_GROUNDINGS = 64  # of each rule: so small a model is grounded without a look at lifting
_GROUNDING_SECONDS, _TABLE_ENTRY_SECONDS = 2e-4, 5e-9  # a grounding is made, then planned for
_NAME_SECONDS, _NAME_BYTES = 3e-6, 150


class _Lifted(Answer):
    __slots__ = ()

    @property
    def method(self) -> str:
        return "lifted"


class LiftedLogZ(_Lifted, LogZ):
    __slots__ = ()


class LiftedProbability(_Lifted, Probability):
    __slots__ = ()


class LiftedDistribution(_Lifted, Distribution):
    __slots__ = ()


class LiftedMarginals(_Lifted, Marginals):
    def __getitem__(self, name: str) -> Distribution:
        plain = super().__getitem__(name)
        return LiftedDistribution(self, plain._name, plain._states, plain._first)

    def _at(self, cell: int) -> Probability:
        return _probability(self._results.tiny_log(cell))


class LiftableModel(Model):
    """Tries lifted inference before the questions reach the ground model."""

    _theory: Theory
    _other_evidence: tuple[Source | Mapping[str, Any], ...]
    _all_hard: ClassVar[bool]

    def log_z(self, given: Given = None, **options: Unpack[Options]) -> LogZ:
        answer = self._lifted(_Question.log_z, given, options)
        return super().log_z(given, **options) if answer is None else answer

    def prob(self, query: str | Mapping[str, Any], given: Given = None, **options: Unpack[Options]) -> Probability:
        answer = self._lifted(lambda question: question.prob(query), given, options)
        return super().prob(query, given, **options) if answer is None else answer

    def marginals(self, targets: Names | None = None, given: Given = None, **options: Unpack[Options]) -> Marginals:
        targets = None if targets is None else name_list(targets, "targets")  # an iterator can be read only once
        answer = self._lifted(lambda question: question.marginals(targets, self._all_hard), given, options)
        return super().marginals(targets, given, **options) if answer is None else answer

    def _lifted(self, ask: Callable[[_Question], Result], given: Given, options: Options) -> Result | None:
        method = options.get("method", "auto")
        if method != "lifted" and (method not in ("auto", "exact") or not self._ground_seconds):
            return None
        budget = budget_from({**options, "method": "exact"})
        seconds = budget.seconds if method == "lifted" else min(budget.seconds, self._ground_seconds)
        try:
            question = _Question(self._census, [*self._other_evidence, given], budget, seconds)
            return ask(question)
        except ImpossibleEvidence as impossible:
            raise self._impossible(given, *impossible.args) from None
        except (NotLiftable, TooLarge):
            if method == "lifted":
                raise
            return None

    @cached_property
    def _census(self) -> Census:
        return Census(Program(self._theory))

    @cached_property
    def _ground_seconds(self) -> float:
        """A rough time for an exact answer by grounding; 0 if lifting is not worth a try."""
        domains = self._theory.domains
        counts = [math.prod(len(domains[type_]) for type_ in rule.formula.types) for rule in self._theory.rules]
        with suppress(NotLiftable):
            if max(counts, default=0) > _FEW_GROUNDINGS:
                width = self._census.program.ground_width()
                return sum(counts) * _GROUNDING_SECONDS + 2 ** min(width, 100) * _TABLE_ENTRY_SECONDS
        return 0.0


class _MentionedAtoms(Vocabulary):
    """Numbers only the atoms that a question mentions, as it meets them."""

    def __init__(self, theory: Theory) -> None:
        self._states: list[States] = []
        super().__init__((), self._states)
        self._theory = theory
        self.places: dict[GroundAtom, int] = {}

    def place(self, atom: GroundAtom) -> int:
        if atom not in self.places:
            self.places[atom] = len(self.places)
            self._states.append(BOOLEAN)
        return self.places[atom]

    def atom(self, name: object) -> GroundAtom:
        atom, typed, source = read_atom(name, self._theory)
        self._check(typed, source)
        return atom

    def variable(self, name: object) -> tuple[str, int]:
        atom = self.atom(name)
        return atom_text(*atom), self.place(atom)

    def proposition(self, formula: Formula, source: Source) -> Proposition:
        typed = check_types(formula, source, self._theory.predicates, in_rule=False)
        self._check(typed, source)
        return self._ground(typed.body)

    def _ground(self, node: Node) -> Proposition:
        if isinstance(node, Apply):
            return Test(self.place((node.predicate, tuple(map(str, node.terms)))), IS_TRUE)
        if isinstance(node, Connect):
            return connect(node.operator, map(self._ground, node.parts))
        return node.left == node.right if isinstance(node, Equal) else node

    @cached_property
    def _constants(self) -> dict[str | None, dict[str, None]]:
        domains = self._theory.domains
        everything = {constant: None for domain in domains.values() for constant in domain}
        return {None: everything, **{type_: dict.fromkeys(domain) for type_, domain in domains.items()}}

    def _check(self, typed: Typed, source: Source) -> None:
        list(leaves(typed.body, f"the {source.name}"))  # declines quantifiers
        for type_, name in typed.constants:
            if name.text not in self._constants[type_]:
                error = unknown("constant", name.text, self._constants[type_], f"type {type_}" if type_ else "")
                raise source.locate(error, name.offset)


class _Question:
    """One call's evidence. Naming the targets may take the whole budget, and the sums only `seconds`."""

    def __init__(self, census: Census, givens: list[Given | Source], budget: Budget, seconds: float) -> None:
        self._theory, self._budget, self._seconds = census.program.theory, budget, seconds
        self._words, self._census = _MentionedAtoms(self._theory), census
        self._evidence = NO_EVIDENCE
        for given in givens:
            self._evidence = self._evidence.merged(self._words.evidence(given))

    def log_z(self) -> LogZ:
        return LiftedLogZ(self._totals([True]).item() + self._census.program.log_constant)

    def prob(self, query: str | Mapping[str, Any]) -> Probability:
        conditions = []
        if isinstance(query, Mapping):
            event = self._words.event(query)
        else:
            source = source_of(query, "query")
            formula, condition, interventions = parse_query(source, self._theory.predicates)
            if interventions:
                raise NotLiftable("the query uses do(...)")
            event = self._words.proposition(formula, source)
            if condition is not None:
                self._evidence = self._evidence.merged(evidence_from([self._words.proposition(condition, source)]))
                conditions.append(query)
        return _probability(self._log_shares([event], *conditions).item(1))

    def marginals(self, targets: list[str] | None, with_observed: bool) -> Marginals:
        """Atoms that a renaming of constants turns into one another share one answer."""
        theory, census, mentioned = self._theory, self._observed(), list(self._words.places)
        in_formulas = [mentioned[variable] for variable in sizes_in(conjunction(self._evidence.constraints))]
        apart = set[tuple[str, str]]().union(*map(census.constants_in, in_formulas))
        skipped: set[GroundAtom] = set()
        if targets is None:
            targets = [name for name in theory.predicates if name not in theory.closed]
            if not with_observed:
                skipped = {atom for atom, _ in theory.facts} | {mentioned[place] for place in self._evidence.states}
        blocks = [self._block(target) for target in targets]
        count = sum(math.prod(map(len, domains)) for _, domains in blocks)
        check_fits(Work(count * _NAME_SECONDS, count * _NAME_BYTES), self._budget, f"the names of {count:,} atoms")

        groups: dict[object, int] = {}
        orbits: dict[object, int] = {}
        chosen: dict[str, int] = {}
        events: list[Proposition] = []
        for predicate, domains in blocks:
            labels = [
                [
                    groups.setdefault(
                        (type_, name) if (type_, name) in apart else census.profile(type_, name), len(groups)
                    )
                    for name in domain
                ]
                for type_, domain in zip(theory.predicates[predicate], domains)
            ]
            for names, label in zip(product(*domains), product(*labels)):
                if (predicate, names) not in skipped:
                    orbit = orbits.setdefault((predicate, label, len(set(names))), len(orbits))
                    if orbit == len(events):
                        events.append(Test(self._words.place((predicate, names)), IS_TRUE))
                    chosen[atom_text(predicate, names)] = orbit
        logs = self._log_shares(events or [True]).ravel()
        results = Results(np.concatenate([[1.0, 0.0], np.exp(logs), logs])[:, None])
        return LiftedMarginals(chosen, [BOOLEAN] * len(events), results, 2 * np.arange(len(events)))

    def _block(self, target: str) -> tuple[str, list[tuple[str, ...]]]:
        """A predicate, and the constants that each of its arguments ranges over."""
        if target in self._theory.predicates:
            return target, [self._theory.domains[type_] for type_ in self._theory.predicates[target]]
        predicate, names = self._words.atom(target)
        return predicate, [(name,) for name in names]

    def _observed(self) -> Census:
        atoms, evidence = list(self._words.places), self._evidence
        with np.errstate(divide="ignore"):
            likelihoods = [(atoms[place], tuple(np.log(weights).tolist())) for place, weights in evidence.weights]
        return self._census.given(
            [*((atoms[place], KNOWN[state]) for place, state in evidence.states.items()), *likelihoods]
        )

    def _totals(self, events: list[Proposition]) -> Floats:
        events = [conjunction([event, *self._evidence.constraints]) for event in events]
        return log_totals(
            self._observed(), events, list(self._words.places), self._budget._replace(seconds=self._seconds)
        )

    def _log_shares(self, events: list[Proposition], *conditions: str) -> Floats:
        """For each event, the log probabilities that it fails and holds. Both are summed: 1 - p would lose digits."""
        totals = self._totals([side for event in events for side in (negation(event), event)]).reshape(-1, 2)
        peaks = totals.max(axis=1, keepdims=True)
        if peaks.min() == -math.inf:
            raise ImpossibleEvidence(*conditions)
        return totals - peaks - log_sum(totals - peaks)[:, None]


def _probability(log: float) -> Probability:
    answer = LiftedProbability(math.exp(log))
    answer._log = log
    return answer
