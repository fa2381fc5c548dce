import json
import os
import ssl
import sys
import time
from contextlib import ExitStack
from dataclasses import replace

import pytest
import trustme
from aiokafka import AIOKafkaConsumer
from cryptography.hazmat.primitives import serialization

from detector.errors import TurfwatchError
from detector.events import Event, Kind
from detector.windows import Windows
from streams.kafka import cluster as cluster_module
from streams.kafka.cluster import Cluster, ensure_topics
from streams.kafka.publisher import Publisher, outgoing
from streams.kafka.reader import read_topics
from streams.kafka.sending import Outgoing
from tests.broker import Broker, free_port, wait_for
from tests.streams.kafka.support import (
    Worker,
    administer,
    embedded,
    lag,
    published,
    send,
    stored,
    synthetic,
    wait_drained,
)

LAG = 'turfwatch_consumer_lag{role="%s"}'


def create(cluster, kind, partitions):
    administer(cluster, lambda _: ensure_topics(cluster, {cluster.topic(kind): (partitions, {})}))


def cascade(root, reposts):
    now = round(time.time())
    post = Event(root, Kind.POST, "author", now, text=f"The words of {root}")
    return [post, *(Event(f"{root}-{n}", Kind.REPOST, f"u{n}", now, root) for n in range(reposts))]


def table(cluster):
    """The changelog, as compaction will leave it."""

    async def read(_):
        topic = cluster.topic("grow.state")
        async with AIOKafkaConsumer(topic, **cluster.client(), auto_offset_reset="earliest") as reader:
            ends, latest = await reader.end_offsets(list(reader.assignment())), {}
            while any([await reader.position(place) < end for place, end in ends.items()]):
                latest |= {
                    r.key: r.value for records in (await reader.getmany(timeout_ms=500)).values() for r in records
                }
            return {key: value for key, value in latest.items() if value}

    return administer(cluster, read)


def test_a_quiet_cascade_survives_a_restart_closes_by_itself_and_leaves_the_table(kafka):
    cluster, events = kafka.cluster(partitions=2), cascade("a", reposts=5)
    with Publisher(cluster) as publisher:
        publisher.publish(events[:3])
        publisher.send([outgoing(event)._replace(key=None, partition=n % 2) for n, event in enumerate(events[3:])])
    with Worker(cluster, "grow") as first:
        wait_for(lambda: first.metric("turfwatch_events_total") == 6, "the events")
        assert first.stop() == 0
    assert lag(cluster, "grow", "events") == 0, "SIGTERM did not save and commit"
    assert not all(key.endswith(b"/head") for key in table(cluster))
    with Worker(cluster, "grow", "--idle", "1s", "--grace", "0s") as second:
        second.wait_ready()
        [snapshot] = wait_for(lambda: published(cluster, "snapshots"), "the cascade to close").values()
        assert (snapshot.trigger, snapshot.size, snapshot.root.text) == ("close", 6, "The words of a")
        assert second.metric("turfwatch_events_total") == 0
        # No judge runs, and its lag shows all the same.
        wait_for(lambda: second.metric(LAG % "judge") == 1 and second.metric(LAG % "grow") == 0, "the lags")
        wait_for(lambda: sum(map(len, table(cluster).values())) < 350, "the table to empty")
    assert len(stored(cluster, "snapshots")) == 1


def test_a_worker_with_no_partition_stands_by(kafka):
    cluster = kafka.cluster(partitions=1)
    with Worker(cluster, "grow") as one, Worker(cluster, "grow") as other:
        workers = [one, other]
        wait_for(lambda: any("partitions []" in worker.log for worker in workers), "one to have none")
        busy, spare = sorted(workers, key=lambda worker: "partitions []" in worker.log.splitlines()[-1])
        assert busy.stop() == 0, busy.log
        send(cluster, cascade("a", reposts=3))
        wait_for(lambda: spare.metric("turfwatch_snapshots_total") == 1, "the other to take over")


def test_state_of_a_newer_version_ends_the_worker_with_one_line(kafka):
    cluster = kafka.cluster(partitions=1)
    create(cluster, "grow.state", 1)
    with Publisher(cluster) as publisher:
        publisher.send([Outgoing("grow.state", "0/owner/head", b'{"layout": 1, "version": 99}')])
    with Worker(cluster, "grow") as worker:
        assert worker.process.wait(120) == 1
        [line] = worker.log.splitlines()
        assert "grow.state: the saved state has format 1.99" in line


