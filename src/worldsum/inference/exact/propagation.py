"""Unit propagation: finds the variables that evidence and zeros decide."""

from __future__ import annotations

import numpy as np

from worldsum.factors.graph import Scopes
from worldsum.runtime.arrays import Flags, Ints, States
from worldsum.runtime.kernel import helper, kernel


@kernel
def propagate(graph: Scopes, value_starts: Ints, zeros: Flags, factors: Ints, states: States) -> None:
    """Fill in `states` for each variable to which the zeros of `factors` leave just one state.

    If they leave none, the evidence is impossible, and whatever is filled in gives a total of zero.
    """
    sizes = graph.sizes
    first_state = np.zeros(len(sizes) + 1, np.int64)
    first_use = np.full(len(sizes), -1, np.int64)
    for variable in range(len(sizes)):
        first_state[variable + 1] = first_state[variable] + sizes[variable]
    possible = np.full(first_state[-1], True)
    for variable in range(len(sizes)):
        if states[variable] >= 0:
            for state in range(sizes[variable]):
                possible[first_state[variable] + state] = state == states[variable]
    next_use = np.zeros(len(graph.variables), np.int64)
    user = np.zeros(len(graph.variables), np.int64)
    queued = np.full(len(value_starts), False)
    for factor in factors:
        queued[factor] = True
        for index in range(graph.starts[factor], graph.starts[factor + 1]):
            next_use[index], user[index] = first_use[graph.variables[index]], factor
            first_use[graph.variables[index]] = index

    queue = list(factors)
    supported = np.full(first_state[-1], False)
    cursor = np.zeros(64, np.int64)
    done = 0
    while done < len(queue):
        factor = queue[done]
        done += 1
        scope = graph.variables[graph.starts[factor] : graph.starts[factor + 1]]
        _mark_supported(
            scope, first_state, zeros[value_starts[factor] : value_starts[factor + 1]], possible, supported, cursor
        )
        for variable in scope:
            left, shrank, last = 0, False, 0
            for slot in range(first_state[variable], first_state[variable + 1]):
                shrank = shrank or possible[slot] != supported[slot]
                possible[slot], supported[slot] = supported[slot], False
                if possible[slot]:
                    left, last = left + 1, slot
            if left == 0:
                return
            if left == 1:
                states[variable] = last - first_state[variable]
            index = first_use[variable] if shrank else -1
            while index >= 0:
                if not queued[user[index]]:
                    queued[user[index]] = True
                    queue.append(user[index])
                index = next_use[index]
        queued[factor] = False


@helper
def _mark_supported(
    scope: Ints, first_state: Ints, zeros: Flags, possible: Flags, supported: Flags, cursor: Ints
) -> None:
    """Mark the states that occur in some entry of a table that is still possible."""
    for axis in range(len(scope)):
        cursor[axis] = first_state[scope[axis]]
    for entry in range(len(zeros)):
        if not zeros[entry]:
            alive = True
            for axis in range(len(scope)):
                alive = alive and possible[cursor[axis]]
            if alive:
                for axis in range(len(scope)):
                    supported[cursor[axis]] = True
        for axis in range(len(scope) - 1, -1, -1):
            cursor[axis] += 1
            if cursor[axis] < first_state[scope[axis] + 1]:
                break
            cursor[axis] = first_state[scope[axis]]
