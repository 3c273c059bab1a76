"""Files that are a run of numbers, in which line breaks mean nothing."""

from __future__ import annotations

import re
from itertools import islice

import numpy as np

from worldsum.errors import ParseError
from worldsum.logic.syntax import AnyError, Source
from worldsum.runtime.arrays import Floats


class Words:
    def __init__(self, source: Source) -> None:
        self.words = source.text.split()
        self.position = 0
        self._source = source

    @property
    def left(self) -> int:
        return len(self.words) - self.position

    def locate(self, error: AnyError, position: int | None = None) -> AnyError:
        """`error` at a word; by default, the last one taken."""
        position = self.position - 1 if position is None else position
        found = next(islice(re.finditer(r"\S+", self._source.text), max(position, 0), None), None)
        return self._source.locate(error, found.start() if found else len(self._source.text.rstrip()))

    def take(self, count: int, what: str) -> list[str]:
        if count > self.left:
            raise self.locate(ParseError(f"expected {what}, but the file ends"), len(self.words))
        self.position += count
        return self.words[self.position - count : self.position]

    def whole(self, what: str, least: int = 0, below: int = 10**15) -> int:
        (word,) = self.take(1, what)
        if not (word.isdecimal() and len(word) < 16 and least <= int(word) < below):
            limits = f" from {least} to {below - 1}" if below < 10**15 else f", {least} or more"
            raise self.locate(ParseError(f"expected {what}, a whole number{limits}, found '{word}'"))
        return int(word)

    def numbers(self, count: int, what: str) -> Floats:
        words = self.take(count, what)
        try:
            return np.array(list(map(float, words)))
        except ValueError as error:
            word = str(error).partition(": ")[2]
            place = next((index for index, found in enumerate(words) if repr(found) == word), 0)
            raise self.locate(ParseError(f"{word} in {what} is not a number"), self.position - count + place) from None

    def expect_end(self) -> None:
        if self.left:
            raise self.locate(ParseError("expected the end of the file"), self.position)
