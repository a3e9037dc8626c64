"""What a reader sees of an HTML or SVG page: its text, its links and the tags that it is built from.

Lexbor parses the page as a browser would. Nothing is fetched, and no script is run.
"""

import re
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from typing import NamedTuple
from urllib.parse import urljoin

from selectolax.lexbor import LexborDocumentOptions, LexborHTMLParser, LexborNode

from filterd.mail import css, sheets
from filterd.mail.markup import affordable
from filterd.mail.visibility import BLOCKS, Layout

MAX_ANCHORS = 100
MAX_LINKS = 2000
MAX_LINK_CHARACTERS = 2000
_QUOTE_CHARACTERS = 2400
_ANCHOR_CHARACTERS = 1_000_000  # In all. Links can nest, and then hold the same text many times.

_UNSHOWN = "datalist,desc,head,iframe,metadata,noembed,noframes,rp,script,style,title"
_LINKING = ("href", "src", "srcset", "action", "formaction", "background", "poster", "data", "xlink:href")
_LINKED = ",".join(f"[{name}]" for name in (*_LINKING[:-1], "http-equiv")) + r",[xlink\:href]"
_SPECIAL = frozenset(("a", "a-", "image", "img", "input"))
_SILENT_INPUTS = ("checkbox", "color", "file", "hidden", "password", "radio", "range")
_QUOTES = "blockquote,[class*=gmail_],[class*=_quote],[class*=moz-]"
_QUOTING_CLASS = re.compile(r"\b(?:gmail_(?:quote|attr|signature)|(?:yahoo|protonmail)_quote|moz-(?:cite|signature))")
_CSS_URL = re.compile(r"""(?:\((?<=[uU][rR][lL].)\s*+["']?|@import\s*+["'])([^"')]*+)""")
_REFRESH = re.compile(r"""[\d.\s]*+[;,]?\s*+(?:url\s*+=\s*+)?["']?([^"']*)""", re.IGNORECASE)
_SCRIPT_URL = re.compile(r"""(?:https?:|(?<=["'`]))//[\w-][^\s"'`<>\\]*+""", re.IGNORECASE)
_SOURCE_SET = re.compile(r"([^\s,]\S*+)(?:(?<=,)|[^,]*+)")
_HOST = re.compile(
    r"(?:(?:[\w-]++\.)+(?!(?:[sx]?html?|php|aspx?|jsp|cgi|css|js|gif|jpe?g|png|svg|webp|bmp|ico|pdf|txt|xml)\b)"
    r"(?:[^\W\d_]{2,24}|xn--[\w-]+)|\d+\.\d+\.\d+\.\d+)(?::\d+)?(?:[/?#]|$)",
    re.IGNORECASE,
)
_MARKUP = re.compile(r"<(!--[^>]*+.*?(?:(?<=--)>|\Z)|style[^<]*+|[a-z/!?][^>]*+)", re.DOTALL)
_TINY = re.compile(r"\s*[0-3](?:px)?\s*")  # The size of a tracking pixel or a spacer.
_FACT = re.compile(r"<[a-z!][\w:-]{0,15}| [a-z-]{1,20}+=[^\s<]{0,12}")


class Page(NamedTuple):
    """Each block of `text` starts a line. In `plain`, each quote or signature is a line that opens with `>`."""

    text: str
    plain: str
    links: list[str]
    structure: list[str]
    tags_read: int
    anchors: list[tuple[str, str]]  # The text and the target of each visible link whose text holds a dot.
    has_password_field: bool
    images: int  # Those that are visible, and larger than a tracking pixel.
    alt_characters: int


