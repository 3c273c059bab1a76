"""Parts of a factor graph, as graphs of their own."""

from __future__ import annotations

import numpy as np

from worldsum.factors.graph import FactorGraph, Scopes
from worldsum.runtime.arrays import Floats, Ints, States, starts_of
from worldsum.runtime.kernel import kernel


def subgraph(graph: FactorGraph, factors: Ints, states: States) -> tuple[FactorGraph, Ints]:
    """Some factors, read at the `states` that are not -1, and the old numbers of their other variables.

    `factors` rises from 0. The new graph's constant leaves out the old one's.
    """
    sizes, starts, variables = graph.scopes
    chosen = np.zeros(len(graph), np.bool_)
    chosen[factors] = True
    free = np.repeat(chosen, np.diff(starts)) & (states < 0)[variables]
    legs = variables[free]
    present = np.bincount(legs, minlength=len(sizes)) > 0
    renamed = np.append(np.where(present, np.cumsum(present) - 1, -1), -1)
    new_starts = starts_of(free)[np.append(starts[factors], starts[-1])]
    lengths = np.rint(np.exp2(np.diff(np.append(0.0, np.cumsum(np.log2(sizes[legs])))[new_starts]))).astype(np.int64)
    logs = np.empty(lengths.sum())
    _copy_entries.sized(10 * len(logs))(graph.scopes, graph.value_starts, graph.log_values, factors, states, logs)

    # A factor with no variable left is a number, and goes into factor 0.
    numbers = np.diff(new_starts) == 0
    is_number = np.repeat(numbers, lengths)
    logs[0] = logs[is_number].sum()
    numbers[0] = is_number[0] = False
    scopes = Scopes(sizes[present], np.append(new_starts[:-1][~numbers], len(legs)), renamed[legs])
    logs, constant = logs[~is_number], float(logs[0])
    logs[0] = 0.0
    children = renamed[graph.children[factors[~numbers]]]
    return FactorGraph.from_logs(scopes, starts_of(lengths[~numbers]), logs, children, constant), np.flatnonzero(
        present
    )


@kernel
def _copy_entries(
    graph: Scopes, value_starts: Ints, logs: Floats, factors: Ints, states: States, copies: Floats
) -> None:
    sizes, starts, variables = graph
    end = 0
    for factor in factors:
        cell, entry = 0, 0
        while entry >= 0:
            rest, entry, stride = cell, value_starts[factor], 1
            for leg in range(starts[factor + 1] - 1, starts[factor] - 1, -1):
                state, size = states[variables[leg]], sizes[variables[leg]]
                entry += stride * (rest % size if state < 0 else state)
                rest //= size if state < 0 else 1
                stride *= size
            if rest > 0:  # the count has run past the last free state
                break
            copies[end] = logs[entry]
            cell, end = cell + 1, end + 1
