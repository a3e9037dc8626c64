"""Rules go through the real configuration, and mail through the real reader."""

from filterd.config.schema import Config
from filterd.mail.message import Envelope
from filterd.mail.reader import read_message
from filterd.rules.rulebook import Rulebook

SERVER = "mx.example.org"


def rulebook(*rules, labels=None):
    name, section = ("route", {"labels": labels}) if labels else ("spam", {})
    config = Config.model_validate({"authserv_id": SERVER, "classifiers": {name: {**section, "rules": rules}}})
    classifier = config.classifiers.by_name()[name]
    return Rulebook(classifier.rules, classifier.labels, config.authserv_id)


def fired(book, *headers, text="", **envelope):
    raw = "\n".join([*headers, "Content-Type: text/plain; charset=utf-8", "", text]).encode()
    return [rule.name for rule in book.fired(read_message(raw).excerpt, Envelope(**envelope))]


def holds(condition, *headers, label="spam", **mail):
    return fired(rulebook({"name": "rule", "label": label, "has": [condition]}), *headers, **mail) == ["rule"]
