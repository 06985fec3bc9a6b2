"""Targets in which some rows have no label."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import assert_all_finite, column_or_1d

from relaxkit.errors import ModelError
from relaxkit.linalg.arrays import Bools, Floats, Ints
from relaxkit.result import Result

_MOSTLY = 0.6
"""Labels are scarce here, so 0 in more than this share of the rows, beside -1 and +1, is likely to mean none."""


def encoded(y: Any, count: int, unlabeled: Any, ignored: Bools | bool = False) -> tuple[Any, Ints]:
    """The classes, and each row's position among them: -1 where it has no label, or its label is `ignored`."""
    if y is None:
        raise ModelError("fit requires y to be passed, but the target y is None")
    values = column_or_1d(y, warn=True)
    if len(values) != count:
        raise ModelError(f"X has {count} rows, but y has {len(values)}")
    missing = _is_marker(values, unlabeled)
    _require_one_convention(values, missing)
    missing |= ignored
    given = values[~missing]
    if _empty(given).any():
        raise ModelError(
            f"Input y contains NaN, None or empty text, but {unlabeled!r} marks unlabelled rows; "
            "if the empty entries do, pass unlabeled=None"
        )
    if given.dtype == object and missing.any() and not any(isinstance(value, str) for value in given):
        given = np.array(given.tolist())
    assert_all_finite(given, input_name="y")
    check_classification_targets(given)
    classes, positions = np.unique(given, return_inverse=True)
    if len(classes) < 2:
        raise ModelError(
            f"two classes are needed, but y has {len(classes)} class(es) once {unlabeled!r} is taken to mark "
            f"unlabelled rows; if {unlabeled!r} is a class, name another marker with the parameter unlabeled"
        )
    codes = np.full(count, -1)
    codes[~missing] = positions
    return classes, codes


def _require_one_convention(values: Any, missing: Bools) -> None:
    """`rk.models.s3vm` takes -1 and +1 with 0 for unknown; scikit-learn takes 0 and 1 with -1 for unknown."""
    if values.dtype.kind not in "if" or not np.array_equal(np.unique(values), [-1, 0, 1]):
        return
    if missing[values == -1].all() and (values == 0).mean() > _MOSTLY:
        raise ModelError(
            "y is -1, +1 and mostly 0, and -1 is taken to mark unlabelled rows. If 0 marks them, pass "
            "unlabeled=0; if 0 is a class, mark them with NaN and pass unlabeled=None"
        )


def one_against_rest(codes: Ints, count: int = 0) -> Floats:
    """A row of +1, -1 and 0 (unknown) for each class; for two classes, the second one's alone."""
    classes = np.arange(count or codes.max() + 1)
    signs: Floats = np.where(codes == classes[:, None], 1.0, -1.0) * (codes >= 0)
    return signs[1:] if len(classes) == 2 else signs


def columns(scores: list[Floats]) -> Floats:
    """Decision values as scikit-learn has them: a column for each class, or a vector for two classes."""
    return scores[0] if len(scores) == 1 else np.column_stack(scores)


def winners(scores: Floats) -> Ints:
    """The class that each row of decision values points to."""
    return np.asarray(scores > 0 if scores.ndim == 1 else scores.argmax(axis=1), dtype=np.int64)


class TransductiveClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Predictions from decision values, for a classifier whose targets mark some rows as `unlabeled`."""

    n_jobs: int | None = None
    unlabeled: Any
    classes_: Any
    results_: list[Result]

    @property
    def result_(self) -> Result:
        """The only entry of `results_`."""
        if len(self.results_) > 1:
            raise AttributeError("with more than two classes there is a result for each class, in results_")
        return self.results_[0]

    def predict(self, X: Any) -> Any:
        """The class of each row, of shape (n_samples,)."""
        best = winners(self.decision_function(X))
        return self.classes_[best]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy on the labelled rows, so that cross-validation can be given all rows."""
        values = column_or_1d(y)
        known = ~_is_marker(values, self.unlabeled)
        if not known.any():
            raise ModelError("score needs at least one labelled row")
        weights = None if sample_weight is None else np.asarray(sample_weight)[known]
        return float(np.average(self.predict(X)[known] == values[known], weights=weights))


def _is_marker(values: Any, marker: Any) -> Bools:
    """None, NaN, empty text and pandas' NA stand for each other, since pandas turns one into another."""
    empty = _empty(values)
    if _is_empty(marker):
        return empty
    found, given = np.zeros(len(values), dtype=bool), values[~empty]
    # NumPy turns the list ["a", -1] into text, marker and all.
    found[~empty] = (given == marker) | (given == str(marker) if values.dtype.kind in "OU" else False)
    return found


def _empty(values: Any) -> Bools:
    return np.asarray(
        list(map(_is_empty, values)) if values.dtype.kind in "OU" else values != values, dtype=bool
    )


def _is_empty(value: Any) -> bool:
    if isinstance(value, str):
        return not value.strip()
    # NA is neither equal nor unequal to itself: the comparison gives NA again.
    is_itself = value == value
    return value is None or not (isinstance(is_itself, bool | np.bool_) and is_itself)
