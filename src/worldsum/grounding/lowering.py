"""A theory's factor graph. Every rule is sized before any is ground."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from typing import NamedTuple

import numpy as np

from worldsum.errors import ModelError, TooLarge
from worldsum.factors.gates import MOST_CELLS
from worldsum.factors.graph import FactorGraph, sum_of_logs
from worldsum.grounding import plain
from worldsum.grounding.assembly import Assembly
from worldsum.grounding.checks import check_terms
from worldsum.grounding.facts import FALSE, TRUE, UNKNOWN
from worldsum.grounding.joined import JoinedRule
from worldsum.grounding.joins import Joiner
from worldsum.grounding.numbering import Numbering
from worldsum.grounding.rows import Codes, distinct, pack, ragged
from worldsum.grounding.shapes import Shapes
from worldsum.grounding.theory import HARD, Rule
from worldsum.grounding.typed import Apply, atoms_in
from worldsum.logic.propositions import IS_TRUE, Test
from worldsum.runtime.arrays import Floats
from worldsum.runtime.budget import Budget, format_bytes
from worldsum.runtime.progress import report

# Up to this many atoms in all groundings, trying each is quicker than starting DuckDB, or than one more query.
PLAIN_THEORY = 40_000
PLAIN_RULE = 1_000
MOST_JOINED_ROWS = 2_000_000_000  # for one rule: about half a minute
_ATOM_BYTES, _FACTOR_BYTES, _CELL_BYTES = 120, 80, 20  # at the peak, while the graph is built
_LEAST_DATABASE_BYTES = 256 * 10**6


class Lowered(NamedTuple):
    graph: FactorGraph
    groups: list[Codes]  # the atoms of each ground formula that is too wide for one factor
    broken: str  # what the facts alone make false, if that was seen


def lower(numbering: Numbering, budget: Budget) -> Lowered:
    theory, shapes = numbering.theory, Shapes()
    _check_rules(numbering)
    rules = [rule for rule in theory.rules if rule.weight]
    sizes = [plain.instances(theory, rule.formula) for rule in rules]
    most_plain = PLAIN_THEORY if sum(sizes) <= PLAIN_THEORY else PLAIN_RULE
    ledger = _Ledger(numbering, budget)
    formulas: dict[tuple[int, bool], list[tuple[Codes, Floats]]] = defaultdict(list)
    broken, heaviest = "", 0.0
    with closing(Joiner(numbering, lambda: max(budget.total_bytes(), _LEAST_DATABASE_BYTES))) as joiner:
        joined = {
            index: JoinedRule(rule.formula, numbering, joiner, shapes, partial(ledger.charge, rule))
            for index, (rule, size) in enumerate(zip(rules, sizes))
            if size > most_plain
        }
        ledger.check()
        for index, rule in enumerate(rules):
            report("Grounding", index, len(rules))
            hard = rule.weight == HARD
            for shape, scopes, counts in (
                joined[index].groundings() if index in joined else _tried(rule, numbering, shapes)
            ):
                if hard and shape == FALSE:
                    broken = broken or f"the hard rule at {theory.source.place(rule.offset)}"
                if not hard and shape != FALSE:  # an overflow must not turn a soft rule into a hard one
                    heaviest = sum_of_logs([heaviest, abs(rule.weight or 0) * float(counts.sum())])
                formulas[shape, hard].append(
                    (scopes, counts if hard or shape == FALSE else counts * (rule.weight or 0))
                )

    assembly = Assembly(numbering.count + 2 * bool(theory.closed))
    for shape, hard in list(formulas):
        scopes, weights = map(np.concatenate, zip(*formulas.pop((shape, hard))))
        assembly.add(shapes.propositions[shape], scopes, None if hard else weights)
    _add_facts(assembly, numbering)
    for predicate in theory.exclusive:
        if not _add_exclusion(assembly, numbering, predicate):
            broken = (
                broken or f"the {'!' if theory.exclusive[predicate].exactly else '?'} in the declaration of {predicate}"
            )
    if broken or any(listed.clash for listed in numbering.listed.values()):
        assembly.add(False, np.zeros((1, 0), np.int32), None)
    return Lowered(assembly.build(), assembly.groups, broken)


def _tried(rule: Rule, numbering: Numbering, shapes: Shapes) -> Iterator[tuple[int, Codes, Floats]]:
    alike = defaultdict(list)
    for ground, count in Counter(plain.groundings(numbering, rule.formula, decide=True)).items():
        shape, scope = shapes.of(ground)
        alike[shape].append((scope, count))
    for shape, pairs in alike.items():
        scopes, counts = zip(*pairs)
        yield shape, np.array(scopes, np.int32), np.array(counts, np.float64)


def _add_facts(assembly: Assembly, numbering: Numbering) -> None:
    for truth in (FALSE, TRUE) if numbering.theory.closed else ():
        allowed = IS_TRUE if truth else IS_TRUE[::-1]
        assembly.add(Test(0, allowed), np.array([[numbering.count + truth]], np.int32), None)
    for predicate, rows, _, chances in numbering.theory.facts.tables:
        if chances is not None:
            assembly.add_chances(numbering.variables(predicate, pack(rows, numbering.sizes[predicate])), chances)


def _add_exclusion(assembly: Assembly, numbering: Numbering, predicate: str) -> bool:
    """One atom is true, or at most one, among those that agree on the unmarked arguments. False if none can be."""
    positions, exactly = numbering.theory.exclusive[predicate]
    sizes = numbering.sizes[predicate]
    others = [position for position in range(len(sizes)) if position not in positions]
    rows = numbering.rows_with(predicate, frozenset([TRUE, UNKNOWN]))
    found, owners = distinct(rows[:, others])
    variables = numbering.variables(predicate, pack(rows, sizes))
    true = numbering.truths[variables] == TRUE
    trues = np.bincount(owners[true], minlength=len(found))
    if np.any(trues > 1) or (exactly and len(found) < math.prod(sizes[position] for position in others)):
        return False
    assembly.add(Test(0, IS_TRUE[::-1]), variables[~true & (trues[owners] > 0), None], None)
    order = np.argsort(owners, kind="stable")
    order = order[trues[owners[order]] == 0]
    for _, members in ragged(owners[order], len(found)):
        if members.shape[1]:
            assembly.add_one_of(variables[order[members]], exactly)
    return True


def _check_rules(numbering: Numbering) -> None:
    theory = numbering.theory
    for rule in theory.rules:
        try:
            if rule.weight is None:
                raise ModelError(
                    "this formula has no weight: put one before it, or a full stop after it to make it hard"
                )
            check_terms(numbering, rule.formula)
        except ModelError as error:
            raise theory.source.locate(error, rule.offset) from None


class _Ledger:
    """Adds up the memory that the rules will take, and refuses what cannot fit."""

    def __init__(self, numbering: Numbering, budget: Budget) -> None:
        self._numbering, self._budget = numbering, budget
        self._bytes: Counter[int] = Counter()
        self._formulas: Counter[int] = Counter()
        self._rules: dict[int, Rule] = {}
        self._allowed = 0
        self._grounding = False

    def charge(self, rule: Rule, work: float, formulas: int, width: int) -> None:
        if work > MOST_JOINED_ROWS:
            raise self._refusal(rule, f"{work:,.0f} groundings to go through, and the limit is {MOST_JOINED_ROWS:,}")
        narrow = 2 ** min(width, 64) <= MOST_CELLS
        each = _FACTOR_BYTES + _CELL_BYTES * 2**width if narrow else width * (_FACTOR_BYTES + _CELL_BYTES * 8)
        self._rules[id(rule)] = rule
        self._bytes[id(rule)] += formulas * each
        self._formulas[id(rule)] += formulas
        if self._grounding:
            self.check()

    def check(self) -> None:
        self._grounding = True
        numbering, budget = self._numbering, self._budget
        needed = self._bytes.total() + _ATOM_BYTES * numbering.count
        if needed <= self._allowed or (not self._allowed and budget.holds(needed)):
            # Free memory shrinks as the graph grows, so it is asked for once.
            self._allowed = self._allowed or (budget.table_bytes() if self._rules else 0)
            return
        sizes = (
            f"grounding needs about {format_bytes(budget.needed_for(needed))} of memory, and "
            f"{format_bytes(budget.total_bytes())} is allowed"
        )
        for key, size in self._bytes.most_common(1):
            if 2 * size > _ATOM_BYTES * numbering.count:
                raise self._refusal(self._rules[key], f"up to {self._formulas[key]:,} ground formulas: {sizes}")
        raise too_many_atoms(numbering, sizes)

    def _refusal(self, rule: Rule, size: str) -> TooLarge:
        theory = self._numbering.theory
        names = [atom.predicate for atom in atoms_in(rule.formula.body) if isinstance(atom, Apply)]
        unknown = {name: self._numbering.tallies[name][UNKNOWN] for name in names if name not in theory.closed}
        advice = "use fewer constants"
        if unknown:
            name = max(unknown, key=unknown.__getitem__)
            advice = f"close '{name}', which has {unknown[name]:,} unknown atoms, or {advice}"
        return theory.source.locate(TooLarge(f"this rule has {size}; {advice}"), rule.offset)


def too_many_atoms(numbering: Numbering, limit: str) -> TooLarge:
    counts = {name: span.stop - span.start for name, span in numbering.spans.items()}
    largest = max(counts, key=counts.__getitem__)
    return TooLarge(
        f"there would be {numbering.count:,} ground atoms, {counts[largest]:,} of them of '{largest}': {limit}; "
        "close that predicate or use fewer constants"
    )
