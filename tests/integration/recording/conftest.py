import base64
import gzip
import json
import struct
import threading
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support.bodies import EXCHANGES, as_event_text
from tracepin import sdk
from tracepin.sdk import warning

APIS = {"completions": "chat", "responses": "responses", "messages": "anthropic"}


def frame(kind, payload):
    """One message of an AWS event stream."""
    names = {":message-type": kind, f":{kind}-type": "chunk" if kind == "event" else "throttlingException"}
    headers = b"".join(
        bytes([len(name)]) + name.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
        for name, value in names.items()
    )
    rest = headers + json.dumps(payload).encode()
    sizes = struct.pack(">II", len(rest) + 16, len(headers))
    message = sizes + struct.pack(">I", zlib.crc32(sizes)) + rest
    return message + struct.pack(">I", zlib.crc32(message))


def frames_of(events):
    return [frame("event", {"bytes": base64.b64encode(json.dumps(event).encode()).decode()}) for event in events]


class Handler(BaseHTTPRequestHandler):
    """The three APIs, also at the clouds' paths, and the ingest endpoint. The model's name picks a fault."""

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.path == "/v1/records":
            self.server.may_ingest.wait()
            if self.server.ingest_status == 200:
                self.server.batches.append((self.headers["Authorization"], gzip.decompress(body)))
            return self.reply(self.server.ingest_status, "{}")
        request = json.loads(body)
        endpoint = self.path.partition("?")[0].rpartition("/")[2]
        _, response, events = EXCHANGES[APIS.get(endpoint, "anthropic")]
        if endpoint == "invoke-with-response-stream":
            frames = frames_of(events)
            if "/breaks-off/" in self.path:
                frames[1:] = [frame("exception", {"message": "Overloaded"})]
            return self.reply(200, b"".join(frames), "application/vnd.amazon.eventstream")
        if "/model/locked/" in self.path:
            return self.reply(403, json.dumps({"message": f"Wrong: {self.headers['Authorization']}"}))
        request.setdefault("model", "in the path")
        if request["model"] == "locked":
            return self.reply(401, json.dumps({"error": {"message": f"Wrong: {self.headers['Authorization']}"}}))
        if request["model"] == "hangs-up":
            return None
        if request["model"] == "breaks-off":
            events = [*events[:1], {"type": "error", "error": {"message": "Overloaded"}}]
        if request.get("stream"):
            return self.reply(200, as_event_text(events), "text/event-stream")
        return self.reply(200, json.dumps(response))

    def reply(self, status, text, kind="application/json"):
        body = gzip.compress(text if isinstance(text, bytes) else text.encode())
        self.send_response(status)
        for name, value in {"Content-Type": kind, "Content-Encoding": "gzip", "Content-Length": len(body)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(sdk, "_recorders", {})
    monkeypatch.setattr(warning, "_quiet_until", {})
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as serving:
        serving.url, serving.batches, serving.ingest_status = f"http://127.0.0.1:{serving.server_port}", [], 200
        serving.may_ingest = threading.Event()
        serving.may_ingest.set()
        threading.Thread(target=serving.serve_forever, args=[0.01], daemon=True).start()
        yield serving
        serving.may_ingest.set()
        sdk.flush()
        serving.shutdown()
