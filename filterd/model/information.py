"""Measures of information, in bits.

Each takes counts or probabilities and normalises them. A `joint` is a table of X (rows) by Y (columns), or a
stack of such tables. An outcome that never happens adds nothing, so zeros and empty tables give no NaN.
"""

import numpy as np
from numpy.typing import ArrayLike

from filterd.model.arrays import Floats


def shares(counts: ArrayLike, axis: int | tuple[int, ...] = -1) -> Floats:
    """Scales counts to sum to 1 along `axis`. Where all are 0 they stay 0.

    >>> shares([[3, 1], [0, 0]]).tolist()
    [[0.75, 0.25], [0.0, 0.0]]
    """
    counts = np.asarray(counts, np.float64)
    total = counts.sum(axis, keepdims=True)
    scaled: Floats = counts / np.where(total > 0, total, 1)
    return scaled


def surprisal(probabilities: ArrayLike) -> Floats:
    """
    >>> surprisal([1, 0.25, 0]).tolist()
    [0.0, 2.0, inf]
    """
    with np.errstate(divide="ignore"):
        bits: Floats = 0.0 - np.log2(probabilities)
    return bits


def cross_entropy(p: ArrayLike, q: ArrayLike) -> Floats:
    """The mean surprise at outcomes of `p`, for one who expects `q`. A table gets a value for each row.

    >>> float(cross_entropy([1, 0], [1, 3]))
    2.0
    """
    p = shares(p)
    bits: Floats = (p * surprisal(np.where(p > 0, shares(q), 1))).sum(-1)
    return bits


def entropy(p: ArrayLike) -> Floats:
    """
    >>> float(entropy([2, 1, 1])), entropy([[5, 5], [9, 0]]).tolist()
    (1.5, [1.0, 0.0])
    """
    return cross_entropy(p, p)


def kl_divergence(p: ArrayLike, q: ArrayLike) -> float:
    """How far `p` is from `q`. It is infinite if `q` rules out an outcome of `p`: smooth `q` to avoid that.

    >>> kl_divergence([8, 0], [0.25, 0.75]), kl_divergence([1, 3], [2, 6]), kl_divergence([1, 1], [1, 0])
    (2.0, 0.0, inf)
    """
    return max(0.0, float(cross_entropy(p, q) - entropy(p)))


def conditional_entropy(joint: ArrayLike) -> Floats:
    """H(Y | X): what is left to know of the column, once the row is known.

    >>> float(conditional_entropy([[2, 0], [1, 1]]))
    0.5
    """
    bits: Floats = (shares(np.sum(joint, -1)) * entropy(joint)).sum(-1)
    return bits


def mutual_information(joint: ArrayLike) -> Floats:
    """I(X; Y) = H(Y) - H(Y | X).

    >>> mutual_information([[[2, 0], [0, 2]], [[1, 1], [1, 1]]]).tolist()
    [1.0, 0.0]
    """
    return np.maximum(0.0, entropy(np.sum(joint, -2)) - conditional_entropy(joint))


def pmi(joint: ArrayLike) -> Floats:
    """log2 p(x, y) / p(x) p(y) for each cell, and -inf for a pair that never meets.

    >>> pmi([[1, 0], [0, 3]])[0].tolist()
    [2.0, -inf]
    """
    p = shares(joint, (-2, -1))
    by_chance = p.sum(-1, keepdims=True) * p.sum(-2, keepdims=True)
    return 0.0 - surprisal(p / np.where(p > 0, by_chance, 1))


def information_gain(holding: ArrayLike, messages: ArrayLike) -> Floats:
    """What the presence of each word tells of the label.

    `holding[word, label]` counts the messages that hold the word, out of `messages[label]`.

    >>> information_gain([[4, 0], [2, 2]], messages=[4, 4]).tolist()
    [1.0, 0.0]
    """
    return mutual_information(np.stack([holding, np.subtract(messages, holding)], axis=-2))
