"""Spherical k-means: groups sparse rows of unit length by their cosine. The same seed gives the same groups."""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from filterd.model.arrays import Floats
from filterd.model.information import shares

STARTS = 3
MAX_ROUNDS = 30
_SAME = 1e-6


def kmeans(rows: csr_array, k: int, seed: int) -> NDArray[np.intp]:
    """Each row's group, from the best of a few starts. There are fewer than `k` if fewer rows differ.

    >>> groups = kmeans(csr_array([[1, 0, 0], [0.8, 0.6, 0], [0, 0, 1]]), k=2, seed=0)
    >>> bool(groups[0] == groups[1] != groups[2])
    True
    """
    rng = np.random.default_rng(seed)
    outcomes = (_iterate(rows, _first_cosines(rows, k, rng)) for _ in range(STARTS))
    cosines = max(outcomes, key=lambda cosines: float(cosines.max(1).sum()))
    return np.unique(cosines.argmax(1), return_inverse=True)[1]


def sums_by_group(rows: csr_array, groups: NDArray[np.intp]) -> csr_array:
    """
    >>> sums_by_group(csr_array([[1, 0], [1, 1], [0, 1]]), np.array([0, 0, 1])).toarray().tolist()
    [[2.0, 1.0], [0.0, 1.0]]
    """
    return csr_array((np.ones(len(groups)), (groups, np.arange(len(groups))))) @ rows


def _first_cosines(rows: csr_array, k: int, rng: np.random.Generator) -> Floats:
    """The rows' cosines to first centres chosen as k-means++ does: a row's chance grows with its distance."""
    distances, cosines = np.ones(rows.shape[0]), list[Floats]()
    while len(cosines) < k and distances.max() > _SAME:
        centre = rows[[rng.choice(len(distances), p=shares(distances))]]
        cosines.append(rows @ centre.toarray()[0])
        distances = np.minimum(distances, 1 - cosines[-1]).clip(0)
    return np.transpose(cosines)


def _iterate(rows: csr_array, cosines: Floats) -> Floats:
    for _ in range(MAX_ROUNDS):
        groups = cosines.argmax(1)
        centres = sums_by_group(rows, groups).toarray()
        cosines = rows @ centres.T / np.linalg.norm(centres, axis=1).clip(_SAME)
        if np.array_equal(groups, cosines.argmax(1)):
            break
    return cosines
