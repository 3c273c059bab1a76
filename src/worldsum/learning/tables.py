"""The numbers of a Bayesian network as one flat array, and how counts become probabilities."""

from __future__ import annotations

from collections.abc import Container, Iterator

import numpy as np

from worldsum.factors.graph import FactorGraph, GraphBuilder
from worldsum.models.bayes import BayesNet
from worldsum.models.nodes import Conditional, Table
from worldsum.models.noisy import Noisy
from worldsum.runtime.arrays import Flags, Floats, Ints, States, starts_of


class Tables:
    """Entries are laid out as the values of `graph`. Those of the `targets` are free, unless they are zero.

    A noisy node becomes a hidden variable for the level that each cause draws, so its tables are plain ones too.
    """

    def __init__(self, net: BayesNet, targets: Container[int]) -> None:
        self._net = net
        builder = GraphBuilder(map(len, net._vocabulary.states))
        self._factors: list[list[int]] = []  # the factors that hold each node's numbers
        widths, free = [1], [False]
        for variable, (parents, conditional) in enumerate(zip(net._parents, net._conditionals)):
            self._factors.append([])
            for scope, rows, is_own in _families(builder, parents, variable, conditional):
                self._factors[-1] += [len(free)] if is_own else []
                builder.add(scope, rows, scope[-1])
                widths.append(rows.shape[-1])
                free.append(is_own and variable in targets)
        self.graph = builder.build()
        padding = len(self.graph) - len(free)  # a variable of one state gets a factor of its own
        lengths, row_widths = np.diff(self.graph.value_starts), np.array(widths + [1] * padding)
        self._row_widths = np.repeat(row_widths, lengths // row_widths)
        self._row_starts = starts_of(self._row_widths)[:-1]
        self.free = np.repeat(free + [False] * padding, lengths) & (self.graph.values > 0)

    def fix(self, variables: Flags) -> None:
        """Leave the tables of these named variables as they are."""
        for variable in np.flatnonzero(variables).tolist():
            for factor in self._factors[variable]:
                self.free[self.graph.entries(factor)] = False

    def count(self, states: States, weights: Floats) -> Floats:
        """How often complete rows use each entry."""
        graph, counts = self.graph, np.zeros(self.graph.cells)
        plain = bool((weights == 1).all())
        for factor in range(len(graph)):
            scope, entries = graph.scope(factor), counts[graph.entries(factor)]
            cells = _cells_in(states, scope, graph.sizes)
            entries += np.bincount(cells, None if plain else weights, len(entries))
        return counts

    def normalised(self, counts: Floats) -> Floats:
        """Free entries in proportion to their counts, or even where a row has none."""
        counts = counts * self.free
        counts = np.where(self._row_sums(counts) > 0, counts, self.free)
        return np.divide(counts, self._row_sums(counts), out=self.graph.values.copy(), where=self.free)

    def _row_sums(self, entries: Floats) -> Floats:
        return np.repeat(np.add.reduceat(entries, self._row_starts), self._row_widths)

    def with_values(self, values: Floats) -> FactorGraph:
        return FactorGraph(self.graph.scopes, self.graph.value_starts, values, self.graph.children, 0.0)

    def conditionals(self, values: Floats) -> list[Conditional]:
        """The network's, with these numbers."""
        made: list[Conditional] = []
        words = self._net._vocabulary
        for name, states, old, factors in zip(words.names, words.states, self._net._conditionals, self._factors):
            first, *others = (values[self.graph.entries(factor)].reshape(-1, len(states)) for factor in factors)
            made.append(Noisy(name, first[0], others, old.descending) if isinstance(old, Noisy) else Table(first))
        return made


def _cells_in(states: States, scope: Ints, sizes: Ints) -> States:
    """The entry that each row uses in a table over `scope`."""
    cells = np.zeros(states.shape[1], np.int32)
    for variable in scope.tolist():
        cells *= sizes.item(variable)
        cells += states[variable]
    return cells


def _families(
    builder: GraphBuilder, parents: tuple[int, ...], variable: int, conditional: Conditional
) -> Iterator[tuple[list[int], Floats, bool]]:
    """A node's tables: each one's scope, its rows, and whether it holds numbers of the node's own."""
    if not isinstance(conditional, Noisy):
        yield [*parents, variable], conditional.rows(), True
        return
    size = len(conditional.leak)
    highest = np.eye(size)[(np.minimum if conditional.descending else np.maximum).outer(range(size), range(size))]
    levels = [*(builder.add_variable(size) for _ in parents), variable]
    yield levels[:1], conditional.leak, True
    for parent, effect, before, after in zip(parents, conditional.effects, levels, levels[1:]):
        yield [parent, drawn := builder.add_variable(size)], effect, True
        yield [before, drawn, after], highest, False
