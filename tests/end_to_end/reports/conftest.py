import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest


class Channel(HTTPServer):
    """Takes posts on loopback. It answers with each of `statuses`, and then with 200."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Receiver)
        self.url = f"http://127.0.0.1:{self.server_port}/hooks/s3cret"
        self.posts, self.statuses = [], []


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.posts.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.send_response(self.server.statuses.pop(0) if self.server.statuses else 200)
        self.send_header("Location", "/elsewhere")
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def channel(monkeypatch):
    with Channel() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("TRACEPIN_WEBHOOK_URL", server.url)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr("tracepin_console.reports.webhook.WAITS_S", (0, 0, 0))
        yield server
        server.shutdown()
