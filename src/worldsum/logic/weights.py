"""A rule's weight, which may be arithmetic such as `log(4)/2`. It is parsed, and never run as Python."""

from __future__ import annotations

import math
import operator
import re
from collections.abc import Callable
from typing import Any

from worldsum.errors import ParseError
from worldsum.logic.syntax import NUMBER

_FUNCTIONS: dict[str, Callable[[float], float]] = {
    "logx": lambda number: math.log(number) if number else -100.0,  # as pracmln defines it
    "log": math.log,
    "exp": math.exp,
    "sqrt": math.sqrt,
}
_OPERATORS: dict[str, Callable[..., float]] = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mult": operator.mul,
    "Div": operator.truediv,
    "Pow": math.pow,
    "USub": operator.neg,
    "UAdd": operator.pos,
}
_NUMBER = re.compile(NUMBER)
_MOST_CHARACTERS = 200
# It has no spaces, and a formula follows it. That tells it from an atom such as `log(4) v ...`.
WEIGHT = (
    rf"""(?![/*])(?=\S*(?:[0-9]|inf))(?:[-+*/().0-9]|(?<=[0-9.])[eE]|{"|".join(_FUNCTIONS)}|float\(['"]-?inf['"]\))++"""
    r"""(?=[ \t]+(?!(?:v|or|OR|and|AND|in)\s|!=)[\w(!~¬*"∃∀?])"""
)


def weight_of(text: str) -> float:
    try:
        weight = float(text) if _NUMBER.fullmatch(text) else _evaluated(text)
    except (ArithmeticError, ValueError):
        weight = math.inf
    if not math.isfinite(weight):
        raise ParseError("this weight is too large, or undefined; end a hard rule with a full stop")
    return weight


def _evaluated(text: str) -> float:
    import ast

    def value(node: Any) -> float:
        match node:
            case ast.Constant(value=int() | float() as number):
                return float(number)
            case ast.BinOp(left, kind, right) if type(kind).__name__ in _OPERATORS:
                return _OPERATORS[type(kind).__name__](value(left), value(right))
            case ast.UnaryOp(kind, operand):
                return _OPERATORS[type(kind).__name__](value(operand))
            case ast.Call(ast.Name(name), [argument], []):
                return _FUNCTIONS[name](value(argument)) if name in _FUNCTIONS else math.inf
        raise SyntaxError

    try:
        return value(ast.parse(text if len(text) <= _MOST_CHARACTERS else "", mode="eval").body)
    except SyntaxError:
        raise ParseError(f"a weight may hold only numbers, + - * / ** and {', '.join(_FUNCTIONS)}") from None
