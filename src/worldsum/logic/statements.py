"""The statements of a rule file."""

from __future__ import annotations

import math
import re
from typing import NamedTuple

from worldsum.logic.parser import Parser
from worldsum.logic.syntax import NUMBER, Formula, Name, Source


class Domain(NamedTuple):
    """`person = {Anna, Bob}`"""

    name: Name
    constants: tuple[Name, ...]


class Statement(NamedTuple):
    """A formula with its marks: a weight before it, a full stop after it, or a `*` before it."""

    formula: Formula
    weight: float | None
    stopped: bool
    starred: bool
    text: str
    offset: int


def parse_statements(source: Source) -> tuple[list[Domain], list[Statement]]:
    parser = Parser(source, rules=True)
    domains, statements = [], []
    parser.skip_lines()
    while parser.peek().kind != "end":
        ahead = 2
        while parser.peek(ahead).kind == "\n":
            ahead += 1
        if parser.peek(1).kind == "=" and parser.peek(ahead).kind == "{":
            domains.append(_domain(parser))
        else:
            statements.append(_statement(parser))
        parser.skip_lines()
    return domains, statements


def _domain(parser: Parser) -> Domain:
    name = parser.name("the name of a domain")
    parser.expect("=")
    parser.skip_lines()
    parser.expect("{")
    constants = () if parser.peek().kind == "}" else parser.names("a constant")
    parser.expect("}", "',' or '}'")
    parser.accept(".")
    return Domain(name, constants)


def _statement(parser: Parser) -> Statement:
    first = parser.peek()
    weight = None
    if first.kind == "name" and re.fullmatch(NUMBER, first.text) and parser.peek(1).kind not in ("=", "!="):
        weight = float(parser.take().text)
        if not math.isfinite(weight):
            raise parser.source.fault("this weight is too large; end a hard rule with a full stop", first.offset)
    starred = parser.accept("*")
    start = parser.peek().offset
    formula = parser.formula()
    text = parser.source.text[start : parser.end_of_last_token()]
    stop = parser.peek()
    stopped = parser.accept(".")
    if stopped and weight is not None:
        raise parser.source.fault("a rule is soft (with a weight) or hard (with a full stop), not both", stop.offset)
    if not stopped and parser.peek().kind not in ("\n", "end"):
        raise parser.unexpected("an operator or the end of the line")
    return Statement(formula, weight, stopped, starred, text, first.offset)
