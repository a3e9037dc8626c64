"""The templates' filters, which format numbers, times and text from mail."""

import math
import re
import time

from markupsafe import Markup

from filterd.amounts import counted

# Control characters and bidirectional overrides. Joiners and direction marks stay, since real writing needs them.
_DISGUISING = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u206f\ud800-\udfff\ufff9-\ufffb]")
_UNITS = (("day", 86400), ("hour", 3600), ("minute", 60), ("second", 1))


def visible(value: object) -> object:
    r"""Spells out the characters that could disguise a text. Every value that a template prints passes through here.

    >>> visible("invoice\u202efdp.exe")
    'invoice‹U+202E›fdp.exe'
    """
    if isinstance(value, str) and not isinstance(value, Markup):
        return _DISGUISING.sub(lambda found: f"‹U+{ord(found[0]):04X}›", value)
    return value


def percent(share: float) -> str:
    """Never rounds up to 100% or down to 0%.

    >>> [percent(share) for share in (1, 0.99996, 0.5, 0.00001, 0)]
    ['100%', '99.9%', '50.0%', '0.1%', '0%']
    """
    return f"{share:.0%}" if share in (0, 1) else f"{min(max(share, 0.001), 0.999):.1%}"


def duration(seconds: float) -> str:
    unit, length = next((each for each in _UNITS if seconds >= each[1]), _UNITS[-1])
    return counted(math.floor(seconds / length), unit)


def ago(moment: float) -> str:
    passed = time.time() - moment
    return "just now" if passed < 10 else f"{duration(passed)} ago"


def utc(moment: float, form: str = "%Y-%m-%d %H:%M UTC") -> str:
    return time.strftime(form, time.gmtime(moment))
