"""What the spam classifier's Gibbs pass keeps: a row for each pooled message, and the guesses that workers score with.

A row holds digests and no text, and goes when its message leaves the pool. The guesses are sums, which name no message
and no person. Workers import this module, so it must not import SciPy.
"""

import io
from collections import Counter
from hashlib import blake2b
from typing import NamedTuple, Self

import numpy as np
import zstandard
from numpy.typing import NDArray

from filterd.model.arrays import Floats
from filterd.model.calibration import Calibration

# Only this many pooled messages of one sender, or of one campaign, are learned from.
MAX_PER_SENDER, MAX_PER_CAMPAIGN = 30, 3
# Two messages are of one campaign if their MinHash sketches agree in this many of their places.
SKETCH_SIZE, SKETCH_AGREEMENT = 32, 8
NOBODY = 0

# What a pass remembers of a pooled message, so that it is read only once. The layout is stored.
ROW = np.dtype(
    [
        ("id", "S32"),
        ("score", "f4"),  # The raw score on arrival, or NaN if the message has no Delivery.
        ("is_flagged", "?"),
        ("mailbox", "u8"),
        ("sender", "u8"),
        ("sketch", "u1", SKETCH_SIZE),
        ("is_admitted", "?"),  # Whether it is within the caps.
        ("label", "u1"),  # With mass and step: what its guess has added to the counts.
        ("mass", "f4"),
        ("step", "f4"),
    ]
)
PoolRows = NDArray[np.void]

_MULTIPLIERS = np.full(SKETCH_SIZE, 0x9E3779B1, np.uint32).cumprod(dtype=np.uint32)[:, None]


def no_pool_rows() -> PoolRows:
    return np.zeros(0, ROW)


def ids_of(absorbed: PoolRows) -> list[str]:
    ids: list[str] = absorbed["id"].astype(str).tolist()
    return ids


def digest(name: str) -> int:
    return int.from_bytes(blake2b(name.casefold().encode(errors="replace"), digest_size=8).digest()) if name else NOBODY


def sketch(slots: NDArray[np.uint32]) -> NDArray[np.uint8]:
    """A MinHash of one byte per hash. Two sketches agree in about the share of slots that their messages share."""
    least: NDArray[np.uint32] = (_MULTIPLIERS * slots).min(1, initial=0xFFFFFFFF)
    return (least >> 8).astype(np.uint8)


class Caps:
    """Limits the messages of each sender and each campaign. `absorbed` must have blank rows for the new mail."""

    def __init__(self, absorbed: PoolRows) -> None:
        admitted = absorbed[absorbed["is_admitted"]]
        self._senders = Counter(admitted["sender"].tolist())
        self._size = len(admitted)
        self._sketches = np.zeros((SKETCH_SIZE, len(absorbed)), np.uint8)
        self._sketches[:, : self._size] = admitted["sketch"].T

    def admit(self, sender: int, its_sketch: NDArray[np.uint8]) -> bool:
        if sender != NOBODY and self._senders[sender] >= MAX_PER_SENDER:
            return False
        agreement = (self._sketches[:, : self._size] == its_sketch[:, None]).view(np.uint8).sum(0, np.uint8)
        if np.count_nonzero(agreement >= SKETCH_AGREEMENT) >= MAX_PER_CAMPAIGN:
            return False
        self._senders[sender] += 1
        self._sketches[:, self._size] = its_sketch
        self._size += 1
        return True


class Delivery(NamedTuple):
    """How a message was filed. Only mail that went where its `score` sent it has one, since people could move that."""

    score: float
    is_flagged: bool
    mailbox: str
    sender: str


class NewMessage(NamedTuple):
    """Without a `delivery` it teaches nothing, since a guess that nobody could correct would only confirm itself."""

    id: str
    delivery: Delivery | None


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
