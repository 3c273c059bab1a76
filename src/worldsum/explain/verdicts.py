"""What logic says of a query, as a part of an explanation."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

from worldsum.errors import ImpossibleEvidence, TooLarge
from worldsum.explain.likely import MOST_ATOMS, world_text
from worldsum.explain.proofs import premise_rows, proof_of
from worldsum.explain.proofs.premises import Premise
from worldsum.explain.questions import Question, within
from worldsum.explain.sections import Section
from worldsum.logic.propositions import negation
from worldsum.models.answers import World
from worldsum.runtime.budget import Budget

PROVED, REFUTED, OPEN = "proved", "refuted", "open"


class Logic(NamedTuple):
    sections: tuple[Section, ...] = ()
    verdict: str | None = None
    proof: tuple[Premise, ...] = ()
    counterexample: World | None = None


_UNDECIDED = Logic((Section("Logic", ["Looking for a proof would take more time or memory than is allowed."]),))


def by_logic(question: Question, budget: Budget) -> Logic:
    """A proof that the query holds or that it fails, or else a world in which it fails."""
    question = question.narrowed
    model, words = question.model, question.model._vocabulary
    if len(words.names) > MOST_ATOMS and "_reasoner" not in vars(model):
        return _UNDECIDED
    try:
        with within(budget, 1 / 3):
            against = partial(model._reasoner.counterexample, evidence=question.evidence, budget=budget)
            failing = against(question.event)
            can_hold = failing is None or against(negation(question.event)) is not None
    except ImpossibleEvidence:
        raise model._impossible(question.given) from None
    except TooLarge:
        return _UNDECIDED
    if failing is None:
        return _with_proof(question, PROVED, budget)
    states = dict(words.labelled(words.numbers, failing).items())
    if not can_hold:
        return _with_proof(question, REFUTED, budget)._replace(counterexample=World(states))
    start = "Besides what is given, it" if question.known or model._has_evidence() else "It"
    lines = [f"{start} fails in this possible world:", world_text(model, question.unknown_in(states), most=40)]
    return Logic((Section("Logic does not prove it", lines),), OPEN, (), World(states))


def _with_proof(question: Question, verdict: str, budget: Budget) -> Logic:
    with within(budget, 3 / 4):
        proof = proof_of(question, verdict == PROVED, budget.seconds / 3)
    title = f"It {'holds' if verdict == PROVED else 'fails'} in every possible world"
    if not proof:
        why = "No rule or finding is needed for that." if proof == () else "No minimal proof was found in time."
        return Logic((Section(title, [why]),), verdict)
    section = Section(title, ["These show it, and none can be spared."], ("kind", "premise"), list(premise_rows(proof)))
    return Logic((section,), verdict, proof)
