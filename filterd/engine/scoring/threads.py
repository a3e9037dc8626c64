"""What ties a reply to its thread: digests of the message ids that it names (RFC 5322 section 3.6.4)."""

import hashlib
import re

from filterd.config.schema import ClassifierConfig, LabelsConfig
from filterd.mail.message import Excerpt

_MESSAGE_ID = re.compile(r"<([^<>\s]{1,250})>")


def follows_threads(config: ClassifierConfig) -> bool:
    """A reply belongs to its thread's team, but need not share its mood or its language."""
    return isinstance(config, LabelsConfig) and config.threads and config.preset in ("routing", "short-text")


def parent_keys(excerpt: Excerpt) -> list[str]:
    """The thread's first message and the latest, since the one between may be an answer that never passed here."""
    references = _MESSAGE_ID.findall(excerpt.header("references"))
    return _keys([*references[:1], *references[-3:], *_MESSAGE_ID.findall(excerpt.header("in-reply-to"))[:1]])


def own_thread_keys(excerpt: Excerpt) -> list[str]:
    return parent_keys(excerpt) + _keys(_MESSAGE_ID.findall(excerpt.header("message-id"))[:1])


def _keys(message_ids: list[str]) -> list[str]:
    return [hashlib.blake2b(each.encode(), digest_size=10).hexdigest() for each in dict.fromkeys(message_ids)]
