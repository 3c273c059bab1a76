"""Reads the rows of a table as findings: to score them, fill them in or learn from them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from operator import methodcaller

import numpy as np

from worldsum.inference.evidence import Findings
from worldsum.models.columns import Cells, LikelihoodColumns, StateColumn, match_columns
from worldsum.models.frames import RowReader, Rows
from worldsum.models.model import Model
from worldsum.models.vocabulary import Names
from worldsum.runtime.arrays import Flags, Floats
from worldsum.runtime.budget import Budget
from worldsum.runtime.progress import report
from worldsum.runtime.tasks import run_tasks

ROWS_WORTH_THREADS = 10_000


class FindingsReader(RowReader):
    """For the batches of one table. `keep` names columns that are no slip, and is None for a call that keeps none."""

    def __init__(self, model: Model, budget: Budget, keep: Sequence[str] | None = None, ignore: Names = ()) -> None:
        self._ignored = set(model._vocabulary.numbers_of(ignore))
        self._model, self._budget, self._keep = model, budget, keep
        self._matched: list[StateColumn | LikelihoodColumns] | None = None

    @property
    def batch_bytes(self) -> int:
        return self._budget.table_bytes() // 2

    def evidence_positions(self, rows: Rows) -> set[int]:
        return {
            position
            for column in self.columns(rows)
            for position in ([column.position] if isinstance(column, StateColumn) else column.positions.values())
        }

    def columns(self, rows: Rows) -> list[StateColumn | LikelihoodColumns]:
        """Every batch has the same columns."""
        if self._matched is None:
            matched = match_columns(self._model._vocabulary, rows, self._keep)
            self._matched = [column for column in matched if column.variable not in self._ignored]
        return self._matched

    def findings(self, rows: Rows, shared: Findings, spans: Iterable[slice]) -> Iterator[tuple[slice, Findings, Flags]]:
        """Each span of rows with its findings, and the rows that contradict the `shared` ones."""
        for span in spans:
            report("Reading rows", span.start, len(rows))
            count = span.stop - span.start
            threads = self._budget.workers() if count > ROWS_WORTH_THREADS else 1
            cells = run_tasks(methodcaller("read", rows, span), self.columns(rows), threads)
            yield span, *_with_shared(shared, cells, count)


def spans_of_rows(count: int, at_once: int) -> list[slice]:
    return [slice(first, min(first + at_once, count)) for first in range(0, count, at_once)]


def _with_shared(shared: Findings, columns: list[Cells], count: int) -> tuple[Findings, Flags]:
    """The shared evidence with each row's own, and the rows in which the two give a variable different states."""
    states = np.repeat(shared.states, count, axis=1)
    clashes = np.zeros(count, np.bool_)
    stated = set(np.flatnonzero(shared.states >= 0).tolist())
    weights: dict[int, Floats] = {}
    for variable, numbers, vectors in columns:
        if numbers is not None and variable in stated:
            clashes |= (numbers >= 0) & (states[variable] >= 0) & (numbers != states[variable])
            np.maximum(states[variable], numbers, out=states[variable])
        elif numbers is not None:
            states[variable] = numbers
            stated.add(variable)
        if vectors is not None:
            weights[variable] = weights[variable] * vectors if variable in weights else vectors
    if not weights and not len(shared.weights):
        return Findings(states), clashes
    starts = shared.weight_starts.copy() if len(shared.weights) else np.full(len(states), -1, np.int64)
    blocks = [np.repeat(shared.weights, count, axis=1)]
    for variable, vectors in weights.items():
        starts[variable] = sum(map(len, blocks))
        blocks.append(vectors)
    return Findings(states, starts, np.ascontiguousarray(np.concatenate(blocks))), clashes
