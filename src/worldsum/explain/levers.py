"""The numbers of a network's tables, and how an answer moves with each."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from worldsum.explain.questions import Question
from worldsum.explain.sections import Section
from worldsum.explain.slopes import ROUNDING, answer_gradient
from worldsum.explain.tables import Tables
from worldsum.models.bayes import BayesNet
from worldsum.models.model import Model
from worldsum.models.noisy import Noisy, link_of
from worldsum.models.numeric import Probability
from worldsum.runtime.arrays import Flags, Floats, Ints, starts_of
from worldsum.runtime.budget import Budget

_MOST_TABLES = 8
_LEAK = -1


class Lever(NamedTuple):
    """A table, by its number with the most leverage."""

    table: str
    number: str
    value: float
    slope: float
    leverage: float


class Levers(NamedTuple):
    """Every number of every table, end to end."""

    names: Sequence[str]
    tables: Ints
    values: Floats
    slopes: Floats
    leverages: Floats  # the slope along a probability's log-odds, or along the log of a potential's entry
    printed: Flags  # the two numbers of a binary row mirror each other, so only one is


class _Block(NamedTuple):
    """Numbers of one table, and the derivative by each while all others stay as they are."""

    table: int
    values: Floats
    partials: Floats
    cause: int | None = None  # of a noisy node: the parent whose effects these are, or _LEAK


def levers_of(question: Question, tables: Tables, answer: Probability, budget: Budget) -> Levers:
    model = question.model
    blocks = list(_blocks(model, tables, answer_gradient(question, model._reasoner, answer, budget)))
    sizes = [block.values.size for block in blocks]
    owners = np.repeat(np.array([block.table for block in blocks], np.int64), sizes)
    values = np.concatenate([[], *(block.values for block in blocks)], axis=None)
    slopes = np.concatenate([[], *(block.partials for block in blocks)], axis=None)
    rests, printed = np.ones(len(values)), np.full(len(values), True)
    if isinstance(model, BayesNet):
        states = model._vocabulary.states
        widths = np.array(list(map(len, states)), np.int64)[owners]
        for width in set(map(len, states)):
            cells = np.flatnonzero(widths == width).reshape(-1, width)
            rests[cells], slopes[cells] = _along_rows(values[cells], slopes[cells])
        trues, binary = np.array([its.true or 0 for its in states], np.int64), np.flatnonzero(widths == 2)
        printed[binary] = np.arange(len(binary)) % 2 == trues[owners[binary]]
    return Levers(_Names(tables, blocks), owners, values, slopes, values * rests * slopes, printed)


def table_influences(question: Question, answer: Probability, budget: Budget) -> tuple[list[Lever], list[Section]]:
    """For each table that has any, the number with the most leverage."""
    tables = Tables(question.model)
    names, owners, values, slopes, leverages, printed = levers_of(question, tables, answer, budget)
    places = np.flatnonzero(printed & (np.abs(leverages) > ROUNDING * answer))
    places = places[np.argsort(-np.abs(leverages[places]), kind="stable")]
    firsts = np.unique(owners[places], return_index=True)[1]
    levers = [
        Lever(tables.name(owners.item(at)), names[at], values.item(at), slopes.item(at), leverages.item(at))
        for at in places[np.sort(firsts)].tolist()
    ]
    before = ["Each by its number with the most leverage: the answer's slope along that number's log-odds or log."]
    rows = [lever[1:] for lever in levers[:_MOST_TABLES]]
    return levers, [Section("The tables that matter most", before, Lever._fields[1:], rows)] if levers else []


def _blocks(model: Model, tables: Tables, gradient: Floats) -> Iterator[_Block]:
    starts = model._reasoner.graph.value_starts[1:].tolist()  # the first factor is no table
    factors = (gradient[start:stop] for start, stop in pairwise(starts))
    for table in range(len(tables.scopes)):
        if not isinstance(model, BayesNet):
            yield _Block(table, tables.numbers(table), next(factors))
        elif isinstance(node := model._conditionals[table], Noisy):
            yield from _noisy(table, node, model._parents[table], factors)
        elif table in model._interventions:
            next(factors)
        else:
            yield _Block(table, node.rows(), next(factors))


def _along_rows(rows: Floats, partials: Floats) -> tuple[Floats, Floats]:
    """The rest of each cell's row, and the slope as that gives way: in proportion, or if all zeros, equally."""
    partials = partials - np.take_along_axis(partials, rows.argmax(axis=1)[:, None], axis=1)
    rest = _of_others(rows)
    evenly = _of_others(partials) / max(rows.shape[1] - 1, 1)
    return rest, partials - np.divide(_of_others(rows * partials), rest, out=evenly, where=rest > 0)


def _of_others(rows: Floats) -> Floats:
    """For each cell the sum of the others in its row, with no subtraction to lose a small one."""
    sums = np.zeros(rows.shape)
    sums[:, 1:] = rows[:, :-1].cumsum(axis=1)
    sums[:, :-1] += rows[:, :0:-1].cumsum(axis=1)[:, ::-1]
    return sums


def _noisy(table: int, node: Noisy, parents: Sequence[int], factors: Iterator[Floats]) -> Iterator[_Block]:
    """From the slopes of its links, or of its full table, back to the leak and the effect of each cause."""
    levels = len(node.leak)
    if node.has_noise:
        of_leak = next(factors)
        of_links = {cause: next(factors) for cause in sorted(range(len(parents)), key=parents.__getitem__)}
    else:
        before = [node.leak[None]]
        for link in node.links:
            before.append(np.tensordot(before[-1], link, 1).reshape(-1, levels))
        of_leak, of_links = next(factors), {}
        for cause, link in reversed(list(enumerate(node.links))):
            after = of_leak.reshape(len(before[cause]), -1)
            of_links[cause], of_leak = before[cause].T @ after, after @ link.reshape(levels, -1).T
    yield _Block(table, node.leak, of_leak, _LEAK)
    unit = link_of(np.eye(levels), node.descending)  # a link is linear in the effects
    for cause, effects in enumerate(node.effects):
        partials = np.einsum("bsa,bla->sl", of_links[cause].reshape(levels, -1, levels), unit)
        yield _Block(table, effects, partials, cause)


class _Names(Sequence[str]):
    """The name of each number, made when it is asked for."""

    def __init__(self, tables: Tables, blocks: Sequence[_Block]) -> None:
        self._tables, self._blocks = tables, [(block.table, block.cause) for block in blocks]
        self._starts: list[int] = starts_of([block.values.size for block in blocks]).tolist()

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, place: Any) -> Any:
        block = bisect_right(self._starts, range(len(self))[place]) - 1
        (table, cause), cell = self._blocks[block], place - self._starts[block]
        return self._tables.entry_name(table, cell) if cause is None else self._effect_name(table, cause, cell)

    def __iter__(self) -> Iterator[str]:
        for (table, cause), (start, stop) in zip(self._blocks, pairwise(self._starts)):
            if cause is None:
                yield from self._tables.entry_names(table)
            else:
                yield from (self._effect_name(table, cause, cell) for cell in range(stop - start))

    def _effect_name(self, table: int, cause: int, cell: int) -> str:
        tables = self._tables
        state, level = divmod(cell, tables.shape(table)[-1])
        source = "leak" if cause == _LEAK else tables.assigned(tables.scopes[table][cause], state)
        return f"P({tables.assigned(table, level)} | {source} alone)"
