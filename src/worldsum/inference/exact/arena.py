"""Places the tables of a program in one block of memory, reusing the space of finished ones."""

from __future__ import annotations

import math

from worldsum.inference.exact.steps import AT, CELLS, HEADER, KIND, MAX, ONE, OUT, REPORT, SUM, X, Y
from worldsum.runtime.arrays import Ints
from worldsum.runtime.kernel import helper, inner, ints

_REUSED_CELLS = 256  # smaller tables are not worth the search for a hole
_MOST_HOLES = 16


@helper
def allocate(steps: Ints, tables: Ints, choices: Ints) -> int:
    """Fill in where each table is, and return the arena's size. The tables of `choices` are never reused."""
    return _place(steps, tables, choices, ints(len(tables), 0), ints(_MOST_HOLES, 0), ints(_MOST_HOLES, 0))


@inner
def _place(steps: Ints, tables: Ints, choices: Ints, last_use: Ints, starts: Ints, ends: Ints) -> int:
    for index in range(len(steps)):
        for column in range(X, X + _operands(steps[index, KIND])):
            last_use[steps[index, column]] = index
    last_use[ONE] = -1
    for index in range(0, len(choices), 3):
        last_use[choices[index]] = last_use[choices[index + 1]] = -1

    top = HEADER * len(tables)
    for index in range(len(steps)):
        kind, out = steps[index, KIND], steps[index, OUT]
        if kind <= MAX and tables[out, CELLS] < _REUSED_CELLS:
            tables[out, AT] = top
            top += tables[out, CELLS]
        elif kind <= MAX:
            tables[out, AT] = _take(starts, ends, _padded(tables[out, CELLS]), _padded(top))
            top = max(top, tables[out, AT] + _padded(tables[out, CELLS]))
        for column in range(X, X + _operands(kind)):
            table = steps[index, column]
            if last_use[table] == index and tables[table, CELLS] >= _REUSED_CELLS:
                _release(starts, ends, tables[table, AT], tables[table, AT] + _padded(tables[table, CELLS]))
    return top


@inner
def _operands(kind: int) -> int:
    return Y - X + 1 if SUM <= kind <= MAX else 1 if MAX < kind <= REPORT else 0


@inner
def _padded(cells: int) -> int:
    """Whole cache lines."""
    return (cells + 7) // 8 * 8


@inner
def _take(starts: Ints, ends: Ints, cells: int, top: int) -> int:
    """The start of the smallest hole that fits, or else of the free space at the top."""
    best, best_size = -1, math.inf
    for hole in range(len(starts)):
        size = float(ends[hole] - starts[hole])
        if 0 < size < cells and ends[hole] == top:
            size = 1e300
        if cells <= size < best_size:
            best, best_size = hole, size
    if best < 0:
        return top
    start = starts[best]
    starts[best] = min(start + cells, ends[best])
    return start


@inner
def _release(starts: Ints, ends: Ints, start: int, end: int) -> None:
    """Merge the space with its neighbours. If the list is full, its smallest hole is forgotten."""
    smallest = 0
    for hole in range(len(starts)):
        if starts[hole] == end or ends[hole] == start:
            start, end = min(start, starts[hole]), max(end, ends[hole])
            starts[hole] = ends[hole] = 0
        if ends[hole] - starts[hole] < ends[smallest] - starts[smallest]:
            smallest = hole
    starts[smallest], ends[smallest] = start, end
