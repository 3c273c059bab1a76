"""The weights of a Markov network: the log of each entry that is not zero."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import aslinearoperator

from worldsum.grounding.rows import Codes
from worldsum.learning.weights.examples import Example
from worldsum.learning.weights.features import BROKEN, Features, Potentials
from worldsum.models.markov import MarkovNet
from worldsum.runtime.arrays import Flags, Floats, starts_of


class PotentialWeights:
    def __init__(self, model: MarkovNet) -> None:
        self._model = model
        entries = np.concatenate([[1.0], *(potential.table.ravel() for potential in model.potentials)])
        self._starts = 1 + starts_of([potential.table.size for potential in model.potentials])
        self._numbers = np.where(entries > 0, np.arange(len(entries)), BROKEN)
        self.written: Floats = np.log(np.where(entries > 0, entries, 1.0))
        self.fixed: Flags = self._numbers == BROKEN

    def features(self) -> list[Features]:
        alike = defaultdict(list)
        for scope, potential, start in zip(self._model._scopes(), self._model.potentials, self._starts):
            wide = {variable: size for variable, size in zip(scope, potential.table.shape) if size > 1}
            alike[tuple(wide.values())].append((list(wide), self._numbers[start : start + potential.table.size]))
        return [
            Potentials(np.array([scope for scope, _ in pairs], np.int64), np.array([own for _, own in pairs]), sizes)
            for sizes, pairs in alike.items()
        ]

    def fitted(self, weights: Floats, learned: Flags) -> MarkovNet:
        potentials = []
        for potential, start, end in zip(self._model.potentials, self._starts, self._starts[1:]):
            # Only the user's own zeros may make a world impossible.
            entries = np.exp(weights[start:end].clip(-700, 700))
            table = np.where(learned[start:end], entries, potential.table.ravel()).reshape(potential.table.shape)
            potentials.append(potential.with_table(table))
        return self._model._rebuilt(_potentials=tuple(potentials))


def idle_changes(example: Example, free: Flags) -> Any:
    """As the columns of an operator, changes to the `free` weights that move no probability.

    One adds the same to all weights of a potential. Another adds to those of a potential's entries in which a variable
    has some state, and takes as much from all potentials of that variable together.
    """
    wholes, slices, states = [], [], []
    first_states = starts_of(example.sizes)
    for potentials in example.features:
        numbers, sizes = potentials.numbers, example.sizes[potentials.scopes[0]].tolist()
        wholes.append(_indicators(numbers, free))
        for place, size in enumerate(sizes):
            by_state = np.moveaxis(numbers.reshape(-1, *sizes), place + 1, 1).reshape(len(numbers) * size, -1)
            slices.append(_indicators(by_state, free))
            states.append((first_states[potentials.scopes[:, place], None] + np.arange(size)).ravel())
    added, owners = sparse.hstack([*slices, *wholes], format="csc"), np.concatenate(states)
    # The slices that stand for each state of a variable. One of nothing but zeros has no say.
    lengths = np.diff(added.indptr)
    members = np.flatnonzero(lengths[: len(owners)])
    alike = sparse.csr_array((np.ones(len(members)), (owners[members], members)), (first_states[-1], len(lengths)))
    means = added @ alike.T @ sparse.diags_array(1 / np.maximum(alike.sum(axis=1), 1))
    unit = sparse.diags_array(1 / np.sqrt(np.maximum(lengths, 1)))
    return aslinearoperator(added @ unit) - aslinearoperator(means) @ aslinearoperator(alike @ unit)


def _indicators(numbers: Codes, free: Flags) -> Any:
    """A column for each row of `numbers`, with a 1 for each of the free weights in it."""
    kept, places = free[numbers], np.cumsum(free) - 1
    starts = starts_of(kept.sum(axis=1))
    return sparse.csc_array((np.ones(starts[-1]), places[numbers[kept]], starts), (places[-1] + 1, len(numbers)))
