"""A classifier's rules, ready to be tried on mail. Any message can be tried, in bounded time; threads may share one."""

from collections.abc import Sequence
from typing import NamedTuple

from filterd.config.conditions import Condition
from filterd.config.rules import Conditions, Rules
from filterd.mail.message import Envelope, Excerpt
from filterd.rules.matcher import Matcher


class Rule(NamedTuple):
    """Without a weight the rule is ordered, and decides. A weight is natural log-odds, added to the label's score."""

    name: str
    label: str
    weight: float | None


class Rulebook:
    """
    >>> from filterd.config.rules import RuleConfig
    >>> refunds = RuleConfig(name="refunds", label="billing", has=["refund"], but_not=["subject:crash"])
    >>> Rulebook((refunds,), ["Billing", "Support"], "").fired(Excerpt(text="A refund, please"), Envelope())
    (Rule(name='refunds', label='Billing', weight=None),)
    """

    def __init__(self, configs: Rules, labels: Sequence[str], authserv_id: str) -> None:
        self.rules = tuple(Rule(config.name, config.label_among(labels), config.weight) for config in configs)
        self._conditions = [config.conditions(labels) for config in configs]
        self._matcher = Matcher(
            (each for lists in self._conditions for listed in lists for each in listed), authserv_id
        )

    def fired(self, excerpt: Excerpt, envelope: Envelope) -> tuple[Rule, ...]:
        """The first ordered rule that matches, alone; or else every weighted rule that matches."""
        if not self.rules:
            return ()
        met = self._matcher.met(excerpt, envelope)
        matching = [rule for rule, lists in zip(self.rules, self._conditions, strict=True) if _hold(lists, met)]
        return next(((rule,) for rule in matching if rule.weight is None), tuple(matching))


def _hold(conditions: Conditions, met: set[Condition]) -> bool:
    has, has_any, but_not = conditions
    return has <= met and not (has_any and has_any.isdisjoint(met)) and but_not.isdisjoint(met)
