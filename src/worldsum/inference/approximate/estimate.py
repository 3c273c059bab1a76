"""An estimate with its error, and when one is good enough."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from worldsum.inference.approximate.wide import Wide
from worldsum.runtime.arrays import Flags, Floats, States

# Sampling stops at the coarse error, or at the fine one while it has been cheap.
_COARSE, _FINE, _CHEAP_WORK = 0.004, 0.0008, 5e8
_RELATIVE = 0.05  # the coarse error of one rare event, as a part of its probability
_FEW_CELLS = 32
_TINY = 1e-300
_UNDERFLOW, _RAREST = 1e-36, 1e-30  # what a tally may lose, and the least chance that is wanted to a relative error


class Estimate(NamedTuple):
    """Errors are half the width of a 95% interval."""

    method: str
    trusted: bool  # false if chains disagree or a few weights dominate; the errors then say so
    probabilities: Floats  # of the cells
    errors: Floats
    log_z: float = math.nan
    log_z_error: float = math.inf
    world: States | None = None  # a possible one


class Goal(NamedTuple):
    """What an estimate is wanted for: some cells, or with none, log Z."""

    cells: Flags | None

    def is_met(self, estimate: Estimate, work: float) -> bool:
        return self._error_of(estimate) <= (_FINE if work < _CHEAP_WORK else _COARSE)

    def _error_of(self, estimate: Estimate) -> float:
        if self.cells is None:
            return estimate.log_z_error
        errors = estimate.errors[self.cells]
        if len(errors) > _FEW_CELLS:
            return float(max(errors.mean(), np.quantile(errors, 0.99) / 5))
        # One event is wanted to a relative error too, since it may be rare.
        relative = errors.min() / max(estimate.probabilities[self.cells].min(), _RAREST) if len(errors) <= 2 else 0.0
        return float(max(2 * errors.max(), _COARSE * relative / _RELATIVE))


def student(freedom: float) -> float:
    """Standard errors in half a 95% interval: a fit to Student's t, and a tenth more since runs are skewed."""
    freedom = max(freedom, 1.0)
    return 1.1 * (1.96 + 2.37 / freedom + 2.8 / freedom**2 + 5.6 / freedom**3)


def with_the_unseen(wide: Wide, seen: Floats, errors: Floats, independent: float | Floats) -> tuple[Floats, Floats]:
    """Probabilities and errors that allow for what no sample showed.

    n independent samples can miss worlds of probability 3 / n. That matters for a state that was seldom seen,
    and only as far as those worlds could move its chance.
    """
    sizes, count = np.repeat(wide.graph.sizes, wide.graph.sizes), np.maximum(independent, 3.0)
    probabilities = np.where(seen > 0, seen, np.clip(wide.chance_limits[1], _TINY, 0.5 / count / sizes))
    probabilities /= np.repeat(np.add.reduceat(probabilities, wide.first_cells[:-1]), wide.graph.sizes)
    probabilities[(probabilities == 1) & (sizes > 1)] = math.nextafter(1, 0)
    rarity, widest = np.minimum(probabilities, 1 - probabilities), _widest_errors(wide, probabilities)
    allowance = 3 / count * widest / (1 + count * rarity / 10) + np.abs(probabilities - seen)
    rounding = 1e-6 * rarity + 1e-15 * probabilities + _UNDERFLOW  # tallies have seven digits
    return probabilities, np.minimum(np.hypot(errors, allowance) + rounding, widest)


def doubted(wide: Wide, estimate: Estimate) -> Estimate:
    """The estimate, with errors that reach the hard limits."""
    return estimate._replace(trusted=False, errors=_widest_errors(wide, estimate.probabilities))


def _widest_errors(wide: Wide, probabilities: Floats) -> Floats:
    least, greatest = wide.chance_limits
    rounding = 1e-9 * np.minimum(probabilities, 1 - probabilities) + 1e-15 * probabilities + _TINY
    return np.minimum(np.maximum(probabilities - least, greatest - probabilities) + rounding, 1.0)
