"""Chooses what to maximise: the likelihood where the exact engine can afford it, and else the pseudo-likelihood."""

from __future__ import annotations

import math

from worldsum.errors import Error, TooLarge
from worldsum.inference.exact.plans import OPERATION_SECONDS
from worldsum.learning.weights.ascent import Ascent, Space, ascend
from worldsum.learning.weights.exact import PASSES, ExactLikelihood
from worldsum.learning.weights.examples import Example
from worldsum.learning.weights.links import with_sound_links
from worldsum.learning.weights.pseudo import PseudoLikelihood, pseudo_likelihood
from worldsum.learning.weights.unknowns import ascend_with_unknowns
from worldsum.runtime.arrays import Floats
from worldsum.runtime.budget import Budget, format_seconds

METHODS = ("auto", "exact", "pseudo")
_FACTOR_WORK = 1000  # operations for each factor in an exact pass, roughly


def maximise(
    examples: list[Example], start: Floats, space: Space, method: str, checks_links: bool, budget: Budget
) -> tuple[str, Ascent]:
    """The name of what was maximised, and the result."""
    if all(example.has_independent_sites() for example in examples):  # then the two likelihoods are the same
        return "likelihood", ascend([_pseudo_likelihood(examples, len(start))], start, space)
    if method != "pseudo":
        try:
            return "likelihood", ascend(_likelihoods(examples, len(start), budget, method == "exact"), start, space)
        except TooLarge:
            if method == "exact":
                raise
    if any(example.has_gaps() for example in examples):
        name = "pseudo-likelihood with sampled unknowns"
        term, found = ascend_with_unknowns(examples, start, space, budget)
    else:
        name, term = "pseudo-likelihood", _pseudo_likelihood(examples, len(start))
        found = ascend([term], start, space)
    if space.free.any() and not len(term.lengths):
        raise Error(
            "pseudo-likelihood can learn nothing here, since the hard rules or zeros allow no small change to the "
            "data; make some of them soft, or use method='exact'"
        )
    return name, with_sound_links(found, term, examples, space, budget) if checks_links else found


def _pseudo_likelihood(examples: list[Example], width: int) -> PseudoLikelihood:
    return PseudoLikelihood.joined([pseudo_likelihood(example, example.states, width) for example in examples])


def _likelihoods(examples: list[Example], width: int, budget: Budget, insist: bool) -> list[ExactLikelihood]:
    """Raises TooLarge as soon as it is clear that the fit would take more than the time allowed."""

    def check(work: float) -> None:
        if (seconds := PASSES * work * OPERATION_SECONDS) > budget.seconds:
            raise TooLarge(
                f"fitting by the exact likelihood would take at least {format_seconds(seconds)}, and "
                f"{format_seconds(budget.seconds)} is allowed; raise `seconds`, or use method='pseudo'"
            )

    if not insist:
        scopes = [features.scopes for example in examples for features in example.features]
        links = sum(len(some) for some in scopes if some.shape[1] > 1)
        check(_FACTOR_WORK * (links + sum(len(example.sizes) for example in examples)))
    # A shorter time also shortens the search for a plan that may not exist.
    terms, own = list[ExactLikelihood](), budget._replace(seconds=budget.seconds / (1 if insist else 10))
    for example in examples:
        terms.append(ExactLikelihood(example, width, own))
        check(math.fsum(term.work for term in terms))
    return terms
