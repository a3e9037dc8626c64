"""A check's result. A failure stops mail, or loses or exposes lessons. A warning is a risk that a site may accept."""

from typing import Literal

import msgspec


class Result(msgspec.Struct, frozen=True):
    check: str
    state: Literal["ok", "warning", "failure"]
    found: str
    cure: str | None = None


def ok(check: str, found: str) -> Result:
    return Result(check, "ok", found)


def warning(check: str, found: str, cure: str) -> Result:
    return Result(check, "warning", found, cure)


def failure(check: str, found: str, cure: str) -> Result:
    return Result(check, "failure", found, cure)
