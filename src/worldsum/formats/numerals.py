"""Floats to text and back, exactly and in bulk, by a JSON library: `repr` and `float` take several times as long."""

from __future__ import annotations

import struct
from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from worldsum.runtime.arrays import Floats

_CHARACTERS_AT_ONCE = 2**15  # so that few numbers are Python objects at any time
_CHARACTERS_WORTH_IMPORT = 10**6  # `float` reads these in the time that the library takes to load
_characters_read = 0


def listed(table: Floats) -> str:
    """As `[[0.5,0.5],[0.1,0.9]]`. Each number has the fewest digits that read back as the same float."""
    return _encoder()(table.tolist()).decode()


def spaced(table: Floats, between_rows: str = " ") -> str:
    """The numbers of a table of one or two axes, with spaces between them."""
    return listed(table).strip("[]").replace("],[", between_rows).replace(",", " ")


def floats_in(lists: Sequence[str]) -> Floats:
    """Lists of numbers with commas between them, end to end. Raises ValueError if anything else is there."""
    global _characters_read
    text, start, packed = ",".join(lists), 0, bytearray()
    _characters_read += len(text)
    parse = _by_float if _characters_read < _CHARACTERS_WORTH_IMPORT else _by_library
    while lists and start <= len(text):
        end = text.find(",", start + _CHARACTERS_AT_ONCE)
        end = len(text) if end < 0 else end
        numbers = parse(text[start:end])
        packed += struct.pack(f"{len(numbers)}d", *numbers)
        start = end + 1
    return np.frombuffer(packed)


def first_non_number(words: Sequence[str]) -> int:
    """Its place."""
    for place, word in enumerate(words):
        try:
            float(word)
        except ValueError:
            return place
    return len(words)


def _by_float(text: str) -> list[float]:
    return list(map(float, text.split(",")))


def _by_library(text: str) -> list[float]:
    import msgspec

    try:
        return msgspec.json.decode(f"[{text}]", type=list[float]) or _by_float(text)  # a blank is no number
    except msgspec.DecodeError:  # JSON has fewer spellings: not .5, +1 or inf
        return _by_float(text)


@cache
def _encoder() -> Callable[[object], bytes]:
    import msgspec

    return msgspec.json.encode