def read_html(source: str, scripts: bool = False) -> Page:
    """With `scripts`, the links include the URLs that the page's scripts spell out.

    >>> read_html("<p>O<b>ne</b><i hidden>two</i><p>three &amp; four").text.split()
    ['One', 'three', '&', 'four']
    """
    spans, tags = affordable(source)
    trees = [LexborHTMLParser(span, options=LexborDocumentOptions.WO_EVENTS) for span in spans]
    styling = [sheet for tree in trees for sheet in sheets.sheets_of(tree)]
    reader = _Reader(scripts, quirks="<!doctype" not in source[:200].lower())
    for tree in trees:
        reader.read(tree, sheets.apply(styling, tree, tags + len(source) // 100) if styling else [])
    written = dict.fromkeys(reader.links + _css_urls(text for _, text in styling))
    links = [*dict.fromkeys(filter(None, map(reader.absolute, islice(written, MAX_LINKS))))]
    facts = ["hidden-text"] * reader.hides_text + ["many-tags"] * (len(spans) > 1) + _markup_facts(source)
    text, plain, anchors = " ".join(reader.texts), " ".join(reader.plain), reader.anchors[:MAX_ANCHORS]
    return Page(text, plain, links, facts, tags, anchors, reader.has_password, reader.images, reader.alt)


def _css_urls(styles: Iterable[str]) -> list[str]:
    return _CSS_URL.findall("')".join(styles))


def _markup_facts(source: str) -> list[str]:
    """The names and attributes of the first distinct tags, as they are written: they tell mail programs apart.

    >>> _markup_facts('<TD Width="100%" nowrap></td><!-- a comment -->')
    ['<td', 'width=100%', '<!--']
    """
    distinct = dict.fromkeys(_MARKUP.findall(source[:12_000].lower()))
    markup = "<".join(["", *islice(distinct, 100)])[:4000]
    return list(map(str.lstrip, _FACT.findall(markup.replace('"', "").replace("'", ""))))


class _Reader:
    """Gathers what the trees of one page hold, and changes them as it goes."""

    def __init__(self, scripts: bool, quirks: bool) -> None:
        self.texts: list[str] = []
        self.plain: list[str] = []
        self.links: list[str] = []
        self.anchors: list[tuple[str, str]] = []
        self.hides_text = self.has_password = False
        self.images = self.alt = 0
        self._base = ""
        self._scripts, self._quirks = scripts, quirks

    def read(self, tree: LexborHTMLParser, ruled: list[tuple[LexborNode, css.Style]] | None) -> None:
        layout = Layout(tree, ruled, self._quirks)
        self._read_links(tree)
        self.links += _css_urls(style for style in layout.inline if "(" in style)
        self.has_password |= tree.css_first("input[type=password i]") is not None
        for node in tree.css(_UNSHOWN):
            if self._scripts and node.tag == "script":
                self.links += _SCRIPT_URL.findall(node.text(deep=False).replace("\\/", "/"))
            node.decompose(recursive=False)
        self.hides_text |= layout.remove_hidden()
        special = _break_lines(tree, layout)
        self._read_anchors(node for node in special if node.tag in ("a", "a-"))
        for node in special:
            if node.tag in ("img", "image", "input"):
                self._read_label(node, layout.styles.get(node.mem_id, {}))
        self.texts.append(tree.text())
        quotes = [*{node.mem_id: node for node in tree.css(_QUOTES) if _is_quote(node)}.values()]
        for node in reversed(quotes):  # Inner quotes go first.
            node.replace_with(f"\n> {' '.join(node.text().lstrip()[:_QUOTE_CHARACTERS].split())}\n")
        self.plain.append(tree.text() if quotes else self.texts[-1])

    def _read_links(self, tree: LexborHTMLParser) -> None:
        for node in {node.mem_id: node for node in tree.css(_LINKED)}.values():
            if len(self.links) > 10 * MAX_LINKS:
                return
            attributes = node.attributes
            for name, value in attributes.items():
                if name not in _LINKING or not value:
                    continue
                link = value.strip()[:MAX_LINK_CHARACTERS]
                self.links += [url.rstrip(",") for url in _SOURCE_SET.findall(link)] if name == "srcset" else [link]
                if name == "href" and not self._base and node.tag == "base":
                    self._base = self.absolute(link)
            if node.tag == "meta" and (attributes.get("http-equiv") or "").lower() == "refresh":
                self.links += _REFRESH.findall((attributes.get("content") or "")[:MAX_LINK_CHARACTERS])[:1]

    def _read_anchors(self, nodes: Iterable[LexborNode]) -> None:
        left = _ANCHOR_CHARACTERS
        for node in nodes:
            text = node.text()
            if "." in text and (href := node.attributes.get("href") or node.attributes.get("xlink:href")):
                self.anchors.append((" ".join(text.split()), self.absolute(href)))
            if (left := left - len(text)) < 0:
                return

    def _read_label(self, node: LexborNode, style: css.Style) -> None:
        """Puts an image's `alt` text, or what stands on a button or in a field, into the tree as text."""
        get = node.attributes.get
        kind = (get("type") or "").lower() if node.tag == "input" else "image"
        if kind == "image":
            if _TINY.fullmatch(get("width") or "") or _TINY.fullmatch(get("height") or "") or css.is_tiny(style, 3):
                return
            label = " ".join((get("alt") or "").split())
            self.images += 1
            self.alt += len(label)
        else:
            label = "" if kind in _SILENT_INPUTS else get("value") or get("placeholder") or ""
        if label:
            node.insert_before(f" {label} ")

    def absolute(self, link: str) -> str:
        """Mail readers take a link such as `example.org/a` to start with a host."""
        link = link.strip()[:MAX_LINK_CHARACTERS].replace("\\", "/")
        if link.startswith(("https://", "http://")):
            return link
        if self._base and link:
            with suppress(ValueError):
                return urljoin(self._base, link)
        return f"//{link}" if _HOST.match(link) else link


def _break_lines(tree: LexborHTMLParser, layout: Layout) -> list[LexborNode]:
    """Sets each block apart with white space. Returns the links, images and fields that it passes."""
    special, displayed = [], {key for key, style in layout.styles.items() if "display" in style}
    for node in tree.body.traverse() if tree.body else ():
        tag = node.tag
        if layout.is_block(node) if node.mem_id in displayed else tag in BLOCKS:
            node.insert_before("\n")
            node.insert_after(" ")
        if tag in _SPECIAL:
            special.append(node)
    return special


def _is_quote(node: LexborNode) -> bool:
    """Gmail wraps a quote in a `div`, and the answers that stand between its pieces too."""
    if node.tag == "blockquote":
        return True
    is_marked = node.tag in ("div", "pre") and _QUOTING_CLASS.search(node.attrs.get("class") or "")
    return bool(is_marked) and all(child.tag != "blockquote" for child in node.iter())
