"""Independence, read from the graph."""

from __future__ import annotations

from collections import deque
from collections.abc import Collection, Sequence


def open_path(
    parents: Sequence[Sequence[int]],
    groups: Sequence[Sequence[int]],
    sources: Collection[int],
    targets: Collection[int],
    observed: Collection[int],
) -> list[int] | None:
    """A shortest path along which a source can tell of a target, or None if they are d-separated.

    Variables that a potential or a piece of evidence ties together, a *group*, act as the parents of
    an observed node. That makes separation in a Markov network a case of d-separation.
    """
    count = len(parents)
    parents = [*parents, *groups]
    children: list[list[int]] = [[] for _ in parents]
    for child, its_parents in enumerate(parents):
        for parent in its_parents:
            children[parent].append(child)
    blocked = {*observed, *range(count, len(parents))}
    open_colliders, pending = set(blocked), list(blocked)
    while pending:
        fresh = set(parents[pending.pop()]) - open_colliders
        open_colliders |= fresh
        pending += fresh

    # A visit is a node, and whether the path entered it along an arrow.
    queue = deque((source, False) for source in sources if source not in blocked)
    came_from: dict[tuple[int, bool], tuple[int, bool] | None] = dict.fromkeys(queue)
    while queue:
        visit = node, along_arrow = queue.popleft()
        if node in targets and node not in blocked:
            path = [visit]
            while previous := came_from[path[-1]]:
                path.append(previous)
            return [node for node, _ in reversed(path) if node < count]
        moves = [] if node in blocked else [(child, True) for child in children[node]]
        if node in open_colliders if along_arrow else node not in blocked:
            moves += [(parent, False) for parent in parents[node]]
        for move in moves:
            if move not in came_from:
                came_from[move] = visit
                queue.append(move)
    return None
