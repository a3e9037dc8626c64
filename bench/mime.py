"""Checks the message reader against two other parsers, and measures its CPU time.

    python bench/mime.py FOLDER

Every `.eml` file under FOLDER is compared with the standard library's `email` (compat32): the tree of types and each
text part's bytes. One that has a `.json` beside it, as in the tests of stalwartlabs/mail-parser, is also compared with
that: the subject, and the words of the plain text that a reader is shown.
"""

import argparse
import email
import json
import time
from collections import Counter
from collections.abc import Iterator
from email.message import Message
from pathlib import Path

from filterd.mail import mime
from filterd.mail.decoding import decode_transfer
from filterd.mail.header_block import message_start
from filterd.mail.headers import without_filter_tags
from filterd.mail.reader import read_message


def library_parts(message: Message) -> Iterator[Message]:
    yield message
    # `email` also splits delivery reports into parts, which we leave whole.
    if message.is_multipart() and message.get_content_type().startswith(("multipart/", *mime.MESSAGE_TYPES)):
        for part in message.get_payload():
            yield from library_parts(part)


def compare_with_email(raw: bytes) -> Iterator[tuple[str, bool]]:
    ours = list(mime.parse(raw, message_start(raw)).walk())
    theirs = list(library_parts(email.message_from_bytes(raw)))
    same_tree = [part.media_type for part in ours] == [part.get_content_type() for part in theirs]
    yield "email: tree", same_tree
    if same_tree:
        texts = [
            (decode_transfer(raw[our.start : our.end], our.encoding), their.get_payload(decode=True))
            for our, their in zip(ours, theirs, strict=True)
            if our.media_type.startswith("text/")
        ]
        yield "email: text", all(our.split() == their.split() for our, their in texts)


def compare_with_json(raw: bytes, expected: dict) -> Iterator[tuple[str, bool]]:
    excerpt = read_message(raw).excerpt
    for header in expected["parts"][0]["headers"]:
        if header["name"] == "subject" and "Text" in header["value"]:
            yield "json: subject", excerpt.header("subject") == without_filter_tags(header["value"]["Text"])
    bodies = [expected["parts"][number]["body"] for number in expected["html_body"]]
    if words := [word for body in bodies for word in body.get("Text", "").split()]:
        yield "json: text", set(words) <= set(excerpt.text.split())


def microseconds_each(messages: list[bytes]) -> float:
    started = time.process_time()
    for raw in messages:
        read_message(raw)
    return (time.process_time() - started) / len(messages) * 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    messages = {path: path.read_bytes() for path in sorted(folder.rglob("*.eml"))}
    if not messages:
        parser.error(f"{folder} holds no .eml file")
    cost = microseconds_each(list(messages.values()))
    checked, agreed = Counter(), Counter()
    for path, raw in messages.items():
        results = list(compare_with_email(raw))
        if (expected := path.with_suffix(".json")).exists():
            results += compare_with_json(raw, json.loads(expected.read_bytes()))
        for check, agrees in results:
            checked[check] += 1
            agreed[check] += agrees
            if not agrees:
                print(f"differs  {check:14} {path.relative_to(folder)}")
    for check in sorted(checked):
        print(f"{check:14} {agreed[check]} of {checked[check]} agree")
    print(f"read_message   {cost:.0f} µs of CPU a message, mean of {len(messages)}")


if __name__ == "__main__":
    main()
