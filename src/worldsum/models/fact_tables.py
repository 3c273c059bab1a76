"""Reads the facts of one predicate from a table."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import numpy as np

from worldsum.errors import Error, ImpossibleEvidence, listing
from worldsum.grounding.facts import FALSE, TRUE, UNKNOWN, NewFacts, Table
from worldsum.grounding.rows import Codes
from worldsum.grounding.theory import Theory
from worldsum.logic.syntax import atom_text, truth_of
from worldsum.models.frames import Rows, is_empty

_ALL = slice(0, None)
_ROW_NUMBERS = re.compile(r"|__index_level_\d+__|Unnamed: \d+")  # what pandas calls an index that has no name
_ESCAPED = ("'=", "'+", "'-", "'@")


class FactReader:
    """How a file of facts is read: in large batches, with nothing to answer."""

    batch_bytes, answer_columns = 200 * 10**6, 0

    def evidence_positions(self, rows: Rows) -> set[int]:
        return set()


def read_table(predicate: str, batches: Iterable[Rows], theory: Theory, new: NewFacts) -> None:
    """A column for each argument, in order, and perhaps one named `truth` or `likelihood`."""
    types = theory.predicates[predicate]
    known = {type_: set(theory.domains[type_]) for type_ in types}
    for rows in map(_index_first, batches):
        if not (len(rows) or rows.names):
            continue
        arguments, special = _layout(rows, predicate, types)
        cells = np.column_stack([_constants(rows, place, known[type_], new) for place, type_ in zip(arguments, types)])
        chances = _chances(rows, special)
        filled = (cells >= 0).any(axis=1) | (special is not None and ~np.isnan(chances))
        for place, column in zip(arguments, cells.T):
            _check(rows, place, filled & (column < 0), "a fact needs every argument")
        if special is None:
            _check_header(rows, dict(zip(arguments, types)), known, new)
        elif rows.names[special].strip().lower() == "likelihood":
            _check(rows, special, filled & ~((chances >= 0) & (chances <= 1)), "a likelihood is from 0 to 1")
        cells, chances = cells[filled], chances[filled]
        soft = (chances > 0) & (chances < 1)
        new.tables += [
            Table(predicate, cells[chances == 1], TRUE),
            Table(predicate, cells[chances == 0], FALSE),
            Table(predicate, cells[np.isnan(chances)], UNKNOWN),
            Table(predicate, cells[soft], UNKNOWN, chances[soft]),
        ]
    if atom := new.contradicted([predicate]):
        raise ImpossibleEvidence(f"the table of {predicate} gives {atom_text(*atom)} as both true and false")


def _index_first(rows: Rows) -> Rows:
    """The named levels of a pandas index are the first columns."""
    if rows.backend == "pandas":
        levels = [name for name in rows.frame.index.names if name is not None and name not in rows.frame.columns]
        return Rows(rows.frame.reset_index(levels)) if levels else rows
    return rows


def _layout(rows: Rows, predicate: str, types: Sequence[str]) -> tuple[list[int], int | None]:
    """The column of each argument, and that of the truth or likelihood."""
    names, wanted = [name.strip().lower() for name in rows.names], [type_.lower() for type_ in types]
    # Parquet stores a pandas index last.
    saved = (rows.backend == "arrow" and rows.frame.schema.pandas_metadata) or {}
    places = sorted(range(len(names)), key=lambda place: rows.names[place] not in saved.get("index_columns", ()))
    places = [place for place in places if not _ROW_NUMBERS.fullmatch(rows.names[place])]
    special = [place for place in places if names[place] in ("truth", "likelihood")]
    arguments = [place for place in places if place not in special]
    given = [names[place] for place in arguments]
    if sorted(given) == sorted(wanted):
        unused = iter(sorted(arguments, key=names.__getitem__))
        slots = dict(zip(sorted(range(len(wanted)), key=wanted.__getitem__), unused))
        arguments = [slots[slot] for slot in range(len(wanted))]
    elif len(given) != len(wanted) or any(name != type_ and name in wanted for name, type_ in zip(given, wanted)):
        arguments = []
    if not arguments or len(special) > 1:
        raise Error(
            f"{rows.file or f'the table of {predicate}'} needs a column for each argument of "
            f"{predicate}({', '.join(types)}), in order, and may have one more named truth or likelihood; it has "
            f"{listing([rows.names[place] for place in places])}"
        )
    return arguments, special[0] if special else None


def _check_header(rows: Rows, types: dict[int, str], known: dict[str, set[str]], new: NewFacts) -> None:
    """A text file with no header would lose its first fact."""
    for place, type_ in types.items() if rows.is_text and len(rows) else ():
        name = rows.names[place]
        among_numbers = name.isdigit() and str(rows.column(place)[0].as_py()).strip().isdigit()
        if name not in known and (among_numbers or name in known[type_] or name in new.names):
            raise Error(f"{rows.file}: '{name}' in the first row looks like a constant; that row must name the columns")


def _constants(rows: Rows, place: int, known: Collection[str], new: NewFacts) -> Codes:
    """Their numbers, or -1 for an empty cell."""
    codes, values = rows.distinct(place, _ALL)
    numbers = (-1 if is_empty(value) else new.names[_text(value, rows, known)] for value in values)
    return np.append(np.fromiter(numbers, np.int32), np.int32(-1))[codes]


def _chances(rows: Rows, place: int | None) -> Any:
    """NaN for an empty cell."""
    if place is None:
        return np.ones(len(rows))
    if rows.names[place].strip().lower() == "likelihood":
        return rows.numbers(place, _ALL)
    codes, values = rows.distinct(place, _ALL)
    truths = [np.nan if is_empty(value) else truth_of(_text(value, rows, ())) for value in values]
    _check(rows, place, np.array([truth is None for truth in truths] + [False])[codes], "expected true or false")
    return np.array([*truths, np.nan], np.float64)[codes]


def _text(value: object, rows: Rows, known: Collection[str]) -> str:
    """One empty cell turns a pandas column of whole numbers into floats, and they stay so once it is dropped."""
    text = str(value).strip()
    if text.endswith(".0") and (rows.is_text or not isinstance(value, str)) and text not in known:
        return text[:-2] if text[:-2].lstrip("-").isdigit() else text
    return text[1:] if rows.is_text and text.startswith(_ESCAPED) else text


def _check(rows: Rows, place: int, wrong: Any, message: str) -> None:
    if wrong.any():
        raise Error(f"{rows.place(int(wrong.argmax()), place)}: {message}")
