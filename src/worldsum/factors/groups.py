"""Which variables are linked to which."""

from __future__ import annotations

import numpy as np

from worldsum.factors.graph import Scopes
from worldsum.runtime.arrays import Flags, Ints
from worldsum.runtime.kernel import inner, ints, kernel


def components(scopes: Scopes, linking: Flags | None = None) -> Ints:
    """For each variable, the least variable that tables link it to, going only through `linking` ones."""
    linking = np.ones(len(scopes.sizes), np.bool_) if linking is None else linking
    return _components.sized(20 * len(scopes.variables))(scopes.starts, scopes.variables, linking)


@kernel
def _components(starts: Ints, variables: Ints, linking: Flags) -> Ints:
    group = ints(len(linking), 0)
    for variable in range(len(group)):
        group[variable] = variable
    for table in range(len(starts) - 1):
        previous = -1
        for leg in range(starts[table], starts[table + 1]):
            if linking[variables[leg]]:
                if previous >= 0:
                    unite(group, previous, variables[leg])
                previous = variables[leg]
    for variable in range(len(group)):
        group[variable] = leader(group, variable)
    return group


@inner
def leader(group: Ints, member: int) -> int:
    """The least member of a group, in a forest where each member points to a lesser one or to itself."""
    while group[member] != member:
        group[member] = group[group[member]]
        member = group[member]
    return member


@inner
def unite(group: Ints, first: int, second: int) -> None:
    first, second = leader(group, first), leader(group, second)
    group[max(first, second)] = min(first, second)
