"""Writes states into the empty cells of a frame, spelled as each column spells them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from worldsum.models.columns import StateColumn
from worldsum.models.frames import Rows
from worldsum.models.intervals import binned_cells, cuts_of
from worldsum.models.states import State, States
from worldsum.runtime.arrays import Flags, SmallInts

_ALL = slice(0, None)


class _Filling(NamedTuple):
    """For one column."""

    empty: Flags
    states: SmallInts  # of every row
    labels: list[State]  # of every state


def filled_frame(rows: Rows, columns: Sequence[StateColumn], worlds: SmallInts) -> Any:
    """A new frame of the same kind. `worlds` has the states of each of the `columns`."""
    fillings = {}
    for column, states in zip(columns, worlds):
        _, stated, sets = column.read(rows, _ALL)
        empty = stated < 0 if sets is None else (stated < 0) & (sets == 1).all(axis=0)
        if empty.any():
            fillings[column.position] = _Filling(empty, states, _labels(rows, column, stated))
    # Setting one column takes a pass over all of them, so each kind of frame is made anew.
    if rows.backend == "pandas":
        return _pandas_frame(rows, fillings)
    if rows.backend == "polars":
        return rows.frame.with_columns(_polars_filled(rows.column(place), own) for place, own in fillings.items())
    return _arrow_table(rows.frame, fillings)


def _labels(rows: Rows, column: StateColumn, stated: SmallInts) -> list[State]:
    """Each state as the column has it, so that `1` does not join `"1"`. One that it lacks follows the others' type."""
    states, (codes, values) = column.states, rows.distinct(column.position, _ALL)
    is_binned = binned_cells(states, rows, column.position, _ALL) is not None and (stated >= 0).any()
    holders = np.full(len(states) + 1, -1)  # a row that has each state; the last place takes the empty cells
    if is_binned:  # the row with the median of the numbers in each range
        order = np.argsort(rows.numbers(column.position, _ALL))
        counts = np.bincount(stated[stated >= 0], minlength=len(states))
        holders[:-1] = np.where(counts > 0, order[counts.cumsum() - counts // 2 - 1], -1)
    else:
        holders[stated] = np.arange(len(stated))
    held = {state: _plain(values[codes[row]]) for state, row in enumerate(holders[:-1].tolist()) if row >= 0}
    is_text = rows.is_text or (rows.backend == "polars" and rows.is_categorical(column.position))
    kind = next(map(type, held.values()), str if is_text else None)
    spelled = _number_in_range if is_binned else _label_as
    return [held[state] if state in held else spelled(kind, states, state) for state in range(len(states))]


def _plain(value: object) -> State:
    return value.item() if isinstance(value, np.generic) else value


def _number_in_range(kind: type | None, states: States, state: int) -> State:
    cuts = cuts_of(states)
    number = [math.ceil(cuts[0]) - 1.0, *cuts][state]
    return str(number) if kind is str else int(number) if kind is int and number.is_integer() else number


def _label_as(kind: type | None, states: States, state: int) -> State:
    text = states.texts[state]
    if kind is str:
        return text
    if kind in (int, float, bool) and text.lstrip("-").isdecimal():
        return kind(int(text))
    if kind in (int, float, bool) and states.true is not None:
        return kind(state == states.true)
    return states.labels[state]


def _pandas_frame(rows: Rows, fillings: dict[int, _Filling]) -> Any:
    old, columns = rows.frame, {}
    for position in range(len(rows.names)):
        column = rows.column(position)
        columns[position] = _pandas_filled(column, *fillings[position]) if position in fillings else column.copy()
    frame = old._constructor(columns, index=old.index, copy=False)
    frame.columns = old.columns
    return frame.__finalize__(old)


def _pandas_filled(column: Any, empty: Flags, states: SmallInts, labels: list[State]) -> Any:
    import pandas as pd

    if isinstance(column.dtype, pd.CategoricalDtype):
        cells = column.array
        places = {label: place for place, label in enumerate(cells.categories.tolist())}
        if new := [label for label in labels if label not in places]:
            places |= {label: place for place, label in enumerate(new, len(places))}
            cells = cells.add_categories(new)
        codes = np.where(empty, np.take([places[label] for label in labels], states), cells.codes)
        return pd.Categorical.from_codes(codes, dtype=cells.dtype, validate=False)
    if len({type(label) for label in labels}) == 1:
        typed = pd.Series(labels)
        if typed.dtype.kind == column.dtype.kind:
            return column.mask(empty, typed.array.take(states))
    return column.astype(object).mask(empty, np.fromiter(labels, object)[states]).infer_objects()


def _polars_filled(column: Any, filling: _Filling) -> Any:
    """Of the column's own type, if that holds the new cells as they are."""
    filled = type(column)(column.name, _arrow_filled(column.to_arrow(), *filling))
    is_coded = hasattr(column.dtype, "categories")
    if is_coded or (column.dtype.is_numeric() and filled.dtype.is_numeric()):
        plain = filled.cast(str) if is_coded else filled
        own = plain.cast(column.dtype, strict=False)
        return own if own.cast(plain.dtype).equals(plain) else filled
    return filled


def _arrow_table(frame: Any, fillings: dict[int, _Filling]) -> Any:
    import pyarrow as pa

    table = pa.table(frame)
    columns, fields = table.columns, list(table.schema)
    for position, filling in fillings.items():
        columns[position] = _arrow_filled(columns[position], *filling)
        fields[position] = pa.field(fields[position].name, columns[position].type)
    return pa.Table.from_arrays(columns, schema=pa.schema(fields, table.schema.metadata))


def _arrow_filled(column: Any, empty: Flags, states: SmallInts, labels: list[State]) -> Any:
    import pyarrow as pa
    from pyarrow import compute

    is_coded, has_sets = pa.types.is_dictionary(column.type), hasattr(column.type, "value_field")

    def filled_with(known: Any) -> Any:
        cells = column.cast(pa.dictionary(pa.int32(), known.type)) if is_coded else column
        filled = compute.if_else(empty, known.take(states), cells.cast(known.type))
        return filled.dictionary_encode() if is_coded else filled

    try:
        return filled_with(pa.array(labels))
    except pa.ArrowException:  # no one type holds them all
        return filled_with(pa.array([[str(label)] if has_sets else str(label) for label in labels]))
