"""The Twitter15 and Twitter16 trees of Ma, Gao and Wong (2017): tree/ID.txt, source_tweets.txt and label.txt."""

import re
from collections.abc import Iterator
from itertools import chain

from msgspec.structs import replace

from detector.records.events import BadEvent, Event, Kind
from detector.records.verdicts import Label
from streams.readers.containers.sources import Source
from streams.readers.intake import Intake
from streams.readers.times import in_range, snowflake_time

_NODE = rb"\['(\w{1,64})', *'(\w{1,19})', *'(-?\d{1,9}(?:\.\d+)?)'\]"
_EDGE = re.compile(_NODE + rb" *-> *" + _NODE)
_LABEL = re.compile(rb"(?i)\s*(true|false|unverified|non-rumou?r) *: *(\d{1,19})\s*")
_TEXT = re.compile(rb"\s*(\d{1,19})\t(.*?)\s*")
# The non-rumours were collected later than the rumours, so their ids and times give them away. Only true against false
# is a fair question.
_LABELS = {b"false": Label.SUSPECT, b"true": Label.ORGANIC}


class Twitter15:
    def __init__(self, intake: Intake) -> None:
        self._intake = intake
        self._texts: dict[str, str] = {}
        self._roots: list[Event] = []  # They wait for their texts, which are in another file.

    def read(self, source: Source) -> bool:
        """Says whether the file was one of the set's."""
        name = source.path.rpartition("/")[2].lower()
        opening = source.head[:1024].splitlines()[:5]
        lines = filter(bytes.strip, source.lines())
        if any(_EDGE.match(line) for line in opening):
            stem = name.partition(".")[0]
            tree = _Tree(stem if re.fullmatch(r"[0-9]{10,19}", stem) else None, source.head)
            self._roots.append(tree.root)
            self._intake.take(source, lines, tree.parse)
        elif any(_LABEL.fullmatch(line) for line in opening):
            self._intake.take(source, lines, self._label)
        elif name == "source_tweets.txt":
            self._intake.take(source, lines, self._text)
        else:
            return False
        return True

    def _label(self, line: bytes) -> list[Event]:
        if not (row := _LABEL.fullmatch(line)):
            raise BadEvent("expected label:id")
        if label := _LABELS.get(row[1].lower()):
            self._intake.labels[row[2].decode()] = label
        return []

    def _text(self, line: bytes) -> list[Event]:
        if len(line) > 8192 or not (row := _TEXT.fullmatch(line)):
            raise BadEvent("expected an id, a tab and a tweet's text")
        self._texts[row[1].decode()] = row[2].decode()
        return []

    def finish(self) -> None:
        for root in self._roots:
            self._intake.add(replace(root, text=self._texts.get(root.id)))


class _Tree:
    """A node is (account, tweet, minutes). A retweet has the id of what it repeats, so ids are made from all three."""

    def __init__(self, id_: str | None, head: bytes) -> None:
        nodes = (node for edge in _EDGE.finditer(head) for node in (edge.group(1, 2, 3), edge.group(4, 5, 6)))
        posts = (node for node in nodes if node[0].upper() != b"ROOT")
        if (first := next(posts, None)) is None:
            raise BadEvent("the tree has no nodes")
        id_ = id_ or first[1].decode()
        # Some trees begin above the labelled tweet, at what it answered.
        first = next((node for node in chain([first], posts) if node[1].decode() == id_ and not float(node[2])), first)
        self.root = Event(id_, Kind.POST, first[0].decode(), snowflake_time(id_), id_)
        self._ids = {first: id_}
        self._tweets = {first[1]}

    def parse(self, line: bytes) -> Iterator[Event]:
        if not (edge := _EDGE.fullmatch(line.strip())):
            raise BadEvent("expected ['account', 'tweet', 'minutes']->['account', 'tweet', 'minutes']")
        parent, child = edge.group(1, 2, 3), edge.group(4, 5, 6)
        if parent not in self._ids and parent[0].upper() != b"ROOT":
            yield self._event(parent, None)
        if child not in self._ids:  # Of several parents, the first stands.
            yield self._event(child, self._ids.get(parent))

    def _event(self, node: tuple[bytes, ...], parent: str | None) -> Event:
        account, tweet, minutes = node
        kind = Kind.REPOST if tweet in self._tweets else Kind.REPLY
        self._tweets.add(tweet)
        id_ = self._ids[node] = f"{self.root.id}-{len(self._ids)}"
        time = in_range(self.root.time + 60 * max(float(minutes), 0))
        return Event(id_, kind, account.decode(), time, self.root.id, parent)
