"""Maildirs as a mail server leaves them."""

from itertools import count

_serial = count(1_700_000_000)


def folder(path):
    for part in "cur", "new", "tmp":
        (path / part).mkdir(parents=True, exist_ok=True)
    return path


def keep(path, raw, flags="S"):
    """Each message is newer than the last. Without `flags`, no client has seen it yet."""
    name = f"{next(_serial)}.M1P1.mx"
    file = folder(path) / (f"new/{name}" if flags is None else f"cur/{name}:2,{flags}")
    file.write_bytes(raw)
    return file
