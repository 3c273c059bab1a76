"""Answers, with their labels."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple, TypeVar

import numpy as np

from worldsum.errors import UnknownName, listing, unknown
from worldsum.inference.exact.execution import Results
from worldsum.inference.exact.run import TINY
from worldsum.models.states import State, States
from worldsum.models.vocabulary import find_name
from worldsum.runtime.arrays import Floats, Ints
from worldsum.runtime.budget import format_bytes, format_seconds

Key = TypeVar("Key")
Value = TypeVar("Value")


class Answer:
    """How an answer was found. `error` is half the width of a 95% interval."""

    __slots__ = ()

    @property
    def exact(self) -> bool:
        return True

    @property
    def error(self) -> float | None:
        return 0.0

    @property
    def method(self) -> str:
        return "exact"


class Probability(float, Answer):
    """A float whose `log` is right even where the float itself underflows to 0."""

    __slots__ = ("_log",)
    _log: float

    @property
    def log(self) -> float:
        return math.log(self) if self >= TINY else getattr(self, "_log", -math.inf)


def probability(value: float, log: float) -> Probability:
    answer = Probability(value)
    if value < TINY:
        answer._log = log
    return answer


class LogZ(float, Answer):
    """The natural log of a total weight."""

    __slots__ = ()

    @property
    def bounds(self) -> tuple[float, float]:
        return float(self), float(self)


class _Table(Mapping[Key, Value], Answer):
    """A mapping that prints as a dictionary does."""

    __slots__ = ()

    def __repr__(self) -> str:
        return "{" + listing([f"{key!r}: {value!r}" for key, value in self.items()], most=64) + "}"


class Distribution(_Table[State, Probability]):
    """The probability of each state of one variable."""

    __slots__ = ("_first", "_marginals", "_name", "_states")

    def __init__(self, marginals: Marginals, name: str, states: States, first: int) -> None:
        self._marginals, self._name, self._states, self._first = marginals, name, states, first

    def __getitem__(self, state: State) -> Probability:
        return self._marginals._at(self._first + self._states.number(state, self._name))

    def __iter__(self) -> Iterator[State]:
        return iter(self._states.labels)

    def __len__(self) -> int:
        return len(self._states)


class Marginals(_Table[str, Distribution]):
    """The distribution of each target: `marginals["Rain"][True]`."""

    def __init__(self, targets: Mapping[str, int], states: Sequence[States], results: Results, places: Ints) -> None:
        self._targets, self._states, self._results, self._places = targets, states, results, places

    def __getitem__(self, name: str) -> Distribution:
        found = find_name(self._targets, name)
        if found is None:
            raise unknown("target", name, self._targets)
        variable = self._targets[found]
        return Distribution(self, found, self._states[variable], self._places.item(variable))

    def __iter__(self) -> Iterator[str]:
        return iter(self._targets)

    def __len__(self) -> int:
        return len(self._targets)

    @cached_property
    def _shares(self) -> list[float]:
        return self._results.probabilities[:, 0].tolist()

    def _at(self, cell: int) -> Probability:
        share = self._shares[cell]
        return Probability(share) if share >= TINY else probability(share, self._results.tiny_log(cell))

    def _spans(self) -> Iterator[tuple[str, tuple[State, ...], int]]:
        places, states = self._places.tolist(), self._states
        return ((name, states[variable].labels, places[variable]) for name, variable in self._targets.items())

    @property
    def array(self) -> Floats:
        """Every probability in one flat array, target by target and state by state."""
        return np.array(
            [share for _, labels, first in self._spans() for share in self._shares[first : first + len(labels)]]
        )

    def to_dict(self) -> dict[str, dict[State, float]]:
        """Plain dictionaries of plain floats."""
        shares = self._shares
        return {name: dict(zip(labels, shares[first : first + len(labels)])) for name, labels, first in self._spans()}

    def to_frame(self, backend: str = "pandas") -> Any:
        """A row for each state of each target, with columns variable, state and probability."""
        from worldsum.models.frames import make_frame

        pairs = [(name, str(label)) for name, labels, _ in self._spans() for label in labels]
        columns = {"variable": [name for name, _ in pairs], "state": [state for _, state in pairs]}
        return make_frame({**columns, "probability": self.array}, backend)


class Joint(_Table[tuple[State, ...], Probability]):
    """The probability of each combination of the targets' states: `joint[True, "wet"]`."""

    def __init__(self, targets: Sequence[str], states: Sequence[States], shares: Floats, logs: Floats) -> None:
        self._targets, self._states, self._shares, self._logs = tuple(targets), states, shares, logs

    @property
    def targets(self) -> tuple[str, ...]:
        return self._targets

    @property
    def array(self) -> Floats:
        """The probabilities, with an axis for each target."""
        return self._shares.copy()

    def __getitem__(self, key: tuple[State, ...]) -> Probability:
        key = key if isinstance(key, tuple) else (key,)
        if len(key) != len(self._targets):
            raise UnknownName(f"expected a state for each of {listing(self._targets)}, not {key!r}")
        cell = tuple(states.number(state, name) for name, states, state in zip(self._targets, self._states, key))
        return probability(self._shares.item(cell), self._logs.item(cell))

    def __iter__(self) -> Iterator[tuple[State, ...]]:
        return product(*(states.labels for states in self._states))

    def __len__(self) -> int:
        return self._shares.size

    def to_frame(self, backend: str = "pandas") -> Any:
        """A row for each combination, with a column for each target and one for the probability."""
        from worldsum.models.frames import Coded, make_frame

        codes = np.indices(self._shares.shape).reshape(len(self._targets), -1)
        columns = {name: Coded(column, states) for name, column, states in zip(self._targets, codes, self._states)}
        last = "probability"
        while last in columns:
            last += "_"
        return make_frame({**columns, last: self._shares.ravel()}, backend)


