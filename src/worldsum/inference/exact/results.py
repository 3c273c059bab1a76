"""What a run reports, and how the reports of several are put together."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from worldsum.errors import ImpossibleEvidence
from worldsum.inference.exact.run import LOG_SCALE, MANTISSA, PROBABILITIES, TINY
from worldsum.inference.outcomes import EXACT
from worldsum.runtime.arrays import Floats, Ints


class Results(NamedTuple):
    """What a run reports, a column for each row of data."""

    cells: Floats
    errors: Floats | None = None  # of the probabilities, if any is an estimate; NaN where there is none
    method: str = EXACT

    def possible(self) -> Results:
        if self.cells.item(MANTISSA, 0) == 0:
            raise ImpossibleEvidence
        return self

    @property
    def probabilities(self) -> Floats:
        return self.cells[PROBABILITIES : len(self.cells) // 2 + 1]

    def logs(self) -> Floats:
        """Logs of the probabilities, right even where those underflow."""
        logs = self.cells[len(self.cells) // 2 + 1 :].copy()
        return np.log(self.probabilities, out=logs, where=self.probabilities >= TINY)

    def tiny_log(self, cell: int) -> float:
        """The log of one of the first row's probabilities that is below TINY."""
        return self.cells.item(len(self.cells) // 2 + 1 + cell, 0)

    def log_totals(self) -> Floats:
        with np.errstate(divide="ignore"):
            return np.log(self.cells[MANTISSA]) + self.cells[LOG_SCALE]


def results_of(probabilities: Floats, logs: Floats, errors: Floats | None = None, method: str = EXACT) -> Results:
    """One row whose evidence is possible, with no total."""
    return Results(
        np.concatenate([[1.0, 0.0], probabilities, logs])[:, None], None if errors is None else errors[:, None], method
    )


def merged(parts: Results) -> Results:
    """The results for the union of disjoint sets of worlds."""
    log_totals = parts.log_totals()
    peak = log_totals.max()
    if peak == -np.inf:
        return Results(parts.cells[:, :1])
    shares = np.exp(log_totals - peak)
    total = shares.sum()
    logs = np.logaddexp.reduce(parts.logs() + (log_totals - peak - math.log(total)), axis=1)
    probabilities = np.minimum((parts.probabilities * shares).sum(axis=1) / total, 1.0)
    return Results(np.concatenate([[total, peak], probabilities, logs])[:, None])


def gathered(parts: list[Results], order: Ints) -> Results:
    """The probabilities of several results for the same evidence, end to end and then put in `order`."""
    probabilities = np.concatenate([part.probabilities for part in parts])[order]
    logs = np.concatenate([part.logs() for part in parts])[order]
    return Results(np.concatenate([parts[0].cells[:PROBABILITIES], probabilities, logs]))
