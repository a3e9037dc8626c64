"""The fields into which tokens fall, and the presets that choose among them for each kind of classifier."""

from dataclasses import dataclass

FIELDS = ("subject", "address", "received", "header", "word", "bigram", "ngram", "url", "structure", "letters", "quote")


@dataclass(frozen=True)
class Preset:
    """Each field has its weight until the lessons say otherwise. `smoothing` is how much of a lesson every token is
    presumed to have had under every label.

    With `quote` among the fields, the others read only a reply's new text. Spam would hide in a quote.
    """

    fields: tuple[str, ...]
    weights: tuple[float, ...]
    smoothing: float


def _even(*fields: str, smoothing: float) -> Preset:
    return Preset(fields, (0.85,) * len(fields), smoothing)


_SPAM_WEIGHTS = {
    "subject": 1.0,
    "address": 0.8,
    "received": 1.0,
    "header": 0.6,
    "word": 1.1,
    "bigram": 1.1,
    "ngram": 1.3,
    "url": 0.6,
    "structure": 0.6,
}
PRESETS = {
    "spam": Preset(tuple(_SPAM_WEIGHTS), tuple(_SPAM_WEIGHTS.values()), smoothing=0.035),
    "routing": _even("subject", "address", "word", "ngram", "quote", smoothing=0.06),
    "short-text": _even("subject", "word", "bigram", "ngram", "letters", "quote", smoothing=0.06),
    "sentiment": _even("subject", "word", "bigram", "ngram", "quote", smoothing=0.5),
    "language": _even("word", "ngram", "letters", "quote", smoothing=0.5),
}
