"""A judgement in the terms that clients of SpamAssassin and rspamd know: a score, an action, symbols and headers.

All of it is our own words and the configuration's, never text from the mail.
"""

import re
from functools import cache
from typing import NamedTuple

from filterd.config.schema import Config
from filterd.config.values import SPAM
from filterd.engine.engine import Classification, Engine
from filterd.engine.scoring.headers import REQUIRED_SCORE, spam_score, verdict_headers
from filterd.mail.message import Envelope
from filterd.protocols.pipeline import Pipeline

_NOT_IN_A_SYMBOL = re.compile(r"\W")


class Assessment(NamedTuple):
    """The first of the symbols is the spam verdict, and carries the whole score."""

    score: float
    symbols: list[str]
    headers: list[tuple[str, str]]

    @classmethod
    def of(cls, judgement: Classification, config: Config) -> "Assessment":
        verdicts = judgement.verdicts
        # These clients act on the score, so in shadow mode they get none.
        score = 0.0 if config.shadow else spam_score(verdicts[SPAM], config.classifiers.spam)
        others = [_symbol(name, verdict.label) for name, verdict in verdicts.items() if name != SPAM]
        return cls(score, [_symbol(verdicts[SPAM].label), *others], verdict_headers(judgement.id, verdicts, config))

    @property
    def is_spam(self) -> bool:
        return self.score >= REQUIRED_SCORE

    @property
    def action(self) -> str:
        return "add header" if self.is_spam else "no action"


async def assess(engine: Engine, door: str, raw: bytes, envelope: Envelope, caller: str = "") -> Assessment:
    """The message enters the history, the log and the gauges, like one that we deliver."""
    treatment = Pipeline(engine, door, envelope)
    treatment.arrival = await engine.score(raw, envelope, caller)
    treatment.finish("answered")
    return Assessment.of(treatment.judgement, engine.config)


@cache
def _symbol(*words: str) -> str:
    """
    >>> _symbol("route", "second-line")
    'FILTERD_ROUTE_SECOND_LINE'
    """
    return _NOT_IN_A_SYMBOL.sub("_", "_".join(("FILTERD", *words)).upper())
