"""How to reach a Kafka cluster, and the topics that turfwatch keeps on it."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, field
from ssl import SSLContext
from typing import Any

from aiokafka import errors
from aiokafka.admin import AIOKafkaAdminClient, NewTopic

from detector.errors import TurfwatchError

CONNECT_SECONDS = 15
_HOUR_MS = 3_600_000

# The broker's own stamp is the one clock that every worker agrees on, and retention spares an old dump under it.
_STAMPED = {"message.timestamp.type": "LogAppendTime"}
TOPICS: dict[str, dict[str, str]] = {
    "events": _STAMPED,
    "snapshots": {},
    "verdicts": {},
    "alerts": {},
    "rejected": {},
    "deletions": {},
}
# Compaction spares the segment being written, so segments are short: dropped state has to leave the disk too.
STATE_CONFIG = {
    "cleanup.policy": "compact",
    "segment.bytes": str(32 << 20),
    "segment.ms": str(_HOUR_MS // 6),
    "max.compaction.lag.ms": str(_HOUR_MS),
}

# The client logs every retry as an error. What does not heal is raised, and reported once.
logging.getLogger("aiokafka").setLevel(logging.CRITICAL)


@dataclass(frozen=True)
class Cluster:
    brokers: tuple[str, ...]
    prefix: str = "turfwatch"
    partitions: int = 8
    replication: int | None = None  # None is three, or as many brokers as there are.
    tls: SSLContext | None = None
    sasl: str | None = None
    username: str | None = None
    password: str | None = field(default=None, repr=False)

    def __str__(self) -> str:
        return f"Kafka at {','.join(self.brokers)}"

    def topic(self, kind: str) -> str:
        return f"{self.prefix}.{kind}"

    def group(self, role: str) -> str:
        return f"{self.prefix}.{role}"

    def client(self) -> dict[str, Any]:
        """The arguments that every aiokafka client takes."""
        return {
            "bootstrap_servers": list(self.brokers),
            "client_id": "turfwatch",
            "security_protocol": ("SASL_" if self.sasl else "") + ("SSL" if self.tls else "PLAINTEXT"),
            "ssl_context": self.tls,
            "sasl_mechanism": self.sasl or "PLAIN",
            "sasl_plain_username": self.username,
            "sasl_plain_password": self.password,
        }

    @contextmanager
    def explained(self) -> Iterator[None]:
        """Turn the client's errors into one line for a person."""
        try:
            yield
        except errors.KafkaError as error:
            raise TurfwatchError(f"{self}: {error}") from None
        except TimeoutError:
            raise TurfwatchError(f"{self} has stopped answering") from None


@asynccontextmanager
async def connected(cluster: Cluster) -> AsyncIterator[AIOKafkaAdminClient]:
    """An admin client. It waits a little for a broker that is still starting."""
    admin = AIOKafkaAdminClient(**cluster.client(), request_timeout_ms=CONNECT_SECONDS * 1_000)
    deadline = time.monotonic() + CONNECT_SECONDS
    try:
        with cluster.explained():
            while True:
                try:
                    await admin.start()
                    break
                except errors.KafkaConnectionError:
                    if time.monotonic() > deadline:
                        hint = "check the address, and the TLS and SASL settings"
                        raise TurfwatchError(f"cannot connect to {cluster}: {hint}") from None
                    await asyncio.sleep(0.5)
            yield admin
    finally:
        await admin.close()


async def partition_counts(admin: AIOKafkaAdminClient) -> dict[str, int]:
    # Asking for a topic by name would create it, with the wrong settings, on a broker that does so by itself.
    return {topic["topic"]: len(topic["partitions"]) for topic in await admin.describe_topics() if topic["partitions"]}


async def ensure_topics(
    cluster: Cluster, more: Mapping[str, tuple[int, Mapping[str, str]]] | None = None
) -> dict[str, int]:
    """Create the topics that are missing, and give the number of partitions of every topic on the cluster.

    `more` holds the partitions and the settings of further topics, by their full names.
    """
    wanted = {cluster.topic(kind): (cluster.partitions, config) for kind, config in TOPICS.items()}
    async with connected(cluster) as admin, asyncio.timeout(4 * CONNECT_SECONDS):
        replication = cluster.replication or min(3, len((await admin.describe_cluster())["brokers"]))
        while True:
            counts = await partition_counts(admin)
            missing = [
                NewTopic(name, partitions, replication, topic_configs=dict(config))
                for name, (partitions, config) in {**wanted, **(more or {})}.items()
                if name not in counts
            ]
            if not missing:
                return counts
            for name, code, reason in (await admin.create_topics(missing)).topic_errors:
                if code not in (errors.NoError.errno, errors.TopicAlreadyExistsError.errno):
                    raise TurfwatchError(f"cannot create the topic {name}: {reason or errors.for_code(code).message}")
            await asyncio.sleep(0.1)
