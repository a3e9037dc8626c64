"""Applies a page's style sheets to its elements, as a desktop in light mode would."""

import re
from collections.abc import Callable
from functools import cache, lru_cache
from itertools import zip_longest

from selectolax.lexbor import LexborHTMLParser, LexborNode, SelectolaxError

from filterd.mail import css
from filterd.mail.css import Style

DESKTOP_PIXELS = 1024
MAX_RULES = 5000
MAX_SELECTOR_CHARACTERS = 500
MAX_WORK = 10_000_000  # The length of the selectors times the size of the page.
_CACHED_CHARACTERS = 20_000

_STRING = re.compile(css.STRING)
_WIDTH = re.compile(r"\((min|max)-(?:device-)?width:(\d{1,5})(?:\.\d+)?(px|r?em)\)")
_MEDIA = {"": True, "all": True, "screen": True, "(prefers-color-scheme:light)": True}
_MEDIA |= dict.fromkeys(("print", "speech", "handheld", "(prefers-color-scheme:dark)"), False)
_SELECTOR = re.compile(r"(?:[^,(\[]++|\([^)]*+\)?|\[[^\]]*+\]?)++")
_STEP = re.compile(r"\s*+([>+~]?)\s*+((?:[^\s>+~(\[]++|\([^)]*+\)?|\[[^\]]*+\]?)++)")
_NEVER = re.compile(r"::|(?<!\():(?:hover|active|focus|visited|target|before|after|first-l)")
# The matcher's time for the other pseudo-classes, such as `:has`, is not linear.
_COSTLY = re.compile(
    r"(\[[^\]]*+\]?)|&|:(?!root|link|empty|checked|(?:first|last|only)-child|not\([\w.#-]++\))[\w-]++(?:\(.*\))?"
)
_BRACKETS = re.compile(r"\[[^\]]*+\]?|\([^)]*+\)?")
_NAMED = re.compile(r"[.#]([\w-]++)(?!\\)")


def sheets_of(tree: LexborHTMLParser) -> list[tuple[str, str]]:
    """The media and the text of each."""
    return [(node.attrs.get("media") or "", node.text(deep=False)) for node in tree.tags("style")]


def apply(sheets: list[tuple[str, str]], tree: LexborHTMLParser, size: int) -> list[tuple[LexborNode, Style]] | None:
    """Each element and a style that it gets, the weakest first. None if the sheets are too costly to follow."""
    if sum(text.count("{") + text.count("}") + 2 for _, text in sheets) > 2 * MAX_RULES:
        return None
    names = {node.attrs.get(name) or "" for name in ("class", "id") for node in tree.css(f"[{name}]")}
    present, rules, work = set(" ".join(names).lower().split()), [], 0
    style_of = cache(css.read_style)
    for media, text in sheets:
        read = _read_sheet if len(media) + len(text) <= _CACHED_CHARACTERS else _read_sheet.__wrapped__
        for needed, written, declarations, applies in read(media, text):
            if not present.issuperset(needed) or not (style := style_of(declarations)) or _NEVER.search(written):
                continue
            if len(written) > MAX_SELECTOR_CHARACTERS:
                return None
            specificity, steps, is_exact = _selector(written)
            if (work := work + (size + 100) * (len(written) + 20 * len(steps))) > MAX_WORK:
                return None
            rules.append((specificity, steps, style if applies and is_exact else css.only_showing(style)))
    find = cache(lambda compound: _find(tree, compound))
    rules.sort(key=lambda rule: rule[0])
    return [(node, style) for _, steps, style in rules for node in _select(steps, find).values()]


@lru_cache(maxsize=16)  # The messages of a mailing, or from one mail program, share a sheet.
def _read_sheet(media: str, text: str) -> list[tuple[list[str], str, str, bool | None]]:
    """The rules, one for each selector, after the classes and ids that a page must have for it to match."""
    rules = [(selectors, ";".join(declarations), applies) for selectors, declarations, applies in _rules(media, text)]
    return [
        (_NAMED.findall(_BRACKETS.sub("[", written)), written, declarations, applies)
        for selectors, declarations, applies in rules
        for written in _SELECTOR.findall(selectors)
    ]


