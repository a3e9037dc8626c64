"""Any bytes are a spamd request or a one-line refusal, and the same one however they are split."""

import sys

import atheris

with atheris.instrument_imports(include=["filterd.protocols"]):
    from filterd.errors import FilterdError
    from filterd.protocols.spamd.requests import RequestParser


def read(wire: bytes, step: int) -> object:
    parser = RequestParser(max_size=200)
    pieces = [*(wire[at : at + step] for at in range(0, len(wire), step)), b""]
    try:
        return next(filter(None, map(parser.feed, pieces)))
    except FilterdError as error:
        assert str(error).isprintable()
        return str(error)


def check(wire: bytes) -> None:
    assert read(wire, len(wire) + 1) == read(wire, 1) == read(wire, 7)


if __name__ == "__main__":
    atheris.Setup(sys.argv, check)
    atheris.Fuzz()
