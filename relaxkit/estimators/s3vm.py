"""The semi-supervised support vector machine as a classifier."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.validation import check_array, check_is_fitted

from relaxkit.errors import ModelError
from relaxkit.estimators.encoding import has_mixed_kinds, validated
from relaxkit.estimators.evidence import MOST_HELD_OUT, SIGNAL, Blocks, likely_cost, some_labelled
from relaxkit.estimators.forms import Form, MatrixForm, Problem, form_of
from relaxkit.estimators.kernels import NAMED, Gaussian, Kernel, Pairwise, Precomputed
from relaxkit.estimators.labels import TransductiveClassifier, columns, encoded, one_against_rest, winners
from relaxkit.estimators.novelty import Vicinity
from relaxkit.estimators.scaling import Scaler
from relaxkit.estimators.selection import (
    Choice,
    graph_kernel,
    learned_kernel,
    linear_kernel,
)
from relaxkit.estimators.solving import Session, is_positive, require, require_choice
from relaxkit.estimators.transduction import Transduction
from relaxkit.estimators.validation import Accuracy, held_out_scores, likely_slope, probabilities
from relaxkit.linalg.arrays import Bools, Floats, Ints
from relaxkit.linalg.threads import ONE_THREAD
from relaxkit.models.s3vm_relaxations import RELAXATIONS

_NEGLIGIBLE = 1e-6
"""The models need a positive cost for each row, so this share of the largest weight stands for 0."""


class S3VMClassifier(TransductiveClassifier):
    """Labels the unlabelled rows by a relaxation of the semi-supervised SVM, and classifies new ones.

    Parameters
    ----------
    kernel : "auto", "linear", "gaussian", "graph", "precomputed", or a function of two sets of points
        "auto" learns a mixture of linear, Gaussian, graph and step kernels from the labelled rows. The
        Gaussian kernel's width is the median distance.
    C : "auto" or float
        The cost of a labelled row's margin error. "auto" matches it to the noise in the labels.
    loss : "squared_hinge" or "hinge"
    relaxation : "margin", "label-matrix", "bai-full" or "bai-blocks"
    balance : "auto", "mean", None or a number
        The unlabelled rows' mean decision value is what a regression on the labelled rows predicts ("auto"),
        the mean of the known labels ("mean"), or free (None). A number bounds the difference between the
        counts of the two classes among the unlabelled rows.
    fit_intercept : bool
    unlabeled_weight : "auto" or float
        An unlabelled row's cost over a labelled one's. With "auto" they weigh half as much in total,
        and less with fewer than 100 labels.
    class_weight : None, "balanced" or a dict
        Factors on the labelled rows' costs.
    rounding : "scores" or "objective"
        Take the signs of the relaxed decision values, or the cheapest labelling that a search finds.
    scale : "auto" or bool
        Whether to standardise the features. "auto" does if their ranges differ widely, or some are categories
        or dates. Unless it is False, a wild value in dense features is clipped.
    cuts, solver, tol, time_limit
        As for `Model.relax` and `Relaxation.solve`. The time limit covers the whole fit.
    random_state : int, RandomState or None
    unlabeled : the value in y that marks a row without a label
    n_jobs : int or None
        joblib's workers, for the candidate kernels and for the classes' problems.

    Attributes
    ----------
    transduction_ : (n_samples,) the class of each training row
    transduction_scores_ : (n_samples,) for two classes, otherwise (n_samples, n_classes)
    result_ : Result, for two classes
        A proven bound on the S3VM's optimum, with the objective and gap of `transduction_`.
    results_ : list of Result, one for each class against the rest, or `[result_]`
    accuracy_ : Accuracy
        Its `estimate` from held-out `labels`, and a 95% interval from `low` to `high`.
    classes_, kernel_, C_
    kernel_weights_ : dict of the share of each kernel in the mixture, for kernel="auto"
    """

    def __init__(
        self,
        kernel: Any = "auto",
        C: Any = "auto",
        *,
        loss: Any = "squared_hinge",
        relaxation: str = "margin",
        balance: Any = "auto",
        fit_intercept: bool = True,
        unlabeled_weight: Any = "auto",
        class_weight: Any = None,
        rounding: str = "scores",
        scale: bool | str = "auto",
        cuts: Any = (),
        solver: str = "auto",
        tol: float = 1e-4,
        time_limit: float | None = None,
        random_state: Any = 0,
        unlabeled: Any = -1,
        n_jobs: int | None = None,
    ) -> None:
        self.kernel, self.C, self.loss, self.relaxation = kernel, C, loss, relaxation
        self.balance, self.fit_intercept, self.rounding, self.scale = balance, fit_intercept, rounding, scale
        self.unlabeled_weight, self.class_weight = unlabeled_weight, class_weight
        self.cuts, self.solver, self.tol, self.time_limit = cuts, solver, tol, time_limit
        self.random_state, self.unlabeled, self.n_jobs = random_state, unlabeled, n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> S3VMClassifier:
        """Fit to X of shape (n_samples, n_features), or (n_samples, n_samples) if precomputed, and y.

        X may be a data frame with categories, dates and gaps. `sample_weight`, of shape (n_samples,), holds factors
        on the rows' costs. A row of weight 0 counts as unlabelled, and costs next to nothing.
        """
        self._check_parameters()
        session, X = Session(self), validated(self, X)
        weights = _checked_weights(sample_weight, X.shape[0])
        self.classes_, codes = encoded(y, X.shape[0], self.unlabeled, ignored=weights == 0)
        self._check_balance(codes)
        is_named = self.kernel != "precomputed" and not callable(self.kernel)
        scale = True if has_mixed_kinds(self) and str(self.scale) == "auto" else self.scale
        self._scaler = Scaler(X, scale, self.fit_intercept or self.kernel != "linear") if is_named else None
        # Most steps work on small matrices, however many the rows. The large ones ask for threads themselves.
        with ONE_THREAD:
            X = self._scaled(X)
            choice = self._kernel(X, one_against_rest(codes), session)
            form, problems, variance = self._problems(choice.kernel, codes, weights)
            self._validate(choice.blocks, form, codes, 1 / (2 * problems[0].C * variance))
            self._vicinity = Vicinity.of(X[some_labelled(one_against_rest(codes), MOST_HELD_OUT)])
            transduction = Transduction(form, session, self.relaxation, self.cuts, self.rounding)
            codes, self._decisions, self.results_ = transduction.run(problems, codes)
        self.transduction_ = self.classes_[codes]
        self.transduction_scores_ = columns([decision.scores for decision in self._decisions])
        return self

    def decision_function(self, X: Any) -> Floats:
        """Scores of shape (n_samples,), positive for `classes_[1]`, or else (n_samples, n_classes)."""
        X = self.encode(X)
        return columns([decision.of(X) + decision.offset for decision in self._decisions])

    def predict_proba(self, X: Any) -> Floats:
        """The probability of each class, of shape (n_samples, n_classes), calibrated on held-out labels."""
        return self.probabilities_of(self.decision_function(X))

    def probabilities_of(self, scores: Floats) -> Floats:
        """As `predict_proba`, from the values of `decision_function` or from `transduction_scores_`."""
        self._require_validation()
        return probabilities(scores, self._slope)

    def is_far(self, X: Any) -> Bools:
        """Which rows are far from every labelled one. Their class may be one that has no label."""
        self._require_validation()
        return self._vicinity.excludes(self.encode(X))

    def encode(self, X: Any) -> Any:
        """The scaled numbers that the kernel reads, with a row for each row of X."""
        check_is_fitted(self)
        return self._scaled(validated(self, X, reset=False))

    def _require_validation(self) -> None:
        check_is_fitted(self)
        if not hasattr(self, "accuracy_"):
            raise ModelError("this classifier was fitted by a release that held no labels out: fit it again")

    def _validate(self, blocks: Blocks | None, form: Form, codes: Ints, noises: Floats) -> None:
        if blocks is None:
            rows = some_labelled(one_against_rest(codes), MOST_HELD_OUT)
            block, variance = form.sample(rows)
            assert block is not None
            blocks = Blocks(rows, [block / variance], [SIGNAL])
        known = codes[blocks.rows]
        scores = held_out_scores(blocks, known, len(self.classes_), noises[blocks.rows])
        self.accuracy_, self._slope = Accuracy.of(winners(scores), known), likely_slope(scores, known)

    def _scaled(self, X: Any) -> Any:
        return X if self._scaler is None else self._scaler(X)

    def _check_parameters(self) -> None:
        if not callable(self.kernel):
            require_choice("kernel", self.kernel, ("auto", *NAMED, "precomputed"))
        for name in ("C", "unlabeled_weight"):
            value = getattr(self, name)
            require(name, value, is_positive(value) or str(value) == "auto", "'auto' or a positive number")
        is_named = str(self.balance) in ("auto", "mean", "None", "0", "0.0")
        require(
            "balance",
            self.balance,
            is_named or is_positive(self.balance),
            "'auto', 'mean', None or at least 0",
        )
        require_choice("loss", self.loss, ("squared_hinge", "hinge"))
        require_choice("relaxation", self.relaxation, RELAXATIONS)
        require_choice("rounding", self.rounding, ("scores", "objective"))
        if self.relaxation.startswith("bai"):
            message = f"the value of {self.relaxation} is always 0, and its labels depend on the solver"
            warnings.warn(message, stacklevel=3)

    def _check_balance(self, codes: Ints) -> None:
        if self.balance is None or isinstance(self.balance, str):
            return
        require(
            "balance",
            self.balance,
            len(self.classes_) == 2,
            "'auto', 'mean' or None for more than two classes",
        )
        is_odd = (codes < 0).sum() % 2
        require(
            "balance", self.balance, self.balance >= is_odd, "at least 1 for an odd number of unlabelled rows"
        )

    def _kernel(self, X: Any, signs: Floats, session: Session) -> Choice:
        self.kernel_ = "mixture" if self.kernel == "auto" else self.kernel
        if self.kernel == "auto":
            choice = learned_kernel(X, signs, session, bool(self._scaler and self._scaler.is_standardising))
            self.kernel_weights_ = choice.shares
            return choice
        if self.kernel == "graph":
            return graph_kernel(X, signs, session.seed)
        if self.kernel == "linear":
            return linear_kernel(X, signs, session.seed)
        if callable(self.kernel):
            return Choice(Pairwise(X, self.kernel))
        return Choice(Precomputed(X) if self.kernel == "precomputed" else Gaussian(X))

    def _problems(self, kernel: Kernel, codes: Ints, weights: Floats) -> tuple[Form, list[Problem], float]:
        """The form, a problem for each class against the rest, and the kernel's variance."""
        signs, free = one_against_rest(codes), codes < 0
        # Centred on the unlabelled rows, a kernel leaves their mean decision value to the intercept.
        fixes_mean = self.fit_intercept and isinstance(self.balance, str) and free.any()
        centred_on = free if fixes_mean else np.ones_like(free) if self.fit_intercept else None
        form = (form_of if self.relaxation == "margin" else MatrixForm)(kernel, centred_on)
        rows = some_labelled(signs)
        block, variance = form.sample(rows)
        self.C_ = likely_cost(block, variance, signs[:, rows]) if self.C == "auto" else float(self.C)
        C = self.C_ * np.where(weights > 0, weights, _NEGLIGIBLE * weights.max())
        C[~free] *= compute_sample_weight(self.class_weight, self.classes_[codes[~free]])
        # The fewer the labels, the less sure the balance that unlabelled rows would press for.
        given = (~free).sum()
        automatic = min(1.0, min(0.5, given / 200) * given / max(free.sum(), 1))
        C[free] *= automatic if self.unlabeled_weight == "auto" else self.unlabeled_weight
        prior = max(variance, 1 / (2 * self.C_))
        if not fixes_mean:
            form.constant, intercepts = prior * bool(self.fit_intercept), np.zeros(len(signs))
        elif self.balance == "mean" or block is None:
            intercepts = signs[:, ~free].mean(axis=1)
        else:
            intercepts = prior * np.linalg.solve(
                block + prior + np.diag(1 / (2 * C[rows])), signs[:, rows].T
            ).sum(axis=0)
        balance = None if fixes_mean or self.balance == "auto" else self.balance
        loss: Any = "hinge" if self.relaxation.startswith("bai") else self.loss
        return (
            form,
            [Problem(row, C, loss, float(b), balance) for row, b in zip(signs, intercepts, strict=True)],
            variance,
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse, tags.input_tags.pairwise = True, self.kernel == "precomputed"
        tags.input_tags.allow_nan = self.kernel != "precomputed"
        return tags


def _checked_weights(sample_weight: Any, count: int) -> Floats:
    if sample_weight is None:
        return np.ones(count)
    weights: Floats = check_array(
        sample_weight, dtype=np.float64, ensure_2d=False, input_name="sample_weight"
    )
    if weights.shape != (count,):
        raise ModelError(f"sample_weight must have the shape ({count},), not {weights.shape}")
    if weights.min() < 0 or not weights.any():
        raise ModelError("sample_weight must have no negative weight, and not be all zero")
    return weights
