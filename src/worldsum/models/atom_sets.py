"""Ground atoms by the million: names are made when they are asked for, and never kept."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, ItemsView, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain, repeat
from typing import Any, TypeVar

import numpy as np

from worldsum.errors import TooLarge
from worldsum.grounding.facts import UNKNOWN
from worldsum.grounding.numbering import Numbering
from worldsum.grounding.rows import Codes, unpack
from worldsum.logic.syntax import atom_text, printed_atom, spelled

Value = TypeVar("Value")
_NAMES_AT_ONCE = 65_536
_MOST_LISTED = 200_000_000


class _Items(ItemsView[str, Value]):
    """Pairs, without looking each name up again."""

    _mapping: Any

    def __iter__(self) -> Iterator[tuple[str, Value]]:
        return zip(self._mapping, self._mapping.values())


class AtomSet(Mapping[str, int]):
    """Each atom's variable, or else its entry in `numbers`. `parts` are predicates, each with some sorted keys."""

    def __init__(self, numbering: Numbering, parts: Sequence[tuple[str, Codes]], numbers: Codes | None = None) -> None:
        self.numbering, self.parts = numbering, parts
        if numbers is not None:
            self._numbers = numbers

    @cached_property
    def _numbers(self) -> Codes:
        return np.concatenate([np.zeros(0, np.int64), *(self.numbering.variables(*part) for part in self.parts)])

    @cached_property
    def _index(self) -> dict[str, tuple[Codes, Codes]]:
        """For each predicate, the sorted keys of all its parts, and their numbers."""
        pieces, end = defaultdict(list), 0
        for predicate, keys in self.parts:
            pieces[predicate].append((keys, self._numbers[end : end + len(keys)]))
            end += len(keys)
        return {predicate: some[0] if len(some) == 1 else _merged(some) for predicate, some in pieces.items()}

    def __getitem__(self, name: str) -> int:
        found = find_atom(self.numbering, name)
        if found and found[0] in self._index:
            keys, numbers = self._index[found[0]]
            if (place := keys.searchsorted(found[1])) < len(keys) and keys[place] == found[1]:
                return numbers.item(place)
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
        return self._numbers.tolist()

    def items(self) -> ItemsView[str, int]:
        return _Items(self)

    def undecided(self) -> AtomSet:
        """Those that the facts leave unknown."""
        numbering = self.numbering
        parts = [
            (name, keys[numbering.truths_of(name, keys) == UNKNOWN] if numbering.decides_some(name) else keys)
            for name, keys in self.parts
        ]
        return AtomSet(numbering, parts)

    def without(self, variables: Collection[int]) -> AtomSet:
        kept, parts, end = ~np.isin(self._numbers, np.fromiter(variables, np.int64)), [], 0
        for predicate, keys in self.parts:
            parts.append((predicate, keys[kept[end : end + len(keys)]]))
            end += len(keys)
        return AtomSet(self.numbering, parts, self._numbers[kept])

    def _names(self, predicate: str, keys: Codes) -> Iterable[str]:
        theory = self.numbering.theory
        if not (types := theory.predicates[predicate]):
            return [predicate]
        places = unpack(keys, self.numbering.sizes[predicate]).T.tolist()
        columns = [map(spelled, map(theory.domains[type_].__getitem__, column)) for type_, column in zip(types, places)]
        return (f"{predicate}({text})" for text in map(",".join, zip(*columns)))


def _merged(pieces: list[tuple[Codes, Codes]]) -> tuple[Codes, Codes]:
    keys, numbers = map(np.concatenate, zip(*pieces))
    order = np.argsort(keys)
    return keys[order], numbers[order]


class AllAtoms(AtomSet):
    """Every atom that is a variable. They may be too many to list, and can still be counted and looked up."""

    def __init__(self, numbering: Numbering) -> None:
        self.numbering = numbering

    @cached_property
    def parts(self) -> Sequence[tuple[str, Codes]]:  # type: ignore[override]
        numbering = self.numbering
        return [
            (name, listed.unknown if name in numbering.closed else all_keys(numbering, name))
            for name, listed in numbering.listed.items()
        ]

    def __getitem__(self, name: str) -> int:
        found = find_atom(self.numbering, name)
        if found and (variable := self.numbering.variable(*found)) < self.numbering.count:
            return variable
        raise KeyError(name)

    def __len__(self) -> int:
        return self.numbering.count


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
        return atom_text(*self._numbering.atom_of(range(len(self))[variable]))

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


def all_keys(numbering: Numbering, predicate: str) -> Codes:
    if (count := numbering.totals[predicate]) > _MOST_LISTED:
        raise TooLarge(
            f"'{predicate}' has {count:,} ground atoms, and at most {_MOST_LISTED:,} can be listed; ask for other "
            "targets" + ", or close that predicate" * (predicate not in numbering.closed)
        )
    return np.arange(count)


def find_atom(numbering: Numbering, name: object) -> tuple[str, int] | None:
    """The predicate and key of the atom that prints just as `name`."""
    try:
        return (atom[0], numbering.key(atom)) if (atom := printed_atom(name, numbering.sizes)) else None
    except KeyError:
        return None
