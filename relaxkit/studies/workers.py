"""Runs tasks through joblib: here, in several processes, or on a Dask cluster."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from importlib.util import find_spec
from numbers import Integral
from typing import Any, TypeVar

from relaxkit.errors import ModelError, SolverError

Outcome = TypeVar("Outcome")


def cluster(address: str | None, *, timeout: float = 5.0) -> AbstractContextManager[None]:
    """A context in which `compare`, `check` and all else that uses joblib run on a Dask cluster.

    Parameters
    ----------
    address : str or None
        The scheduler's address, such as "tcp://host:8786". With None the context does nothing.
    timeout : float
        The seconds to wait for the scheduler, and then for its first worker.
    """
    if address is None:
        return nullcontext()
    if not isinstance(address, str) or not address.strip():
        raise ModelError(f"the scheduler must be an address such as tcp://host:8786, not {address!r}")
    if find_spec("distributed") is None:
        raise SolverError("a Dask scheduler needs the extra: pip install 'relaxkit[dask]'")
    from relaxkit.studies.dask_cluster import connected

    return connected(address, timeout)


def require_jobs(n_jobs: Any) -> None:
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise ModelError(f"n_jobs must be a number of processes, or -1 for one on each core, not {n_jobs!r}")


@contextmanager
def running(
    tasks: Iterable[Callable[[], Outcome]], n_jobs: int | None, *, ordered: bool = False
) -> Iterator[Iterator[Outcome]]:
    """The tasks' outcomes as they end. A task is drawn when a worker is free; leaving gives up the rest."""
    from joblib import Parallel, cpu_count, delayed, effective_n_jobs

    workers, threads = effective_n_jobs(n_jobs), None
    if workers > 1:
        threads = min([max(cpu_count() // workers, 1), *_callers_limits()])
    order = "generator" if ordered else "generator_unordered"
    parallel = Parallel(n_jobs, return_as=order, batch_size=1, pre_dispatch="n_jobs")
    # Workers that are threads of this process share the limit that is set here.
    with _at_most(threads), warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"\d+ tasks", UserWarning, "joblib")
        with closing(parallel(delayed(_limited)(task, threads) for task in tasks)) as outcomes:
            yield outcomes


def _limited(task: Callable[[], Outcome], threads: int | None) -> Outcome:
    with _at_most(threads):
        return task()


def _pools() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def _callers_limits() -> list[int]:
    """The largest pool of each kind, since some solvers bring a BLAS that was built without threads."""
    pools = sorted(_pools().lib_controllers, key=lambda pool: pool.num_threads)
    return list({pool.user_api: pool.num_threads for pool in pools}.values())


def _at_most(threads: int | None) -> Any:
    """Lowers the thread pools that are larger. One that its owner made smaller stays so."""
    if threads is None:
        return nullcontext()
    pools = _pools()
    larger = [pool.filepath for pool in pools.lib_controllers if pool.num_threads > threads]
    return pools.select(filepath=larger).limit(limits=threads)
