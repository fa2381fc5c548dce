"""Every Prometheus metric. No label takes its value from a post, so the number of series is bounded."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from http import HTTPStatus
from threading import Thread
from typing import Any
from weakref import WeakKeyDictionary
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer, make_server

import prometheus_client as prometheus
from prometheus_client.exposition import ThreadingWSGIServer

from detector.claims.records import Claim
from detector.errors import TurfwatchError
from detector.flow.judge import Failed
from detector.flow.operator import Raised
from detector.flow.topology import CLAIMS, GROW, JUDGE, Step
from detector.records.alerts import CascadeAlert, Pattern
from detector.records.events import Rejected
from detector.records.snapshots import Snapshot
from detector.records.verdicts import Label, Verdict

MAX_TAGS = 200
OTHER_TAG = "(other)"
ALERT_KINDS = ("cascade", "coordination")

prometheus.disable_created_metrics()
REGISTRY = prometheus.CollectorRegistry()
prometheus.ProcessCollector(registry=REGISTRY)
_counter = partial(prometheus.Counter, namespace="turfwatch", registry=REGISTRY)
_gauge = partial(prometheus.Gauge, namespace="turfwatch", registry=REGISTRY)
_histogram = partial(prometheus.Histogram, namespace="turfwatch", registry=REGISTRY)

FEED_FRAMES = _counter("feed_frames", "Frames read from a live source, wanted or not.", ["source"])
FEED_RECONNECTS = _counter("feed_reconnects", "Connections to a live source made anew.", ["source", "cause"])
FEED_GAPS = _counter("feed_gaps", "Stretches of a live source that could not be read back.", ["source"])
FEED_LOST_FRAMES = _counter("feed_lost_frames", "Frames given up, since Bluesky's API did not say what they hang from.")
FEED_API_CALLS = _counter("feed_api_calls", "Calls to Bluesky's API: answered, failed, or held back.", ["outcome"])
FEED_LAST_FRAME = _gauge("feed_last_frame_timestamp_seconds", "When a live source last sent a frame.", ["source"])

EVENTS = _counter("events", "Events that reached the engine.")
REJECTED = _counter("rejected", "Records set aside as unreadable.")
LAST_EVENT = _gauge("last_event_timestamp_seconds", "When the last event arrived, or else when growing began.")
OPEN_CASCADES = _gauge("open_cascades", "Cascades held in memory.")
SNAPSHOTS = _counter("snapshots", "Snapshots cut.")

JUDGE_BACKLOG = _gauge("judge_backlog", "Snapshots that wait for this judge, those to be tried again included.")
VERDICTS = _counter("verdicts", "Verdicts given.", ["label"])
SCORES = _histogram("score", "Scores of verdicts.", buckets=[tenth / 10 for tenth in range(1, 11)])
FALLBACKS = _counter("fallbacks", "Verdicts from a lesser judge than the one asked for.", ["cause"])
LLM_CALLS = _counter("llm_calls", "LLM calls, failed ones included.")
LLM_ERRORS = _counter("llm_errors", "LLM calls that gave no usable answer.")
LLM_TOKENS = _counter("llm_tokens", "Tokens that the LLM read or wrote.", ["kind"])
LLM_SECONDS = _histogram(
    "llm_call_seconds", "The mean time of a verdict's LLM calls.", buckets=[0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120]
)

ALERTS = _counter("alerts", "New alerts; updates do not count.", ["kind"])
TAG_ALERTS = _counter("tag_alerts", "New alerts under each watched tag that they carry.", ["kind", "tag"])

AUDIENCES = _counter("audiences", "New groups that are only one account's audience, and so no lead.")

NEW_CLAIMS = _counter("claims", "New claims.")
CLAIM_ALERTS = _counter("claim_alerts", "Claims that have reached high priority.")
CLAIM_TEXTS = _counter("claim_texts", "Texts that were embedded, or put off while a model could not load.", ["outcome"])
OPEN_CLAIMS = _gauge("open_claims", "Claims held in memory.")
CLAIM_BACKLOG = _gauge("claim_backlog", "Events that wait to be placed in claims.")

OPERATOR_ITEMS = _gauge("operator_items", "Things that each operator holds in memory.", ["operator"])
CONSUMER_LAG = _gauge("consumer_lag", "Records past a role's committed offsets, by the broker's count.", ["role"])
STATE_BYTES = _gauge("state_bytes", "The size of this worker's state on Kafka.")
STATE_FREE_BYTES = _gauge("state_free_bytes", "Room left on the disk of --state-dir.", ["role"])
STATE_DISK_BYTES = _gauge("state_disk_bytes", "The size of that disk.", ["role"])
SAVE_SECONDS = _histogram(
    "save_seconds", "A job's pause to save its state.", buckets=[0.05, 0.1, 0.25, 0.5, 1, 2.5, 10]
)
READY = _gauge("worker_ready", "1 while the worker holds its state and reaches the broker.", ["role"])

_watched: set[str] = set()
_texts_counted: WeakKeyDictionary[Any, Counter[str]] = WeakKeyDictionary()


def watch_tags(tags: Iterable[str]) -> None:
    """Set the hashtags that get a series of their own."""
    wanted = set(sorted({tag.removeprefix("#").lower() for tag in tags})[:MAX_TAGS])
    for kind in ALERT_KINDS:
        for tag in _watched - wanted:
            TAG_ALERTS.remove(kind, tag)
        for tag in (*wanted, OTHER_TAG):
            TAG_ALERTS.labels(kind, tag)
    _watched.intersection_update(wanted)
    _watched.update(wanted)


def count_events(events: int) -> None:
    if events:
        EVENTS.inc(events)
        LAST_EVENT.set_to_current_time()


def count(output: Any) -> None:
    """Every driver shows it all that the operators put out."""
    if isinstance(output, Snapshot):
        SNAPSHOTS.inc()
    elif isinstance(output, Verdict | Failed):
        _count_verdict(output.verdict if isinstance(output, Failed) else output)
    elif isinstance(output, Rejected):
        REJECTED.inc()
    elif isinstance(output, Raised):
        _count_finding(output)


def gauge(step: Step, operators: Sequence[Any], backlog: int = 0) -> None:
    """`operators` are this process's instances of the step, and `backlog` the items queued for them."""
    OPERATOR_ITEMS.labels(step.name).set(sum(operator.held for operator in operators))
    if step is GROW:
        OPEN_CASCADES.set(sum(len(operator.grower.open) for operator in operators))
    elif step is JUDGE:
        JUDGE_BACKLOG.set(backlog + sum(operator.retrying for operator in operators))
    elif step is CLAIMS:
        CLAIM_BACKLOG.set(backlog)
        OPEN_CLAIMS.set(sum(operator.inner.claims_held for operator in operators))
        for claims in (operator.inner for operator in operators):
            counts = Counter(embedded=claims.texts_embedded, skipped=claims.texts_skipped)
            for outcome, more in (counts - _texts_counted.get(claims, Counter())).items():
                CLAIM_TEXTS.labels(outcome).inc(more)
            _texts_counted[claims] = counts


