"""Groups mail by the words of its subject and body, and names each group.

A message that shares no word with another is in no cluster. The order of the messages does not matter.
"""

import hashlib
from collections.abc import Sequence

import msgspec
import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, diags_array

from filterd.mail.message import Message
from filterd.model.arrays import Floats
from filterd.model.clusters import kmeans
from filterd.model.information import pmi
from filterd.toolbox.words import presence, words

MAX_WORDS = 30_000
NAMING_WORDS = 8
# A rare word has the highest PMI of all, so a word names a cluster only if this share of the cluster holds it.
MIN_SUPPORT = 0.15
SAMPLES = 3
SAMPLE_CHARACTERS = 80


class Cluster(msgspec.Struct, frozen=True):
    """`name` is a hash of `ids`. `samples` are subjects, from the most typical message to the least."""

    name: str
    ids: tuple[str, ...]
    words: tuple[str, ...]
    samples: tuple[str, ...]


def cluster(messages: Sequence[Message], k: int, seed: int) -> list[Cluster]:
    """At most `k` clusters, the largest first."""
    messages = sorted({message.id: message for message in messages}.values(), key=lambda message: message.id)
    table, vocabulary = _shared_words(messages)
    if not vocabulary:
        return []
    rows, everywhere = _unit_rows(table), table.sum(0)
    usable = np.flatnonzero(table.sum(1))
    groups = kmeans(rows[usable], k, seed)
    clusters = []
    for members in (usable[groups == group] for group in np.unique(groups)):
        ids = tuple(messages[at].id for at in members)
        naming = _naming_words(table[members].sum(0), len(members), everywhere, len(messages))
        typical_first = members[np.argsort(-(rows[members] @ rows[members].sum(0)), kind="stable")]
        shown = typical_first[np.linspace(0, len(members) - 1, SAMPLES).astype(np.intp)]
        samples = dict.fromkeys(_title(messages[at]) for at in shown)
        name = hashlib.blake2b("".join(ids).encode(), digest_size=4).hexdigest()
        clusters.append(Cluster(name, ids, tuple(vocabulary[at] for at in naming), tuple(samples)))
    return sorted(clusters, key=lambda each: (-len(each.ids), each.name))


def _shared_words(messages: Sequence[Message]) -> tuple[csr_array, list[str]]:
    table, vocabulary = presence(words(f"{each.excerpt.header('subject')} {each.excerpt.text}") for each in messages)
    holding = table.sum(0)
    commonest = np.argsort(-holding, kind="stable")[:MAX_WORDS]
    kept = commonest[holding[commonest] > 1]
    return table[:, kept], [vocabulary[at] for at in kept]


def _unit_rows(table: csr_array) -> csr_array:
    """Weights each word by its inverse document frequency, and scales each row to length 1."""
    idf = np.log((table.shape[0] + 1) / table.sum(0))
    lengths = np.sqrt(table @ idf**2)
    return csr_array(diags_array(1 / np.where(lengths > 0, lengths, 1)) @ table @ diags_array(idf))


def _naming_words(inside: Floats, size: int, everywhere: Floats, messages: int) -> NDArray[np.intp]:
    """The columns of the words with the highest pointwise mutual information with a cluster, then the commonest."""
    holding = np.stack([inside, everywhere - inside], -1)
    bits = pmi(np.stack([holding, [size, messages - size] - holding], -2))[:, 0, 0].round(9)
    supported = np.flatnonzero((inside >= max(min(2, size), MIN_SUPPORT * size)) & (bits >= 0))
    return supported[np.lexsort((-inside[supported], -bits[supported]))[:NAMING_WORDS]]


def _title(message: Message) -> str:
    return " ".join((message.excerpt.header("subject") or message.excerpt.text).split())[:SAMPLE_CHARACTERS]
