"""What a model's graph says: Markov blankets, and why variables are independent or not."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any, Unpack

from worldsum.errors import Error, ImpossibleEvidence
from worldsum.explain.paths import reasons_for
from worldsum.logic.parser import parse_formula
from worldsum.logic.syntax import Atom, Source, conjuncts
from worldsum.logic.writing import formula_text
from worldsum.models.model import Model, Options
from worldsum.models.verdicts import Independence
from worldsum.models.vocabulary import Names, name_list, without_pandas
from worldsum.runtime.budget import budget_from


def blanket(model: Model, variables: Names) -> tuple[str, ...]:
    """The Markov blanket of a variable, or of several: once it is observed, nothing else tells of them.

    That is the parents, the children and their other parents, or whatever shares a potential or a ground rule.
    """
    words, arrows = model._vocabulary, model._arrows.tying(model._evidence.groups())
    return tuple(map(words.names.__getitem__, arrows.blanket(words.numbers_of(variables))))


def independent(
    model: Model, a: Names, b: Names, given: Names | Mapping[str, Any] | None = (), **options: Unpack[Options]
) -> Independence:
    """Whether the graph makes `a` and `b` independent once the variables in `given` are observed, and why."""
    budget, words, arrows = budget_from(options), model._vocabulary, model._arrows
    sources, targets = words.numbers_of(a), words.numbers_of(b)
    if not sources or not targets:
        raise Error("independence needs at least one variable on each side")
    if given is None or isinstance(given := without_pandas(given), Mapping):
        seen, evidence = set[int](), words.evidence(given)
    else:
        given = [] if isinstance(given, str) and not given else name_list(given, "observed variables")
        seen, evidence = words.observed(given)
    if model._interventions:  # what `do` has set cannot vary, so no path goes through it
        seen |= model._interventions.difference(sources, targets)
    if not (evidence := model._evidence.merged(evidence)).is_empty():
        try:
            model._reasoner.counterexample(True, evidence, budget)
        except ImpossibleEvidence:
            stated = list(_stated(model, given)) if isinstance(given, list) else given
            raise model._impossible(stated) from None
        arrows, seen = arrows.tying(evidence.groups()), seen.union(evidence.states)
    holds = not arrows.joins(sources, targets, seen)
    return Independence(holds, partial(reasons_for, words.names, arrows, sources, targets, seen))


def _stated(model: Model, given: list[str]) -> Iterator[str]:
    """The parts that say more than that a variable is observed."""
    for text in given:
        for part in () if text in model.variables else conjuncts(parse_formula(Source(text, "observed"))):
            if not isinstance(part, Atom) or part.values is not None:
                yield formula_text(part)
