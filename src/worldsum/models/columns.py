"""Reads the columns of a table as evidence."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from functools import cache, lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from worldsum.errors import Error, UnknownName, listing, unknown
from worldsum.models.frames import Rows, is_empty
from worldsum.models.intervals import binned_cells
from worldsum.models.likelihood import weights_of
from worldsum.models.slips import first_slip
from worldsum.models.spelling import by_folded, folded
from worldsum.models.states import States
from worldsum.models.vocabulary import Vocabulary, find_name
from worldsum.runtime.arrays import Floats

_MISSING_WORDS = ("na", "n/a", "nan", "null", "none", "?")


class Cells(NamedTuple):
    """What some rows say of one variable: states with -1 for none, and weights as (states, rows)."""

    variable: int
    states: Any = None
    weights: Floats | None = None


class StateColumn(NamedTuple):
    """A column named as a variable. A cell is a state, a set of states or a Likelihood."""

    position: int
    name: str
    variable: int
    states: States

    def read(self, rows: Rows, span: slice) -> Cells:
        if (binned := binned_cells(self.states, rows, self.position, span)) is not None:
            return Cells(self.variable, binned)
        codes, values = rows.distinct(self.position, span)
        numbers = np.full(len(values) + 1, -1, np.int32)
        weights = None
        for code, value in enumerate(values):
            number = _loose_state(self.states, value)
            if number is not None:
                numbers[code] = number
            elif not is_empty(value):
                try:
                    vector = weights_of(value, self.name, self.states)
                except Error as error:
                    if not (used := codes == code).any():  # a category that no row has
                        continue
                    place = rows.place(span.start + int(used.argmax()), self.position)
                    raise type(error)(f"{place}: {error}{self._hint(value)}") from None
                weights = np.ones((len(self.states), len(values) + 1)) if weights is None else weights
                weights[:, code] = vector
        return Cells(self.variable, numbers.take(codes), None if weights is None else weights[:, codes])

    def _hint(self, value: object) -> str:
        if str(value).strip().lower() in _MISSING_WORDS:
            return ". Leave a cell empty to mark it unobserved"
        advice = f". Likelihoods go in columns named like '{self.name}={self.states.texts[-1]}'"
        return advice if re.fullmatch(r"\d*\.\d+", folded(str(value))) else ""


class LikelihoodColumns(NamedTuple):
    """Columns named `variable=state`. Of two states, one column holds p and implies 1 - p for the other."""

    positions: dict[int, int]  # by state
    name: str
    variable: int
    states: States

    def read(self, rows: Rows, span: slice) -> Cells:
        lone = len(self.positions) < len(self.states)
        numbers = {state: rows.numbers(position, span) for state, position in self.positions.items()}
        unobserved = np.logical_and.reduce([np.isnan(cells) for cells in numbers.values()])
        weights = np.empty((len(self.states), len(unobserved)))
        for state, cells in numbers.items():
            wrong = ~(unobserved | ((cells >= 0) & (cells <= 1 if lone else cells < np.inf)))
            if wrong.any():
                row = int(wrong.argmax())
                needed = "from 0 to 1" if lone else "finite, 0 or more, and given for every state or none"
                raise Error(
                    f"{rows.place(span.start + row, self.positions[state])}: a likelihood must be {needed}, not "
                    f"{cells[row]}"
                )
            weights[state] = cells
            if lone:
                weights[1 - state] = 1 - cells
        weights[:, unobserved] = 1.0
        return Cells(self.variable, weights=weights)

    def state_named(self, label: str, header: str) -> int:
        if (state := _loose_state(self.states, label)) is None:
            raise UnknownName(f"column '{header}': {unknown('state', label, self.states.texts, self.name)}")
        return state

    def check_complete(self) -> None:
        missing = [f"{self.name}={text}" for state, text in enumerate(self.states.texts) if state not in self.positions]
        if missing and len(self.states) > 2:
            raise Error(f"the likelihood of {self.name} needs a column for each state, and lacks {listing(missing)}")


def match_columns(
    vocabulary: Vocabulary, rows: Rows, kept: Collection[str] | None
) -> list[StateColumn | LikelihoodColumns]:
    """Other columns are passed over, unless one looks like a slip for a variable that has no column.

    `kept` is None for a call that cannot keep columns.
    """
    find = partial(_variable_named, vocabulary, cache(lambda: by_folded(vocabulary.names)))
    state_columns: dict[str, StateColumn] = {}
    likelihoods: dict[str, LikelihoodColumns] = {}
    others = []
    for position, header in enumerate(rows.names):
        if found := find(header):
            column = StateColumn(position, *found, vocabulary.states[found[1]])
            earlier = state_columns.setdefault(column.name, column).position
        elif split := next(((found, label) for name, label in _splits(header) if (found := find(name))), None):
            (name, variable), label = split
            columns = likelihoods.setdefault(name, LikelihoodColumns({}, name, variable, vocabulary.states[variable]))
            earlier = columns.positions.setdefault(columns.state_named(label, header), position)
        else:
            others.append(header)
            continue
        if earlier != position:
            raise Error(f"the columns '{rows.names[earlier]}' and '{header}' say the same thing; drop one")

    for columns in likelihoods.values():
        columns.check_complete()
    unmatched = [name for name in vocabulary.names if name not in state_columns and name not in likelihoods]
    if slip := first_slip([header for header in others if header not in (kept or ())], unmatched):
        advice = "Rename it or drop it" if kept is None else "Rename it, drop it or name it in `keep`"
        raise UnknownName(f"column '{slip[0]}' is no variable; did you mean '{slip[1]}'? {advice}")
    if not state_columns and not likelihoods and set(rows.names).difference(kept or ()):
        raise Error(
            f"{rows.file or 'the frame'}: no column ({listing(rows.names)}) is a variable of the model "
            f"({listing(vocabulary.names)})"
        )
    return [*state_columns.values(), *likelihoods.values()]


def _variable_named(
    vocabulary: Vocabulary, spellings: Callable[[], Mapping[str, str]], name: str
) -> tuple[str, int] | None:
    if name in vocabulary.numbers:
        return name, vocabulary.numbers[name]
    name = spellings().get(folded(name), name)
    # Wording the error for an unknown name takes a pass over all names. Closed atoms are not among them.
    if find_name(vocabulary.numbers, name) or name.partition("(")[0].strip() in vocabulary.predicates:
        with suppress(Error):
            return vocabulary.variable(name)
    return None


def _splits(header: str) -> Iterator[tuple[str, str]]:
    """Each way to read it as `variable=state`."""
    return ((header[:place], header[place + 1 :]) for place, letter in enumerate(header) if letter == "=")


def _loose_state(states: States, value: object) -> int | None:
    """A state as tables spell it."""
    if not isinstance(value, str):
        return None if is_empty(value) else states.find(value)
    if value in states.numbers:
        return states.numbers[value]
    number = states.find(value)
    return states.find(_spellings(states).get(text := folded(value), text)) if number is None else number


@lru_cache(maxsize=256)
def _spellings(states: States) -> Mapping[str, str]:
    return by_folded(states.texts)
