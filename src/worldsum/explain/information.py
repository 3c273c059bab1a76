"""Which observation would tell most about a target."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import compress
from typing import Any, Unpack

import numpy as np

from worldsum.errors import Error
from worldsum.explain.questions import Question, with_share_of_time
from worldsum.explain.rankings import Ranking
from worldsum.explain.sections import Section, shown
from worldsum.grounding.limits import limited_by
from worldsum.inference.outcomes import joined_methods
from worldsum.logic.propositions import Test
from worldsum.models.answers import Marginals
from worldsum.models.atom_sets import AtomSet
from worldsum.models.logical import LogicalModel
from worldsum.models.model import Model, Options
from worldsum.models.numeric import Probability, error_or_nan
from worldsum.models.vocabulary import Given, Names, name_list
from worldsum.runtime.arrays import Floats, starts_of

_ROUNDING = 1e-14  # bits: less than this is the noise of floats


def what_next(
    model: Model, target: str, given: Given = None, *, among: Names | None = None, **options: Unpack[Options]
) -> Ranking:
    """The unobserved variables, ranked by the bits of information that observing each would give about the target.

    The target is a variable or a formula. `among` names the variables, atoms or predicates that can be observed.
    """
    is_variable = isinstance(target, str) and target in model.variables
    question = Question(model, {target: model.variables[target][0]} if is_variable else target, given)
    model, given = question.asked, question.given
    if isinstance(model, LogicalModel) and model._presumed:
        model = question.model._rebuilt(_presumed=frozenset())  # asking about a predicate must not open it
    cases: list[Any] = [question.query, f"not ({question.query})"]
    if is_variable:
        cases = [{target: state} for state in model.variables[target]]
    elif not isinstance(question.query, str):
        raise Error(f"the target must be a variable or a formula, not {target!r}")
    settings = with_share_of_time(options, 1 / (len(cases) + 1))
    with limited_by(options):
        shares: Sequence[Probability] = (
            list(model.marginals(target, given, **settings)[target].values())
            if is_variable
            else [model.prob(case, given, **settings) for case in cases]
        )
        candidates = _unknown(model) if among is None else name_list(among, "variables")
        possible = [(case, share) for case, share in zip(cases, shares) if share > 0]
        answers = [model.marginals(candidates, [*given, case], **settings) for case, _ in possible]

    names, labels = list(answers[0]), model._vocabulary.labels
    sizes = [2] * len(names) if isinstance(model, LogicalModel) else [len(labels[name]) for name in names]
    methods = [answer.method for answer in (*answers, *shares) if not answer.exact]
    bits, errors = _information([share for _, share in possible], answers, sizes)
    errors = np.minimum(errors, np.log2(np.minimum(sizes, len(cases))))  # nothing can tell more than that

    words = question.model._vocabulary
    known = question.known | ({target} if is_variable else set())
    known |= {words.names[question.event.variable]} if isinstance(question.event, Test) else set()
    kept = np.array([name not in known for name in names], bool)
    doubt = -sum(share * math.log2(share) for _, share in possible)
    heading = Section(
        f"What would tell most about {target}",
        [f"Learning it outright would give {'about ' * bool(methods)}{shown(doubt, 3 if methods else 6)} bits."],
        ("variable", "bits"),
    )
    return Ranking(
        heading,
        list(compress(names, kept)),
        {"bits": bits[kept]},
        bits[kept],
        errors[kept] if methods else None,
        joined_methods(methods),
    )


def _information(
    shares: Sequence[Probability], answers: Sequence[Marginals], sizes: list[int]
) -> tuple[Floats, Floats]:
    """The bits of each candidate and their errors, from each case of the target: its share and its marginals."""
    firsts, chances = starts_of(sizes)[:-1], np.array(shares)
    conditional = np.array([answer.array for answer in answers])  # (the target's cases, the states of all candidates)
    mixed = chances @ conditional
    with np.errstate(divide="ignore", invalid="ignore"):
        logs = np.where((conditional > 0) & (mixed > 0), np.log2(conditional) - np.log2(mixed), 0.0)
    divergences = np.add.reduceat(conditional * logs, firsts, axis=1)
    bits = chances @ divergences
    bits[bits < _ROUNDING] = 0.0
    # To first order in each error, and to second where the first vanishes, near independence.
    spreads = np.array([answer.errors for answer in answers])
    cells = spreads * np.abs(logs) + spreads**2 / np.maximum(mixed, spreads + 1e-300) / math.log(2)
    of_target = np.array(list(map(error_or_nan, shares)))
    return bits, chances @ np.add.reduceat(cells, firsts, axis=1) + of_target @ np.abs(divergences - bits)


def _unknown(model: Model) -> list[str] | None:
    """Targets that stay the same whatever is given."""
    if not isinstance(model, LogicalModel):
        return None
    numbering = model._vocabulary.numbering
    marked = AtomSet(numbering, [(name, numbering.listed[name].unknown) for name in model.closed])
    return [*(name for name in model.predicates if name not in model.closed), *marked]
