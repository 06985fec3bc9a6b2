"""Every conic backend by name, with MOSEK both real and on the stand-in task."""

from importlib.util import find_spec

import pytest

from relaxkit.backend import load_backend

CONIC = [
    "lowrank",
    "interior",
    "splitting",
    "sparse",
    "clarabel",
    "cvxopt",
    "picos",
    "scs",
    "mosek",
    "mosek-stand-in",
]


def usable(name, monkeypatch):
    """The name to solve with. It skips what cannot run here, such as MOSEK without a licence."""
    if name == "mosek-stand-in" and find_spec("mosek"):
        from mosek_stand_in import StandInTask

        monkeypatch.setattr("relaxkit_backends.mosek.Mosek.new_task", lambda _: StandInTask())
        monkeypatch.setattr("relaxkit_backends.mosek.Mosek.obstacle", lambda _: None)
    name = name.removesuffix("-stand-in")
    if obstacle := load_backend(name).obstacle():
        pytest.skip(obstacle)
    return name
