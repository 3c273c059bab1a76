"""An example's features as a factor graph, for any weights."""

from __future__ import annotations

import math
from collections import defaultdict

import numpy as np
from scipy import sparse

from worldsum.factors.gates import MOST_CELLS, define
from worldsum.factors.graph import FactorGraph, GraphBuilder, Scopes
from worldsum.grounding.assembly import Assembly
from worldsum.grounding.lowering import add_exclusion
from worldsum.grounding.rows import distinct
from worldsum.inference.evidence import Findings
from worldsum.learning.weights.examples import Example
from worldsum.learning.weights.features import BROKEN, Features, Formulas
from worldsum.logic.propositions import IS_TRUE, Test, renamed
from worldsum.runtime.arrays import Floats, States, starts_of

IMPOSSIBLE = "the data is impossible: however its unknown values are filled in, it breaks a hard rule or meets a zero"


class LinearGraph:
    """A factor graph in which the logs of the entries are `totals @ weights`, where they are not -inf."""

    def __init__(self, example: Example, width: int) -> None:
        builder = _builder(example)
        narrow = [_narrowed(features, builder) for features in example.features if features.scopes.size]
        base = builder.build()
        alike = defaultdict(list)
        for features in narrow:
            alike[tuple(base.sizes[features.scopes[0]].tolist())].append(features)

        widths, legs, lengths = [np.diff(base.scopes.starts)], [base.scopes.variables], [np.diff(base.value_starts)]
        blocks = [sparse.csr_array((len(base.values), width))]
        for sizes, group in alike.items():
            scopes, places = distinct(np.concatenate([features.scopes for features in group]))
            cells, states = math.prod(sizes), np.indices(sizes).reshape(len(sizes), -1, 1)
            terms = [np.broadcast_arrays(*features.terms(states.__getitem__)) for features in group]
            numbers, amounts = (np.hstack(part).ravel() for part in zip(*terms))
            entries = (places * cells + np.arange(cells)[:, None]).ravel()
            blocks.append(sparse.csr_array((amounts, (entries, numbers)), (len(scopes) * cells, width)))
            widths.append(np.full(len(scopes), len(sizes)))
            lengths.append(np.full(len(scopes), cells))
            legs.append(scopes.ravel().astype(np.int64))
        self.totals = sparse.vstack(blocks, format="csr")
        self.totals.eliminate_zeros()
        self._scopes = Scopes(base.sizes, starts_of(np.concatenate(widths)), np.concatenate(legs))
        self._starts = starts_of(np.concatenate(lengths))
        self._children = np.pad(base.children, (0, len(self._starts) - 1 - len(base)), constant_values=-1)
        self._zeros = np.where(self.totals[:, [BROKEN]].toarray().ravel() > 0, -np.inf, 0.0)
        self._zeros[: len(base.values)] = base.log_values

    def at(self, weights: Floats) -> FactorGraph:
        return FactorGraph.from_logs(
            self._scopes, self._starts, self._zeros + self.totals @ weights, self._children, 0.0
        )

    def findings(self, states: States) -> Findings:
        """Gates are never observed."""
        return Findings(np.pad(states, ((0, len(self._scopes.sizes) - len(states)), (0, 0)), constant_values=-1))


def _builder(example: Example) -> GraphBuilder:
    """With the example's variables, and the factors that `!` and `?` stand for."""
    if example.numbering is None:
        return GraphBuilder(example.sizes.tolist())
    assembly = Assembly(len(example.sizes))
    for predicate in example.numbering.theory.exclusive:
        add_exclusion(assembly, example.numbering, predicate)
    return GraphBuilder(base=assembly.build())


def _narrowed(features: Features, builder: GraphBuilder) -> Features:
    """A formula that is too wide for a table becomes a gate, and its weight goes on that."""
    if not isinstance(features, Formulas) or 2 ** features.scopes.shape[1] <= MOST_CELLS:
        return features
    scopes, places = distinct(features.scopes)
    gates = np.array([define(builder, renamed(features.shape, scope)) for scope in scopes.tolist()])
    return features._replace(scopes=gates[places, None], shape=Test(0, IS_TRUE))
