"""The modules of higher layers that give models and answers some of their methods, each imported on first use."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any


class _Module:
    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, function: str) -> _Method:
        return _Method(self._name, function)


class _Method:
    """Stands in its class for a function whose first parameter takes the instance, until that is first used."""

    def __init__(self, module: str, function: str) -> None:
        self._module, self._function = module, function

    def __set_name__(self, owner: type, name: str) -> None:
        self._owner, self._name = owner, name

    def __get__(self, instance: object, owner: type) -> Any:
        function = getattr(import_module(f"worldsum.{self._module}"), self._function)
        setattr(self._owner, self._name, function)
        return function.__get__(instance, owner)


__all__ = [
    "bridges", "causes", "conversions", "drawing", "explanations", "fitting", "folders", "imputing",
    "information", "notebook", "predicting", "proofs", "sensitivities", "structure",
]  # fmt: skip

if TYPE_CHECKING:
    from worldsum.explain import causes, conversions, explanations, information, proofs, sensitivities, structure
    from worldsum.formats import bridges, folders, predicting
    from worldsum.learning import fitting, imputing
    from worldsum.pictures import drawing, notebook
else:
    causes, conversions = _Module("explain.causes"), _Module("explain.conversions")
    explanations, information = _Module("explain.explanations"), _Module("explain.information")
    proofs, sensitivities = _Module("explain.proofs"), _Module("explain.sensitivities")
    structure = _Module("explain.structure")
    bridges, predicting = _Module("formats.bridges"), _Module("formats.predicting")
    folders = _Module("formats.folders")
    fitting, imputing = _Module("learning.fitting"), _Module("learning.imputing")
    drawing, notebook = _Module("pictures.drawing"), _Module("pictures.notebook")
