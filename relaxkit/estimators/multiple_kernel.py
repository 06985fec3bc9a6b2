"""Data fusion as a classifier."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_array, check_is_fitted

import relaxkit as rk
from relaxkit.control import relative_gap
from relaxkit.estimators.encoding import validated
from relaxkit.estimators.fusion import Fusion
from relaxkit.estimators.kernels import (
    NAMED,
    Function,
    Gaussian,
    Kernel,
    Linear,
    Pairwise,
    Precomputed,
    centre,
)
from relaxkit.estimators.labels import TransductiveClassifier, columns, encoded, one_against_rest, winners
from relaxkit.estimators.scaling import Scaler
from relaxkit.estimators.selection import spread
from relaxkit.estimators.solving import Session, is_positive, require
from relaxkit.linalg.arrays import Floats, Ints
from relaxkit.linalg.threads import threads_for


class MultipleKernelSVC(TransductiveClassifier):
    """An SVM on the weighted sum of kernels that gives the widest margin.

    Each kernel is centred and scaled to a mean diagonal of 1 over all rows: unlabelled ones are test
    points that count in the trace. With more than two classes, each has its own weights against the rest.

    Parameters
    ----------
    kernels : "auto", "precomputed", or a list of "linear", "gaussian", "graph" and functions k(X, Y)
        "auto" is the linear kernel and Gaussian ones of 1, 1/2 and 1/4 times the median distance. With
        "precomputed", X is `numpy.dstack` of the matrices.
    C : float, or None for a hard margin
    nonnegative : bool
        False allows any weights whose sum of kernels is positive semidefinite on the rows given to `fit`.
    scale : "auto" or bool
        Whether to standardise the features for the named kernels. "auto" does if their ranges differ widely.
    solver, tol, time_limit
        As for `Relaxation.solve`. The time limit covers the whole fit.
    unlabeled : the value in y that marks a row without a label
    n_jobs : int or None
        joblib's workers, for the classes' problems.

    Attributes
    ----------
    weights_ : (n_kernels,) for two classes, otherwise (n_classes, n_kernels)
        The weights of the scaled kernels. They sum to 1.
    objective_, bound_ : float for two classes, otherwise (n_classes,)
        The value of `rk.models.data_fusion` at these weights, and a lower bound on its optimum.
    transduction_ : (n_samples,) the class of each training row
    classes_
    """

    def __init__(
        self,
        kernels: Any = "auto",
        C: float | None = 1.0,
        *,
        nonnegative: bool = True,
        scale: bool | str = "auto",
        solver: str = "auto",
        tol: float = 1e-4,
        time_limit: float | None = None,
        unlabeled: Any = -1,
        n_jobs: int | None = None,
    ) -> None:
        self.kernels, self.C, self.nonnegative, self.scale = kernels, C, nonnegative, scale
        self.solver, self.tol, self.time_limit, self.unlabeled = solver, tol, time_limit, unlabeled
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any) -> MultipleKernelSVC:
        """Fit to X of shape (n_samples, n_features), or (n_samples, n_samples, n_kernels) if precomputed."""
        require("C", self.C, self.C is None or is_positive(self.C), "None or a positive number")
        session, X = Session(self), self._validated(X, reset=True)
        self.classes_, codes = encoded(y, X.shape[0], self.unlabeled)
        with threads_for(len(codes) ** 2):
            self._fit(X, codes, session)
        return self

    def _fit(self, X: Any, codes: Ints, session: Session) -> None:
        if self.kernels != "precomputed":
            self._scaler = Scaler(X, self.scale)
        kernels = self._kernels(X)
        matrices = np.array([kernel.matrix() for kernel in kernels])
        levels = matrices.mean(axis=(1, 2))
        origins = np.array([centre(K, np.ones(len(K), dtype=bool)) for K in matrices])
        variances = np.array(
            [spread(K.diagonal().mean() + level, level) for K, level in zip(matrices, levels, strict=True)]
        )
        matrices /= variances[:, None, None]
        signs = one_against_rest(codes)
        calls = [(Fusion(matrices, row, self.C, self.nonnegative), session) for row in signs]
        machines, bounds = zip(*session.map(Fusion.solve, calls), strict=True)

        self._terms: list[tuple[list[Function], float]] = []
        scores = []
        for machine, row, bound in zip(machines, signs, bounds, strict=True):
            coefficients, weights = np.zeros(len(codes)), machine.weights / variances
            coefficients[codes >= 0] = machine.coefficients
            # The coefficients sum to 0, so centring moves only the intercept.
            functions = [
                kernel.expansion(w * coefficients) for kernel, w in zip(kernels, weights, strict=True)
            ]
            self._terms.append((functions, machine.intercept - weights @ origins @ coefficients))
            scores.append(machine.weights @ (matrices @ coefficients) + machine.intercept)
            if self.C is None and (row * scores[-1] < 0).any():
                raise rk.ModelError(
                    "no weights were found that separate the classes: give C for a soft margin"
                )
            if (gap := relative_gap(machine.value, bound)) > 10 * self.tol:
                warnings.warn(
                    f"the weights were left at a gap of {gap:.2g}", ConvergenceWarning, stacklevel=3
                )
        one = 0 if len(signs) == 1 else slice(None)
        self.weights_ = np.array([machine.weights for machine in machines])[one]
        self.objective_, self.bound_ = (
            np.array([machine.value for machine in machines])[one],
            np.array(bounds)[one],
        )
        self.transduction_ = self.classes_[np.where(codes < 0, winners(columns(scores)), codes)]

    def decision_function(self, X: Any) -> Floats:
        """Scores of shape (n_samples,), positive for `classes_[1]`, or else (n_samples, n_classes)."""
        check_is_fitted(self)
        views = self._views(self._validated(X, reset=False))
        if len(views) != self.weights_.shape[-1]:
            raise rk.ModelError(f"X has {len(views)} kernels, but fit was given {self.weights_.shape[-1]}")
        return columns(
            [
                np.sum([function(view) for function, view in zip(functions, views, strict=True)], axis=0)
                + offset
                for functions, offset in self._terms
            ]
        )

    def _validated(self, X: Any, reset: bool) -> Any:
        if self.kernels != "precomputed":
            return validated(self, X, reset=reset)
        X = check_array(X, dtype=np.float64, allow_nd=True)
        if X.ndim != 3 or (reset and X.shape[0] != X.shape[1]):
            raise rk.ModelError(
                f"precomputed kernels are numpy.dstack of square matrices, not of shape {X.shape}"
            )
        return validated(self, X, reset=reset, allow_nd=True)

    def _views(self, X: Any) -> list[Any]:
        """What each kernel reads."""
        if self.kernels == "precomputed":
            return list(np.moveaxis(X, 2, 0))
        scaled = self._scaler(X)
        return (
            [scaled] * 4 if self.kernels == "auto" else [X if callable(k) else scaled for k in self.kernels]
        )

    def _kernels(self, X: Any) -> list[Kernel]:
        if self.kernels == "precomputed":
            return [Precomputed(view) for view in self._views(X)]
        if self.kernels == "auto":
            X = self._scaler(X)
            return [Linear(X), *(Gaussian(X, width) for width in (1, 0.5, 0.25))]
        is_list = isinstance(self.kernels, list | tuple) and len(self.kernels) > 0
        is_valid = is_list and all(callable(k) or (isinstance(k, str) and k in NAMED) for k in self.kernels)
        require(
            "kernels",
            self.kernels,
            is_valid,
            f"'auto', 'precomputed', or a list of functions and {list(NAMED)}",
        )
        pairs = zip(self.kernels, self._views(X), strict=True)
        return [Pairwise(view, k) if callable(k) else NAMED[k](view) for k, view in pairs]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = tags.input_tags.three_d_array = self.kernels == "precomputed"
        tags.input_tags.sparse = tags.input_tags.two_d_array = self.kernels != "precomputed"
        return tags
