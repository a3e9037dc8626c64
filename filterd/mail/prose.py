"""Tells a mail's headers from text that only looks like them, such as a web form's `Name: Ann` and `Message: Hello`.

Lines that a mail server or a mailbox adds are never text, so that a delivered copy reads as the original did.
"""

import re
from itertools import islice

MAX_LINES = 10_000
# Well below the limit on headers, so that fields added on top do not shift the cut.
MAX_CHARACTERS = 512 * 1024

_FLAGS = re.IGNORECASE | re.ASCII
_LINE = re.compile(r"[^\n]+")
# A name that is also an everyday word needs a value of the kind that mail gives it: "Status: lost" is text.
_HEADER = re.compile(
    r"""(?:x|arc|dkim|list|resent)- | content-(?:type|transfer|disp|id|desc|l[aeo]|md5|class|base|enc)
      | >?from[ ](?![ \t]*:)
      | (?:return-path|received-spf|(?:delivered|envelope|in-reply)-to|message-id|mime-version|authentication-results)
        [ \t]*:
      | (?:from|to|b?cc|sender|reply-to|references) [ \t]*: (?:.*[@;<]|[ \t]*$)
      | (?:delivery-)?date [ \t]*: [ \t]*+ (?:[a-z]{3},|\d\d?[ ][a-z]{3}[ ]\d+[ ]\d\d?:)
      | received [ \t]*: [ \t]*+ (?:from\b|by\b|\(|.*;)
      | status [ \t]*: [ \tRODNU]*$""",
    _FLAGS | re.VERBOSE,
)
_VERDICT = re.compile(r"x-(?:filterd|spam)-|>?from (?![ \t]*:)", _FLAGS)
_SUBJECT = re.compile(r"subject[ \t]*:", _FLAGS)
_BY_A_PROGRAM = re.compile(
    r"\n(?:(?:return-path|message-id|mime-version|content-type|dkim-signature|newsgroups|nntp-posting-host)[ \t]*:"
    r"|received:[ \t]*+(?:from\b|by\b|\()|lines: \d+\n)",
    _FLAGS,
)
_BY_A_MAIL_READER = re.compile(r"thread-|user-agent|auto-submitted|errors-to|(?:accept|disposition|mail)-", _FLAGS)
# Mail's field names have hyphens, but for these few. A form's labels are plain words.
_LABEL = re.compile(
    r"\n(?!(?:from|to|b?cc|subject|date|sender|status|received|references|organi[sz]ation|precedence|importance|priority"
    r"|sensitivity|keywords|comments|lines|newsgroups|path|xref|distribution|expires|autocrypt|openpgp|face)[ \t]*:)"
    r"(?:[^\s:-]++|e-mail)[ \t]*:",
    _FLAGS,
)


def find_prose(block: str, has_from: bool, has_subject: bool, has_body: bool) -> str:
    r"""The text among the unfolded lines of `block`, each of which follows a line feed. The subject stays a header.

    >>> find_prose("\nSubject: Help\nMessage: I paid twice\nX-Spam-Flag: NO", False, True, False)
    'Message: I paid twice'
    """
    is_by_a_program = _BY_A_PROGRAM.search(block) is not None
    is_bare = not (is_by_a_program or has_body)
    is_named = has_from or has_subject
    if has_from and is_by_a_program and has_body:
        return ""
    lines = [line[0] for line in islice(_LINE.finditer(block), MAX_LINES)]
    # Without a From it is hardly mail, so a hyphen in a name, as in "your-message", does not make it a header.
    has_label = _LABEL.search(block) or not (has_from or all(map(_is_usual, lines)))
    if is_named and not is_bare and not has_label:
        return ""
    if subject := next(filter(_SUBJECT.match, lines), None):
        lines.remove(subject)
    header = _VERDICT if is_bare and not is_named else _HEADER
    return " ".join(line for line in lines if not header.match(line))[:MAX_CHARACTERS]


def _is_usual(line: str) -> bool:
    return "-" not in line.partition(":")[0] or is_header(line) or bool(_BY_A_MAIL_READER.match(line))


def is_header(line: str) -> bool:
    """Whether the line is a field of mail, wherever it stands."""
    return bool(_HEADER.match(line) or _SUBJECT.match(line))
