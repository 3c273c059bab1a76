"""An estimate with its error, and when one is good enough."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from worldsum.inference.approximate.wide import Wide
from worldsum.runtime.arrays import Flags, Floats, States

# Sampling stops at the coarse error, or at the fine one while it has been cheap.
_COARSE, _FINE, _CHEAP_WORK = 0.004, 0.0008, 5e8
_UNDERFLOW = 1e-37  # of a tally
_FEW_CELLS = 32
_SKEW = 1.3  # widens the error of a mean of weights, whose rare large ones a sample tends to lack


class Estimate(NamedTuple):
    """Errors are half the width of a 95% interval. Cells are every state of every variable, end to end."""

    method: str
    trusted: bool  # false if chains disagree or a few weights dominate; the errors then say so
    probabilities: Floats
    errors: Floats
    log_z: float = math.nan
    log_z_error: float = math.inf
    bounds: tuple[float, float] = (-math.inf, math.inf)
    world: States | None = None  # a possible one


class Goal(NamedTuple):
    """What an estimate is wanted for: some cells, or with none, log Z."""

    cells: Flags | None

    def error_of(self, estimate: Estimate) -> float:
        if self.cells is None:
            return estimate.log_z_error
        errors = estimate.errors[self.cells]
        error = max(errors.mean(), np.quantile(errors, 0.99) / 5) if len(errors) > _FEW_CELLS else 2 * errors.max()
        # One event is wanted to a relative error too, however rare it is.
        rarest = estimate.probabilities[self.cells].min()
        return float(error if len(errors) > 2 else max(error, 0.08 * errors.min() / max(rarest, 1e-300)))

    def is_met(self, estimate: Estimate, work: float) -> bool:
        return self.error_of(estimate) <= (_FINE if work < _CHEAP_WORK else _COARSE)


def student(freedom: float) -> float:
    """Standard errors in half a 95% interval: a fit to Student's t, and a tenth more since runs are skewed."""
    freedom = max(freedom, 1.0)
    return 1.1 * (1.96 + 2.37 / freedom + 2.8 / freedom**2 + 5.6 / freedom**3)


def unseen(wide: Wide, probabilities: Floats, errors: Floats, independent: float | Floats) -> tuple[Floats, Floats]:
    """Allow for what no sample showed: n independent ones can miss an event of probability 3 / n."""
    sizes, count = wide.graph.sizes, np.maximum(independent, 3.0)
    sways, seen = np.repeat(wide.sways, sizes), probabilities
    probabilities = np.where(
        seen > 0, seen, np.minimum(0.5 / count / np.repeat(sizes, sizes), _UNDERFLOW * (1 + sways))
    )
    probabilities /= np.repeat(np.add.reduceat(probabilities, wide.first_cells[:-1]), sizes)
    probabilities = np.minimum(probabilities, np.where(np.repeat(sizes, sizes) > 1, 1 - 2**-53, 1.0))
    # That matters for a state that was seldom seen, and only as far as the other variables can move its chance.
    rarity = np.minimum(probabilities, 1 - probabilities)
    floor = 3 / count * np.minimum(rarity * sways, 1.0) * 10 / (10 + count * rarity)
    floor += np.abs(probabilities - seen)
    return probabilities, np.minimum(np.hypot(errors, floor) + 1e-6 * rarity + 1e-15, _widest_errors(probabilities))


def doubted(estimate: Estimate) -> Estimate:
    """The estimate, with errors that reach 0 and 1."""
    return estimate._replace(trusted=False, errors=_widest_errors(estimate.probabilities))


def _widest_errors(probabilities: Floats) -> Floats:
    return np.maximum(probabilities, 1 - probabilities)


def mean_of_logs(logs: Floats) -> tuple[float, float, float]:
    """The log of the mean of exp(logs), its error, and how many equal weights they are worth."""
    peak = logs.max()
    if peak == -math.inf:
        return -math.inf, math.inf, 0.0
    weights = np.exp(logs - peak)
    worth = float(weights.sum() ** 2 / (weights**2).sum())
    relative = _SKEW * student(worth - 1) * weights.std(ddof=1) / math.sqrt(len(logs)) / weights.mean()
    error = -math.log1p(-relative) if relative < 0.95 else 3.0
    return float(peak + math.log(weights.mean())), error + 1e-11 * (1 + abs(float(peak))), worth