class World(_Table[str, State]):
    """A state for each variable."""

    def __init__(self, states: Iterable[tuple[str, State]]) -> None:
        self._states = dict(states)

    def __getitem__(self, name: str) -> State:
        found = find_name(self._states, name)
        if found is None:
            raise unknown("variable", name, self._states)
        return self._states[found]

    def __iter__(self) -> Iterator[str]:
        return iter(self._states)

    def __len__(self) -> int:
        return len(self._states)


class BestWorld(World):
    """A world with the log of its weight, which is not divided by the total."""

    def __init__(self, states: Iterable[tuple[str, State]], log_weight: float) -> None:
        super().__init__(states)
        self._log_weight = log_weight

    @property
    def log_weight(self) -> float:
        return self._log_weight

    @property
    def upper_bound(self) -> float:
        """No world that it was chosen from has a greater log weight."""
        return self._log_weight


class Entailment(NamedTuple):
    """True if the formula holds in every possible world. Otherwise `counterexample` is one where it fails."""

    counterexample: World | None

    def __bool__(self) -> bool:
        return self.counterexample is None

    def __repr__(self) -> str:
        return "True" if self else f"False, counterexample {self.counterexample}"


class Independence(NamedTuple):
    """True if the graph separates the variables. Otherwise `path` is an open path between them."""

    path: tuple[str, ...] | None

    def __bool__(self) -> bool:
        return self.path is None

    def __repr__(self) -> str:
        return "True" if self.path is None else f"False, open path {' - '.join(self.path)}"


class Cost(NamedTuple):
    """What an exact answer would take, known before any table is made."""

    multiplications: float
    memory: int  # bytes of tables
    seconds: float  # a rough figure for one thread, from the count of operations
    slices: int

    def __repr__(self) -> str:
        sliced = f", in {self.slices:,} slices" if self.slices > 1 else ""
        return (
            f"{self.multiplications:,.0f} multiplications, {format_bytes(self.memory)} of tables, "
            f"about {format_seconds(self.seconds)}{sliced}"
        )
