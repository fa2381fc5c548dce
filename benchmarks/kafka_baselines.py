"""The two consumers that the grow worker is measured against. Each prints its CPU seconds for COUNT records.

python -m benchmarks.kafka_baselines faust|aiokafka BROKER TOPIC PARTITIONS COUNT FOLDER
"""

import asyncio
import os
import sys
import time

import faust
from aiokafka import AIOKafkaConsumer


def report(began: float) -> None:
    print(time.process_time() - began, flush=True)
    os._exit(0)


async def plain_faust(broker: str, topic: str, partitions: int, count: int, folder: str) -> None:
    """Faust's own defaults: one JSON message at a time, and one write to a table. It builds no tree."""
    app = faust.App(
        f"{topic}-plain-{time.time_ns()}",
        broker=f"kafka://{broker}",
        topic_partitions=partitions,
        web_enabled=False,
        datadir=folder,
    )
    sizes = app.Table("sizes", default=int)

    @app.agent(app.topic(topic, key_type=str, key_serializer="raw"))
    async def grow(events):
        seen, began = 0, None
        async for key, _ in events.items():
            began = began or time.process_time()
            sizes[key or ""] += 1
            seen += 1
            if seen == count:
                await app.producer.flush()
                report(began)

    await app.start()
    await app.wait_until_stopped()


async def bare_aiokafka(broker: str, topic: str, count: int) -> None:
    """It fetches and counts, and decodes nothing."""
    async with AIOKafkaConsumer(topic, bootstrap_servers=broker, auto_offset_reset="earliest") as consumer:
        seen, began = 0, time.process_time()
        while seen < count:
            seen += sum(map(len, (await consumer.getmany(timeout_ms=1_000)).values()))
        report(began)


if __name__ == "__main__":
    name, broker, topic, partitions, count, folder = sys.argv[1:]
    if name == "faust":
        asyncio.run(plain_faust(broker, topic, int(partitions), int(count), folder))
    else:
        asyncio.run(bare_aiokafka(broker, topic, int(count)))
