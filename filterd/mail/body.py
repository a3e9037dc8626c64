"""What a reader is shown of a MIME tree: its text, links and structure. Attachments are never decoded.

Of a part or a text that is too long, the start and the end are read, so that padding cannot push the point out.
"""

import re
from itertools import islice

from filterd.mail import mime
from filterd.mail.decoding import decode_header, decode_text, decode_transfer
from filterd.mail.html import read_html
from filterd.mail.mime import Part
from filterd.mail.quotes import ENCLOSURE, split_reply
from filterd.mail.urls import find_urls, without_queries

TEXT_START_CHARACTERS = 9000
TEXT_END_CHARACTERS = 3000
QUOTED_CHARACTERS = 500
PART_START_BYTES = 384 * 1024
PART_END_BYTES = 64 * 1024
MAX_DECODED_BYTES = 1024 * 1024
MAX_TAGS = 5000
MAX_STRUCTURE = 400
_NAME_BYTES = 300

_NOT_SHOWN = ("text/calendar", "text/rfc822-headers", "text/vcard", "text/x-vcard", "text/x-amp-html")
_META_CHARSET = re.compile(rb"""<meta\s[^<>]{0,200}?charset\s*=\s*["']?(?!utf-16)([\w-]{1,40})""", re.IGNORECASE)
_SOFT_BREAK = re.compile(r"(?<!^--) \r?\n", re.MULTILINE)
_EXTENSION = re.compile(r"\.(\w{1,10})[\s.]{0,20}$", re.ASCII)
_ARMOURED = re.compile(r" (?:[A-Za-z0-9+/]{56,76} )+(?:[A-Za-z0-9+/]{2,76}={0,2} )?(?:=[A-Za-z0-9+/]{4} )?")


def read_body(raw: bytes, root: Part, replies: bool) -> tuple[str, tuple[str, ...], tuple[str, ...], str, str]:
    """The fields of an Excerpt after `headers`: text, urls, structure, new_text and quoted."""
    view = _VisibleText(raw)
    if prose := root.head.prose():
        view.add(decode_header(prose[:TEXT_START_CHARACTERS]))
    view.show(root)
    structure = [fact for part in root.walk() for fact in _facts(part)] + view.structure
    text = " ".join(view.words)
    if "-----BEGIN PGP " in text:
        text = _ARMOURED.sub(" ", text)
        structure.append("pgp-armour")
    facts = tuple(islice(dict.fromkeys(structure), MAX_STRUCTURE))
    new, quoted = _new_and_quoted("\n".join(view.plain)) if replies else ("", "")
    return _clipped(text), find_urls(view.links, text), facts, new, quoted


class _VisibleText:
    """Gathers the parts that a mail reader would display. `plain` has them as plain text, with their lines."""

    def __init__(self, raw: bytes) -> None:
        self.words: list[str] = []
        self.plain: list[str] = []
        self.links: list[str] = []
        self.structure: list[str] = []
        self._raw = raw
        self._bytes_left = MAX_DECODED_BYTES
        self._tags_left = MAX_TAGS

    def add(self, text: str, plain: str = "") -> None:
        text = without_queries(text)
        self.words += text.split()
        self.plain.append(without_queries(plain) or text)

    def show(self, part: Part) -> None:
        if not part.children:
            if self._bytes_left > 0 and self._tags_left > 0 and _is_shown(part):
                self._show_text(part)
        elif part.media_type == "multipart/alternative":
            self._show_best(part.children)
        else:
            for child in part.children:
                if part.media_type in mime.MESSAGE_TYPES:
                    subject = decode_header(child.head.get("subject")[:_NAME_BYTES])
                    self.add(subject, ENCLOSURE + subject)
                self.show(child)

    def _show_best(self, alternatives: list[Part]) -> None:
        """Readers prefer HTML, and then the last (RFC 2046 section 5.1.4). An empty alternative is skipped."""
        shown = len(self.words) + len(self.links)
        for part in sorted(alternatives, key=_preference)[::-1]:
            self.show(part)
            if len(self.words) + len(self.links) > shown:
                return

    def _show_text(self, part: Part) -> None:
        is_html, charset, texts = part.media_type == "text/html", part.charset, list[str]()
        for piece in self._start_and_end(part):
            self._bytes_left -= len(piece)
            decoded = decode_transfer(piece, part.encoding)
            if is_html and not (charset or texts):
                charset = _meta_charset(decoded)
            texts.append(decode_text(decoded, charset))
        text = " ".join(texts)
        if is_html:
            page = read_html(text)
            self.add(page.text, page.plain)
            self.links += page.links
            self.structure += page.structure
            self._tags_left -= page.tags_read
        elif part.parameters.get("delsp", "").lower() == "yes":  # Lines may end inside a word (RFC 3676 section 4.2).
            self.add(_SOFT_BREAK.sub("", text))
        else:
            self.add(text)

    def _start_and_end(self, part: Part) -> list[bytes]:
        if part.end - part.start <= PART_START_BYTES + PART_END_BYTES:
            return [self._raw[part.start : part.end]]
        # Transfer encodings and most charsets can be picked up at the start of any line.
        tail = self._raw[part.end - PART_END_BYTES : part.end]
        return [self._raw[part.start : part.start + PART_START_BYTES], tail[tail.find(b"\n", 0, 1000) + 1 :]]


def _is_shown(part: Part) -> bool:
    """A multipart whose boundary is never used has no children, and is shown as the text that it is."""
    is_text = part.media_type.startswith(("text/", "multipart/")) and part.media_type not in _NOT_SHOWN
    return is_text and part.disposition != "attachment"


def _preference(part: Part) -> tuple[bool, bool]:
    types = [inner.media_type for inner in part.walk()]
    return "text/html" in types, "text/plain" in types


def _meta_charset(html: bytes) -> str:
    declared = _META_CHARSET.search(html, 0, 2048)
    return declared[1].decode() if declared else ""


def _facts(part: Part) -> list[str]:
    kind = part.media_type
    charset = "".join(part.charset[:30].split())
    facts = [kind, f"{kind};charset={charset}", f"{kind};encoding={part.encoding}"]
    if part.disposition:
        facts.append(f"{kind};{part.disposition}")
    if (name := part.filename) and (extension := _EXTENSION.search(decode_header(name[-_NAME_BYTES:]))):
        facts.append(f"file.{extension[1].lower()}")
    return facts


def _new_and_quoted(plain: str) -> tuple[str, str]:
    new, quoted = split_reply(plain)
    return _clipped(" ".join(new.split())), " ".join(quoted[: 2 * QUOTED_CHARACTERS].split())[:QUOTED_CHARACTERS]


def _clipped(text: str) -> str:
    if len(text) <= TEXT_START_CHARACTERS + TEXT_END_CHARACTERS:
        return text
    return f"{text[:TEXT_START_CHARACTERS].rstrip()} {text[1 - TEXT_END_CHARACTERS :].lstrip()}"
