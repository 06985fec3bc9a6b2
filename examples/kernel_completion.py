"""Kernel completion: fill in missing entries with the positive semidefinite matrix of least trace."""

import numpy as np

import relaxkit as rk

rng = np.random.default_rng(0)
points = rng.normal(size=(20, 2))
truth = points @ points.T
known = np.triu(rng.random((20, 20)) < 0.6)

m = rk.Model()
K = m.psd(20)
m.add(K[known] == truth[known])
m.minimize(rk.trace(K))
completed = m.solve()[K]
error = np.abs(completed - truth).max()

print(f"From {known.sum()} of 210 entries, the largest error in the rest is {error:.1e}.")
assert error < 1e-3
