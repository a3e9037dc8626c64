"""The long work that an admin can ask for on the dashboard. The trainer runs it."""

from msgspec.structs import asdict

from filterd.admin.clusters import cluster_pool, label_shown_cluster
from filterd.admin.lessons import LessonFilter, roll_back
from filterd.engine import Engine
from filterd.store.jobs import FindClusters, Job, Jobs, LabelCluster, RollBack, Task

__all__ = ["FindClusters", "Job", "Jobs", "LabelCluster", "RollBack", "Task", "carry_out"]


async def carry_out(engine: Engine, job: Job) -> dict[str, int]:
    name = engine.name(job.classifier)
    match job.task:
        case FindClusters(k):
            clusters, messages = await cluster_pool(engine, name, k)
            return {"clusters": len(clusters), "messages": messages}
        case LabelCluster(cluster, label):
            return asdict(await label_shown_cluster(engine, name, label, cluster, job.author))
        case RollBack(author, since, until, dry_run):
            return asdict(await roll_back(engine, name, LessonFilter(author, None, since, until), dry_run))
