"""Estimates and bounds for graphs that are too wide for the exact engine.

`questions` is imported on first use, so that an exact answer does not pay for it.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from worldsum.inference.approximate import questions as questions
else:

    def __getattr__(name: str) -> object:
        if name != "questions":
            raise AttributeError(name)
        return import_module(f"{__name__}.questions")
