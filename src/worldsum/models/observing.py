"""Sorts a logical model's evidence into facts, and what is more than facts."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from worldsum.errors import Error, listing
from worldsum.grounding.facts import FALSE, TRUE, UNKNOWN, Fact, NewFacts, Table
from worldsum.grounding.rows import Codes
from worldsum.grounding.theory import Theory
from worldsum.grounding.typed import Apply, Connect, Node, check_types
from worldsum.logic.parser import parse_formula
from worldsum.logic.syntax import Atom, Formula, Source, conjuncts, truth_of
from worldsum.models.atoms import read_atom
from worldsum.models.frames import Rows, is_empty
from worldsum.models.likelihood import Likelihood, weights_of
from worldsum.models.states import BOOLEAN

_ALL = slice(0, None)


class FactReader:
    """How a file of facts is read: in large batches, with nothing to answer."""

    batch_bytes, answer_columns = 200 * 10**6, 0

    def evidence_positions(self, rows: Rows) -> set[int]:
        return set()


def read_formula(source: Source, theory: Theory, new: NewFacts) -> Source | None:
    """Add its facts. Returns the formula if it holds anything else."""
    facts = []
    for part in conjuncts(parse_formula(source)):
        fact, constants = read_fact(part, source, theory)
        new.constants += constants
        facts.append(fact)
    new.add((*fact, None) for fact in facts if fact)
    return None if all(facts) else source


def read_fact(formula: Formula, source: Source, theory: Theory) -> tuple[Fact | None, list[tuple[str | None, str]]]:
    """The formula as a fact, if it is one, and its constants with their types."""
    match formula:
        case Atom(value, (), (call,), "=") if call.text in theory.functions and call.arguments:
            formula = Atom(call, (value, *call.arguments))
        case Atom(function, arguments, (value,), "=") if function.text in theory.functions:
            formula = Atom(function, (value, *arguments))
    typed = check_types(formula, source, theory.predicates, False, theory.functions)
    return _as_fact(typed.body), [(type_, name.text) for type_, name in typed.constants]


def _as_fact(node: Node) -> Fact | None:
    truth = True
    while isinstance(node, Connect) and len(node.parts) == 1 and not node.bound:
        truth, node = truth ^ (node.operator == "not"), node.parts[0]
    return ((node.predicate, tuple(map(str, node.terms))), truth) if isinstance(node, Apply) else None


def read_mapping(evidence: Mapping[str, Any], theory: Theory, new: NewFacts) -> dict[str, Likelihood]:
    """Add the atoms that it decides. Returns the others."""
    facts, others = [], {}
    for name, value in evidence.items():
        atom, _, _ = read_atom(name, theory)
        weights = weights_of(value, name, BOOLEAN)
        new.constants += zip(theory.predicates[atom[0]], atom[1])
        if sorted(weights) == [0.0, 1.0]:
            facts.append((atom, weights[1] > 0, None))
        else:
            others[name] = Likelihood(dict(zip(BOOLEAN.labels, weights)))
    new.add(facts)
    return others


def read_table(predicate: str, batches: Iterable[Rows], theory: Theory, new: NewFacts) -> None:
    """A column for each argument, in order, and perhaps one named `truth` or `likelihood`."""
    types = theory.predicates[predicate]
    for rows in batches:
        special = {
            name.lower(): place for place, name in enumerate(rows.names) if name.lower() in ("truth", "likelihood")
        }
        arguments = [place for place in range(len(rows.names)) if place not in special.values()]
        if not (len(rows) or rows.names):
            continue
        if len(arguments) != len(types) or len(special) > 1:
            raise Error(
                f"{rows.file or f'the table of {predicate}'} needs a column for each argument of "
                f"{predicate}({', '.join(types)}), and may have one more named truth or likelihood; it has "
                f"{listing(rows.names)}"
            )
        cells = np.column_stack([_constants(rows, place, new) for place in arguments])
        chances = np.ones(len(rows))
        if "truth" in special:
            chances = _truths(rows, special["truth"])
        elif special:
            chances = rows.numbers(special["likelihood"], _ALL)
            _check(rows, special["likelihood"], ~((chances >= 0) & (chances <= 1)), "a likelihood is from 0 to 1")
        soft = (chances > 0) & (chances < 1)
        new.tables += [
            Table(predicate, cells[chances == 1], TRUE),
            Table(predicate, cells[chances == 0], FALSE),
            Table(predicate, cells[np.isnan(chances)], UNKNOWN),
            Table(predicate, cells[soft], UNKNOWN, chances[soft]),
        ]


def _constants(rows: Rows, place: int, new: NewFacts) -> Codes:
    codes, values = rows.distinct(place, _ALL)
    _check(rows, place, np.array([*map(is_empty, values), True])[codes], "a fact needs every argument")
    return new.numbers(map(_text, values))[codes]


def _truths(rows: Rows, place: int) -> Any:
    """1, 0, or NaN for an empty cell."""
    codes, values = rows.distinct(place, _ALL)
    truths = [np.nan if is_empty(value) else truth_of(_text(value).strip()) for value in values]
    _check(rows, place, np.array([truth is None for truth in truths] + [False])[codes], "expected true or false")
    return np.array([*truths, np.nan], np.float64)[codes]


def _text(value: object) -> str:
    """One empty cell turns a pandas column of whole numbers into floats, and they stay so once it is dropped."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _check(rows: Rows, place: int, wrong: Any, message: str) -> None:
    if wrong.any():
        raise Error(f"{rows.place(int(wrong.argmax()), place)}: {message}")
