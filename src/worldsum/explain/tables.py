"""The tables of a Bayesian or Markov network, by name."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np

from worldsum.errors import Error
from worldsum.models.bayes import BayesNet
from worldsum.models.markov import MarkovNet
from worldsum.models.model import Model
from worldsum.runtime.arrays import Floats


class Tables:
    """One for each node or potential. A node is the last variable of its scope."""

    def __init__(self, network: Model) -> None:
        if not isinstance(network, BayesNet | MarkovNet):
            raise Error(f"a {network.kind} has no tables to name; convert it first with to_markov_net()")
        self._network, self._words = network, network._vocabulary
        self._are_conditional = isinstance(network, BayesNet)
        self.scopes = network._scopes()

    def shape(self, table: int) -> list[int]:
        return [len(self._words.states[variable]) for variable in self.scopes[table]]

    def numbers(self, table: int) -> Floats:
        if isinstance(self._network, MarkovNet):
            return self._network.potentials[table].table
        return self._network._conditionals[table].rows().reshape(self.shape(table))

    def name(self, table: int) -> str:
        return self._named(table, [self._words.names[variable] for variable in self.scopes[table]])

    def entry_name(self, table: int, cell: int) -> str:
        states = map(int, np.unravel_index(cell, self.shape(table)))
        return self._named(table, list(map(self.assigned, self.scopes[table], states)))

    def entry_names(self, table: int) -> Iterator[str]:
        axes = [
            [self.assigned(variable, state) for state in range(size)]
            for variable, size in zip(self.scopes[table], self.shape(table))
        ]
        return (self._named(table, parts) for parts in product(*axes))

    def assigned(self, variable: int, state: int) -> str:
        return f"{self._words.names[variable]}={self._words.states[variable].texts[state]}"

    def _named(self, table: int, parts: Sequence[str]) -> str:
        if not self._are_conditional:
            return f"φ{table + 1}({', '.join(parts)})"
        return f"P({parts[-1]} | {', '.join(parts[:-1])})" if len(parts) > 1 else f"P({parts[0]})"