@lru_cache(maxsize=512)
def _selector(written: str) -> tuple[tuple[int, int, int], list[tuple[str, str]], bool]:
    """Its specificity, its combinators and compounds less the costly parts, and whether there were none of those."""
    steps, bare = _STEP.findall(written), _BRACKETS.sub("[", written)
    cheap = [(how, _COSTLY.sub(lambda part: part[1] or "", what) or "*") for how, what in steps]
    elements = sum(what[0].isalpha() for _, what in steps)
    return (bare.count("#"), sum(map(bare.count, ".[:")) - bare.count(":not["), elements), cheap, cheap == steps


def _rules(media: str, sheet: str) -> list[tuple[str, list[str], bool | None]]:
    """Selectors, their declarations, and whether they apply. That is not known of a nested rule."""
    rules: list[tuple[str, list[str], bool | None]] = []
    blocks = [("", list[str](), _media(media.lower()))]
    sheet = css.normalized(sheet).replace("<!--", " ").replace("-->", " ")
    sheet = _STRING.sub(lambda string: string[0].replace("{", "").replace("}", ""), sheet)
    pieces = iter(sheet.replace("{", "\0{\0").replace("}", "\0}\0").split("\0"))  # The parser lets no NUL through.
    for text, brace in zip_longest(pieces, pieces):
        selectors, declarations, applies = blocks[-1]
        written, _, prelude = text.rpartition(";") if brace == "{" else (text, "", "")
        declarations.append(written)
        if brace != "{":
            del blocks[max(1, len(blocks) - 1) :]
        elif applies is False:
            blocks.append(("", [], False))
        elif (prelude := prelude.strip()).startswith("@"):
            matches = _media(prelude[6:]) if prelude.startswith("@media") else None
            blocks.append(("", [], applies if matches else matches))
        else:
            blocks.append((prelude, [], None if selectors else applies))
            rules.append(blocks[-1])
    return rules


def _media(queries: str) -> bool | None:
    """None where it is not known.

    >>> [_media(query) for query in ("screen and (min-width: 30em), print", "(max-width:600px)", "(hover)")]
    [True, False, None]
    """
    if not queries:
        return True
    answers = set()
    for query in queries.split(","):
        query = query.strip().removeprefix("only")
        terms = {_term("".join(term.split())) for term in query.removeprefix("not").split(" and")}
        answer = False if False in terms else None if None in terms else True
        answers.add(answer if answer is None else answer != query.startswith("not"))
    return True if True in answers else None if None in answers else False


def _term(term: str) -> bool | None:
    if width := _WIDTH.fullmatch(term):
        return (int(width[2]) * (1 if width[3] == "px" else 16) < DESKTOP_PIXELS) == (width[1] == "min")
    return _MEDIA.get(term)


def _find(tree: LexborHTMLParser, compound: str) -> dict[int, LexborNode]:
    try:
        return {node.mem_id: node for node in tree.css(compound)}
    except (SelectolaxError, UnicodeError):
        return {}


def _select(steps: list[tuple[str, str]], find: Callable[[str], dict[int, LexborNode]]) -> dict[int, LexborNode]:
    """Lexbor matches each compound selector. It would take exponential time over the combinators between them."""
    found = find(steps[0][1]) if steps else {}
    for combinator, compound in steps[1:]:
        known = dict.fromkeys(found, True)
        found = (
            {key: node for key, node in find(compound).items() if _follows(node, combinator, known)} if found else {}
        )
    return found


def _follows(node: LexborNode | None, combinator: str, known: dict[int, bool]) -> bool:
    """Whether an ancestor or an earlier sibling matched. `known` gains the answer for each node on the way."""
    passed = []
    while node and (node := node.prev if combinator in ("+", "~") else node.parent) and node.mem_id not in known:
        if combinator in (">", "+") and node.is_element_node:
            return False
        passed.append(node.mem_id)
    answer = node is not None and known[node.mem_id]
    known.update(dict.fromkeys(passed, answer))
    return answer
