"""Splits a formula's groundings into cases, by what the facts say of its atoms.

`Friends(x, y) -> Smokes(x)` with Friends closed has two: where Friends is false the rule holds, and
those groundings need only be counted; where it is true, `Smokes(x)` is left.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from worldsum.grounding.facts import FALSE, TRUE, UNKNOWN
from worldsum.grounding.numbering import Numbering
from worldsum.grounding.typed import Apply, Connect, Equal, Leaf, Node, Typed, terms_of

_MOST_CASES = 48


class Condition(NamedTuple):
    """The atom has one of these truths."""

    atom: Leaf
    truths: frozenset[int]


class Case(NamedTuple):
    conditions: tuple[Condition, ...]
    rest: Node


def cases_of(node: Node, formula: Typed, numbering: Numbering) -> list[Case]:
    """Every grounding is in just one of them."""
    empty = {variable for variable, type_ in enumerate(formula.types) if not numbering.theory.domains[type_]}
    done: list[Case] = []
    pending = deque([Case((), _assuming(node, None, False, empty))])
    while pending:
        case = pending.popleft()
        parts = _split(case, numbering) if len(done) + len(pending) < _MOST_CASES else None
        if parts is None:
            done.append(case)
        pending.extend(parts or ())
    return done


def variables_in(conditions: Iterable[Condition]) -> set[int]:
    return {term for atom, _ in conditions for term in terms_of(atom) if isinstance(term, int)}


def is_identity(formula: Typed, atom: Leaf) -> bool:
    """Whether it equates two variables of one type, so that their places can be compared."""
    if not (isinstance(atom, Equal) and isinstance(atom.left, int) and isinstance(atom.right, int)):
        return False
    return formula.types[atom.left] == formula.types[atom.right]


def _split(case: Case, numbering: Numbering) -> list[Case] | None:
    tested = [condition.atom for condition in case.conditions]
    for atom in _outer_atoms(case.rest, frozenset()):
        tally = numbering.tallies[atom.predicate] if isinstance(atom, Apply) else [1, 1, 0]
        usual = int(tally[TRUE] > tally[FALSE])
        if 2 * tally[usual] < sum(tally) or atom in tested:
            continue
        rest = _assuming(case.rest, atom, bool(usual))
        if tally[UNKNOWN] and not isinstance(rest, bool) and 10 * tally[usual] < 9 * sum(tally):
            continue  # both cases would be large, so nothing is gained
        others = frozenset(truth for truth in (1 - usual, UNKNOWN) if tally[truth])
        if not others:
            return [Case(case.conditions, rest)]
        otherwise = case.rest if UNKNOWN in others else _assuming(case.rest, atom, not usual)
        return [
            Case((*case.conditions, Condition(atom, frozenset([usual]))), rest),
            Case((*case.conditions, Condition(atom, others)), otherwise),
        ]
    return None


def _outer_atoms(node: Node, bound: frozenset[int]) -> Iterator[Leaf]:
    """Those that no quantifier in `node` reaches."""
    if isinstance(node, Connect):
        for part in node.parts:
            yield from _outer_atoms(part, bound.union(node.bound))
    elif not isinstance(node, bool) and bound.isdisjoint(terms_of(node)):
        yield node


def _assuming(node: Node, atom: Node | None, truth: bool, empty: set[int] | None = None) -> Node:
    """`node` with the atom's truth put in, and with `empty`, the variables that have nothing to range over."""
    if not isinstance(node, Connect):
        return truth if node == atom else node
    operator = node.operator
    if empty and not empty.isdisjoint(node.bound):
        return operator == "forall"
    parts = [_assuming(part, atom, truth, empty) for part in node.parts]
    if operator == "not":
        return _negated(parts[0])
    if operator == "implies":
        operator, parts = "or", [_negated(parts[0]), parts[1]]
    kept = tuple(part for part in parts if not isinstance(part, bool))
    if node.bound:
        return Connect(operator, kept, node.bound) if kept else parts[0]
    if operator != "iff" and any(part is (operator == "or") for part in parts):
        return operator == "or"
    joined = Connect(operator, kept) if len(kept) > 1 else next(iter(kept), operator != "or")
    return _negated(joined) if operator == "iff" and sum(part is False for part in parts) % 2 else joined


def _negated(node: Node) -> Node:
    return not node if isinstance(node, bool) else Connect("not", (node,))
