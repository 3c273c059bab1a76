"""Tells a misspelt variable from a column that is simply about something else."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from functools import cache

import numpy as np

from worldsum.errors import nearest
from worldsum.models.spelling import folded

_MISSPELT = 0.85
_SHORTEST_SLIP = 3  # any shorter name is one edit from too many others
_ORDINARY_COLUMNS = ("case", "code", "date", "idx", "index", "key", "label", "name", "note", "row", "time", "type")
_NUMBERING = re.compile(r"[1-9]\d*|0")


def first_slip(headers: Sequence[str], variables: Sequence[str]) -> tuple[str, str] | None:
    """The first header that looks like a slip for a variable, and that variable."""
    if not headers or not variables:
        return None
    known = [folded(variable) for variable in variables]
    spellings, lengths = np.array(known), np.array([len(name) for name in known])
    patterns = np.array([hash(_NUMBERING.sub("#", name)) for name in known])
    occurrences = cache(lambda letter: np.char.count(spellings, letter))
    for header in headers:
        name = folded(header.partition("=")[0])
        # Counting shared letters for all variables at once leaves few to compare in full.
        shared = sum(np.minimum(occurrences(letter), count) for letter, count in Counter(name).items())
        close = (shared >= np.maximum(lengths, len(name)) - 1) | (2 * shared >= _MISSPELT * (lengths + len(name)))
        # x9 beside x0 to x5 is one more of a series.
        close &= (patterns != hash(_NUMBERING.sub("#", name))) | (spellings == name)
        candidates = {known[index]: variables[index] for index in np.flatnonzero(close).tolist()}
        meant = next((other for other in candidates if _is_one_edit(name, other)), None)
        if meant := meant or nearest(name, candidates, _MISSPELT):
            return header, candidates[meant]
    return None


def _is_one_edit(name: str, meant: str) -> bool:
    """Whether a letter was added, dropped or changed, or two were swapped, in a name that is not ordinary."""
    if min(len(name), len(meant)) < _SHORTEST_SLIP or name in _ORDINARY_COLUMNS:
        return False
    while name and name[0] == meant[:1]:
        name, meant = name[1:], meant[1:]
    return name[1:] in (meant, meant[1:]) or meant in (meant[:1] + name, name[1::-1] + name[2:])
