"""Facts for a logical model: one ground atom a line, with `!` before a false one."""

from __future__ import annotations

from worldsum.errors import Error, ImpossibleEvidence
from worldsum.grounding.theory import GroundAtom
from worldsum.grounding.typed import check_types
from worldsum.logic.statements import parse_statements
from worldsum.logic.syntax import Source, atom_text, spelled
from worldsum.models.logical import Facts, LogicalModel, as_fact
from worldsum.models.model import Model


def read(source: Source, model: Model) -> Facts:
    predicates = _logical(model).predicates
    domains, statements = parse_statements(source)
    if domains:
        raise source.fault(
            "a domain belongs in the rule file; constants here join their types by being used", domains[0].name.offset
        )
    facts: dict[GroundAtom, bool] = {}
    for statement in statements:
        fact = as_fact(check_types(statement.formula, source, predicates, in_rule=False).body)
        if fact is None or statement.weight is not None or statement.starred:
            raise source.fault("expected one ground atom, such as Smokes(Anna) or !Smokes(Bob)", statement.offset)
        if facts.setdefault(*fact) != fact[1]:
            raise source.locate(
                ImpossibleEvidence(f"{atom_text(*fact[0])} is given as both true and false"), statement.offset
            )
    return Facts(facts.items())


def write(model: Model) -> str:
    logical = _logical(model)
    if logical._other_evidence:
        raise Error(
            "a .db file holds only true and false atoms, and this model's evidence has a formula or a likelihood"
        )
    facts = dict.fromkeys(logical._theory.facts)
    return "".join(
        f"{'' if truth else '!'}{atom_text(spelled(predicate), constants)}\n" for (predicate, constants), truth in facts
    )


def _logical(model: Model) -> LogicalModel:
    if not isinstance(model, LogicalModel):
        raise Error(
            f"a .db file holds facts for Markov logic or a knowledge base, and this is a {model.kind}; use .evid"
        )
    return model
