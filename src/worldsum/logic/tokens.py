"""Splits the text of formulas into tokens."""

from __future__ import annotations

import re
from typing import NamedTuple

from worldsum.logic.syntax import NAME, Source, unquoted

_TOKEN = re.compile(
    rf"""(?:[^\S\n]+|//[^\n]*|/\*[\s\S]*?\*/)*+
    (?: (?P<name>{NAME.pattern})
      | (?P<symbol><->|<=>|->|=>|!=|==|\|\||&&|[(){{}},.:=!~&^|*¬∧∨→↔∃∀≠\n])
      | (?P<quoted>"(?:[^"\\\n]|\\.)*+")
      | (?P<end>\Z)
      | (?P<stray>.) )""",
    re.VERBOSE,
)
_KINDS = {
    "not": "! ~ ¬",
    "and": "& && ^ ∧",
    "or": "|| ∨",
    "implies": "-> => →",
    "iff": "<-> <=> ↔",
    "exists": "∃",
    "forall": "∀",
    "=": "==",
    "!=": "≠",
}
_KIND_OF_SYMBOL = {symbol: kind for kind, symbols in _KINDS.items() for symbol in symbols.split()}


class Token(NamedTuple):
    """`kind` is name, quoted, end, an operator's name, or the punctuation itself."""

    kind: str
    text: str
    offset: int
    end: int


def tokenize(source: Source, lines: bool) -> list[Token]:
    """With `lines`, a line break outside brackets is a token."""
    tokens = []
    depth = 0
    for match in _TOKEN.finditer(source.text):
        kind = str(match.lastgroup)
        text, offset = match[kind], match.start(kind)
        if kind == "symbol":
            depth += (text in "({") - (text in ")}")
            if text == "\n" and (depth > 0 or not lines):
                continue
            kind = _KIND_OF_SYMBOL.get(text, text)
        elif kind == "quoted":
            text = unquoted(text)
        elif kind == "stray":
            raise source.fault(_describe_stray(source.text[offset : offset + 2]), offset)
        tokens.append(Token(kind, text, offset, match.end()))
        if kind == "end":
            break
    return tokens


def _describe_stray(text: str) -> str:
    if text == "/*":
        return "this comment is never closed"
    if text[0] == '"':
        return "this quote is never closed"
    return f'unexpected {text[0]!r}; a name or state that holds it goes in double quotes, as in Age=">=7"'
