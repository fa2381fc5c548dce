"""The PHEME rumour sets. A thread is a folder named after its source tweet, under its news event and its label."""

import re

import msgspec
from msgspec.structs import replace

from detector.records.events import BadEvent, Event, Kind
from detector.records.verdicts import Label
from streams.readers.containers.json_records import json_records
from streams.readers.containers.sources import Source
from streams.readers.intake import Intake
from streams.readers.options import Format, ReadOptions
from streams.readers.platforms.records import RecordParser
from streams.readers.tables.pairs import label_named, pairs

_FILE = re.compile(
    r"/(?P<thread>\d+)/(?P<part>(source-tweets?|reactions|urls?-content|images)/[^/]+"
    r"|(retweets|annotation|structure)\.json|(who-follows-whom|images|urls)\.dat)$"
)
_NOTES = re.compile(r"/(annotation-scheme\.json|annotations/\w+-scheme-annotations\.json|convert_veracity\w+\.py)$")
_FOLDER_LABELS = {"rumours": Label.SUSPECT, "non-rumours": Label.ORGANIC}
_parse_tweet = RecordParser(ReadOptions(Format.TWITTER_V1)).parse


class _Annotation(msgspec.Struct):
    is_rumour: str = ""


def read(source: Source, intake: Intake) -> bool:
    """Says whether the file was one of PHEME's."""
    file = _FILE.search(source.path[-300:])
    if file is None:
        return bool(_NOTES.search(source.path))
    thread, part = file["thread"], file["part"]
    if part.startswith(("source-tweet", "reactions", "retweets")):
        folders = source.path.removesuffix(file[0]).split("/")
        if folders[-1] in _FOLDER_LABELS:
            intake.labels[thread] = _FOLDER_LABELS[folders.pop()]
        intake.topics[thread] = folders[-1].removesuffix("-all-rnr-threads")
        intake.take(source, json_records(source), lambda raw: [_event(raw, thread)])
    elif part == "annotation.json":
        if label := label_named(msgspec.json.decode(source.read(), type=_Annotation).is_rumour):
            intake.labels.setdefault(thread, label)
    elif part == "who-follows-whom.dat":
        for follower, followed in pairs(source):
            intake.follows.setdefault(follower, set()).add(followed)
    return True


def _event(raw: bytes, thread: str) -> Event:
    """The folder says where a tweet belongs, even where the tweet has lost its parent or answers something else."""
    events = _parse_tweet(raw)
    if not events:
        raise BadEvent("not a tweet")
    tweet = events[-1]
    if tweet.id == thread:
        return replace(tweet, kind=Kind.POST, root=thread, parent=None)
    return replace(tweet, kind=Kind.REPLY if tweet.kind is Kind.POST else tweet.kind, root=thread)
