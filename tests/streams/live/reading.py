"""A source by itself, against the stand-ins, with a journal that remembers only what a source asks of one."""

import asyncio
import threading
import time
from contextlib import aclosing, suppress

import msgspec

from detector.records.events import Kind
from streams.sources.bluesky.source import Bluesky
from streams.sources.terms import WatchList
from streams.sources.x.bill import Bill
from streams.sources.x.source import XStream
from tests.fakes.x import TOKEN


def wait_for(condition, what):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.01)


class FakeJournal:
    def __init__(self):
        self.events, self.open, self._kept, self._notes = [], set(), {}, {}

    def store(self, batch):
        for event in batch.events:
            if event.kind is Kind.DELETE:
                self._kept.pop(event.id, None)
            else:
                self._kept[event.id] = event
                self.open.add(event.id)
        self._notes |= {name: msgspec.json.encode(value) for name, value in batch.notes.items()}
        self.events += batch.events

    def open_cascade(self, id_):
        return id_ if id_ in self.open else None

    def past_cascade(self, id_):
        return id_ if id_ in self._kept else None

    def posts_by(self, author):
        return [event.id for event in self._kept.values() if event.author == author and event.text]

    def recall(self, name, default=None):
        return msgspec.json.decode(self._notes[name]) if name in self._notes else default


class Reading:
    """Runs on a thread while the block lasts. `source` is "v1", "v2" or "x". To restart one, pass its journal on."""

    def __init__(self, standin, source="v2", terms=("#vote",), journal=None, terms_file=None, silence=600, **options):
        self.journal, self.batches, self.error = journal or FakeJournal(), [], None
        self._watch_list = watch_list = WatchList(terms, terms_file)
        if source == "x":
            token = options.pop("token", TOKEN)
            bill = Bill(self.journal, options.pop("max_posts", 1_000), options.pop("max_dollars", None))
            self._source = XStream(standin.url, token, bill, watch_list, self.journal, silence, **options)
        else:
            urls = options.pop("urls", None) or (standin.socket_url + ("/subscribe" if source == "v1" else ""),)
            self._source = Bluesky(urls, standin.url, watch_list, self.journal, silence, **options)
        self._stop = threading.Event()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._run()))
        self._stream = standin.x.stream if source == "x" else standin.bluesky.stream

    def __enter__(self):
        earlier = set(self._stream.lines)
        self._thread.start()
        self.wait(lambda: set(self._stream.lines) - earlier or self.ended, "a connection")
        self._lines = set(self._stream.lines) - earlier
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._thread.join()
        wait_for(lambda: not self._lines & set(self._stream.lines), "the connection to end")
        if self.error:
            raise self.error

    @property
    def ended(self):
        return not self._thread.is_alive()

    @property
    def events(self):
        return list(self.journal.events)

    @property
    def ids(self):
        return [event.id for event in self.events]

    @property
    def gaps(self):
        return [gap for batch in self.batches for gap in batch.gaps]

    @property
    def rejects(self):
        return [reason for batch in self.batches for reason in batch.rejects]

    def wait(self, condition, what):
        wait_for(lambda: self.error or condition(), what)

    def until(self, id_):
        """The events by id, deletes apart, once this one has come."""
        self.wait(lambda: id_ in self.ids, id_)
        return {event.id: event for event in self.events if event.kind is not Kind.DELETE}

    async def _follow(self):
        async with aclosing(self._source.batches()) as batches:
            async for batch in batches:
                self.batches.append(batch)
                self.journal.store(batch)

    async def _run(self):
        task = asyncio.create_task(self._follow())
        while not (task.done() or self._stop.is_set()):
            self._watch_list.refresh()
            await asyncio.sleep(0.02)
        task.cancel()
        try:
            with suppress(asyncio.CancelledError):
                await task
        except Exception as error:
            self.error = error
