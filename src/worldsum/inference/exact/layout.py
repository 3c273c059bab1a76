"""Gives every table a place in one arena, and every operation its loops."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from worldsum.factors.graph import Scopes
from worldsum.inference.exact.schedule import LOAD, MAX, ONE, REPORT, SUM, TOTAL, UNIT, Schedule
from worldsum.inference.exact.simplify import FIXED
from worldsum.runtime.arrays import Bytes, Floats, Ints
from worldsum.runtime.kernel import as_ints, helper, kernel

# Columns of `tables`. A table's header in the arena is at HEADER times its number.
AT, CELLS, ROWS = range(3)
HEADER = 3

# Columns of `steps`. A contraction runs BLOCKS blocks of its result; each block sums ROUNDS rounds of
# KEPT x SUMMED runs of RUN neighbouring cells. From OFFSETS on, `offsets` holds a pair of offsets into
# x and y for each of KEPT, the same for SUMMED, and (size, x stride, y stride) for each of the OUTER axes
# that count the rounds and then the blocks. A LOAD holds KEPT offsets into its factor, and
# (variable, stride) for each of its OUTER fixed variables.
KIND, OUT, X, Y, OFFSETS, KEPT, SUMMED, RUN, PATTERN, OUTER, BLOCKS, ROUNDS = range(12)

# Patterns, as the sum of the tables that have an axis.
IN_OUT, IN_X, IN_Y = 1, 2, 4
_TABLED = 8

_SHORTEST_RUN = 8
_LONGEST_RUN = 512
_NEAR = 2048  # cells within which an inner loop stays in the first-level cache
_REUSED_CELLS = 64
_MOST_HOLES = 24
_STEP_OVERHEAD = 25.0


class Program(NamedTuple):
    """A whole plan as flat integer arrays."""

    steps: Ints  # a row for each operation
    tables: Ints  # a row for each table
    offsets: Ints
    work: Floats  # operations done by the end of each step
    arena_cells: int
    multiplications: float


@kernel
def lay_out(graph: Scopes, value_starts: Ints, plan: Schedule, roles: Bytes, rows: int) -> Program:
    """With several `rows`, each table that evidence touches gets them as its innermost axis."""
    scopes, operations = plan.tables, plan.operations
    tables = np.full((len(scopes.starts) - 1, 3), 1, np.int64)
    steps = np.full((len(operations) // 4, 12), 1, np.int64)
    work = np.zeros(len(steps))
    offsets = [0 for _ in range(0)]
    axes = np.zeros((128, 4), np.int64)
    done = multiplications = 0.0
    for index in range(len(steps)):
        step = steps[index]
        for field in range(4):
            step[field] = operations[4 * index + field]
        kind, out, x, y = step[KIND], step[OUT], step[X], step[Y]
        step[OFFSETS] = len(offsets)
        if kind == LOAD:
            _lay_out_load(graph, value_starts[x], scopes, roles, step, offsets)
            tables[out, ROWS] = rows if step[OUTER] > 0 else 1
        elif kind == UNIT:
            tables[out, ROWS] = rows
        elif kind <= MAX:
            tables[out, ROWS] = max(tables[x, ROWS], tables[y, ROWS])
            _lay_out_loops(axes, _list_axes(scopes, plan.summed_at, tables, step, axes), step, offsets)
            multiplications += float(step[BLOCKS]) * step[ROUNDS] * step[KEPT] * step[SUMMED] * step[RUN]
        if kind <= MAX:
            tables[out, CELLS] = tables[out, ROWS]
            for leg in range(scopes.starts[out], scopes.starts[out + 1]):
                tables[out, CELLS] *= scopes.sizes[scopes.variables[leg]]
        done += _STEP_OVERHEAD + (tables[out, CELLS] if kind <= UNIT else 0)
        work[index] = done + multiplications
    return Program(
        steps, tables, as_ints(offsets), work, _allocate(steps, tables, plan.choices), multiplications
    )


@helper
def _lay_out_load(
    graph: Scopes, first: int, scopes: Scopes, roles: Bytes, step: Ints, offsets: list[int]
) -> None:
    factor, out = step[X], step[OUT]
    offsets.append(first)
    for leg in range(scopes.starts[out + 1] - 1, scopes.starts[out] - 1, -1):
        variable = scopes.variables[leg]
        stride = _stride(graph, factor, variable)
        span = len(offsets) - step[OFFSETS]
        for _ in range(span * (graph.sizes[variable] - 1)):
            offsets.append(offsets[len(offsets) - span] + stride)
    step[KEPT] = len(offsets) - step[OFFSETS]
    step[OUTER] = 0
    for leg in range(graph.starts[factor], graph.starts[factor + 1]):
        if roles[graph.variables[leg]] & FIXED:
            offsets.append(graph.variables[leg])
            offsets.append(_stride(graph, factor, graph.variables[leg]))
            step[OUTER] += 1


@helper
def _stride(scopes: Scopes, table: int, variable: int) -> int:
    stride = 1
    for leg in range(scopes.starts[table + 1] - 1, scopes.starts[table] - 1, -1):
        if scopes.variables[leg] == variable:
            return stride
        stride *= scopes.sizes[scopes.variables[leg]]
    return 0


@helper
def _list_axes(scopes: Scopes, summed_at: Ints, tables: Ints, step: Ints, axes: Ints) -> int:
    """Fill `axes` with (size, x stride, y stride, pattern), innermost first, and return how many."""
    starts, legs = scopes.starts, scopes.variables
    out, x, y = step[OUT], step[X], step[Y]
    x_stride, y_stride = tables[x, ROWS], tables[y, ROWS]
    count = 0
    if tables[out, ROWS] > 1:
        axes[0, 0], axes[0, 1], axes[0, 2] = tables[out, ROWS], x_stride > 1, y_stride > 1
        axes[0, 3] = IN_OUT + IN_X * axes[0, 1] + IN_Y * axes[0, 2]
        count = 1
    out_leg, x_leg, y_leg = starts[out + 1] - 1, starts[x + 1] - 1, starts[y + 1] - 1
    while x_leg >= starts[x] or y_leg >= starts[y]:
        x_turn = summed_at[legs[x_leg]] if x_leg >= starts[x] else -1
        y_turn = summed_at[legs[y_leg]] if y_leg >= starts[y] else -1
        variable = legs[x_leg] if x_turn >= y_turn else legs[y_leg]
        size = scopes.sizes[variable]
        axes[count, 0], axes[count, 1], axes[count, 2], axes[count, 3] = size, 0, 0, 0
        if out_leg >= starts[out] and legs[out_leg] == variable:
            axes[count, 3] += IN_OUT
            out_leg -= 1
        if x_turn >= y_turn:
            axes[count, 1] = x_stride
            axes[count, 3] += IN_X
            x_leg, x_stride = x_leg - 1, x_stride * size
        if y_turn >= x_turn:
            axes[count, 2] = y_stride
            axes[count, 3] += IN_Y
            y_leg, y_stride = y_leg - 1, y_stride * size
        count += 1
    return count


@helper
def _lay_out_loops(axes: Ints, count: int, step: Ints, offsets: list[int]) -> None:
    """Fuse the innermost axes into a run, table the next ones, and leave the rest to outer loops."""
    run, fused = 1, 0
    while fused < count and axes[fused, 3] == axes[0, 3] and run < _LONGEST_RUN:
        run *= axes[fused, 0]
        fused += 1
    pattern = axes[0, 3]
    if run < _SHORTEST_RUN or pattern in (IN_X, IN_Y):
        run, fused, pattern = 1, 0, 0
    x_column = 1
    if pattern == IN_OUT + IN_Y:
        step[X], step[Y], pattern, x_column = step[Y], step[X], IN_OUT + IN_X, 2
    step[RUN], step[PATTERN], step[OUTER] = run, pattern, 0

    for column, role in ((KEPT, IN_OUT), (SUMMED, 0)):
        offsets.append(0)
        offsets.append(0)
        reach = run
        for axis in range(fused, count):
            span = step[column]
            # Far axes of a sum are streams that compete for the cache, so only a few are read at once.
            room = span < 128 if reach < _NEAR else role == 0 and span < 4
            if axes[axis, 3] & IN_OUT == role and room:
                for _ in range(span * (axes[axis, 0] - 1)):
                    offsets.append(offsets[len(offsets) - 2 * span] + axes[axis, x_column])
                    offsets.append(offsets[len(offsets) - 2 * span] + axes[axis, 3 - x_column])
                step[column] *= axes[axis, 0]
                axes[axis, 3] |= _TABLED
            reach *= axes[axis, 0]
    for column, role in ((ROUNDS, 0), (BLOCKS, IN_OUT)):
        for axis in range(fused, count):
            if axes[axis, 3] & (IN_OUT | _TABLED) == role:
                offsets.append(axes[axis, 0])
                offsets.append(axes[axis, x_column])
                offsets.append(axes[axis, 3 - x_column])
                step[column] *= axes[axis, 0]
                step[OUTER] += 1


@helper
def _allocate(steps: Ints, tables: Ints, choices: Ints) -> int:
    """Place each table where no table that is still needed lies, and return the arena's size."""
    last_use = np.zeros(len(tables), np.int64)
    for index in range(len(steps)):
        kind = steps[index, KIND]
        if SUM <= kind <= REPORT:
            last_use[steps[index, X]] = index
        if SUM <= kind < TOTAL:
            last_use[steps[index, Y]] = index
    last_use[ONE] = -1
    for index in range(0, len(choices), 3):
        last_use[choices[index]] = last_use[choices[index + 1]] = -1

    holes = np.zeros((_MOST_HOLES, 2), np.int64)  # start and end; the two are equal in a free row
    top = HEADER * len(tables)
    for index in range(len(steps)):
        kind, out = steps[index, KIND], steps[index, OUT]
        if kind <= MAX and tables[out, CELLS] < _REUSED_CELLS:
            tables[out, AT] = top
            top += tables[out, CELLS]
        elif kind <= MAX:
            tables[out, AT] = _take(holes, _padded(tables[out, CELLS]), _padded(top))
            top = max(top, tables[out, AT] + _padded(tables[out, CELLS]))
        if SUM <= kind <= REPORT:
            for column in range(X, Y + 1 if kind <= MAX else Y):
                table = steps[index, column]
                if last_use[table] == index and tables[table, CELLS] >= _REUSED_CELLS:
                    _release(holes, tables[table, AT], tables[table, AT] + _padded(tables[table, CELLS]))
    return int(top)


