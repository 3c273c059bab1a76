"""Ground atoms by the million: names are made when they are asked for, and never kept."""

from __future__ import annotations

from collections.abc import Callable, ItemsView, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain, repeat
from typing import Any, TypeVar

import numpy as np

from worldsum.grounding.numbering import Numbering
from worldsum.grounding.rows import Codes, unpack
from worldsum.logic.syntax import atom_text, spelled
from worldsum.models.vocabulary import parse_atom

Value = TypeVar("Value")
_NAMES_AT_ONCE = 65_536


class _Items(ItemsView[str, Value]):
    """Pairs, without looking each name up again."""

    _mapping: Any

    def __iter__(self) -> Iterator[tuple[str, Value]]:
        return zip(self._mapping, self._mapping.values())


class AtomSet(Mapping[str, int]):
    """Each atom's variable. `parts` are predicates, each with the sorted keys of some of its atoms."""

    def __init__(self, numbering: Numbering, parts: Sequence[tuple[str, Codes]]) -> None:
        self.numbering, self.parts = numbering, parts

    @cached_property
    def variables(self) -> Codes:
        return np.concatenate([np.zeros(0, np.int64), *(self.numbering.variables(*part) for part in self.parts)])

    @cached_property
    def _keys(self) -> dict[str, Codes]:
        keys: dict[str, list[Codes]] = {}
        for predicate, some in self.parts:
            keys.setdefault(predicate, []).append(some)
        return {name: lists[0] if len(lists) == 1 else np.sort(np.concatenate(lists)) for name, lists in keys.items()}

    def __getitem__(self, name: str) -> int:
        found = find_atom(self.numbering, name)
        keys = self._keys.get(found[0], ()) if found else ()
        if found and (place := np.searchsorted(keys, found[1])) < len(keys) and keys[place] == found[1]:
            return self.numbering.variable(*found)
        raise KeyError(name)

    def __iter__(self) -> Iterator[str]:
        return chain.from_iterable(
            self._names(predicate, keys[start : start + _NAMES_AT_ONCE])
            for predicate, keys in self.parts
            for start in range(0, len(keys), _NAMES_AT_ONCE)
        )

    def __len__(self) -> int:
        return sum(len(keys) for _, keys in self.parts)

    def values(self) -> list[int]:  # type: ignore[override]
        return self.variables.tolist()

    def items(self) -> ItemsView[str, int]:
        return _Items(self)

    def _names(self, predicate: str, keys: Codes) -> Iterator[str]:
        theory = self.numbering.theory
        columns = [
            map(spelled, map(theory.domains[type_].__getitem__, column))
            for type_, column in zip(
                theory.predicates[predicate], unpack(keys, self.numbering.sizes[predicate]).T.tolist()
            )
        ]
        return (f"{predicate}({text})" for text in map(",".join, zip(*columns))) if columns else iter([predicate])


class ByAtom(Mapping[str, Value]):
    """Something for each atom, found from its variable."""

    def __init__(self, atoms: AtomSet, value_of: Callable[[int], Value]) -> None:
        self.atoms, self._value_of = atoms, value_of

    def __getitem__(self, name: str) -> Value:
        return self._value_of(self.atoms[name])

    def __iter__(self) -> Iterator[str]:
        return iter(self.atoms)

    def __len__(self) -> int:
        return len(self.atoms)

    def values(self) -> list[Value]:  # type: ignore[override]
        return list(map(self._value_of, self.atoms.values()))

    def items(self) -> ItemsView[str, Value]:
        return _Items(self)


class AtomNames(Sequence[str]):
    """The name of each variable."""

    def __init__(self, numbering: Numbering) -> None:
        self._numbering = numbering

    def __getitem__(self, variable: Any) -> Any:
        if isinstance(variable, slice):
            return [self[each] for each in range(len(self))[variable]]
        numbering, variable = self._numbering, range(len(self))[variable]
        predicate = next(name for name, span in numbering.spans.items() if variable in span)
        return next(iter(AtomSet(numbering, [(predicate, numbering.keys(predicate, np.array([variable])))])))

    def __len__(self) -> int:
        return self._numbering.count


class Repeated(Sequence[Value]):
    def __init__(self, value: Value, count: int) -> None:
        self._value, self._count = value, count

    def __getitem__(self, index: Any) -> Any:
        return Repeated(self._value, len(range(self._count)[index])) if isinstance(index, slice) else self._value

    def __iter__(self) -> Iterator[Value]:
        return repeat(self._value, self._count)

    def __len__(self) -> int:
        return self._count


def find_atom(numbering: Numbering, name: object) -> tuple[str, int] | None:
    """The predicate and key of the atom that prints just as `name`."""
    if not isinstance(name, str):
        return None
    predicate, constants = name, tuple[str, ...]()
    if name not in numbering.sizes:
        predicate, _, inside = name.partition("(")
        constants = tuple(inside[:-1].split(","))
        if '"' in name and (atom := parse_atom(name)):
            constants = tuple(argument.text for argument in atom.arguments)
    try:
        return (predicate, numbering.key((predicate, constants))) if atom_text(predicate, constants) == name else None
    except (KeyError, ValueError):
        return None
