"""Run one side in a process of its own, where a crash, a hang or a huge table harms nothing else."""

import gc
import importlib
import multiprocessing
import resource
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any

MEMORY_CAP = 8 * 10**9

# There are hundreds of children: forking from a server saves each a second of imports.
_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(["numba", "pandas", "pyagrum"])


class Failure(str):
    """Why a side has no figure."""


def cap_memory() -> None:
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP, MEMORY_CAP))


def isolated(module: str, function: str, *arguments: Any, timeout: float, capped: bool = True) -> Any:
    """The result of a function in `benchmarks.sides`, or a `Failure`."""
    receiver, sender = _context.Pipe(duplex=False)
    child = _context.Process(target=_serve, args=(sender, module, function, arguments, capped))
    child.start()
    sender.close()
    try:
        return receiver.recv() if receiver.poll(timeout) else Failure(f"over {timeout:.0f} s")
    except EOFError:
        return Failure("crashed")
    finally:
        child.kill()
        child.join()


def least_of_three(measure: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """Or the first `Failure` among them."""
    results = [measure(*arguments, **options) for _ in range(3)]
    return next((result for result in results if isinstance(result, Failure)), None) or min(results)


def _serve(sender: Connection, module: str, function: str, arguments: tuple[Any, ...], capped: bool) -> None:
    if capped:
        cap_memory()
    gc.freeze()  # no side should pay for scanning the preloaded libraries
    try:
        sender.send(getattr(importlib.import_module(f"benchmarks.sides.{module}"), function)(*arguments))
    except Exception as error:
        reason = " ".join(f"{type(error).__name__}: {error}".split())[:80]
        sender.send(Failure("out of memory" if "bad_alloc" in reason else reason))
