"""Each transformation returns a new problem and the way back from its solutions."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import TypeAlias

from relaxkit.conic.problem import ConicProblem, Solution

WayBack: TypeAlias = Callable[[Solution], Solution]
Transformed: TypeAlias = tuple[ConicProblem, WayBack]
Step: TypeAlias = Callable[[ConicProblem], Transformed]


def unchanged(problem: ConicProblem) -> Transformed:
    return problem, lambda solution: solution


def chain(problem: ConicProblem, *steps: Step) -> Transformed:
    ways_back = []
    for step in steps:
        problem, way_back = step(problem)
        ways_back.append(way_back)

    def all_the_way_back(solution: Solution) -> Solution:
        earlier = solution.earlier and all_the_way_back(solution.earlier)
        for way_back in reversed(ways_back):
            solution = way_back(solution)
        return replace(solution, earlier=earlier) if earlier else solution

    return problem, all_the_way_back
