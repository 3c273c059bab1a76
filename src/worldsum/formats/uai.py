"""The format of the UAI inference competitions. Its variables are x0, x1, ..., with states 0, 1, ..."""

from __future__ import annotations

import math
import warnings
from collections.abc import Sequence

from worldsum.errors import Error, ModelError, ParseError
from worldsum.formats.words import Words
from worldsum.logic.syntax import Source
from worldsum.models.bayes import BayesNet
from worldsum.models.markov import MarkovNet, Potential
from worldsum.models.model import Model
from worldsum.models.nodes import CheckedNode, row_namer
from worldsum.models.numbers import normalised
from worldsum.models.states import States, make_states
from worldsum.runtime.arrays import Floats

_MOST_STATES = 1_000_000


def read(source: Source) -> Model:
    words = Words(source)
    kind = words.take(1, "MARKOV or BAYES")[0].upper()
    if kind not in ("MARKOV", "BAYES"):
        raise words.locate(ParseError("expected MARKOV or BAYES"))
    count = words.whole("the number of variables")
    sizes = [words.whole("a variable's number of states", 1, _MOST_STATES + 1) for _ in range(count)]
    shared = {size: make_states("a variable", map(str, range(size))) for size in set(sizes)}
    names, states = [f"x{variable}" for variable in range(count)], [shared[size] for size in sizes]
    scopes = [
        [words.whole("a variable", 0, count) for _ in range(words.whole("the size of a scope", kind == "BAYES"))]
        for _ in range(words.whole("the number of tables"))
    ]
    nodes, potentials = [], []
    for number, scope in enumerate(scopes):
        cells = math.prod(sizes[variable] for variable in scope)
        if words.whole(f"the size of table {number}") != cells:
            raise words.locate(ParseError(f"table {number} must have {cells} entries, by the sizes of its variables"))
        start = words.position
        values = words.numbers(cells, f"table {number}")
        try:
            if kind == "BAYES":
                nodes.append(
                    _node(
                        [names[v] for v in scope],
                        [states[v] for v in scope],
                        values,
                        words.words[start : words.position],
                    )
                )
            else:
                # NumPy allows only so many axes, and variables of one state need none.
                axes = scope if len(scope) <= 32 else [variable for variable in scope if sizes[variable] > 1]
                potentials.append(Potential([names[v] for v in axes], values.reshape([sizes[v] for v in axes])))
        except ModelError as error:
            raise words.locate(error, start) from None
    words.expect_end()
    if kind == "MARKOV":
        return MarkovNet(potentials, {name: its_states.labels for name, its_states in zip(names, states)})
    try:
        if missing := set(names).difference(node.name for node in nodes):
            raise ModelError(f"{min(missing)} has no table; in a BAYES file each variable is the last of one scope")
        return BayesNet(sorted(nodes, key=lambda node: int(node.name[1:])))
    except ModelError as error:
        raise ModelError(f"{source.name}: {error}") from None


def _node(names: Sequence[str], states: Sequence[States], values: Floats, printed: Sequence[str]) -> CheckedNode:
    size = len(states[-1])
    place = row_namer(names[-1], names[:-1], states[:-1])
    rows = normalised(values.reshape(-1, size), place, lambda row: printed[row * size : (row + 1) * size])
    return CheckedNode(names[-1], names[:-1], states[-1], rows)


def write(model: Model) -> str:
    if isinstance(model, BayesNet):
        scopes = [[*parents, child] for child, parents in enumerate(model._parents)]
        tables = [conditional.rows() for conditional in model._conditionals]
    elif isinstance(model, MarkovNet):
        scopes, tables = model._scopes(), [potential.table for potential in model.potentials]
    else:
        raise Error(f"UAI holds only Bayesian and Markov networks, and this is a {model.kind}; use .mln or .kb")
    for number, (name, states) in enumerate(model.variables.items()):
        if name != f"x{number}" or list(map(str, states)) != list(map(str, range(len(states)))):
            message = (
                "UAI holds no names: in the file, variables become x0, x1, ... and states 0, 1, ..., in the order of "
                "`variables`"
            )
            warnings.warn(message, stacklevel=4)
            break
    lines = ["BAYES" if isinstance(model, BayesNet) else "MARKOV", str(len(model.variables))]
    lines += [" ".join(str(len(states)) for states in model.variables.values()), str(len(scopes))]
    lines += [" ".join(map(str, [len(scope), *scope])) for scope in scopes]
    lines += [f"\n{table.size}\n{' '.join(map(repr, table.ravel().tolist()))}" for table in tables]
    return "\n".join(lines) + "\n"