def _count_verdict(verdict: Verdict) -> None:
    VERDICTS.labels(verdict.label).inc()
    if verdict.score is not None:
        SCORES.observe(verdict.score)
    if verdict.fallback:
        FALLBACKS.labels(verdict.fallback).inc()
    usage = verdict.usage
    if usage.calls:
        LLM_CALLS.inc(usage.calls)
        LLM_ERRORS.inc(usage.failures)
        LLM_TOKENS.labels("prompt").inc(usage.prompt_tokens)
        LLM_TOKENS.labels("completion").inc(usage.completion_tokens)
        LLM_SECONDS.observe(usage.seconds / usage.calls)


def _count_finding(raised: Raised) -> None:
    record = raised.record
    if isinstance(record, Claim):
        NEW_CLAIMS.inc(raised.new)
        CLAIM_ALERTS.inc(raised.urgent)
    elif raised.urgent:
        kind = "cascade" if isinstance(record, CascadeAlert) else "coordination"
        ALERTS.labels(kind).inc()
        for tag in _watched.intersection(record.tags) or [OTHER_TAG]:
            TAG_ALERTS.labels(kind, tag).inc()
    elif record.pattern is Pattern.AUDIENCE:
        AUDIENCES.inc()


def _start_at_zero() -> None:
    """Prometheus sees no increase in a series whose first sample is already 1."""
    for metric, values in (
        (VERDICTS, Label),
        (FALLBACKS, ("budget", "stale", "llm-failed")),
        (LLM_TOKENS, ("prompt", "completion")),
        (ALERTS, ALERT_KINDS),
        (CLAIM_TEXTS, ("embedded", "skipped")),
    ):
        for value in values:
            metric.labels(value)
    watch_tags(())


_start_at_zero()


class _Handler(WSGIRequestHandler):
    timeout = 10

    def log_message(self, *_: Any) -> None:
        pass


def serve(host: str, port: int, probes: Mapping[str, Callable[[], str | None]] | None = None) -> WSGIServer:
    """Serve /metrics from a thread. A probe, by its path, gives what is wrong or else None."""
    scrape = prometheus.make_wsgi_app(REGISTRY)

    def answer(request: dict[str, Any], respond: Callable[..., Any]) -> Iterable[bytes]:
        path = request["PATH_INFO"]
        if path == "/metrics":
            return scrape(request, respond)
        status, trouble = HTTPStatus.NOT_FOUND, None
        if probes and path in probes:
            trouble = probes[path]()
            status = HTTPStatus.SERVICE_UNAVAILABLE if trouble else HTTPStatus.OK
        respond(f"{status.value} {status.phrase}", [("Content-Type", "text/plain; charset=utf-8")])
        return [f"{trouble or status.phrase}\n".encode()]

    try:
        server = make_server(host, port, answer, ThreadingWSGIServer, _Handler)
    except OSError as error:
        raise TurfwatchError(f"cannot serve metrics on {host}:{port}: {error.strerror}") from None
    Thread(target=server.serve_forever, name="metrics", daemon=True).start()
    return server
