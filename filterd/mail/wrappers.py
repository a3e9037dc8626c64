"""Takes a message out of the report that SpamAssassin wraps around it. Any other message is returned as it is.

Only lessons are unwrapped. A sender can write such a wrapper too, so mail that is being scored is read whole.
"""

from filterd.mail import mime
from filterd.mail.decoding import decode_transfer
from filterd.mail.header_block import message_start

# Mail that passed several servers may have been wrapped by each.
MAX_WRAPPERS = 4


def unwrap(raw: bytes) -> tuple[bytes, mime.Part]:
    """The message, and its MIME tree."""
    root = mime.parse(raw, message_start(raw))
    for _ in range(MAX_WRAPPERS):
        if (original := _original(root)) is None:
            break
        raw = decode_transfer(raw[original.start : original.end], original.encoding)
        root = mime.parse(raw, message_start(raw))
    return raw, root


def _original(root: mime.Part) -> mime.Part | None:
    """`report_safe 1` attaches it as message/rfc822 and `report_safe 2` as text/plain, each after the report."""
    if root.media_type != "multipart/mixed" or len(root.children) != 2:
        return None
    attached = root.children[1]
    return attached if attached.parameters.get("x-spam-type") == "original" and attached.start < attached.end else None
