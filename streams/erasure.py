"""Takes the words of deleted posts out of records, and out of the files that hold them.

A line is rewritten where it lies and padded with spaces. No offset moves, so a file can be scrubbed while one process
appends to it and another follows it.
"""

from collections.abc import Callable, Collection, Container
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from detector.alerts import Alert, CascadeAlert
from detector.errors import TurfwatchError
from detector.events import Event, Kind, decode_event, encode_event
from detector.records import SCHEMA, encode
from detector.snapshots import Node, Snapshot
from detector.verdicts import Verdict


def erased(record: Any, deleted: Container[str]) -> Any:
    """The record without the words of the deleted events. One that holds none comes back equal.

    A model's reasoning may quote what it read, so it goes with the root or an example, and also if `deleted` holds the
    id of the snapshot that was judged: see `quotes_deleted`.
    """

    def nodes(listed: tuple[Node, ...]) -> tuple[Node, ...]:
        return tuple(replace(n, text=None, deleted=True) if n.text and n.id in deleted else n for n in listed)

    if isinstance(record, Event):
        # A retweet's text is a copy of the original's.
        echo = record.kind is Kind.REPOST and any(id_ and id_ in deleted for id_ in (record.root, record.parent))
        return replace(record, text=None, links=()) if echo or record.id in deleted else record
    if isinstance(record, Snapshot):
        return replace(record, nodes=nodes(record.nodes))
    if isinstance(record, CascadeAlert):
        text = None if record.cascade in deleted else record.text
        record = replace(record, text=text, first_movers=nodes(record.first_movers))
    if isinstance(record, Verdict | CascadeAlert):
        read = (record.cascade, record.snapshot, *(example.id for example in record.examples))
        reasoning = None if any(id_ in deleted for id_ in read) else record.model_reasoning
        examples = tuple(replace(e, text=None) if e.id in deleted else e for e in record.examples)
        return replace(record, examples=examples, model_reasoning=reasoning)
    return record


def quotes_deleted(snapshot: Snapshot, deleted: Container[str]) -> bool:
    return any(node.id in deleted and (node.text or node.kind is not Kind.REPOST) for node in snapshot.nodes)


def scrub_folder(folder: Path, deleted: Collection[str]) -> None:
    """Erase the events with these ids from a result folder's snapshots, verdicts and alerts."""
    if not deleted:
        return
    gone = set(deleted)
    decode = msgspec.json.Decoder(Snapshot).decode

    def noting(line: bytes) -> Snapshot:
        snapshot = decode(line)
        if quotes_deleted(snapshot, gone):
            gone.add(snapshot.id)
        return snapshot

    _scrub(folder / "snapshots.jsonl", noting, encode, gone)
    _scrub(folder / "verdicts.jsonl", msgspec.json.Decoder(Verdict).decode, encode, gone)
    _scrub(folder / "alerts.jsonl", msgspec.json.Decoder(Alert).decode, encode, gone)


def scrub_recording(path: Path, deleted: Collection[str]) -> None:
    """Erase the events with these ids from a file of events."""
    if deleted:
        _scrub(path, decode_event, encode_event, deleted)


def _scrub(path: Path, read: Callable[[bytes], Any], write: Callable[[Any], bytes], deleted: Container[str]) -> None:
    if not path.exists():
        return
    with path.open("rb") as lines, path.open("r+b", buffering=0) as target:
        for line in lines:
            try:
                record = read(line)
            except ValueError:  # A line that is still being written, or that a crash cut short.
                continue
            if getattr(record, "schema", SCHEMA) != SCHEMA:
                raise TurfwatchError(f"{path} has records of schema {record.schema}; this version knows {SCHEMA}")
            if (clean := erased(record, deleted)) != record:
                room = len(line.rstrip(b"\r\n"))
                old, new = msgspec.json.decode(line), msgspec.json.decode(write(clean))
                rewritten = encode(_patched(old, new, tight=False))
                if len(rewritten) > room:
                    rewritten = encode(_patched(old, new, tight=True))
                if len(rewritten) > room:
                    raise TurfwatchError(f"cannot erase a deleted post from {path}: another program wrote that line")
                target.seek(lines.tell() - len(line))
                target.write(rewritten.ljust(room))


def _patched(old: Any, new: Any, tight: bool) -> Any:
    """`new`, spelt as `old` wherever they agree, since 3.0 takes more room than 3.

    `tight` is for a text shorter than the JSON that says it has gone: it adds no field, and leaves "" for null.
    """
    if old == new:
        return old
    if isinstance(old, dict):
        return {key: _patched(old.get(key), value, tight) for key, value in new.items() if key in old or not tight}
    if isinstance(old, list):
        return [_patched(*pair, tight) for pair in zip(old, new, strict=True)]
    return "" if tight and new is None else new
