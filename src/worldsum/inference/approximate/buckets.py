"""Weighted mini-buckets: an upper bound on a sum or a maximum, and a guide for drawing worlds.

Variables are eliminated one by one. Where the tables that hold a variable would make too large a
product, they are split among several *mini-buckets*, and Hölder's inequality bounds the result.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from worldsum.factors.graph import Scopes
from worldsum.inference.approximate.wide import Wide
from worldsum.inference.exact.search import Search, fill_order, first_tree
from worldsum.inference.exact.tree import summing_order
from worldsum.runtime.arrays import Flags, Ints, starts_of
from worldsum.runtime.tasks import checkpoint

_LEG_WORK, _LEG_BYTES = 12_000, 6000  # of a partition, for each variable of each factor
_MOST_ORDERING_WORK = 3e8
_BUCKETS_TRIED = 12


class Buckets(NamedTuple):
    """Tables are the graph's factors and then each mini-bucket's message.

    A mini-bucket's own table has the variables of its message, and then the one that it eliminates.
    """

    order: Ints  # the variables, as they are eliminated
    first_buckets: Ints  # where each one's mini-buckets start
    tables: Scopes
    table_starts: Ints  # in the pool of logs
    input_starts: Ints
    inputs: Ints  # the tables that each mini-bucket multiplies
    cell_starts: Ints  # of the mini-buckets' own tables

    @property
    def is_exact(self) -> bool:
        return len(self.cell_starts) - 1 == len(self.order)

    @property
    def work(self) -> float:
        """Operations in one pass, forward and back."""
        return float(np.diff(self.cell_starts) @ (6.0 * np.diff(self.input_starts) + 70))

    @property
    def particle_work(self) -> float:
        """Operations to draw one world."""
        sizes = self.tables.sizes[self.order]
        legs = len(self.tables.variables) - self.tables.starts[-len(self.cell_starts)]
        return float(2 * legs + sizes @ (14 + 3 * np.diff(self.first_buckets)) + 30 * len(sizes) + 20)

    @property
    def memory(self) -> int:
        return 8 * int(self.cell_starts[-1] + 2 * self.table_starts[-1] + np.diff(self.cell_starts).max(initial=0))


def partition_work(wide: Wide) -> float:
    return _LEG_WORK * wide.legs


def buckets_are_affordable(wide: Wide) -> bool:
    return partition_work(wide) < wide.work_allowed / 10 and wide.budget.holds(_LEG_BYTES * wide.legs)


def elimination_orders(wide: Wide, late: Flags) -> list[Ints]:
    """The core's variables, in one or two orders that keep buckets small. The `late` ones go after all others."""
    leaves = wide.leaves()
    core, effort = leaves.core, min(wide.work_allowed / 100, _MOST_ORDERING_WORK)
    position = fill_order(leaves.scopes, late, math.inf, effort)
    positions = [position if len(position) else np.diff(wide.uses.starts)]
    if not late.any() and (tree := first_tree(core, late, effort=effort)).cost < math.inf:
        tree = Search(core, late, tree).improve(1.0, effort)
        positions.append(summing_order.sized(50 * len(tree.pairs))(core, tree.pairs))
    return [wide.variables[np.lexsort((position[wide.variables], late[wide.variables]))] for position in positions]


class _Table(NamedTuple):
    cells: int
    number: int
    turns: set[int]  # its variables, as their places in the order


@dataclass(slots=True)
class _MiniBucket:
    cells: int
    turns: set[int]
    inputs: list[int]


def partition(wide: Wide, order: Ints, most_cells: int) -> Buckets:
    graph = wide.graph
    turn_of = np.zeros(len(graph.sizes), np.int64)
    turn_of[order] = np.arange(len(order))
    sizes, starts = graph.sizes[order].tolist(), graph.scopes.starts.tolist()
    legs = turn_of[graph.scopes.variables].tolist()
    waiting: list[list[_Table]] = [[] for _ in order]  # the tables that each turn takes
    for factor, cells in zip(wide.core.tolist(), np.diff(graph.value_starts)[wide.core].tolist()):
        turns = set(legs[starts[factor] : starts[factor + 1]])
        waiting[min(turns)].append(_Table(cells, factor, turns))

    buckets, counts = list[_MiniBucket](), list[int]()
    for turn, tables in enumerate(waiting):
        checkpoint()
        own = _packed(tables, sizes, most_cells)
        for message, bucket in enumerate(own, len(graph) + len(buckets)):
            bucket.turns.remove(turn)
            if bucket.turns:
                waiting[min(bucket.turns)].append(_Table(bucket.cells // sizes[turn], message, bucket.turns))
        buckets += own
        counts.append(len(own))
        tables.clear()

    cells = np.array([bucket.cells for bucket in buckets], np.int64)
    message_cells = cells // np.repeat(graph.sizes[order], counts)
    message_widths = np.array([len(bucket.turns) for bucket in buckets], np.int64)
    message_legs = order[[turn for bucket in buckets for turn in sorted(bucket.turns, reverse=True)]]
    widths = np.concatenate([np.diff(graph.scopes.starts), message_widths])
    return Buckets(
        order,
        starts_of(counts),
        Scopes(graph.sizes, starts_of(widths), np.concatenate([graph.scopes.variables, message_legs])),
        starts_of(np.concatenate([np.diff(graph.value_starts), message_cells])),
        starts_of([len(bucket.inputs) for bucket in buckets]),
        np.array([table for bucket in buckets for table in bucket.inputs], np.int64),
        starts_of(cells),
    )


def _packed(tables: list[_Table], sizes: list[int], most_cells: int) -> list[_MiniBucket]:
    """Each table, largest first, joins the mini-bucket that it enlarges least, if one has room."""
    buckets: list[_MiniBucket] = []
    for table in sorted(tables, key=attrgetter("cells"), reverse=True):
        best, least = None, 0
        for bucket in buckets[-_BUCKETS_TRIED:]:
            growth = math.prod([sizes[turn] for turn in table.turns - bucket.turns])
            if (best is None or growth < least) and (growth == 1 or growth * bucket.cells <= most_cells):
                best, least = bucket, growth
        if best is None:
            buckets.append(_MiniBucket(table.cells, set(table.turns), [table.number]))
        else:
            best.cells *= least
            best.turns |= table.turns
            best.inputs.append(table.number)
    return buckets
