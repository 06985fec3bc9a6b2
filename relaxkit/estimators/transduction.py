"""From the S3VM's relaxation to labels, a decision function, and the bound and cost of those labels."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

import relaxkit as rk
from relaxkit.estimators.forms import Decision, FeatureForm, Form, MatrixForm, Problem
from relaxkit.estimators.labels import columns, one_against_rest, winners
from relaxkit.estimators.solving import Session
from relaxkit.linalg.arrays import Floats, Ints
from relaxkit.models.feature_space import hinge_weights, squared_hinge_weights
from relaxkit.models.s3vm_relaxations import decision_values


class _Draft(NamedTuple):
    """A relaxation's result, scores whose signs are labels, and their function if they have one."""

    result: rk.Result
    scores: Floats
    decision: Decision | None = None


@dataclass(frozen=True)
class Transduction:
    """One S3VM for two classes, or one for each class against the rest."""

    form: Form
    session: Session
    relaxation: str
    cuts: Any
    rounding: str

    def run(self, problems: list[Problem], codes: Ints) -> tuple[Ints, list[Decision], list[rk.Result]]:
        models, shares = self.form.models(problems), self.session.shares(len(problems))
        # The time goes to BLAS and compiled loops, so threads gain as much as processes and copy nothing.
        drafts = self.session.map(self._draft, zip(models, problems, shares, strict=True), prefer="threads")
        codes = np.where(codes < 0, winners(columns([draft.scores for draft in drafts])), codes)
        calls = zip(models, problems, shares, drafts, one_against_rest(codes), strict=True)
        decisions, results = zip(*self.session.map(self._costed, calls, prefer="threads"), strict=True)
        return codes, list(decisions), list(results)

    def _costed(
        self, model: rk.Model, problem: Problem, share: float, draft: _Draft, labels: Floats
    ) -> tuple[Decision, rk.Result]:
        program = draft.result.program if self.relaxation == "margin" else model.compile()
        values = self._machine(model, problem, labels, draft.result, share) | {"y": labels}
        point = np.concatenate([[1.0], *(values[name] for name in model.variables)])
        decision = draft.decision or self.form.decision(problem, values.__getitem__)
        return decision, self.session.at_point(draft.result, program, point)

    def _machine(
        self, model: rk.Model, problem: Problem, labels: Floats, result: rk.Result, share: float
    ) -> dict[str, Floats]:
        """The variables' best values for these labels, which make the model an ordinary SVM."""
        if not (self._is_final(result) and (result["y"] == labels).all()):
            is_hinge, fixes_mean = problem.loss == "hinge", problem.balance == "mean"
            if is_hinge and not fixes_mean and isinstance(self.form, MatrixForm | FeatureForm):
                return self._hinge_machine(self.form.features, problem, labels)
            if not fixes_mean and isinstance(self.form, FeatureForm):
                F = self.form.features
                scores = (
                    F @ squared_hinge_weights(F, labels, problem.C, problem.intercept) + problem.intercept
                )
                return {"v": labels * np.maximum(labels * scores, 1)}
            model.add(model["y"] == labels)
            # The squared hinge leaves only bounds on v, which need no search to be met.
            result = self.session.solve(model.relax(), share, "auto", rounding=is_hinge or fixes_mean)
        values = {
            name: result.mean(name) if result.objective is None else result[name] for name in model.variables
        }
        if "v" in values:
            values["v"] = labels * np.maximum(labels * values["v"], 1)
        return values

    def _hinge_machine(self, F: Floats, problem: Problem, labels: Floats) -> dict[str, Floats]:
        """Through the dual, which is far quicker than a dense row for each margin. It needs no proof."""
        w = hinge_weights(F, labels, problem.C, problem.intercept, self.session.tol, self.session.is_over)
        return {"w": w, "xi": (1 - labels * (F @ w + problem.intercept)).clip(0)}

    def _is_final(self, result: rk.Result) -> bool:
        """Whether the result's point is an optimum of the S3VM model."""
        return self.relaxation == "margin" and result.status is rk.Status.OPTIMAL

    def _draft(self, model: rk.Model, problem: Problem, share: float) -> _Draft:
        if self.relaxation == "margin":
            relaxation = model.relax(cuts=self.cuts)
        else:
            assert isinstance(self.form, MatrixForm)
            K = self.form.matrix()
            relaxation = rk.models.s3vm_relaxation(self.relaxation, K, **problem._asdict(), cuts=self.cuts)
        # Cuts use a good point to tighten the relaxation.
        result = self.session.solve(
            relaxation, 0.8 * share, rounding=self.rounding == "objective" or bool(self.cuts)
        )
        # The multipliers would keep the lifted problem, a few kernel matrices in size, alive.
        result = replace(result, _duals=None)
        if result.status is rk.Status.INFEASIBLE:
            raise rk.ModelError(f"no labelling meets balance={problem.balance!r}")
        has_means, has_point = result.relaxation_value is not None, result.objective is not None
        if not (has_means or has_point):
            raise rk.SolverError(
                f"{result.solver} found nothing to take labels from (status: {result.status})"
            )
        if has_point and (not has_means or self._is_final(result) or self.rounding == "objective"):
            scores = result["y"]
            if self.relaxation == "margin":
                sizes = np.abs(self.form.decision(problem, result.__getitem__).scores)
                scores = scores * sizes.clip(1e-12)
            return _Draft(result, scores)
        if self.relaxation != "margin":
            scores = decision_values(self.relaxation, result)
            return _Draft(result, scores - _threshold(scores, problem))
        decision = self.form.decision(problem, result.mean)
        decision = decision.shifted(-_threshold(decision.scores, problem))
        return _Draft(result, decision.scores, decision)


def _threshold(scores: Floats, problem: Problem) -> float:
    """The cut nearest to 0 that keeps the sum of the unknown labels within a numeric balance."""
    ordered = np.sort(scores[problem.labels == 0])
    if problem.balance is None or isinstance(problem.balance, str) or problem.balance >= len(ordered):
        return 0.0
    fewest = int(np.ceil((len(ordered) - problem.balance) / 2))
    below = int(np.clip((ordered <= 0).sum(), fewest, len(ordered) - fewest))
    return 0.0 if below == (ordered <= 0).sum() else float(ordered[below - 1 : below + 1].mean())
