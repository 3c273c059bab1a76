"""Independent tasks on a pool of threads."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from functools import cache
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from concurrent.futures import ThreadPoolExecutor

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

_MOST_THREADS = 256


def run_tasks(task: Callable[[Item], Outcome], items: Sequence[Item], threads: int) -> list[Outcome]:
    """`task` of each item, in order. Keep tasks short: Ctrl-C waits for the ones that have begun."""
    if threads == 1 or len(items) < 2:
        return [task(item) for item in items]
    outcomes: dict[int, Outcome] = {}
    waiting = list(reversed(range(len(items))))

    def work() -> None:
        try:
            while True:
                try:
                    index = waiting.pop()
                except IndexError:
                    return
                outcomes[index] = task(items[index])
        finally:
            waiting.clear()  # after a failure, nobody starts another task

    helpers = [_pool().submit(work) for _ in range(min(threads, len(items)) - 1)]
    try:
        work()
    finally:
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    return [outcomes[index] for index in range(len(items))]


@cache
def _pool() -> ThreadPoolExecutor:
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(_MOST_THREADS, "worldsum")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)
