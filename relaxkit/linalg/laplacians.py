"""SuperLU's factorisation of a shifted graph Laplacian."""

from __future__ import annotations

from typing import Any

from relaxkit.linalg.arrays import Sparse


def laplacian_factors(matrix: Sparse) -> Any:
    """SciPy's `SuperLU` object for a definite matrix whose factor is very sparse. It takes no pivots."""
    from scipy.sparse.linalg import splu

    # SuperLU's default panels and relaxed supernodes cost a third more on so sparse a factor.
    return splu(matrix.tocsc(), "MMD_AT_PLUS_A", 0, relax=1, panel_size=1, options={"SymmetricMode": True})
