"""Real consoles on loopback, and a receiver for their webhooks."""

import json
import os
import re
import socket
import subprocess
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import httpx
import uvicorn

from detector.flow.alerts import cascade_alert_id
from streams.store import state
from tests.index.fakes import WordEncoder
from tests.support import PROGRAM, contents
from turfwatch.console import lists
from turfwatch.console.app import build_app
from turfwatch.console.dossiers import dossier
from turfwatch.console.meanings import Meanings
from turfwatch.console.service import Console
from turfwatch.console.sources.folder import FolderSource
from turfwatch.console.triage import Request

C1, C2, C3 = map(cascade_alert_id, ("c1", "c2", "c3"))
TOKEN = "a-token-for-these-tests"


def caught_up(folder, console=None):
    """A console that has read the folder as it stands, with no thread left running."""
    console = console or Console(folder / "console.sqlite", FolderSource(folder))
    console.source.prepare(console.store)
    console.source.caught_up.clear()
    with console.connect() as db:
        console.source.follow(db, stop=console.source.caught_up)
    return console


def do(console, case, action, note=None, by="ana", **more):
    return console.act(case, Request(action=action, note=note, by=by, **more))


def page_of(console, case):
    with console.reading() as db:
        return dossier(db, console.case(case))


def queue(console, name="alerts", **wanted):
    with console.reading() as db:
        return lists.incidents(db, name, lists.Filter(**wanted), 500)


def leads(console, name="alerts", **wanted):
    return [incident.lead.cascade or incident.lead.id for incident in queue(console, name, **wanted)]


def corrections(console):
    """What the claims step is given."""
    with console.reading() as db:
        return list(state.corrections(db, 0).values())


def stored_bytes(console):
    return b"".join(contents(console.store.parent).values())


@contextmanager
def listening(console, *access):
    """A client of the console's application, which is served from a thread."""
    app = build_app(console, *access)
    app.state.meanings = Meanings(console.source.store, WordEncoder())
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            with _client(f"http://127.0.0.1:{listener.getsockname()[1]}") as client:
                yield client
        finally:
            server.should_exit = True
            thread.join()


@contextmanager
def served(*args, env=None, cwd=None):
    """`turfwatch serve` as a user runs it: a client, and the process, which is killed at the end."""
    command = [*PROGRAM, "serve", *map(str, args), "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=os.environ | (env or {}), cwd=cwd) as process:
        try:
            line = process.stderr.readline()
            address = re.search(r"is at (http://\S+)", line)
            assert address, line
            with _client(address[1]) as client:
                yield client, process
        finally:
            process.kill()


def _client(url):
    return httpx.Client(base_url=url, timeout=60, trust_env=False, verify=False)


def act(client, case, action, **more):
    return client.post(f"/api/v1/cases/{case}/actions", json={"action": action, **more})


@contextmanager
def receiver(*answers):
    """A webhook's address, and the (time, status, message) of each request. It gives `answers` first, then 200."""
    answers, received = list(answers), []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            status, headers, *body = answers.pop(0) if answers else (200, {})
            message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            received.append((time.monotonic(), status, message))
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.writelines(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, args=(0.02,)).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/secret-path", received
        finally:
            server.shutdown()
