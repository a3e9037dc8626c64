"""Turns messages into idf-weighted rows of unit length, over the slots that two or more of them share.

A message with no such slot is a row of zeros.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from filterd.model.arrays import Floats32

MIN_MESSAGES = 2
# A layer holds a weight for each slot and label: 16 MB of them at most.
MAX_WEIGHTS = 4_000_000
MAX_SLOTS = 200_000


def vectorize(
    messages: Sequence[NDArray[np.uint32]], bits: int, labels: int
) -> tuple[csr_array, NDArray[np.uint32], Floats32]:
    """A matrix with an idf-weighted row of unit length for each message, then each column's slot, and its idf.

    Only slots that two messages share are kept. A message with none of them is a row of zeros.
    """
    starts = np.cumsum([0, *map(len, messages)], dtype=np.int32)
    columns = np.concatenate(messages).view(np.int32)
    present = csr_array((np.ones(len(columns), np.float32), columns, starts), (len(messages), 1 << bits))
    frequency = present.sum(0)
    commonest = np.argsort(-frequency, kind="stable")[: min(MAX_SLOTS, MAX_WEIGHTS // labels)]
    slots = np.sort(commonest[frequency[commonest] >= MIN_MESSAGES])
    idf = np.log(len(messages) / frequency[slots]).clip(0).astype(np.float32)
    rows = present[:, slots]
    lengths = np.sqrt(rows @ idf**2)
    rows.data = idf[rows.indices] / np.where(lengths > 0, lengths, 1).repeat(np.diff(rows.indptr))
    return rows, slots.astype(np.uint32), idf
