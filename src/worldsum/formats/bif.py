"""BIF, the Bayesian Interchange Format, version 0.15."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np

from worldsum.errors import Error, ModelError, TooLarge, UnknownName, unknown
from worldsum.logic.syntax import Source, quoted, unquoted
from worldsum.models.bayes import BayesNet
from worldsum.models.model import Model
from worldsum.models.nodes import CheckedNode, row_namer
from worldsum.models.numbers import check_size, normalised
from worldsum.models.states import States, make_states
from worldsum.runtime.arrays import Floats

_QUOTED = r'"(?:[^"\\\n]|\\.)*+"'
_COMMENT = re.compile(rf"{_QUOTED}|(//[^\n]*|/\*[\s\S]*?\*/)")
_WORD = re.compile(rf'{_QUOTED}|[^\s,|"]+')
_BLOCK = re.compile(rf'\s*+(network|variable|probability)\b((?:{_QUOTED}|[^"{{}};]++)*+)\{{', re.IGNORECASE)
_STATEMENT = re.compile(
    rf"""\s*+(?: \( (?P<labels>(?:{_QUOTED}|[^")]++)*+) \) (?P<row>[^;{{}}(]*+) ;
      | (?P<close>\}}) ;?
      | (?P<keyword>table|default) \b (?P<numbers>[^;{{}}(]*+) ;
      | type \s++ discrete \s*+ \[ \s*+ (?P<size>\d{{1,12}}) \s*+ \] \s*+
        \{{ (?P<states>(?:{_QUOTED}|[^"}};]++)*+) \}} \s*+ ;?
      | property \b (?P<property>(?:"[^"]*+"|[^";\n]++)*+) ;? )""",
    re.VERBOSE | re.IGNORECASE,
)
_PLAIN = re.compile(r"[\w.+-]+")
_CAUSAL = "causal = true"


class _Block(NamedTuple):
    offset: int
    names: list[str]
    statements: list[re.Match[str]]


def read(source: Source) -> BayesNet:
    variables: dict[str, tuple[States, int]] = {}
    tables: dict[str, _Block] = {}
    causal = False
    for kind, block in _blocks(source):
        if kind == "network":
            causal = any((statement["property"] or "").strip(' "') == _CAUSAL for statement in block.statements)
        elif not block.names or (kind == "variable" and len(block.names) > 1):
            raise source.fault("expected one variable's name; a name with spaces goes in double quotes", block.offset)
        elif block.names[0] in (variables if kind == "variable" else tables):
            raise source.fault(f"{block.names[0]} has a second {kind} block", block.offset)
        elif kind == "variable":
            variables[block.names[0]] = _states(source, block), block.offset
        else:
            tables[block.names[0]] = block
    if not variables:
        raise source.fault("this file declares no variable", 0)
    for block in tables.values():
        for name in block.names:
            if name not in variables:
                raise source.locate(unknown("variable", name, variables), block.offset)
    nodes = []
    for name, (states, offset) in variables.items():
        if name not in tables:
            raise source.locate(ModelError(f"{name} has no probability block"), offset)
        parents = tables[name].names[1:]
        rows = _Table(source, tables[name], [variables[parent][0] for parent in parents], states).rows()
        nodes.append((name, parents, states, rows))
    try:
        net = BayesNet([CheckedNode(*node) for node in nodes])
    except ModelError as error:
        raise ModelError(f"{source.name}: {error}") from None
    return net.causal() if causal else net


def _blocks(source: Source) -> Iterator[tuple[str, _Block]]:
    text = source.text
    if "//" in text or "/*" in text:
        text = _COMMENT.sub(lambda found: " " * len(found[1]) if found[1] else found[0], text)
    position, end = 0, len(text.rstrip())
    while position < end:
        opening = _BLOCK.match(text, position)
        if not opening:
            raise _unexpected(source, text, position, "'network', 'variable' or 'probability', and then '{'")
        kind, header = opening[1].lower(), opening[2].strip()
        block = _Block(
            opening.start(1),
            _words(header.removeprefix("(").removesuffix(")") if kind == "probability" else header),
            [],
        )
        position = opening.end()
        while (statement := _STATEMENT.match(text, position)) and not statement["close"]:
            block.statements.append(statement)
            position = statement.end()
        if not statement:
            wanted = {
                "network": "a property",
                "variable": "'type discrete [n] {...};'",
                "probability": "a row of numbers that ends in ';'",
            }
            raise _unexpected(source, text, position, f"{wanted[kind]} or '}}'")
        position = statement.end()
        yield kind, block


def _unexpected(source: Source, text: str, position: int, wanted: str) -> Error:
    rest = text[position:].lstrip()
    return source.fault(
        f"expected {wanted}" + ("" if rest else ", but the file ends"), len(text) - len(rest) if rest else position
    )


def _words(text: str) -> list[str]:
    if '"' not in text:
        return text.replace(",", " ").replace("|", " ").split()
    return [unquoted(word) if word[0] == '"' else word for word in _WORD.findall(text)]


def _start(statement: re.Match[str]) -> int:
    return statement.end() - len(statement[0].lstrip())


def _states(source: Source, block: _Block) -> States:
    name = block.names[0]
    types = [statement for statement in block.statements if statement["property"] is None]
    if len(types) != 1 or types[0]["size"] is None:
        raise source.fault(f"{name} needs one 'type discrete [n] {{...}};'", block.offset)
    labels = _words(types[0]["states"])
    try:
        if len(labels) != int(types[0]["size"]):
            raise ModelError(f"{name} is declared with {types[0]['size']} states and lists {len(labels)}")
        return make_states(name, labels)
    except ModelError as error:
        raise source.locate(error, _start(types[0])) from None


class _Table:
    """Assembles a probability block: labelled rows in any order, a default row, or one flat table."""

    def __init__(self, source: Source, block: _Block, parents: Sequence[States], states: States) -> None:
        self._source, self._block, self._parents, self._size = source, block, parents, len(states)
        self._count = math.prod(map(len, parents))
        self._place = row_namer(block.names[0], block.names[1:], parents)
        self._listed: dict[int, re.Match[str]] = {}
        self._whole: dict[str, re.Match[str]] = {}
        self._offset = block.offset  # of the statement that an error would be about

    def rows(self) -> Floats:
        try:
            check_size(self._count * self._size, self._block.names[0])
            self._sort_statements()
            return normalised(self._assemble(), self._name_row, self._printed)
        except (ModelError, TooLarge, UnknownName) as error:
            raise self._source.locate(error, self._offset) from None

    def _sort_statements(self) -> None:
        name = self._block.names[0]
        for statement in self._block.statements:
            if statement["row"] is not None:
                if self._listed.setdefault(row := self._row_number(statement), statement) is not statement:
                    raise self._fault(statement, f"{self._place(row)} is given twice")
            elif keyword := statement["keyword"]:
                if self._whole.setdefault(keyword.lower(), statement) is not statement:
                    raise self._fault(statement, f"{name} has a second '{keyword}'")
            elif statement["size"]:
                raise self._fault(statement, "a type belongs in a variable block")
            elif statement["property"].split()[:1] == ["function"]:
                raise self._fault(statement, f"the table of {name} is a function of its rows, which is not supported")
        if "table" in self._whole and self._listed:
            raise ModelError(f"{name} has both a whole table and single rows")

    def _row_number(self, statement: re.Match[str]) -> int:
        labels = _words(statement["labels"])
        if len(labels) != len(self._parents):
            raise self._fault(
                statement, f"a row of {self._block.names[0]} needs a state for each of its {len(self._parents)} parents"
            )
        row = 0
        try:
            for states, label in zip(self._parents, labels):
                row = row * len(states.labels) + states.numbers[label]
        except KeyError:
            self._offset = _start(statement)
            parent, states, label = next(
                found for found in zip(self._block.names[1:], self._parents, labels) if found[2] not in found[1].numbers
            )
            raise unknown("state", label, states.texts, parent) from None
        return row

    def _assemble(self) -> Floats:
        if "table" in self._whole:
            # In a flat table the node's own state changes slowest.
            flat = self._numbers([self._whole["table"]], "numbers", self._count * self._size)
            return np.ascontiguousarray(flat.reshape(self._size, self._count).T)
        if len(self._listed) < self._count and "default" not in self._whole:
            raise ModelError(
                f"{self._place(next(row for row in range(self._count) if row not in self._listed))} is missing"
            )
        rows = np.empty((self._count, self._size))
        if "default" in self._whole:
            rows[:] = self._numbers([self._whole["default"]], "numbers", self._size)
        rows[list(self._listed)] = self._numbers(list(self._listed.values()), "row", self._size).reshape(-1, self._size)
        return rows

    def _numbers(self, statements: list[re.Match[str]], group: str, each: int) -> Floats:
        numbers: list[float] = []
        for statement in statements:
            words = statement[group].replace(",", " ").split()
            if len(words) != each:
                raise self._fault(statement, f"expected {each} numbers for {self._block.names[0]}, found {len(words)}")
            try:
                numbers += map(float, words)
            except ValueError as error:
                raise self._fault(
                    statement, f"{str(error).partition(': ')[2]} in the table of {self._block.names[0]} is not a number"
                ) from None
        return np.array(numbers)

    def _statement(self, row: int) -> re.Match[str]:
        return self._listed.get(row) or self._whole.get("table") or self._whole["default"]

    def _name_row(self, row: int) -> str:
        self._offset = _start(self._statement(row))
        return self._place(row)

    def _printed(self, row: int) -> list[str]:
        if "table" in self._whole:
            return self._table_words[row :: self._count]
        statement = self._statement(row)
        return _words(statement["row"] or statement["numbers"])

    @cached_property
    def _table_words(self) -> list[str]:
        return _words(self._whole["table"]["numbers"])

    def _fault(self, statement: re.Match[str], message: str) -> ModelError:
        self._offset = _start(statement)
        return ModelError(message)


def write(model: Model) -> str:
    if not isinstance(model, BayesNet):
        raise Error(f"BIF holds only Bayesian networks, and this is a {model.kind}")
    labels = {name: [_spelled(str(state)) for state in states] for name, states in model.variables.items()}
    lines = ["network unnamed {", *([f'  property "{_CAUSAL}";'] if model.is_causal else []), "}"]
    for name, states in labels.items():
        lines += [f"variable {_spelled(name)} {{", f"  type discrete [ {len(states)} ] {{ {', '.join(states)} }};", "}"]
    for (name, parents), conditional in zip(model.parents.items(), model._conditionals):
        given = f" | {', '.join(map(_spelled, parents))}" if parents else ""
        lines.append(f"probability ( {_spelled(name)}{given} ) {{")
        for row, key in zip(conditional.rows().tolist(), product(*(labels[parent] for parent in parents))):
            lines.append(f"  {'(' + ', '.join(key) + ')' if parents else 'table'} {', '.join(map(repr, row))};")
        lines.append("}")
    return "\n".join(lines) + "\n"


def _spelled(name: str) -> str:
    return name if _PLAIN.fullmatch(name) else quoted(name)
