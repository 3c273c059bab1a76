"""A table that comes without a model, as variables and their states."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from numbers import Integral
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from worldsum.errors import Error, TooLarge
from worldsum.formats.rows import whole_table
from worldsum.inference.evidence import Findings
from worldsum.learning.cases import Cases, RowWeights, spans_in
from worldsum.models.discovery import find_column, find_states, named_columns
from worldsum.models.findings import ROWS_WORTH_THREADS
from worldsum.models.frames import Coded, Rows
from worldsum.models.intervals import even_cuts, interval_labels, intervals_of
from worldsum.models.states import State, States, make_states
from worldsum.models.vocabulary import name_list
from worldsum.runtime.arrays import Floats, Ints, SmallInts
from worldsum.runtime.budget import whole_number
from worldsum.runtime.tasks import run_tasks

Bins: TypeAlias = int | Mapping[str, int | Sequence[float]] | None

_MOST_STATES, _MOST_WHOLE_NUMBERS, _FEW_STATES = 100, 25, 10
_FEWEST_IDENTIFIERS = 6
_MOST_BINS, _MOST_VARIABLES, _MOST_HIDDEN_STATES = 500, 5000, 10_000


class Dataset(NamedTuple):
    names: list[str]
    states: list[States]
    cells: SmallInts  # (variables, rows), with -1 for empty
    weights: Floats

    @property
    def sizes(self) -> Ints:
        return np.array([len(states) for states in self.states])

    @property
    def numbers(self) -> dict[str, int]:
        return {name: number for number, name in enumerate(self.names)}

    def cases(self) -> Iterator[Cases]:
        for span in spans_in(len(self.weights), len(self.names)):
            yield Cases(Findings(self.cells[:, span]), self.weights[span], str)


class Reading(NamedTuple):
    """The settings of `learn` that say how a table becomes variables."""

    hidden: Mapping[str, int | Sequence[State]]
    ignored: list[str]
    bins: Bins
    most_states: int | None
    weights: Any


def read_dataset(data: Any, named: list[Any] | None, reading: Reading, threads: int) -> Dataset:
    """The `named` columns, or else all; and then the hidden variables."""
    rows, row_weights = whole_table(data), RowWeights(reading.weights)
    columns, weights, hidden = named_columns(rows), row_weights.read(rows), reading.hidden
    row_weights.finish()
    if not isinstance(hidden, Mapping):
        raise Error("`hidden` must map each name to its states, or to how many it has: {'Class': 3}")
    for name in name_list(hidden, "hidden variables"):
        if name in columns or name not in (named or ()):
            raise Error(f"the hidden variable {name} must be in `edges`, and be no column")
    if named is None:
        kept = set(columns.values()) - {find_column(columns, name) for name in reading.ignored}
    else:
        kept = {find_column(columns, name) for name in named if name not in hidden}
    kept -= {row_weights.position(rows)}
    if named is None and len(kept) > _MOST_VARIABLES:
        raise TooLarge(f"the table has {len(kept):,} columns, and the limit of a search is {_MOST_VARIABLES:,}")
    columns = {name: position for name, position in columns.items() if position in kept}
    coded = _coded_columns(rows, columns, weights, reading, threads)
    coded += [Coded(np.full(len(rows), -1, np.int32), _hidden_states(*pair)) for pair in hidden.items()]
    codes, states = zip(*coded)
    return Dataset([*columns, *hidden], list(states), np.array(codes), weights)


def _hidden_states(name: str, states: Any) -> States:
    if isinstance(states, Integral) and int(states) > _MOST_HIDDEN_STATES:
        raise TooLarge(f"{name} would have {states:,} states, and the limit is {_MOST_HIDDEN_STATES:,}")
    return make_states(name, range(states) if isinstance(states, Integral) else states)


def _coded_columns(rows: Rows, columns: dict[str, int], weights: Floats, reading: Reading, threads: int) -> list[Coded]:
    bins, most_states = reading.bins, reading.most_states
    if not columns or not weights.any():
        raise Error(f"{rows.file or 'the frame'} has no {'rows' if columns else 'columns'} to learn from")
    named = {find_column(columns, name): how for name, how in bins.items()} if isinstance(bins, Mapping) else {}
    count = None if bins is None or isinstance(bins, Mapping) else whole_number("bins", bins, least=2)
    most = None if most_states is None else whole_number("most_states", most_states, least=1)

    def read(name: str) -> Coded:
        position = columns[name]
        if position in named:
            return _binned(name, rows.numbers(position, slice(0, None)), weights, named[position])
        coded = find_states(rows, position, most or _MOST_STATES)
        if coded and not coded.states.labels:
            raise Error(f"the column '{name}' is empty; leave it out with `ignore` (--ignore)")
        if coded and (most or _look_like_states(coded, weights, rows.is_categorical(position))):
            return coded
        numbers = _measurements(rows, position)
        if numbers is not None and count:
            return _binned(name, numbers, weights, count)
        many = f"{len(coded.states):,}" if coded else f"over {most or _MOST_STATES:,}"
        advice = "an identifier or free text:" if numbers is None else "continuous: cut it up with `bins` (--bins),"
        raise Error(
            f"the column '{name}' has {many} values in {len(rows):,} rows, so it seems to be {advice} "
            "leave it out with `ignore` (--ignore), or allow that many states with `most_states` (--most-states)"
        )

    return run_tasks(read, list(columns), threads if len(rows) > ROWS_WORTH_THREADS else 1)


def _look_like_states(coded: Coded, weights: Floats, is_categorical: bool) -> bool:
    if len(coded.states) < _FEWEST_IDENTIFIERS:
        return True
    filled = coded.codes >= 0
    used, cases = int(np.count_nonzero(np.bincount(coded.codes[filled]))), max(filled.sum(), weights[filled].sum())
    if used == cases >= _FEWEST_IDENTIFIERS or used > max(cases / 2, _FEW_STATES):
        return False
    try:
        are_whole = min(float(text.replace(",", ".")).is_integer() for text in coded.states.texts)
    except ValueError:
        return True
    return is_categorical or used <= (_MOST_WHOLE_NUMBERS if are_whole else _FEW_STATES)


def _measurements(rows: Rows, position: int) -> Floats | None:
    """A column's numbers, unless it holds text or only counts the rows."""
    try:
        numbers = rows.numbers(position, slice(0, None))
    except Error as error:
        _, values = rows.distinct(position, slice(0, 1000))
        if sum(str(value).strip().lstrip("+-").replace(".", "", 1).isdecimal() for value in values) > 0.8 * len(values):
            raise Error(f"{error}. Leave a cell empty to mark it unobserved") from None
        return None
    return None if np.array_equal(np.sort(numbers), numbers.min() + np.arange(len(numbers))) else numbers


def _binned(name: str, numbers: Floats, weights: Floats, how: Any) -> Coded:
    if isinstance(how, Integral) and 2 <= int(how) <= _MOST_BINS:
        cuts = even_cuts(numbers, weights, int(how))
        if not cuts:
            raise Error(f"the column '{name}' has no two different numbers, so it cannot be cut into bins")
    else:
        try:
            cuts = [float(cut) for cut in how] if isinstance(how, Iterable) and not isinstance(how, str) else []
        except (TypeError, ValueError):
            cuts = []
        if not 0 < len(cuts) < _MOST_BINS or not all(a < b for a, b in pairwise([-math.inf, *cuts, math.inf])):
            raise Error(
                f"the bins of '{name}' must be a count from 2 to {_MOST_BINS}, or the numbers between them in rising "
                f"order, not {how!r}"
            )
    return Coded(intervals_of(numbers, cuts), make_states(name, interval_labels(cuts)))
