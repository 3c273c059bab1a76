"""Sites: a variable alone, or the atoms of which `!` or `?` lets only one be true."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from worldsum.grounding.numbering import Numbering
from worldsum.grounding.rows import pack, unpack
from worldsum.runtime.arrays import Flags, Ints


class Sites(NamedTuple):
    """Each has an entry for every variable."""

    leaders: Ints  # the first variable of its site
    grouped: Flags  # whether at most one atom of its site is true
    needs_one: Flags  # whether exactly one is

    def totals(self, flags: Flags) -> Ints:
        """For (variables, rows) of flags, how many are set in each variable's site."""
        totals = flags.astype(np.int64)
        members = np.flatnonzero(self.leaders != np.arange(len(flags)))
        np.add.at(totals, self.leaders[members], flags[members].astype(np.int64))
        return totals[self.leaders]


def sites_of(count: int, numbering: Numbering | None) -> Sites:
    sites = Sites(np.arange(count), np.zeros(count, bool), np.zeros(count, bool))
    if numbering is None:
        return sites
    for name, (positions, exactly) in numbering.theory.exclusive.items():
        variables = np.array(numbering.spans[name], np.int64)
        rows = unpack(numbering.keys(name, variables), numbering.sizes[name])
        rows[:, positions] = 0
        _, firsts, places = np.unique(pack(rows, numbering.sizes[name]), return_index=True, return_inverse=True)
        sites.leaders[variables], sites.grouped[variables] = variables[firsts[places]], True
        sites.needs_one[variables] = exactly and name not in numbering.theory.closed
    return sites
