"""Takes out of a page's tree what a reader does not see.

Working out the look of every element would be slow, so only those whose own style might hide them are looked at.
"""

from selectolax.lexbor import LexborHTMLParser, LexborNode

from filterd.mail import css
from filterd.mail.css import Look, Style
from filterd.mail.markup import RENAMED

_BLOCKS = (
    "address article aside blockquote br button caption center dd details div dl dt fieldset figcaption figure footer "
    "form h1 h2 h3 h4 h5 h6 header hr legend li main marquee nav ol option p pre section summary table td text "
    "textarea th ul xmp"
)
BLOCKS = frozenset(_BLOCKS.split())
_MAX_COLOR_PAIRS = 2000

# Each attribute that stands for a property, and the elements on which it does.
_CELLS = ("body", "marquee", "table", "tbody", "td", "tfoot", "th", "thead", "tr")
_HINTS = {
    "bgcolor": ("background-color", _CELLS),
    "background": ("background-image", _CELLS),
    "text": ("color", ("body",)),
    "color": ("color", ("font",)),
    "size": ("font", ("font",)),
    **{name: (name, ("g", "svg", "text", "tspan")) for name in ("display", "visibility", "opacity", "font-size")},
}
_HINTED = ",".join(f"[{name}]" for name in ("hidden", *_HINTS))
_DEFAULTS: dict[str | None, Style] = {
    **dict.fromkeys(("button", "input", "select", "textarea"), css.read_style("color:fieldtext;font-size:13px")),
    **dict.fromkeys(("mark", "svg"), css.read_style("background:unknown")),
}
_LINK = css.read_style("color:linktext")
_QUIRKY_TABLE = css.read_style("font-size:medium")


class Layout:
    """`ruled` holds the styles from the page's sheets, and is None if they were not followed."""

    def __init__(self, tree: LexborHTMLParser, ruled: list[tuple[LexborNode, Style]] | None, quirks: bool) -> None:
        self.styles: dict[int, Style] = {}
        self._nodes: dict[int, LexborNode] = {}
        self._looks: dict[int, Look] = {}
        self._defaults = _DEFAULTS | {"table": _QUIRKY_TABLE} if quirks else _DEFAULTS
        self._canvas = Look() if ruled is not None else Look(background=None)
        inline = [(node, node.attrs.get("style") or "") for node in tree.css("[style]")]
        self.inline = {written: css.read_style(written) for written in {written: None for _, written in inline}}
        layers = [(node, _hinted(node)) for node in tree.css(_HINTED)] + (ruled or [])
        styles, nodes = self.styles, self._nodes
        for node, style in layers + [(node, style) for node, written in inline if (style := self.inline[written])]:
            key = node.mem_id
            styles[key], nodes[key] = styles[key] | style if key in styles else style, node
        styles |= {key: css.cascaded(style) for key, style in styles.items() if css.IMPORTANT in style}

    def is_block(self, node: LexborNode) -> bool:
        display = self.styles.get(node.mem_id, {}).get("display")
        if not display or display.startswith("inline-"):
            return node.tag in BLOCKS
        return display not in ("inline", "contents")

    def remove_hidden(self) -> bool:
        """Returns whether any text was hidden."""
        waiting, seen, hidden = self._suspects(), set(), []
        while waiting:
            node = waiting.pop()
            if node.mem_id in seen or (look := self._look(node)).legible:
                continue
            seen.add(node.mem_id)
            if look.removed or node.tag == "input" or (not look.shown and node.tag in ("img", "image")):
                hidden += [node] * (not self._look(node.parent).removed)
                continue
            for child in node.iter(include_text=True, skip_empty=True):
                (hidden if child.is_text_node else waiting).append(child)
        has_text = False
        for node in hidden:
            text = node.text()
            has_text = has_text or bool(text.strip())
            if node.tag == "html":  # The root cannot be taken out.
                node.strip_tags(["body"])
            elif not (node.is_text_node and text.isspace()):
                node.decompose(recursive=False)
        return has_text

    def _suspects(self) -> list[LexborNode]:
        styles = self.styles
        inks = {style.get("color") for style in styles.values()} - {None, "inherit"} | {self._canvas.color}
        papers = {style.get("background-color") for style in styles.values()} - {None, "inherit", css.TRANSPARENT}
        papers.add(self._canvas.background)
        if len(inks) * len(papers) > _MAX_COLOR_PAIRS:
            return [*self._nodes.values()]
        faint = {color for ink in inks for paper in papers if not css.stands_out(ink, paper) for color in (ink, paper)}
        faint.discard(None)
        return [
            self._nodes[key]
            for key, style in styles.items()
            if css.SUSPECT in style or style.get("color") in faint or style.get("background-color") in faint
        ]

    def _look(self, node: LexborNode | None) -> Look:
        looks, lineage = self._looks, []
        while node is not None and node.mem_id not in looks:
            lineage.append(node)
            node = node.parent
        look = self._canvas if node is None else looks[node.mem_id]
        for node in reversed(lineage):
            key, tag = node.mem_id, node.tag or ""
            style = self.styles.get(key)
            if default := _LINK if tag in ("a", f"a{RENAMED}") and "href" in node.attrs else self._defaults.get(tag):
                style = default | style if style else default
            if style and not look.removed:
                # A renamed element may hold more than it would in a browser.
                style = css.only_showing(style) if tag.endswith(RENAMED) else style
                look = css.inherit(look, style, tag in BLOCKS)
            looks[key] = look
        return look


def _hinted(node: LexborNode) -> Style:
    style: Style = {}
    tag = (node.tag or "").removesuffix(RENAMED)
    for name, value in node.attributes.items():
        if name == "hidden":
            style |= css.read_style("display:none")
        elif value and name in _HINTS and tag in _HINTS[name][1]:
            style |= css.read_style(
                f"{_HINTS[name][0]}:{'medium' if name == 'size' else value[:100].replace(';', '?')}"
            )
    return style
