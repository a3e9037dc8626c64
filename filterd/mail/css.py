"""Whether a style hides text. This is no layout engine: where it cannot tell, the text counts as shown."""

import re
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

import webcolors

Color = tuple[int, ...] | None  # Red, green and blue. None is a picture, or a colour that is not known.
Style = dict[str, Any]  # The properties that bear on visibility.

IMPORTANT = "!"  # Starts the name of an important property, and is itself a key of a style that has one.
SUSPECT = "?"  # A key of a style that may hide text by other means than its colour.
TRANSPARENT: Color = ()
MIN_FONT_PIXELS = 2
MIN_CONTRAST = 10  # Of 255, in any one channel.
_CACHED_CHARACTERS = 1000

STRING = r""""[^"\n]*+"?|'[^'\n]*+'?"""
_COMMENT = re.compile(r""""[^"\n]*+"?|'[^'\n]*+'?|\((?<=url.)[^)]*+|/\*.*?(?:\*/|\Z)""", re.DOTALL)
_ESCAPE = re.compile(r"\\(?:0{0,4}([46][1-9a-f]|[57][0-9a]) ?|([g-z]))")
_ENCLOSED = re.compile(rf"{STRING}|\([^()]*+\)")
_LENGTH = re.compile(r"(-?\d{0,9}\.?\d{1,9})(px|pt|r?em|%|)")
_FONT_SIZE = re.compile(r"(?<!\S)(?:[\d.]++[a-z%]+|0\b)")
_RGB = re.compile(r"rgba?\( *(\d{1,3})[, ]+(\d{1,3})[, ]+(\d{1,3})(?:[, /]+(?:1|(0))(?:\.0*)?)? *\)")
_LAYOUT = re.compile(
    r"\b(?:none|(?:no-)?repeat(?:-[xy])?|scroll|top|left|right|bottom|center)\b|(?<!\S)\d+(?:%|px)|^0 0"
)
_PIXELS = {"pt": 4 / 3, "em": 16, "rem": 16}
_SIZES = ("width", "height", "max-width", "max-height")
_OFFSETS = ("left", "top", "margin-left", "margin-top", "text-indent")
# Each of these is kept only as whether its value matches.
_SWITCHES = {
    name: re.compile(pattern).fullmatch
    for name, pattern in {
        "visibility": "hidden|collapse",
        "opacity": r"0*\.?0+%?|0?\.0[0-4]\d*",
        "transform": r"scale[xy]?\(0\)",
        "clip": r"rect\((?:[01](?:px)?[, ]*){4}\)",
        "overflow": "hidden|clip",
        "position": "absolute|fixed|relative",
        **dict.fromkeys(_OFFSETS, r"-(?:999|[1-9]\d{3,})(?:p[xt]|em)"),
        **dict.fromkeys(("background-image", "animation", "text-shadow", "-webkit-text-fill-color"), "(?!none).+"),
    }.items()
}
_HIDING = frozenset(("opacity", "transform", "clip", "overflow", "visibility", *_OFFSETS))
_READ = ("display", "color", "background", "background-color", "font", "font-size", *_SIZES, *_SWITCHES)
_DECLARATION = re.compile(rf";\s*+({'|'.join(_READ)})\s*+:\s*+([^;]{{1,100}})")


class Look(NamedTuple):
    """What an element passes on to those inside it."""

    shown: bool = True
    legible: bool = True
    removed: bool = False  # Unlike the rest, nothing inside can undo this.
    font_size: float = 16
    color: Color = (0, 0, 0)
    background: Color = (255, 255, 255)
    outlined: bool = False


REMOVED = Look(shown=False, legible=False, removed=True)


def normalized(css: str) -> str:
    """Lower case, without comments and escaped letters."""
    css = css.lower()
    css = _COMMENT.sub(lambda found: " " if found[0][0] == "/" else found[0], css) if "/*" in css else css
    return _ESCAPE.sub(lambda letter: letter[2] or chr(int(letter[1], 16)).lower(), css) if "\\" in css else css


def read_style(declarations: str) -> Style:
    """
    >>> read_style("COLOR: #fff !important; margin: 0; font: bold 9pt serif")
    {'!color': (255, 255, 255), '!': True, 'font-size': (12.0, 0)}
    """
    return (_style if len(declarations) <= _CACHED_CHARACTERS else _style.__wrapped__)(declarations)


@lru_cache(maxsize=2048)
def _style(declarations: str) -> Style:
    style: Style = {}
    declarations = normalized(declarations)
    if "url(" in declarations or '"' in declarations or "'" in declarations:
        declarations = _ENCLOSED.sub(lambda enclosed: enclosed[0].replace(";", ""), declarations)
    for name, value in _DECLARATION.findall(f";{declarations}"):
        style |= _declared(name, value)
    return style


