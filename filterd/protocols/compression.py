"""Decompresses a request in small steps, so that a compression bomb is stopped soon after it passes the size limit.

A request that is too large raises TooLargeError, and one that is cut short or corrupt raises InvalidInputError.
"""

import zlib
from contextlib import suppress
from typing import Literal

import zstandard

from filterd.errors import InvalidInputError, TooLargeError

STEP = 128  # Bytes of input. They expand to at most 4 MiB.


def check_size(size: int, max_size: int) -> None:
    if size > max_size:
        raise TooLargeError(f"the message is larger than max_message_size, {max_size} bytes")


def unpack(method: Literal["zlib", "zstd"], packed: bytes, max_size: int) -> bytes:
    stream = zlib.decompressobj() if method == "zlib" else zstandard.ZstdDecompressor().decompressobj()
    raw = bytearray()
    with suppress(zlib.error, zstandard.ZstdError):
        for at in range(0, len(packed), STEP):
            raw += stream.decompress(packed[at : at + STEP])
            check_size(len(raw), max_size)
            if stream.unused_data:
                break
        if stream.eof and not stream.unused_data:
            return bytes(raw)
    raise InvalidInputError(f"the body is not one whole {method} stream")
