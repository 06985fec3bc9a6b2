"""The three ways in which `ncut` parts a graph: by one cut, by repeated cuts, and by a cut for each class."""

from __future__ import annotations

import time
import warnings
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from relaxkit.cli import options, output
from relaxkit.cli.solving import solved
from relaxkit.errors import ModelError

if TYPE_CHECKING:
    from relaxkit import Result
    from relaxkit.formats.node_labels import NodeLabels
    from relaxkit.linalg.arrays import Ints, Sparse


class Request(NamedTuple):
    """The number of parts, the labels, and the command's options."""

    parts: int
    known: NodeLabels | None
    min_share: float | None
    exact: bool
    cuts: str
    solver: str
    tol: float
    time_limit: float | None
    seed: int


@dataclass(frozen=True, eq=False)
class Partition:
    """What `ncut` reports.

    Attributes
    ----------
    sides : (nodes,) array, or None if no cut was found
        -1 or 1 for two parts, and else the parts' numbers from 1.
    names : dict
        What each of those numbers is called.
    figures : dict
        As `output.figures` has them.
    result : Result or None
        That of the only cut, if there are two parts.
    notes : tuple of str
    """

    sides: Ints | None
    names: dict[int, str]
    figures: dict[str, Any]
    result: Result | None = None
    notes: tuple[str, ...] = ()

    @property
    def word(self) -> str:
        return "side" if len(self.names) == 2 else "part"

    @property
    def named_sides(self) -> list[Any]:
        """Each node's part by name. A part that has only its number keeps it, so that 10 sorts after 9."""
        assert self.sides is not None
        is_numbered = all(name == str(side) for side, name in self.names.items())
        return [side if is_numbered else self.names[side] for side in self.sides.tolist()]


def in_two(A: Sparse, request: Request) -> Partition:
    import numpy as np

    from relaxkit.models import normalized_cut

    names, labels = {-1: "-1", 1: "1"}, None
    if known := request.known:
        if len(known.classes) == 2:
            sides, names = [-1, 1], dict(zip((-1, 1), known.classes, strict=True))
        elif (name := known.classes[0]) in ("-1", "1"):
            sides = [int(name)]
        else:
            sides, names = [1], {-1: f"not {name}", 1: name}
        labels = np.array([*sides, 0])[known.labels]
    model = normalized_cut(A, labels, request.min_share)
    settings: dict[str, Any] = {"tol": request.tol, "time_limit": request.time_limit, "seed": request.seed}
    result = solved(model, "auto", request.cuts, request.solver, request.exact, **settings)
    found = None if result.objective is None else np.asarray(result["y"], dtype=np.int64)
    return Partition(found, names, output.figures(result), result)


def in_parts(A: Sparse, request: Request) -> Partition:
    from relaxkit.estimators import NormalizedCut

    if request.parts > (most := int((A.sum(axis=1) > 0).sum())):
        raise ModelError(f"--parts is {request.parts}, but only {most:,} nodes have edges")
    fitted = NormalizedCut(request.parts, min_share=request.min_share, **_parameters(request))
    seconds = _seconds_to_fit(fitted, A, None)
    # The first cut's bound holds for any part against the rest, unless `min_share` excludes that part.
    bounds = [0.0 if request.min_share else fitted.results_[0].bound] * request.parts
    names = [str(number + 1) for number in range(request.parts)]
    return _of_several(A, fitted.labels_, names, fitted.results_, bounds, seconds, request)


def by_classes(A: Sparse, request: Request) -> Partition:
    from relaxkit.estimators import NormalizedCutClassifier

    assert request.known is not None
    if request.min_share is not None:
        raise ModelError(f"--min-share is for two classes, and the labels have {request.parts}")
    fitted = NormalizedCutClassifier(**_parameters(request))
    seconds = _seconds_to_fit(fitted, A, request.known.labels)
    names, with_edges = list(request.known.classes), request.known.labels[A.sum(axis=1) > 0]
    # A class whose labelled nodes are all isolated may be a part without volume, which costs nothing.
    bounds = [result.bound if part in with_edges else 0.0 for part, result in enumerate(fitted.results_)]
    return _of_several(A, fitted.transduction_, names, fitted.results_, bounds, seconds, request)


def _parameters(request: Request) -> dict[str, Any]:
    """The options as the estimators take them."""
    from relaxkit.conic import ConicBackend
    from relaxkit.solve.branch.options import is_branch, named_backend

    solver = request.solver
    if request.exact and solver == "auto":
        solver = "branch"
    elif request.exact and not is_branch(solver) and isinstance(named_backend(solver), ConicBackend):
        raise ModelError(f"{solver} solves relaxations: with --exact, name branch:{solver} or no solver")
    return {
        "affinity": "precomputed",
        "cuts": options.names(request.cuts),
        "solver": solver,
        "tol": request.tol,
        "time_limit": request.time_limit,
        "random_state": request.seed,
    }


def _seconds_to_fit(estimator: Any, A: Sparse, labels: Ints | None) -> float:
    started = time.perf_counter()
    with output.live_line(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*have no edges")  # The command has named those nodes.
        estimator.fit(A, labels)
    return time.perf_counter() - started


def _of_several(
    A: Sparse,
    parts: Ints,
    names: list[str],
    results: list[Result],
    bounds: list[float],
    seconds: float,
    request: Request,
) -> Partition:
    """The figures of the whole partition, from the results of its cuts and a bound for each part against the rest."""
    from relaxkit.control import Status, relative_gap
    from relaxkit.models.graph_cuts import partition_bound, partition_cost

    bound, objective = partition_bound(bounds), partition_cost(A, parts)
    gap, endings = relative_gap(objective, bound), {result.status for result in results}
    worst_first = Status.INTERRUPTED, Status.TIME_LIMIT, Status.ITERATION_LIMIT, Status.INACCURATE
    status = next((ending for ending in worst_first if ending in endings), Status.SOLVED)
    figures = {
        "status": Status.OPTIMAL if gap <= request.tol else status,
        "sense": "min",
        "bound": bound,
        "objective": objective,
        "gap": gap,
        "relaxation_value": None,
        "solver": ", ".join(dict.fromkeys(result.solver for result in results)),
        "seconds": seconds,
        "failure_probability": sum(result.failure_probability for result in results),
        "per_cut": [output.figures(result) for result in results],
    }
    notes = ("--exact solves each cut in two exactly, which does not prove the whole partition the best",)
    is_short = request.exact and gap > request.tol
    return Partition(parts + 1, dict(enumerate(names, 1)), figures, None, notes * is_short)
