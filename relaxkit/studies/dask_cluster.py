"""A Dask cluster as a joblib backend that outlives its workers.

joblib's own Dask backend scatters large arguments, which die with the worker that holds them; it waits for ever
on a task that the scheduler has given up; and it leaves a cluster of one thread unused.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager
from importlib.metadata import version
from typing import Any

import dask
from distributed import Client, KilledWorker
from joblib import ParallelBackendBase, parallel_config

from relaxkit.errors import SolverError


@contextmanager
def connected(address: str, timeout: float) -> Iterator[None]:
    try:
        client = Client(address, timeout=timeout, set_as_default=False)
    except (OSError, ValueError) as error:
        raise SolverError(f"cannot reach a Dask scheduler at {address}: {error}") from None
    # Data travel with their task on purpose, so that another worker can take it over.
    quiet = dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"})
    try:
        with quiet:
            _require_workers(client, address, timeout)
            with parallel_config(_Backend(client), n_jobs=-1):
                yield
    finally:
        client.close()


def _require_workers(client: Any, address: str, timeout: float) -> None:
    try:
        client.wait_for_workers(1, timeout)
    except TimeoutError:
        raise SolverError(
            f"the Dask scheduler at {address} has no workers: run 'dask worker {address}'"
        ) from None
    ours = version("relaxkit")
    for worker, theirs in client.run(version, "relaxkit", on_error="return").items():
        if theirs != ours and not isinstance(theirs, OSError):
            found = theirs if isinstance(theirs, str) else "none"
            raise SolverError(f"the Dask worker at {worker} needs relaxkit {ours}, and has {found}")


class _Backend(ParallelBackendBase):  # type: ignore[misc]
    supports_retrieve_callback = True
    default_n_jobs = -1

    def __init__(self, client: Any) -> None:
        super().__init__()
        self._client, self._executor = client, client.get_executor(pure=False)

    def effective_n_jobs(self, n_jobs: int | None) -> int:
        """joblib takes 1 to mean this process."""
        return max(2, sum(self._client.nthreads().values()))

    def submit(self, func: Callable[[], Any], callback: Callable[[Future[Any]], object]) -> Future[Any]:
        future: Future[Any]
        try:
            future = self._executor.submit(func)
        except Exception as error:  # This may be Dask's thread, where nobody would hear of it.
            future = Future()
            future.set_exception(
                SolverError(f"a task cannot be sent to the cluster: {error.__cause__ or error}")
            )
        future.add_done_callback(callback)
        return future

    def retrieve_result_callback(self, future: Future[Any]) -> Any:
        try:
            return future.result()
        except KilledWorker:
            raise SolverError("a task ended every Dask worker that tried it: is memory short?") from None
        except CancelledError:
            raise SolverError("the connection to the Dask scheduler was lost") from None

    def abort_everything(self, ensure_ready: bool = True) -> None:
        self._executor.shutdown(wait=False)
        self._executor = self._client.get_executor(pure=False)
