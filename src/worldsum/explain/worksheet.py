"""The sum over worlds, set out as it would be on paper."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from string import ascii_lowercase

import numpy as np

from worldsum.errors import listing
from worldsum.explain.sections import Section, shown
from worldsum.explain.working import Factor, ScoredWorld, Working, share_of
from worldsum.models.logical import KnowledgeBase, MarkovLogic
from worldsum.models.model import Model
from worldsum.models.numeric import exponential

_TERMINAL = 80  # columns


def worksheet(model: Model, working: Working) -> Iterator[Section]:
    factors, worlds, notes = working
    if isinstance(model, MarkovLogic):
        legend = [
            (f"#{place + 1}", "" if weight is None else _power(weight), name)
            for place, (name, _, weight) in enumerate(factors)
        ]
        if legend:
            yield Section("The soft rules", (), ("rule", "weight", "formula"), legend)
        before, headers = "A world weighs e to the power of its score.", ["satisfied", "score"]
        cells = [_scored(factors, world) for world in worlds]
        after = [_ratio([f"e^{_power(world.score)}" for world in worlds], worlds)]
    elif isinstance(model, KnowledgeBase) and not factors:
        before, headers, cells = "Every possible world weighs the same.", [], [[] for _ in worlds]
        after = [f"P = {sum(world.covered for world in worlds)} / {len(worlds)}"]
    else:
        before, headers = f"A world weighs {' × '.join(factor.name for factor in factors) or 1}.", ["entries", "weight"]
        weights = [exponential(world.log_weight) for world in worlds]
        cells = [[_product(world.terms), weight] for world, weight in zip(worlds, weights)]
        after = [_ratio(weights, worlds), *_cancelled(factors, worlds)]
    rows: list[list[str | float]] = [
        [*map(str, world.world.values()), *its_cells, world.share, "holds" * world.covered]
        for world, its_cells in zip(worlds, cells)
    ]
    names = list(worlds[0].world)
    sheet = Section(
        "The worlds that fit the evidence", [before, *notes], [*names, *headers, "share", "query"], rows, after
    )
    width = sum(2 + max(len(shown(cell)) for cell in column) for column in zip(sheet.headers, *rows))
    is_too_wide = width > _TERMINAL and 1 < len(names) <= len(ascii_lowercase) and max(map(len, names)) > 2
    yield _lettered(sheet, worlds) if is_too_wide else sheet


def _lettered(sheet: Section, worlds: Sequence[ScoredWorld]) -> Section:
    """With a letter for each variable, and for false and true."""
    count = len(worlds[0].world)
    key = ", ".join(f"{letter} is {name}" for letter, name in zip(ascii_lowercase, worlds[0].world))
    rows = [
        [*("FT"[state] if isinstance(state, bool) else str(state) for state in world.world.values()), *row[count:]]
        for world, row in zip(worlds, sheet.rows)
    ]
    headers = [*ascii_lowercase[:count], *sheet.headers[count:]]
    return sheet._replace(before=[*sheet.before, f"Columns: {key}."], headers=headers, rows=rows)


def _scored(factors: Sequence[Factor], world: ScoredWorld) -> list[str]:
    satisfied, addends = [], []
    for place, ((_, _, weight), term) in enumerate(zip(factors, world.terms)):
        if weight is None:
            addends.append(f"ln {shown(term)}")
        elif term:
            times = f"{term:.0f}×" * (term > 1)
            satisfied.append(f"{times}#{place + 1}")
            addends.append(times + (_power(weight) if weight > 0 or not (times or addends) else f"({_power(weight)})"))
    total = _power(world.score)
    return [" ".join(satisfied) or "none", total if addends in ([], [total]) else f"{' + '.join(addends)} = {total}"]


def _power(score: float) -> str:
    """Only differences of scores matter, so a large one keeps its decimals."""
    return shown(score, min(5 + len(f"{abs(score):.0f}"), 15))


def _product(terms: Iterable[float]) -> str:
    return " × ".join(map(shown, terms)) or "1"


def _ratio(weights: Sequence[str], worlds: Sequence[ScoredWorld], total: str = "") -> str:
    """The worlds that the query covers, over all."""

    def added(chosen: Sequence[int]) -> str:
        if len(chosen) > 8:
            return exponential(float(np.logaddexp.reduce([worlds[place].log_weight for place in chosen])))
        text = " + ".join(weights[place] for place in chosen) or "0"
        return f"({text})" if " " in text else text

    covered = [place for place, world in enumerate(worlds) if world.covered]
    share = share_of(float(np.logaddexp.reduce([worlds[place].share.log for place in covered])))
    return f"P = {added(covered)} / {total or added(range(len(worlds)))} = {shown(share)}"


def _cancelled(factors: Sequence[Factor], worlds: Sequence[ScoredWorld]) -> Iterator[str]:
    fixed = [np.ndim(factor.terms) == 0 for factor in factors]
    if any(fixed) and not all(fixed) and len(worlds) <= 8:
        rests = [[term for term, same in zip(world.terms, fixed) if not same] for world in worlds]
        total = np.logaddexp.reduce([math.fsum(map(math.log, rest)) for rest in rests])
        names = [factor.name for factor, same in zip(factors, fixed) if same]
        yield f"What is the same in every world cancels: {listing(names)}."
        yield _ratio(list(map(_product, rests)), worlds, exponential(total))
