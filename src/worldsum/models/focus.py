"""The part of a theory that a question needs."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable
from typing import NamedTuple

from worldsum.grounding.theory import Theory
from worldsum.logic.syntax import COMMENT, NAME, QUOTED, Source, unquoted
from worldsum.models.vocabulary import without_pandas

_WORDS = re.compile(f"{COMMENT}|{QUOTED}|{NAME.pattern}")
_CONDITION = re.compile(r"(?<!\|)\|(?!\|)")


class Focus(NamedTuple):
    theory: Theory
    unused: frozenset[str]  # the predicates that it closes only because they cannot affect the answer


def focus(theory: Theory, reopened: frozenset[str], relevant: frozenset[str] | None) -> Focus:
    theory = theory.with_closed((), reopened) if reopened else theory
    part = theory if relevant is None else theory.about(relevant)
    return Focus(part, frozenset(part.closed).difference(theory.closed))


def queried(question: object, predicates: Collection[str]) -> frozenset[str]:
    """The predicates that it asks about, which leaves out those after the bar of `P(... | ...)`."""
    return mentioned(_CONDITION.split(question)[0] if isinstance(question, str) else question, predicates)


def mentioned(question: object, predicates: Collection[str]) -> frozenset[str]:
    """The predicates that a formula, some names or a mapping's keys may hold. Too many would do no harm."""
    if isinstance(question, str | Source):
        text = question if isinstance(question, str) else question.text
        words = (unquoted(word) if word[0] == '"' else word for word in _WORDS.findall(text))
        return frozenset(word for word in (text, *words) if word in predicates)
    question = without_pandas(question)
    parts = question if isinstance(question, Iterable) else ()
    return frozenset().union(*(mentioned(part, predicates) for part in parts))
