"""Clusters the pool, and labels a whole cluster. A pool without unlabeled mail raises InvalidInputError."""

import time
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import msgspec

from filterd.background import run_abandonable
from filterd.engine import Engine, precedence
from filterd.errors import InvalidInputError
from filterd.mail.message import Message
from filterd.store.clusters import ShownCluster, ShownClusters

if TYPE_CHECKING:
    from filterd.toolbox.clustering import Cluster

__all__ = ["ShownClusters", "cluster_pool", "label_cluster", "label_shown_cluster"]


class ClusterOutcome(msgspec.Struct, frozen=True):
    """What labelling a cluster did. `kept` messages had a lesson already, and `gone` ones have left the pool."""

    new: int
    kept: int
    gone: int


async def cluster_pool(engine: Engine, classifier: str, k: int, seed: int = 0) -> tuple[list["Cluster"], int]:
    """The clusters, which are kept as shown, and the number of messages that were read."""
    from filterd.toolbox.clustering import cluster  # It needs SciPy, which workers do not load.

    shown = ShownClusters(engine.store)
    erasure = await shown.latest_erasure()
    messages = await engine.pool.unlabeled(classifier, engine.config.gibbs.pool_size)
    if not messages:
        raise InvalidInputError(f"the pool in the store ({engine.store.name}) holds no unlabeled mail")
    found, now = await run_abandonable(cluster, messages, k, seed), time.time()
    private = await engine.privacy.private_ids([id for each in found for id in each.ids])
    listed = {
        ShownCluster(
            each.name, now, len(each.ids), each.words, each.samples, not private.isdisjoint(each.ids)
        ): each.ids
        for each in found
    }
    await shown.keep(classifier, listed, erasure)
    return found, len(messages)


async def label_shown_cluster(
    engine: Engine, classifier: str, label: str, name: str, author: str, dry_run: bool = False
) -> ClusterOutcome:
    shown = ShownClusters(engine.store)
    ids = await shown.ids(name)
    messages = await engine.privacy.marked(await engine.pool.messages(ids))
    labelled = await label_cluster(engine, classifier, label, ids, messages, author, dry_run)
    if not dry_run:
        await shown.unlist(classifier, name)
    return labelled


async def label_cluster(
    engine: Engine,
    classifier: str,
    label: str,
    ids: Sequence[str],
    messages: Iterable[Message],
    author: str,
    dry_run: bool = False,
) -> ClusterOutcome:
    """Teaches those of `messages` that are among `ids` and have no lesson."""
    teacher, wanted = engine.teacher(classifier), set(ids)
    label = teacher.label(label)
    found = {message.id: message for message in messages if message.id in wanted}
    kept = wanted & await teacher.ledger.ids()
    lessons = [(label, message) for id, message in found.items() if id not in kept]
    taught_since = 0
    if not dry_run:
        outcomes, _ = await engine.learn_many(classifier, lessons, author, precedence.teach_if_untaught)
        taught_since = outcomes["outranked"]
    return ClusterOutcome(len(lessons) - taught_since, len(kept) + taught_since, len(wanted) - len(lessons) - len(kept))
