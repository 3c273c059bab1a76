"""Turns ground formulas into a factor graph, with one factor for each set of atoms."""

from __future__ import annotations

import math
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from worldsum.factors.gates import MOST_CELLS, one_of, tabulate
from worldsum.factors.graph import FactorGraph, GraphBuilder, Scopes
from worldsum.grounding.rows import Codes, distinct, groups
from worldsum.logic.propositions import Proposition, factors_of
from worldsum.runtime.arrays import Flags, Floats, starts_of
from worldsum.runtime.progress import report
from worldsum.runtime.tasks import checkpoint


class _Copies(NamedTuple):
    """One table over many scopes. Where it is true each gains its weight; with no weights, it must be true."""

    scopes: Codes
    table: Flags
    weights: Floats | None


class Assembly:
    def __init__(self, variables: int) -> None:
        self._variables = variables
        self._formulas: dict[tuple[Proposition, bool], list[tuple[Codes, Floats | None]]] = defaultdict(list)
        self._choices: dict[tuple[int, bool], list[Codes]] = defaultdict(list)
        self._copies: dict[int, list[_Copies]] = defaultdict(list)  # by width
        self._gates: list[_Copies] = []  # each decides the last variable of its scope
        self._constants: list[float] = []
        self.groups: list[Codes] = []  # scopes of the formulas that were cut into gates, once it is built

    def add(self, shape: Proposition, scopes: Codes, weights: Floats | None) -> None:
        """A formula over the variables 0, 1, ..., which stand for those of each scope. With no weights, it is hard."""
        self._formulas[shape, weights is None].append((scopes, weights))

    def add_one_of(self, scopes: Codes, exactly: bool) -> None:
        self._choices[scopes.shape[1], exactly].append(scopes)

    def add_chances(self, variables: Codes, chances: Floats) -> None:
        for table, likelihoods in ([True, False], 1 - chances), ([False, True], chances):
            possible = likelihoods > 0
            self._add(_Copies(variables[possible, None], np.array(table), np.log(likelihoods[possible])))
            self._add(_Copies(variables[~possible, None], ~np.array(table), None))

    def _tabulate(self) -> None:
        """Once for all the formulas of a shape."""
        for shape, is_hard in list(self._formulas):
            checkpoint()
            all_scopes, all_weights = zip(*self._formulas.pop((shape, is_hard)))
            scopes, weights = np.concatenate(all_scopes), None if is_hard else np.concatenate(all_weights)
            del all_scopes, all_weights
            if 2 ** scopes.shape[1] > MOST_CELLS:
                scopes, places = distinct(scopes)
                weights = None if weights is None else np.bincount(places, weights).astype(np.float64)
            builder = GraphBuilder([2] * scopes.shape[1])
            tables = [tabulate(builder, part) for part in (factors_of(shape) if is_hard else [shape])]
            self._add_tables(builder, tables, scopes, weights)
        for (width, exactly), listed in self._choices.items():
            builder = GraphBuilder([2] * width)
            self._add_tables(builder, one_of(builder, width, exactly), np.concatenate(listed), None)

    def _add_tables(
        self, builder: GraphBuilder, tables: list[tuple[list[int], Flags]], scopes: Codes, weights: Floats | None
    ) -> None:
        if extra := len(builder.sizes) - scopes.shape[1]:
            self.groups.append(scopes)
            first, self._variables = self._variables, self._variables + extra * len(scopes)
            scopes = np.hstack([scopes, np.arange(first, self._variables, dtype=np.int32).reshape(-1, extra)])
            gates = builder.build()
            for gate in np.flatnonzero(gates.children >= 0).tolist():
                self._gates.append(_Copies(scopes[:, gates.scope(gate)], gates.values[gates.entries(gate)] > 0, None))
        for scope, table in tables:
            self._add(_Copies(scopes[:, scope], table, weights))

    def _add(self, copies: _Copies) -> None:
        """With their variables in order, equal scopes look equal."""
        scopes, table, weights = copies
        width = scopes.shape[1]
        if table.all() or (weights is not None and not table.any()):
            self._constants += [] if weights is None or not table.all() else [float(weights.sum())]
        elif width < 2:
            self._copies[width].append(copies)
        else:
            for axes, alike in groups(np.argsort(scopes, axis=1)):
                some = None if weights is None else weights[alike]
                self._copies[width].append(_Copies(scopes[alike][:, axes], table.transpose(axes), some))

    def build(self) -> FactorGraph:
        self._tabulate()
        factors: list[tuple[Codes, Floats, bool]] = [(np.zeros((1, 0), np.int32), np.zeros((1, 1)), False)]
        factors += [(*self._merged(self._copies.pop(width)), False) for width in sorted(self._copies)]
        for scopes, table, _ in self._gates:
            factors.append((scopes, np.tile(np.where(table, 0.0, -np.inf), (len(scopes), 1)), True))
        alone = np.ones(self._variables, bool)
        for scopes, _, _ in factors:
            alone[scopes] = False
        factors.append((np.flatnonzero(alone)[:, None], np.zeros((alone.sum(), 2)), False))

        widths = np.repeat([scopes.shape[1] for scopes, _, _ in factors], [len(scopes) for scopes, _, _ in factors])
        variables = np.concatenate([scopes.ravel() for scopes, _, _ in factors], dtype=np.int64)
        children = [scopes[:, -1] if is_gate else np.full(len(scopes), -1) for scopes, _, is_gate in factors]
        logs = np.concatenate([logs.ravel() for _, logs, _ in factors])
        del factors
        return FactorGraph.from_logs(
            Scopes(np.full(self._variables, 2, np.int64), starts_of(widths), variables),
            starts_of(1 << widths),
            logs,
            np.concatenate(children, dtype=np.int64),
            math.fsum(self._constants),
        )

    def _merged(self, all_copies: list[_Copies]) -> tuple[Codes, Floats]:
        """The distinct scopes, and the logs of each one's table."""
        scopes, places = distinct(np.concatenate([copies.scopes for copies in all_copies]))
        logs = np.zeros((len(scopes), 2 ** scopes.shape[1]))
        start = 0
        for its_scopes, table, weights in all_copies:
            report("Making factors", start, len(places))
            checkpoint()
            rows = places[start : start + len(its_scopes)]
            start += len(rows)
            if weights is None:
                logs[np.ix_(rows, np.flatnonzero(~table))] = -np.inf
                continue
            # Only penalties go in the table: added to a huge reward, a small weight would lose its digits.
            self._constants.append(float(weights[weights > 0].sum()))
            for charged, cells in (weights > 0, ~table), (weights < 0, table):
                firsts, penalties = rows[charged] * table.size, -np.abs(weights[charged])
                for cell in np.flatnonzero(cells).tolist() if len(firsts) else ():
                    np.add.at(logs.reshape(-1), firsts + cell, penalties)
        return scopes, logs
