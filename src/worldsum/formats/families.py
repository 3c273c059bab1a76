"""A node's table, from the pieces that a file lists."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cache

import numpy as np

from worldsum.errors import ModelError, TooLarge, unknown
from worldsum.formats.allowance import Allowance
from worldsum.formats.blocks import Text, numbers_in
from worldsum.formats.numerals import first_non_number, floats_in
from worldsum.logic.syntax import Source
from worldsum.models.nodes import Conditional, Table, row_namer
from worldsum.models.numbers import cells_of, check_size, normalised
from worldsum.models.states import States
from worldsum.runtime.arrays import Floats


class Family:
    """A node and its parents. Its rows are numbered with the last parent changing fastest.

    A table that is listed in full waits as text, since a network's tables are quicker to read and check together.
    """

    conditional: Conditional | None = None  # once it is checked
    listed = ""  # its numbers row by row, with commas between them
    _texts: Sequence[Text] = ()  # as the file has them: the whole table, or each row

    def __init__(
        self,
        name: str,
        states: States,
        parents: Sequence[str],
        parent_states: list[States],
        source: Source,
        offset: int,
        allowance: Allowance,
    ) -> None:
        self.name, self.states, self.size = name, states, len(states.labels)
        self.parents, self.parent_states = parents, parent_states
        self.offset, self._source, self._allowance = offset, source, allowance
        self.shape = [len(its.labels) for its in parent_states]
        self.count = cells_of(self.shape)  # of its rows

    def row_number(self, labels: Sequence[str], offset: int) -> int:
        if len(labels) != len(self.parents):
            raise self._fault(f"a row of {self.name} needs a state for each of its {len(self.parents)} parents", offset)
        row = 0
        for parent, states, label in zip(self.parents, self.parent_states, labels):
            if label not in states.numbers:
                raise self._source.locate(unknown("state", label, states.texts, parent), offset)
            row = row * len(states.labels) + states.numbers[label]
        return row

    def numbers(self, text: Text, count: int) -> Floats:
        """Other numbers that the file gives for this node."""
        return self._parsed(self._words(text, count), [text])

    def set_table(self, table: Text, own_state_slowest: bool = False) -> None:
        """All rows in one run."""
        self._check_size()
        words = self._words(table, self.count * self.size)
        if own_state_slowest:
            words = [word for row in range(self.count) for word in words[row :: self.count]]
        self.listed, self._texts = ",".join(words), [table]

    def set_rows(self, numbered: Iterable[tuple[int, Text]], default: Text | None = None) -> None:
        """Rows in any order, and one for all that are not listed."""
        self._check_size()
        texts: dict[int, Text] = {}
        for number, row in numbered:
            if texts.setdefault(number, row) is not row:
                raise self._fault(f"{self._row_name(number)} is given twice", row.offset)
        if len(texts) == self.count:
            self._list([texts[row] for row in range(self.count)])
            return
        missing = next(row for row in range(self.count) if row not in texts)
        if default is None:
            raise self._fault(f"{self._row_name(missing)} is missing", self.offset)
        self._allowance.spend_entries((self.count - len(texts)) * self.size, self.name, self.offset)
        self._list([*texts.values(), default])
        rows = self.checked(self.rows(), numbers := [*texts, missing])
        table = np.tile(rows[-1], (self.count, 1))
        table[numbers] = rows
        self.conditional = Table(table)

    def set_outcomes(self, labels: Sequence[str], offset: int) -> None:
        """The one state that each row makes certain."""
        self._check_size()
        if len(labels) != (count := self.count):
            raise self._fault(f"expected {count} states for {self.name}, found {len(labels)}", offset)
        for label in labels:
            if label not in self.states.numbers:
                raise self._source.locate(unknown("state", label, self.states.texts, self.name), offset)
        self._allowance.spend_entries(count * self.size, self.name, offset)
        table = np.zeros((count, self.size))
        table[np.arange(count), [self.states.numbers[label] for label in labels]] = 1
        self.conditional = Table(table)

    def rows(self) -> Floats:
        """As listed, and not yet checked."""
        return self._parsed(self.listed.split(","), self._texts).reshape(-1, self.size)

    def checked(self, rows: Floats, numbers: Sequence[int] | None = None) -> Floats:
        """The listed rows, judged by the digits that the file has. `numbers` says which they are, if not all."""
        size, texts, offset = self.size, self._texts, self.offset
        words = cache(lambda: self.listed.split(","))

        def faulty(row: int) -> str:
            nonlocal offset
            offset = texts[row if len(texts) > 1 else 0].offset
            return self._row_name(numbers[row] if numbers else row)

        try:
            return normalised(rows, faulty, lambda row: words()[row * size : (row + 1) * size])
        except ModelError as error:
            raise self._source.locate(error, offset) from None

    def _check_size(self) -> None:
        """Only a table has a limit: a noisy node may have any number of parents."""
        try:
            check_size(self.count * self.size, self.name)
        except TooLarge as error:
            raise self._source.locate(error, self.offset) from None

    def _list(self, rows: list[Text]) -> None:
        self.listed, self._texts = ",".join([",".join(self._words(row, self.size)) for row in rows]), rows

    def _words(self, numbers: Text, count: int) -> list[str]:
        if len(words := numbers_in(numbers.text)) != count:
            raise self._fault(f"expected {count} numbers for {self.name}, found {len(words)}", numbers.offset)
        return words

    def _parsed(self, words: list[str], texts: Sequence[Text]) -> Floats:
        try:
            return floats_in(words)
        except ValueError:
            place = first_non_number(words)
            message = f"{words[place]!r} in the table of {self.name} is not a number"
            raise self._fault(message, texts[place * len(texts) // len(words)].offset) from None

    def _row_name(self, row: int) -> str:
        return row_namer(self.name, self.parents, self.parent_states)(row)

    def _fault(self, message: str, offset: int) -> ModelError:
        return self._source.locate(ModelError(message), offset)


def order_matters(shape: Sequence[int], numbers: Floats) -> bool:
    """Whether a table over these axes, and one more, would differ if the first of them changed fastest."""
    axes = [size for size in shape if size > 1]
    rows = np.reshape(numbers, (cells_of(axes), -1))
    return not np.array_equal(rows.reshape(*axes, -1), rows.reshape(*axes, -1, order="F"), equal_nan=True)
