"""What the spam classifier's Gibbs passes publish. It is sums alone, which name no message and no person."""

import io
from typing import NamedTuple, Self

import numpy as np
import zstandard
from numpy.typing import NDArray

from filterd.model.arrays import Floats
from filterd.model.calibration import Calibration


class Guesses(NamedTuple):
    """What a pass publishes: `counts` to add to the lessons', and a histogram of `deliveries` to calibrate by."""

    counts: NDArray[np.float32]
    deliveries: Floats
    calibration: Calibration

    def pack(self) -> bytes:
        packed = io.BytesIO()
        np.savez(packed, *self)
        return zstandard.compress(packed.getbuffer(), level=1)

    @classmethod
    def unpack(cls, packed: bytes) -> Self:
        counts, deliveries, calibration = np.load(io.BytesIO(zstandard.decompress(packed)), allow_pickle=False).values()
        return cls(counts, deliveries, Calibration(*calibration.tolist()))
