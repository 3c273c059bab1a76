"""A Bayesian network as a scikit-learn classifier."""

from __future__ import annotations

from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from worldsum.errors import Error
from worldsum.learning.settings import PRIOR
from worldsum.learning.structure import learn
from worldsum.learning.structure.dataset import Dataset
from worldsum.models.frames import Coded, Rows, make_frame
from worldsum.models.intervals import even_cuts, interval_labels, intervals_of
from worldsum.models.spelling import folded
from worldsum.models.states import States, make_states
from worldsum.runtime.arrays import Floats
from worldsum.runtime.budget import whole_number
from worldsum.runtime.extras import require

_base, _validation, _multiclass = (
    require(f"sklearn.{module}", "the classifier") for module in ("base", "utils.validation", "utils.multiclass")
)
_MOST_CATEGORIES = 100
_NUMERIC = ("floating", "integer", "mixed-integer-float", "decimal")


class _Coding(NamedTuple):
    """How a feature becomes a variable."""

    place: int
    name: str
    states: States
    cuts: list[float] | None  # None if its states are categories


class BayesNetClassifier(_base.ClassifierMixin, _base.BaseEstimator):  # type: ignore[misc, name-defined]
    """Learns a network over the features and the class, which is `network_` after `fit`.

    `method` is "tan", "naive-bayes", or a search of `worldsum.learn`, which `max_parents` limits. A numeric feature
    is cut into at most `bins` ranges. An empty cell, or a category that training never saw, is summed over.
    """

    def __init__(
        self,
        method: str = "tan",
        *,
        bins: int = 5,
        prior: float = PRIOR,
        max_parents: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.method, self.bins, self.prior = method, bins, prior
        self.max_parents, self.random_state = max_parents, random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        y = _validation.validate_data(self, y=y)
        features = self._features(X, reset=True)
        _validation.check_consistent_length(features, y)
        _multiclass.check_classification_targets(y)
        weights = _validation._check_sample_weight(sample_weight, y, dtype=np.float64, ensure_non_negative=True)
        self.classes_, classes = np.unique(y, return_inverse=True)
        names = list(getattr(self, "feature_names_in_", map("x{}".format, range(features.shape[1]))))
        self.target_ = "class"
        while self.target_ in map(folded, names):
            self.target_ += "_"
        codings = (self._coding(features, place, name, weights) for place, name in enumerate(names))
        self._codings = [coding for coding in codings if len(coding.states) > 1]  # the others say nothing
        columns = self._coded(features) | {self.target_: Coded(classes, make_states(self.target_, self.classes_))}
        graph: dict[str, Any] = {"method": self.method, "max_parents": self.max_parents}
        if self.method == "naive-bayes":
            graph = {"edges": [self.target_, *((self.target_, coding.name) for coding in self._codings)]}
        elif self.method == "tan":
            graph = {"method": "tan", "target": self.target_}
        codes, states = zip(*columns.values())
        table = Dataset(list(columns), list(states), np.array(codes, np.int32), weights)
        seed = int(_validation.check_random_state(self.random_state).randint(2**31 - 1))
        self.network_ = learn(table, **graph, prior=self.prior, seed=seed)
        return self

    def predict_proba(self, X: Any) -> Floats:
        _validation.check_is_fitted(self)
        features = self._features(X, reset=False)
        frame = make_frame(self._coded(features) | {self.target_: np.full(len(features), np.nan)}, "pandas")
        return self.network_.predict(frame, [self.target_], method="exact").to_numpy(copy=True)

    def predict_log_proba(self, X: Any) -> Floats:
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def predict(self, X: Any) -> Any:
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]

    def _features(self, X: Any, reset: bool) -> Any:
        """As a pandas frame, in which each column has a type of its own."""
        if hasattr(X, "to_pandas") or (hasattr(X, "iloc") and X.ndim == 2 and X.size):
            _validation.validate_data(self, X, reset=reset, skip_check_array=True)
            return (X if hasattr(X, "iloc") else X.to_pandas()).infer_objects()
        is_mixed = isinstance(X, list) and np.asarray(X).dtype.kind == "U"  # NumPy would turn its numbers into text
        X = _validation.validate_data(self, X, reset=reset, dtype=object if is_mixed else None, ensure_all_finite=False)
        return pd.DataFrame(X).infer_objects()

    def _coding(self, features: Any, place: int, name: str, weights: Floats) -> _Coding:
        column = features.iloc[:, place]
        if pd.api.types.infer_dtype(column) in _NUMERIC:
            cuts = even_cuts(_numbers(column), weights, whole_number("bins", self.bins, least=2))
            return _Coding(place, name, make_states(name, interval_labels(cuts) if cuts else ["any"]), cuts)
        codes, texts = _categories(column[weights > 0])
        if len(found := sorted({texts[code] for code in np.unique(codes[codes >= 0])} - {""})) > _MOST_CATEGORIES:
            raise Error(
                f"the feature '{name}' has {len(found):,} categories, and the limit is {_MOST_CATEGORIES}; "
                "drop it if it is an identifier, or group the rare ones"
            )
        return _Coding(place, name, make_states(name, found or ["any"]), None)

    def _coded(self, features: Any) -> dict[str, Coded]:
        columns = {}
        for place, name, states, cuts in self._codings:
            if cuts is None:
                codes, texts = _categories(features.iloc[:, place])
                codes = np.array([*(states.numbers.get(text, -1) for text in texts), -1])[codes]
            else:
                codes = intervals_of(_numbers(features.iloc[:, place]), cuts)
            columns[name] = Coded(codes, states)
        return columns


def _numbers(column: Any) -> Floats:
    return column.to_numpy(np.float64, na_value=np.nan)


def _categories(column: Any) -> tuple[Any, list[str]]:
    """Each cell's number, or -1, and the text of each number. 1.0 is 1, as it is in a column with gaps."""
    codes, values = Rows(column.to_frame()).distinct(0, slice(None))
    return codes, [str(int(each) if isinstance(each, float) and each.is_integer() else each).strip() for each in values]