def test_ingest_rekeys_platform_json_and_loses_none_to_a_kill(kafka):
    def tweet(id_, **more):
        user = {"id_str": f"9{id_}", "screen_name": f"u{id_}"}
        return {"id_str": str(id_), "created_at": "Tue Nov 03 20:01:05 +0000 2026", "text": "Hm", "user": user, **more}

    def raw(*records):
        with Publisher(cluster) as publisher:
            publisher.send([Outgoing("raw", f"any-{n}", json.dumps(r).encode()) for n, r in enumerate(records)])

    cluster = kafka.cluster()
    create(cluster, "raw", 1)
    replies = tweet(2, in_reply_to_status_id_str="1"), tweet(3, in_reply_to_status_id_str="2")
    raw(
        tweet(1),
        *replies,
        {"weather": "fine"},
        {"delete": {"status": {"id_str": "3", "user_id_str": "93"}, "timestamp_ms": "1793736065000"}},
    )
    with Worker(cluster, "ingest", "--raw-topic", cluster.topic("raw")) as ingest, Worker(cluster, "grow"):
        [deletion] = wait_for(lambda: ingest.wait_ready() and published(cluster, "deletions"), "the delete").values()
        assert (deletion.cascade, deletion.event) == ("1", "3")
        raw(*(tweet(id_, retweeted_status=tweet(1)) for id_ in range(4, 101)))
        ingest.kill()
        ingest.start()
        wait_for(lambda: any(s.size == 100 for s in published(cluster, "snapshots").values()), "every retweet")
    [rejected] = published(cluster, "rejected").values()
    assert (rejected.file, rejected.line, rejected.raw) == (f"{cluster.topic('raw')}:0", 3, '{"weather": "fine"}')


def test_the_reader_goes_on_from_the_positions_given(kafka):
    cluster = kafka.cluster(partitions=1)
    with Publisher(cluster) as publisher:
        publisher.publish(cascade("a", reposts=4))
    batches = read_topics(cluster, ["events"], {("events", 0): 3})
    assert [record.offset for record in next(filter(None, batches))] == [3, 4]
    assert next(batches) == []
    batches.close()


def test_a_broker_that_is_not_there_gets_one_line(monkeypatch):
    monkeypatch.setattr(cluster_module, "CONNECT_SECONDS", 1)
    with (
        pytest.raises(TurfwatchError, match="cannot connect to Kafka at 127"),
        Publisher(Cluster((f"127.0.0.1:{free_port()}",))),
    ):
        pass


def test_tls_and_sasl_and_readiness_when_the_broker_goes(tmp_path, monkeypatch):
    authority, port = trustme.CA(), free_port()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    for name, subject in {"broker": "127.0.0.1", "client": "client@example.org"}.items():
        leaf = authority.issue_cert(subject)
        key = serialization.load_pem_private_key(leaf.private_key_pem.bytes(), None)
        # Kafka reads no other spelling of a key.
        pkcs8 = key.private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )
        (tmp_path / f"{name}.pem").write_bytes(pkcs8 + leaf.cert_chain_pems[0].bytes())
    login = 'org.apache.kafka.common.security.plain.PlainLoginModule required user_watcher="open sesame";'
    scram = "org.apache.kafka.common.security.scram.ScramLoginModule required;"
    settings = (
        "sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-512",
        f"listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config={scram}",
        f"listener.name.sasl_ssl.plain.sasl.jaas.config={login}",
        "listener.name.sasl_ssl.ssl.client.auth=required",
        *(f"ssl.{store}.type=PEM" for store in ("keystore", "truststore")),
        f"ssl.keystore.location={tmp_path / 'broker.pem'}",
        f"ssl.truststore.location={tmp_path / 'ca.pem'}",
    )
    context = ssl.create_default_context(cafile=tmp_path / "ca.pem")
    context.load_cert_chain(tmp_path / "client.pem")
    cluster = Cluster((f"127.0.0.1:{port}",), "safe", 2, None, context, "PLAIN", "watcher", "open sesame")
    flags = ["--tls-ca", tmp_path / "ca.pem", "--tls-cert", tmp_path / "client.pem"]
    flags += ["--sasl", "scram-sha-512", "--sasl-username", "watcher"]
    env, events = os.environ | {"TURFWATCH_SASL_PASSWORD": "open sesame"}, synthetic(5, cascades=10)
    with (
        Broker(tmp_path / "kafka", *settings, listeners=[f"SASL_SSL://127.0.0.1:{port}"]) as broker,
        ExitStack() as stack,
    ):
        broker.add_scram_user("watcher", "open sesame")
        worker = stack.enter_context(Worker(cluster, "grow", *flags, env=env)).wait_ready()
        send(cluster, events)
        wait_drained(cluster)
        assert published(cluster, "snapshots") == embedded(events, Windows())["snapshots"]

        monkeypatch.setattr(cluster_module, "CONNECT_SECONDS", 1)
        for wrong in ({"password": "mistyped"}, {"tls": ssl.create_default_context()}):
            with pytest.raises(TurfwatchError, match=r"SASL|password") as refusal:
                send(replace(cluster, **wrong), events)
            assert "mistyped" not in str(refusal.value)

        broker.stop()
        wait_for(lambda: "not answering" in worker.get("/readyz").text, "the worker to say so")
        assert (worker.get("/readyz").status_code, worker.get("/healthz").status_code) == (503, 200)
        assert "sesame" not in worker.log


def test_a_fetch_that_spans_a_rebalance_takes_nothing_from_the_recovery(kafka):
    slow = "from streams.kafka import transport; transport.POLL_SECONDS = 10; import turfwatch.__main__"
    cluster = kafka.cluster(partitions=2)
    with Worker(cluster, "grow", program=(sys.executable, "-c", slow)) as first:
        first.wait_ready()
        with Worker(cluster, "grow"):
            wait_for(lambda: first.log.count("is ready") > 1, "the first worker to be ready again", 60)
