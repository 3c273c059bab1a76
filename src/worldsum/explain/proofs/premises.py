"""What a proof can rest on, each as zeros of a factor graph that can be switched off."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from worldsum.explain.findings import Finding
from worldsum.explain.questions import Query
from worldsum.factors.gates import require
from worldsum.factors.graph import FactorGraph, GraphBuilder
from worldsum.inference.entailment import ALWAYS, IGNORED, PossibleWorlds
from worldsum.logic.propositions import Proposition, negation
from worldsum.models.vocabulary import Vocabulary

Describe = Callable[[int], str]  # words a case, given the place of a zero in its table

ZEROS_A_SECOND = 300_000  # that a search gets through


class Premise(NamedTuple):
    """`kind` is rule, declaration, table, fact, finding, or closed: an atom that is false since no fact lists it."""

    kind: str
    text: str
    place: str = ""  # in the rule file
    cases: tuple[str, ...] = ()  # the groundings of a rule, or the zeros of a table, that are needed


class Premises:
    """Collects premises, each with its cases, and finds a minimal set that leaves no world."""

    def __init__(self, base: FactorGraph | None = None) -> None:
        self.builder = GraphBuilder(base=base)
        self._numbers: dict[Premise, int] = {}
        # For each factor: its premise, its case (-1 if each of its zeros is one), and how to word that.
        self._owners: dict[int, tuple[int, int, Describe | None]] = {}

    def own(self, premise: Premise, factor: int, describe: Describe | None) -> None:
        """The zeros of a factor of the base graph belong to this premise."""
        self._owners[factor] = self._numbers.setdefault(premise, len(self._numbers)), -1, describe

    def add(self, premise: Premise | None, proposition: Proposition, describe: Describe | None = None) -> None:
        """One case of a premise. With None, something that holds whatever the premises."""
        start = self.builder.count
        require(self.builder, proposition)
        if premise:
            owner = self._numbers.setdefault(premise, len(self._numbers)), start, describe
            self._owners |= dict.fromkeys(range(start, self.builder.count), owner)

    def conflict(self, seconds: float) -> tuple[Premise, ...] | None:
        """First the premises are made minimal, and then their cases."""
        graph = self.builder.build()
        worlds = PossibleWorlds(graph, None, seconds)
        owners = np.full((len(graph), 2), ALWAYS)
        for factor, (number, case, _) in self._owners.items():
            owners[factor] = number, case
        premises, starts = owners[worlds.factors].T
        needed = worlds.conflict(premises)
        if needed is None:
            return None
        texts: dict[int, list[str]] = {number: [] for number in needed}
        if any(describe and number in texts for number, _, describe in self._owners.values()):
            # A case is known by its first entry. Every needed premise keeps at least one.
            is_needed, cases = np.isin(premises, needed), np.where(premises == ALWAYS, ALWAYS, IGNORED)
            firsts = np.where(starts < 0, worlds.zeros, graph.value_starts[starts])
            entries, cases[is_needed] = np.unique(firsts[is_needed], return_inverse=True)
            for entry in entries[worlds.conflict(cases) or []].tolist():
                factor = int(np.searchsorted(graph.value_starts, entry, "right")) - 1
                number, _, describe = self._owners[factor]
                texts[number] += [describe(entry - graph.value_starts.item(factor))] if describe else []
        listed = list(self._numbers)
        return tuple(listed[number]._replace(cases=tuple(texts[number])) for number in needed)


def stated(
    words: Vocabulary, findings: list[Finding], denied: Query | None
) -> Iterator[tuple[Premise | None, Proposition]]:
    """What a question adds to the model. That the `denied` query fails is no premise, and is never spared."""
    for finding in findings:
        yield Premise("finding", finding.text) if finding.text else None, finding.required(words)
    if denied is not None:
        yield None, negation(words.event(denied))