@helper
def _padded(cells: int) -> int:
    """Whole cache lines."""
    return (cells + 7) // 8 * 8


@helper
def _take(holes: Ints, cells: int, top: int) -> int:
    """The start of the smallest hole that fits, or else of the free space at the top."""
    best, best_size = -1, np.inf
    for hole in range(len(holes)):
        size = float(holes[hole, 1] - holes[hole, 0])
        if 0 < size < cells and holes[hole, 1] == top:
            size = 1e300
        if cells <= size < best_size:
            best, best_size = hole, size
    if best < 0:
        return top
    start = holes[best, 0]
    holes[best, 0] = min(start + cells, holes[best, 1])
    return int(start)


@helper
def _release(holes: Ints, start: int, end: int) -> None:
    """Merge the space with its neighbours. If the list is full, its smallest hole is forgotten."""
    smallest = 0
    for hole in range(len(holes)):
        if holes[hole, 0] == end or holes[hole, 1] == start:
            start, end = min(start, holes[hole, 0]), max(end, holes[hole, 1])
            holes[hole, 0] = holes[hole, 1] = 0
        if holes[hole, 1] - holes[hole, 0] < holes[smallest, 1] - holes[smallest, 0]:
            smallest = hole
    holes[smallest, 0], holes[smallest, 1] = start, end