@lru_cache(maxsize=2048)
def _declared(name: str, value: str) -> Style:
    value, mark, priority = value.partition("!")
    style = _property(name, value.strip()) if priority.strip() == "important" or not mark else {}
    pixels, factor = style.get("font-size", (16, 0))
    if (
        style.get("display") == "none"
        or (pixels < MIN_FONT_PIXELS and factor < 1)
        or (name in _HIDING and any(style.values()))
    ):
        style[SUSPECT] = True
    return {IMPORTANT + name: value for name, value in style.items()} | {IMPORTANT: True} if mark else style


def _property(name: str, value: str) -> Style:
    if name == "background":
        return {"background-color": _color(_LAYOUT.sub("", value).strip() or "transparent"), "background-image": False}
    if name in ("color", "background-color"):
        return {name: value if value == "inherit" else _color(value)}
    if name in ("font", "font-size"):
        size = _FONT_SIZE.search(value) if name == "font" else None
        return {"font-size": _font_size(size[0] if size else value)}
    if name in _SIZES:
        length = _LENGTH.fullmatch(value)
        return {name: abs(float(length[1])) * _PIXELS.get(length[2], 1) if length else None}
    return {name: value if name == "display" else bool(_SWITCHES[name](value))}


def _color(value: str) -> Color:
    if rgb := _RGB.fullmatch(value):
        return TRANSPARENT if rgb[4] else tuple(min(255, int(channel)) for channel in rgb.groups()[:3])
    with suppress(ValueError):
        return tuple(webcolors.hex_to_rgb(value if value.startswith("#") else f"#{value}"))
    with suppress(ValueError):
        return tuple(webcolors.name_to_rgb(value))
    return TRANSPARENT if value == "transparent" else None


def _font_size(value: str) -> tuple[float, float]:
    """So many pixels, plus a multiple of the parent's size."""
    if not (length := _LENGTH.fullmatch(value)) or value.startswith("-"):
        return (0, 1) if value in ("inherit", "smaller", "larger") else (16, 0)
    number, unit = float(length[1]), length[2]
    return (0, number / 100) if unit == "%" else (0, number) if unit == "em" else (number * _PIXELS.get(unit, 1), 0)


def only_showing(style: Style) -> Style:
    """What to make of a style that may or may not apply: it can show text, and cannot hide any."""
    safe = {"display": "", "font-size": (16, 0), "background-image": True, "": True}
    return {name: safe.get(name.lstrip(IMPORTANT)) for name, value in style.items() if value != "none"}


def cascaded(style: Style) -> Style:
    return style | {name[1:]: value for name, value in style.items() if name[0] == IMPORTANT}


def inherit(parent: Look, style: Style, is_block: bool) -> Look:
    get = style.get
    if get("display") == "none" or (SUSPECT in style and _is_out_of_sight(style, is_block)):
        return REMOVED
    shown, _, _, font_size, color, background, outlined = parent
    if "visibility" in style:
        shown = not style["visibility"]
    if size := get("font-size"):
        font_size = size[0] + size[1] * font_size
    if (own := get("color", "inherit")) != "inherit":
        color = own
    if get("background-image"):
        background = None
    elif (own := get("background-color", TRANSPARENT)) not in (TRANSPARENT, "inherit"):
        background = own
    elif get("position") and not style.keys().isdisjoint(("left", "top")):  # It may lie over anything.
        background = None
    outlined = outlined or bool(get("text-shadow") or get("-webkit-text-fill-color"))
    legible = shown and font_size >= MIN_FONT_PIXELS and (outlined or stands_out(color, background))
    return tuple.__new__(Look, (shown, legible, False, font_size, color, background, outlined))


def _is_out_of_sight(style: Style, is_block: bool) -> bool:
    get = style.get
    is_box = get("display", "block" if is_block else "inline") != "inline"  # A run of text cannot be given a size.
    return not get("animation") and bool(
        get("opacity")
        or (get("position") and (get("left") or get("top") or get("clip")))
        or get("margin-left")
        or (is_box and (get("margin-top") or get("text-indent") or get("transform")))
        or (is_box and get("overflow") and is_tiny(style, 1))
    )


def is_tiny(style: Style, pixels: int) -> bool:
    return any(size is not None and size <= pixels for size in map(style.get, _SIZES))


@lru_cache(maxsize=512)
def stands_out(color: Color, background: Color) -> bool:
    if color is None or background is None:
        return color != TRANSPARENT
    return any(abs(ink - paper) >= MIN_CONTRAST for ink, paper in zip(color, background, strict=False))
