"""A stand-in for the part of GitHub's REST API that comments need, on loopback."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qs, urlsplit

TOKEN, BOT, REPOSITORY, NUMBER = "ghs_standin0123456789", "github-actions[bot]", "shop/desk", 12
ROOT = f"/api/v3/repos/{REPOSITORY}"  # as on GitHub Enterprise Server


class Api:
    def __init__(self):
        self.comments, self.requests = [], []
        self.head, self.login, self.is_read_only, self.moved_to = "a" * 40, BOT, False, None
        self._server = HTTPServer(("127.0.0.1", 0), _Handler)
        self._server.api = self
        self.url = f"http://127.0.0.1:{self._server.server_port}/api/v3"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def add(self, login, body):
        number = len(self.comments) + 1
        user = login and {"login": login}
        self.comments.append({"id": number, "html_url": f"{self.url}/c/{number}", "user": user, "body": body})
        return self.comments[-1]

    def answer(self, method, path, query, body):
        if method != "GET" and self.is_read_only:
            return 403, {"message": "Resource not accessible by integration"}
        if len(body or "") > 65_536:
            return 422, {"message": "Body is too long"}
        match method, path.removeprefix(ROOT).split("/")[1:]:
            case "GET", ["pulls", "12"]:
                return 200, {"head": {"sha": self.head}}
            case "GET", ["issues", "12", "comments"]:
                size, page = min(100, int(query.get("per_page", [30])[0])), int(query.get("page", [1])[0])
                return 200, self.comments[size * (page - 1) : size * page]
            case "POST", ["issues", "12", "comments"]:
                return 201, self.add(self.login, body)
            case "PATCH", ["issues", "comments", number]:  # write access lets a token edit anyone's
                self.comments[int(number) - 1]["body"] = body
                return 200, self.comments[int(number) - 1]
        return 404, {"message": "Not Found"}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        api, address = self.server.api, urlsplit(self.path)
        api.requests.append((self.command, self.path))
        sent = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        if api.moved_to:
            status, reply = 307, {}
        elif self.headers["Authorization"] != f"Bearer {TOKEN}":
            status, reply = 401, {"message": "Bad credentials"}
        else:
            status, reply = api.answer(self.command, address.path, parse_qs(address.query), sent.get("body"))
        self.send_response(status)
        if api.moved_to:
            self.send_header("Location", api.moved_to)
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    do_POST = do_PATCH = do_GET

    def log_message(self, *_):
        pass
