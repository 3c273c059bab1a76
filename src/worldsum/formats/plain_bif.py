"""A quick way through BIF that is laid out as bnlearn and worldsum write it.

It names no fault: whatever is unusual or wrong is left to the full reader.
"""

from __future__ import annotations

import re
from functools import lru_cache
from itertools import product

from worldsum.errors import ModelError
from worldsum.formats.numerals import floats_in
from worldsum.models.bayes import BayesNet
from worldsum.models.nodes import Conditional, Table
from worldsum.models.numbers import normalise_together
from worldsum.models.states import States, make_states

_NETWORK = re.compile(r"network \w++ \{\n\}\n")
_VARIABLE = re.compile(r"variable ([\w.+-]++) \{\n  type discrete \[ ([^}]*+)\};\n\}\n")
_STATES = re.compile(r'([0-9]{1,9}) \] \{ ((?:[^\s,|"{;()]++, )*+[^\s,|"{;()]++) ')
_TABLE = "probability ( "


def read_plain(text: str) -> BayesNet | None:
    head, *blocks = text.split(_TABLE)
    declared = _VARIABLE.split(head)
    if not (blocks and _NETWORK.fullmatch(declared[0])) or any(declared[3::3]) or "//" in head or "/*" in head:
        return None
    try:
        states = dict(zip(declared[1::3], map(_states, declared[2::3])))
        return _network(states, blocks) if len(states) == len(declared) // 3 == len(blocks) else None
    except (KeyError, ValueError, ModelError):
        return None


@lru_cache(maxsize=1024)
def _states(declaration: str) -> States:
    found = _STATES.fullmatch(declaration)
    if not found or len(labels := found[2].split(", ")) != int(found[1]):
        raise ValueError
    return make_states("a variable", labels)


def _network(states: dict[str, States], blocks: list[str]) -> BayesNet | None:
    """All numbers go into one array, so that a small network pays for few calls of NumPy."""
    all_rows, sizes, tables, end = [], [], {}, 0
    for block in blocks:
        family, _, body = block.partition(" ) {\n  ")
        name, *parents = family.replace(" | ", ", ", 1).split(", ")
        if parents:
            parts = body[1:-4].replace(";\n  (", ")").split(")")
            listed = dict(zip(parts[::2], parts[1::2]))
            rows = [listed[key] for key in map(", ".join, product(*[states[parent].texts for parent in parents]))]
            is_plain = len(parts) == 2 * len(rows) and body[0] == "(" and len(set(parents)) == len(parents)
        else:
            rows, is_plain = [body[6:-4]], body.startswith("table ")
        if not (is_plain and body.endswith(";\n}\n")):
            return None
        size = len(states[name].labels)
        tables[name] = parents, slice(end, end := end + size * len(rows)), size
        all_rows += rows
        sizes += [size] * len(rows)
    if [row.count(",") + 1 for row in all_rows] != sizes:
        return None
    values = floats_in(all_rows)
    if len(values) != end or not normalise_together(values, sizes):
        return None
    ordered = [tables[name] for name in states]
    conditionals: list[Conditional] = [Table(values[span].reshape(-1, size)) for _, span, size in ordered]
    return BayesNet._of(states, [parents for parents, _, _ in ordered], conditionals)
