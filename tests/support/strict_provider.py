"""A local server for all three APIs, which refuses what the real ones would. Its model looks up two forecasts."""

import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from tests.support.api_rules import CONTEXT_TOKENS, SIGNATURE, Rejected, check, reasons
from tests.support.project import KEY

APIS = {"completions": "openai-chat", "responses": "openai-responses", "messages": "anthropic"}
CITIES = ("Oslo", "Bergen")
ANSWER = "Rain in both."
JUDGEMENT = json.dumps({"reason": "They agree.", "aspect": "none", "verdict": "equivalent"})


class Received(NamedTuple):
    path: str
    headers: dict
    body: dict | None
    rejection: str | None


class StrictProvider(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.address = f"http://127.0.0.1:{self.server_port}"
        self.base_url = f"{self.address}/v1"
        self.received = []
        self.script = []  # statuses and bodies to answer with first, unchecked

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    @property
    def accepted(self):
        return [each.body for each in self.received if each.body and not each.rejection]

    @property
    def rejections(self):
        return [each.rejection for each in self.received if each.rejection]

    def answer(self, path, headers, body):
        if self.script:
            return self.script.pop(0)
        api = APIS.get(path.partition("?")[0].rpartition("/")[2])
        if api == "anthropic" and (headers.get("x-api-key") != KEY or "anthropic-version" not in headers):
            return 401, {"error": {"message": "x-api-key and anthropic-version are required"}}
        if not {KEY, f"Bearer {KEY}"} & set(headers.values()):
            return 401, {"error": {"message": "no key"}}
        if body is None:
            return 200, {"data": [{"id": "plain"}, {"id": "thinker"}]}
        try:
            check(api, body)
        except Rejected as rejection:
            return rejection.status, {"error": {"type": "invalid_request_error", "message": str(rejection)}}
        return 200, response(api, body, *_decide(body))


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers, body = {name.lower(): value for name, value in self.headers.items()}, json.loads(sent or "null")
        status, answer = self.server.answer(self.path, headers, body)
        self.server.received.append(Received(self.path, headers, body, None if status == 200 else str(answer)))
        with suppress(ConnectionError):
            self.send_response(status)
            self.end_headers()
            self.wfile.write((answer if isinstance(answer, str) else json.dumps(answer)).encode())

    do_GET = do_POST

    def log_message(self, *_):
        pass


def _decide(body):
    """The text, and the cities to look up. It judges only under a schema, and `lost` looks up the wrong ones."""
    if '"verdict"' in json.dumps([body.get(key) for key in ("response_format", "text", "output_config")]):
        return JUDGEMENT, ()
    latest = json.dumps((body.get("messages") or body["input"])[-1])
    if not body.get("tools") or "Forecast:" in latest or body.get("tool_choice") in ("none", {"type": "none"}):
        return f"{ANSWER} Take a coat.", ()
    return "", ("Lima",) if body["model"].endswith("lost") else CITIES


def response(api, body, text, cities):
    """Each reports 100 tokens in, 40 of them cached, and 20 out, 5 of them reasoning."""
    return {"model": body["model"]} | RESPONSES[api](body, text, [(f"c_{city}", {"city": city}) for city in cities])


def _chat(body, text, calls):
    written = [
        {"id": name, "type": "function", "function": {"name": "forecast", "arguments": json.dumps(arguments)}}
        for name, arguments in calls
    ]
    message = {"role": "assistant", "content": text or None} | ({"tool_calls": written} if calls else {})
    usage = {
        "prompt_tokens": 100,
        "completion_tokens": 20,
        "prompt_tokens_details": {"cached_tokens": 40, "cache_write_tokens": 10},
        "completion_tokens_details": {"reasoning_tokens": 5},
    }
    answer = {"choices": [{"message": message, "finish_reason": "tool_calls" if calls else "stop"}], "usage": usage}
    return answer | _as_ollama(body) if body["model"].endswith("-llama") else answer


def _as_ollama(body):
    """It cuts a prompt that is too long to half its context, and only the count of tokens shows that."""
    tokens = len(json.dumps(body["messages"])) // 4
    read = tokens if tokens < CONTEXT_TOKENS else CONTEXT_TOKENS // 2 + 2
    return {"system_fingerprint": "fp_ollama", "usage": {"prompt_tokens": read, "completion_tokens": 20}}


def _responses(body, text, calls):
    thought = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": SIGNATURE}
    said = {"type": "message", "id": "msg_1", "role": "assistant", "content": [{"type": "output_text", "text": text}]}
    written = [
        {"type": "function_call", "id": f"fc_{name}", "call_id": name, "name": "forecast", "arguments": json.dumps(to)}
        for name, to in calls
    ]
    usage = {
        "input_tokens": 100,
        "output_tokens": 20,
        "input_tokens_details": {"cached_tokens": 40, "cache_write_tokens": 10},
        "output_tokens_details": {"reasoning_tokens": 5},
    }
    return {"status": "completed", "output": [thought] * reasons(body) + (written or [said]), "usage": usage}


def _anthropic(body, text, calls):
    thought = {"type": "thinking", "thinking": "Both cities.", "signature": SIGNATURE}
    written = [{"type": "tool_use", "id": name, "name": "forecast", "input": arguments} for name, arguments in calls]
    usage = {
        "input_tokens": 50,
        "cache_creation_input_tokens": 10,
        "cache_read_input_tokens": 40,
        "output_tokens": 20,
        "output_tokens_details": {"thinking_tokens": 5},
    }
    content = [thought] * ("thinking" in body) + (written or [{"type": "text", "text": text}])
    return {"content": content, "stop_reason": "tool_use" if calls else "end_turn", "usage": usage}


RESPONSES = {"openai-chat": _chat, "openai-responses": _responses, "anthropic": _anthropic}
