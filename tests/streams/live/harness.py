"""A watch in this process, against the stand-ins, with its waits cut short."""

import asyncio
import threading
from contextlib import closing, suppress

from detector.events import Kind, decode_event
from detector.grower import Grower
from detector.judges.none import NoJudge
from detector.windows import Windows
from streams.embedded import Pipeline
from streams.live.bluesky import Bluesky
from streams.live.journal import Journal
from streams.live.standin.x import TOKEN
from streams.live.terms import WatchList
from streams.live.to_folder import FolderSink
from streams.live.watch import Watch
from streams.live.x import XStream
from streams.results import ResultFolder, Summary, read_records
from tests.broker import wait_for

WINDOWS = Windows(sizes=(3, 6), ages_seconds=(), idle_seconds=3_600)


class Watching:
    """Runs on a thread while the block lasts. `source` is "v1", "v2" or "x"."""

    def __init__(self, standin, folder, source="v2", terms=("#vote",), judge=None, **options):
        self.folder, self.error, self.watch = folder, None, None
        self._standin, self._source, self._terms, self._judge = standin, source, terms, judge or NoJudge()
        self._options = {"silence": 600, "max_posts": 1_000, "token": TOKEN, "terms_file": None} | options
        self._stream = standin.x.stream if source == "x" else standin.bluesky.stream
        self._stop = threading.Event()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._run()))

    def __enter__(self):
        wait_for(lambda: not self._stream.lines, "the last connection to end")
        self._thread.start()
        wait_for(lambda: self._stream.lines or self.ended, "a connection")
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._thread.join()
        if self.error:
            raise self.error

    @property
    def ended(self):
        return not self._thread.is_alive()

    def events(self):
        lines = (self.folder / "events.jsonl").read_bytes().split(b"\n")[:-1]
        return [decode_event(line) for line in lines]

    def until(self, id_):
        """The events by id, deletes apart, once this one has come."""
        wait_for(lambda: self.error or any(event.id == id_ for event in self.events()), id_, seconds=60)
        return {event.id: event for event in self.events() if event.kind is not Kind.DELETE}

    def records(self, name, kind):
        return list(read_records(self.folder / f"{name}.jsonl", kind))

    def _open(self, watch_list, journal):
        standin, options = self._standin, self._options
        if self._source == "x":
            return XStream(standin.url, options["token"], options["max_posts"], watch_list, journal, options["silence"])
        urls = options.get("urls") or (standin.socket_url + ("/subscribe" if self._source == "v1" else ""),)
        return Bluesky(urls, standin.url, watch_list, journal, options["silence"])

    async def _run(self):
        try:
            with (
                ResultFolder(self.folder, append=True) as folder,
                closing(Journal(self.folder / "watch.sqlite")) as journal,
            ):
                watch_list = WatchList(self._terms, self._options["terms_file"])
                source = self._open(watch_list, journal)
                about = Summary(id="test", counts={}, settings={}, versions={})
                sink = FolderSink(
                    folder, journal, lambda publish: Pipeline(Grower(WINDOWS), publish), self._judge, about, print
                )
                idle = WINDOWS.idle_seconds + WINDOWS.grace_seconds
                self.watch = Watch(source, sink, journal, watch_list, idle, recording=self.folder / "events.jsonl")
                with closing(self.watch), suppress(asyncio.CancelledError):
                    task = asyncio.create_task(self.watch.run())
                    while not (task.done() or self._stop.is_set()):
                        await asyncio.sleep(0.02)
                    task.cancel()
                    await task
        except Exception as error:
            self.error = error
