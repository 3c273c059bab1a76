"""The rules and predicates that a question needs."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping, Sized

import numpy as np

from worldsum.factors.graph import Scopes
from worldsum.factors.groups import components
from worldsum.grounding.facts import UNKNOWN
from worldsum.grounding.theory import HARD, Theory
from worldsum.logic.syntax import COMMENT, NAME, QUOTED, Source, printed_atom, unquoted
from worldsum.models.vocabulary import without_pandas
from worldsum.runtime.arrays import starts_of

_WORDS = re.compile(f"{COMMENT}|{QUOTED}|{NAME.pattern}")
_CONDITION = re.compile(rf"({COMMENT}|{QUOTED}|\|\|)|\|[\s\S]*")


class Topics:
    """A topic is the predicates that chains of rules link, without going through one that the facts decide.

    A question can do without the soft rules of other topics, and may close the predicates that are then left over.
    Hard rules and facts all stay, since they may make the evidence impossible.
    """

    def __init__(self, theory: Theory) -> None:
        self._theory = theory
        partly_closed = {table.predicate for table in theory.facts.tables if table.truth == UNKNOWN}
        varying = partly_closed.union(theory.predicates.keys() - theory.closed)
        self._rules = [rule for rule in theory.rules if rule.weight != 0]
        links = [varying.intersection(rule.predicates) for rule in self._rules]
        self._topics = _linked(varying, links)
        # For each soft rule, its topic; None for one that the facts decide.
        self._soft = {
            id(rule): self._topics[min(link)] if link else None
            for rule, link in zip(self._rules, links)
            if rule.weight not in (HARD, None)
        }
        needed = [link for rule, link in zip(self._rules, links) if id(rule) not in self._soft]
        self._closable = varying.difference(partly_closed, theory.exclusive, *needed)
        self._optional = {*self._soft.values(), *map(self._topics.__getitem__, self._closable)} - {None}

    def of(self, predicates: Iterable[str]) -> frozenset[int] | None:
        """The topics of a question about these predicates; None if it needs the whole theory."""
        topics = frozenset(self._topics[name] for name in predicates if name in self._topics) & self._optional
        return None if len(topics) == len(self._optional) else topics

    def theory(self, topics: frozenset[int]) -> Theory:
        rules = tuple(rule for rule in self._rules if id(rule) not in self._soft or self._soft[id(rule)] in topics)
        unused = [name for name in self._closable if self._topics[name] not in topics]
        return self._theory._replace(rules=rules).with_closed(unused, ())


def _linked(names: Collection[str], links: list[set[str]]) -> dict[str, int]:
    """A number for each name, which those that the links join share."""
    places = {name: place for place, name in enumerate(names)}
    members = np.array([places[name] for link in links for name in link], np.int64)
    scopes = Scopes(np.ones(len(places), np.int64), starts_of(list(map(len, links))), members)
    return dict(zip(places, components(scopes).tolist()))


def queried(question: object, predicates: Mapping[str, Sized]) -> frozenset[str]:
    """The predicates that it asks about, which leaves out those after the bar of `P(... | ...)`."""
    return mentioned(_CONDITION.sub(r"\1", question) if isinstance(question, str) else question, predicates)


def mentioned(question: object, predicates: Mapping[str, Sized]) -> frozenset[str]:
    """The predicates that a formula, some names or a mapping's keys may hold. Too many would do no harm."""
    if isinstance(question, str | Source):
        text = question if isinstance(question, str) else question.text
        words = (unquoted(word) if word[0] == '"' else word for word in _WORDS.findall(text))
        name, _ = printed_atom(text, predicates) or (text, ())
        return frozenset(word for word in (name, *words) if word in predicates)
    question = without_pandas(question)
    parts = question if isinstance(question, Iterable) else ()
    return frozenset().union(*(mentioned(part, predicates) for part in parts))
