"""How excerpts, increments and slots are written in Redis."""

import threading

import msgspec
import numpy as np
import zstandard
from numpy.typing import NDArray

from filterd.mail.message import Excerpt
from filterd.model.bayes import Increment
from filterd.model.belief import Claims

_decoder = msgspec.msgpack.Decoder(Excerpt)
_decode_claims = msgspec.json.Decoder(Claims).decode


class _Zstandard(threading.local):
    """A context costs more to make than to use, and serves one thread at a time."""

    def __init__(self) -> None:
        self.compress = zstandard.ZstdCompressor(level=1).compress
        self.decompress = zstandard.ZstdDecompressor().decompress


_zstandard = _Zstandard()


def pack_excerpt(excerpt: Excerpt) -> bytes:
    # The copy sheds the spare room that the compressor leaves in its result.
    return bytes(memoryview(_zstandard.compress(msgspec.msgpack.encode(excerpt))))


def unpack_excerpt(packed: bytes) -> Excerpt:
    return _decoder.decode(_zstandard.decompress(packed))


def pack_increment(increment: Increment) -> bytes:
    numbers = b"%d %d %d" % increment[:3]
    return b"%b %b" % (numbers, msgspec.json.encode(increment.claims)) if increment.claims else numbers


def unpack_increment(packed: bytes) -> Increment:
    label, mass, step, *claims = packed.split(b" ", 3)
    return Increment(int(label), int(mass), int(step), _decode_claims(claims[0]) if claims else None)


def pack_slots(slots: NDArray[np.uint32]) -> bytes:
    return slots.astype("<u4", copy=False).tobytes()


def unpack_slots(packed: bytes) -> NDArray[np.uint32]:
    return np.frombuffer(packed, "<u4")
