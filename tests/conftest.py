import gc
import os
import signal
from pathlib import Path

import pytest

# The tests run in several processes, whose BLAS threads would only compete.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("OMP_NUM_THREADS", "1")

# A job started in the background ignores SIGINT, and the tests of Ctrl-C need it.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_finish():
    """The imported libraries and the collected tests stay to the end, so the garbage collector need not scan them."""
    gc.freeze()


@pytest.fixture(scope="session")
def data_dir():
    """The folder of public benchmark files, which the project may not ship."""
    if not os.environ.get("RELAXKIT_DATA"):
        pytest.skip("RELAXKIT_DATA does not name the folder of benchmark files")
    return Path(os.environ["RELAXKIT_DATA"]).resolve()
