"""Markov logic rule files."""

from __future__ import annotations

from worldsum.errors import Error
from worldsum.grounding.theory import HARD
from worldsum.logic.syntax import Source, spelled
from worldsum.models.logical import KnowledgeBase, LogicalModel, MarkovLogic
from worldsum.models.model import Model


def read(source: Source) -> MarkovLogic:
    return MarkovLogic(source)


def write(model: Model) -> str:
    if not isinstance(model, LogicalModel):
        raise Error(f"a rule file holds only Markov logic and knowledge bases, and this is a {model.kind}")
    domains = [
        f"{spelled(type_)} = {{{', '.join(map(spelled, constants))}}}" for type_, constants in model.domains.items()
    ]
    declarations = [
        "*" * (name in model.closed) + spelled(name) + (f"({', '.join(map(spelled, types))})" if types else "")
        for name, types in model.predicates.items()
        # In a knowledge base, a bare proposition would be a fact.
        if types or name in model.closed or not isinstance(model, KnowledgeBase)
    ]
    rules = [
        rule.text if rule.weight is None else f"{rule.text}." if rule.weight == HARD else f"{rule.weight!r} {rule.text}"
        for rule in model._theory.rules
    ]
    return "\n\n".join("\n".join(lines) for lines in (domains, declarations, rules) if lines) + "\n"
