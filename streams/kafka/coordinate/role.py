"""The jobs of a coordinate worker."""

from collections.abc import Mapping

from detector.coordination.options import CoordinationOptions
from streams.kafka.cluster import Cluster
from streams.kafka.coordinate.examine import Examining
from streams.kafka.coordinate.group import Forwarding, Grouping
from streams.kafka.coordinate.messages import VERSION
from streams.kafka.coordinate.share import Sharing
from streams.kafka.jobs import Job

SHARDS = 2  # Each holds the whole history, so there are few, unless the shares topic was made with more.


def coordinate_jobs(cluster: Cluster, partitions: Mapping[str, int], options: CoordinationOptions) -> list[Job]:
    events, shares = cluster.topic("events"), cluster.topic("shares")
    sources, shards = partitions[events], partitions.get(shares, SHARDS)
    return [
        Job("share", events, lambda number, _: Sharing(number, shards), topics={"shares": shards, "findings": 1}),
        Job("examine", shares, lambda shard, saved: Examining(shard, shards, sources, saved, options), VERSION),
        Job("group", cluster.topic("findings"), lambda _, saved: Grouping(shards, saved, options), VERSION),
        Job("forward-alerts", cluster.topic("alerts"), lambda *_: Forwarding("alerts")),
        Job("forward-deletions", cluster.topic("deletions"), lambda *_: Forwarding("deletions")),
    ]
