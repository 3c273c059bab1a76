"""Sums, in logs, over how many constants are of each kind."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from worldsum.runtime.arrays import Floats, Ints
from worldsum.runtime.progress import report

_CHUNK = 2**14  # terms at a time: they stay in the cache, and Ctrl-C is seen between chunks
_ENTRY_SECONDS, _STEP_SECONDS = 1e-8, 2e-5


class Work(NamedTuple):
    seconds: float
    memory: float

    @staticmethod
    def of(*operations: tuple[int, float], floats: int) -> Work:
        """From counts of operations, each with its seconds. A count can be beyond the range of a float."""
        return Work(sum(min(count, 1e300) * seconds for count, seconds in operations), 8 * min(floats, 1e300))


class Group(NamedTuple):
    size: int
    weights: Floats  # the log weight of one of its constants, for each kind


class CountingSum:
    """`paired[i, j]` is the log weight of a pair of constants of the kinds i and j."""

    def __init__(self, log_factor: float, groups: Sequence[Group], paired: Floats) -> None:
        self._log_factor, self._paired = log_factor, paired
        # Pairs see only the total counts, so groups that can be of the same kinds are counted as one pool.
        self._pools: dict[tuple[int, ...], list[Group]] = {}
        for size, weights in sorted(groups, key=lambda group: -group.size):
            kinds = np.flatnonzero(weights > -math.inf)
            self._pools.setdefault(tuple(kinds.tolist()), []).append(Group(size, weights[kinds]))
        self._shape = [_ways(sum(size for size, _ in pool), len(kinds)) for kinds, pool in self._pools.items()]
        self.terms = math.prod(self._shape)

    def work(self) -> Work:
        entries, steps = self.terms * (len(self._paired) + len(self._pools)), 5
        floats = 6 * min(self.terms, _CHUNK) * len(self._paired)
        for kinds, pool in self._pools.items():
            pooled = 0
            for size, _ in pool:
                ways = _ways(size, len(kinds))
                entries += ways * (_ways(pooled, len(kinds)) + 3) * len(kinds)
                steps += 3 * len(kinds) + (ways if pooled else 0)
                pooled += size
            floats += 5 * _ways(pooled, len(kinds)) * (len(kinds) + 1)
        return Work.of((entries, _ENTRY_SECONDS), (steps, _STEP_SECONDS), floats=floats)

    def log_total(self) -> float:
        pools = [(list(kinds), *_pooled(pool)) for kinds, pool in self._pools.items()]
        forbidden = self._paired == -math.inf
        finite = np.where(forbidden, 0.0, self._paired)
        totals = []
        for first in range(0, self.terms, _CHUNK):
            report("Counting", first, self.terms)
            terms = np.arange(first, min(first + _CHUNK, self.terms))
            counts, logs = np.zeros((len(finite), len(terms))), np.zeros(len(terms))
            for kinds, its_counts, its_logs in pools:
                terms, ways = np.divmod(terms, len(its_logs))
                counts[kinds] += its_counts[:, ways]
                logs += its_logs[ways]
            logs += _over_pairs(finite, counts)
            if forbidden.any():
                logs[_over_pairs(forbidden.astype(np.float64), counts) > 0] = -math.inf
            totals.append(log_sum(logs))
        return self._log_factor + float(log_sum(np.array(totals)))


def log_sum(logs: Floats) -> Floats:
    """Along the last axis, which may be empty."""
    peak = logs.max(axis=-1, initial=-math.inf)
    peak = np.where(peak > -math.inf, peak, 0.0)
    with np.errstate(divide="ignore"):
        return np.log(np.exp(logs - peak[..., None]).sum(axis=-1)) + peak


def _over_pairs(table: Floats, counts: Floats) -> Floats:
    """For each column of counts, the total of a symmetric table over all pairs of distinct constants."""
    return (np.triu(table, 1) @ counts * counts).sum(axis=0) + table.diagonal() @ (counts * (counts - 1) / 2)


def _ways(size: int, kinds: int) -> int:
    return math.comb(size + kinds - 1, kinds - 1)


def _splits(size: int, kinds: int) -> Ints:
    """A column for each way to split `size` among the kinds, ordered by what each kind leaves for the later ones."""
    left = np.array([[size]])
    for _ in range(kinds - 1):
        choices = left[-1] + 1
        chosen = np.arange(choices.sum()) - np.repeat(np.cumsum(choices) - choices, choices)
        left = np.vstack([np.repeat(left, choices, axis=1), chosen])
    left[:-1] -= left[1:]
    return left


def _weighed_splits(group: Group) -> tuple[Ints, Floats]:
    counts = _splits(group.size, len(group.weights))
    logs = group.weights @ counts
    if len(group.weights) > 1:
        log_factorials = np.fromiter(map(math.lgamma, range(1, group.size + 2)), np.float64)
        logs += log_factorials[-1] - log_factorials[counts].sum(axis=0)
    return counts, logs


def _pooled(groups: Sequence[Group]) -> tuple[Ints, Floats]:
    """Each split of all the groups' constants, and its log weight: a convolution of the groups' own."""
    size, kinds = groups[0].size, len(groups[0].weights)
    counts, logs = _weighed_splits(groups[0])
    for group in groups[1:]:
        size += group.size
        # A split's column is the sum over j of C(s + j - 1, j), where s constants are of the last j kinds.
        binomials = np.tile(np.arange(size + 1 if kinds > 1 else 0), (kinds - 1, 1))
        for row in range(1, kinds - 1):
            binomials[row] = np.cumsum(binomials[row - 1])
        rows, tails = np.arange(kinds - 1)[:, None], np.cumsum(counts[:0:-1], axis=0)
        added, added_logs = _weighed_splits(group)
        together = np.full(_ways(size, kinds), -math.inf)
        for added_tail, added_log in zip(np.cumsum(added[:0:-1], axis=0).T, added_logs):
            columns = binomials[rows, tails + added_tail[:, None]].sum(axis=0)
            together[columns] = np.logaddexp(together[columns], logs + added_log)
        counts, logs = _splits(size, kinds), together
    return counts, logs
