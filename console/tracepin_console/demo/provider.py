"""A simulated provider: scripted models behind a real HTTP server on loopback, with OpenAI's and Anthropic's APIs."""

import asyncio
import math
import random
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from aiohttp import web
from aiohttp.typedefs import Handler

from tracepin import codec
from tracepin.apis.registry import APIS
from tracepin.model.chat import CHARACTERS_A_TOKEN, Message, Request, tool_calls_of
from tracepin_console.demo.billing import Bill, Ledger, Tariff

API_AT = {"/v1/chat/completions": "openai-chat", "/v1/responses": "openai-responses", "/v1/messages": "anthropic"}
STOP_REASONS = {"stop": "end_turn", "tool_calls": "tool_use", "length": "max_tokens", "content_filter": "refusal"}


@dataclass
class Model:
    """A scripted model. `reply` gives its next message, and may add a `finish_reason` to that."""

    reply: Callable[[Request, random.Random], Message]
    latency_s: float = 0.02
    latency_spread: float = 0.15  # of its logarithm
    served_as: str | None = None
    bytes_a_token: int = CHARACTERS_A_TOKEN
    tariff: Tariff = field(default_factory=Tariff)


class Bucket:
    """A rate limit per minute, of which at most one second's worth may be used at once."""

    def __init__(self, per_minute: float) -> None:
        self.per_minute, self._per_s = per_minute, per_minute / 60
        self.used, self._at = 0.0, time.monotonic()

    def wait_s(self, amount: float) -> float:
        now = time.monotonic()
        self.used, self._at = max(0, self.used - (now - self._at) * self._per_s), now
        return max(0, self.used + min(amount, self._per_s) - self._per_s) / self._per_s

    def headers(self, unit: str) -> dict[str, str]:
        values = {
            "limit": f"{self.per_minute:.0f}",
            "remaining": f"{max(0, self.per_minute - self.used):.0f}",
            "reset": f"{self.used / self._per_s:.3f}s",
        }
        return {f"x-ratelimit-{name}-{unit}": value for name, value in values.items()}


def error_response(status: int, code: str, message: str, headers: Mapping[str, str] | None = None) -> web.Response:
    return web.json_response({"error": {"message": message, "code": code}}, status=status, headers=headers)


@dataclass
class SimulatedProvider:
    """The simulated provider's server, as a context manager. Its fields may be changed while it serves."""

    models: dict[str, Model]
    limits: dict[str, Bucket] = field(default_factory=dict)  # by unit: requests, tokens
    embedders: dict[str, Callable[[str], list[float]]] = field(default_factory=dict)
    sends_limit_headers: bool = True
    key: str | None = None
    intercept: Callable[[Request], web.Response | None] | None = None  # may answer in place of the model
    seed: int = 0
    port: int = 0
    served: Counter[str] = field(default_factory=Counter)  # by model
    times_s: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))  # of its replies, by model
    ledger: Ledger = field(default_factory=Ledger)
    served_tokens: int = 0
    throttled: int = 0
    in_flight: int = 0
    most_in_flight: int = 0

    @property
    def base_url(self) -> str:
        return f"http://127.0.0.1:{self.port}/v1"

    def __enter__(self) -> Self:
        self._rng, self._loop = random.Random(self.seed), asyncio.new_event_loop()
        app = web.Application(middlewares=[self._check_key], client_max_size=2**26)
        for path in API_AT:
            app.router.add_post(path, self._complete)
        app.router.add_post("/v1/embeddings", self._embed)
        app.router.add_get("/v1/models", self._list_models)
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
        self._loop.run_until_complete(self._runner.setup())
        self._loop.run_until_complete(web.TCPSite(self._runner, "127.0.0.1", self.port, backlog=2048).start())
        self.port = self._runner.addresses[0][1]
        self._thread = threading.Thread(target=self._loop.run_forever, name="simulated provider", daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        unanswered = asyncio.all_tasks(self._loop)  # Their clients stopped waiting.
        for task in unanswered:
            task.cancel()
        if unanswered:
            self._loop.run_until_complete(asyncio.wait(unanswered))
        self._loop.close()

    @web.middleware
    async def _check_key(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        given = request.headers.get("x-api-key") or request.headers.get("Authorization", "").removeprefix("Bearer ")
        if self.key and given != self.key:
            return error_response(401, "invalid_api_key", f"Incorrect API key provided: {given}")
        return await handler(request)

    async def _list_models(self, incoming: web.Request) -> web.Response:
        return web.json_response({"data": [{"id": name} for name in self.models]})

    async def _embed(self, incoming: web.Request) -> web.Response:
        request = await incoming.json()
        if (embed := self.embedders.get(request.get("model"))) is None:
            return error_response(404, "model_not_found", f"There is no model {request.get('model')}.")
        self.served[request["model"]] += 1
        data = [{"index": place, "embedding": embed(text)} for place, text in enumerate(request["input"])]
        return web.json_response({"data": data, "usage": {"prompt_tokens": sum(map(len, request["input"]))}})

    async def _complete(self, incoming: web.Request) -> web.Response:
        began = time.perf_counter()
        try:
            body = await incoming.read()
        except ConnectionError:
            return web.Response(status=400)
        api, sent = API_AT[incoming.path], codec.decode(body)
        request: Any = sent if api == "openai-chat" else APIS[api].read_request(sent)
        if (model := self.models.get(request.get("model"))) is None:
            return error_response(404, "model_not_found", f"There is no model {request.get('model')}.")
        if not _results_follow_calls(request["messages"]):
            return error_response(400, "invalid_request", "Each tool call must be followed by its result.")
        if self.intercept and (response := self.intercept(request)) is not None:
            return response
        bill = Bill(api, sent, len(body), model.tariff, model.bytes_a_token)
        if bill.objection:
            return error_response(400, "invalid_request_error", bill.objection)
        input_tokens = bill.input_tokens
        wait_s, headers = self._charge(input_tokens)
        if wait_s:
            self.throttled += 1
            return error_response(429, "rate_limit_exceeded", "Slow down.", headers)

        message = dict(model.reply(request, self._rng))
        finish_reason = message.pop("finish_reason", "tool_calls" if message.get("tool_calls") else "stop")
        output_tokens = len(codec.encode(message)) // model.bytes_a_token
        if api == "anthropic":
            output_tokens = min(output_tokens, sent["max_tokens"])
        self.ledger.charge(bill, output_tokens)  # It is owed even if the client does not wait for the reply.
        self.in_flight += 1
        self.most_in_flight = max(self.most_in_flight, self.in_flight)
        await asyncio.sleep(model.latency_s * self._rng.lognormvariate(0, model.latency_spread))
        self.in_flight -= 1
        self.ledger.store(bill)
        self.served[request["model"]] += 1
        self.times_s[request["model"]].append(time.perf_counter() - began)
        self.served_tokens += input_tokens
        details = {"cached_tokens": bill.read_tokens, "cache_write_tokens": bill.written_tokens}
        usage = {"prompt_tokens": input_tokens, "completion_tokens": output_tokens, "prompt_tokens_details": details}
        completion: dict[str, Any] = {
            "id": "simulated",
            "object": "chat.completion",
            "created": int(time.time()),
            "model": model.served_as or request["model"],
            "choices": [{"index": 0, "message": message, "finish_reason": finish_reason}],
            "usage": usage | {"total_tokens": input_tokens + output_tokens},
            "service_tier": bill.service_tier,
        }
        reply = {"openai-responses": _as_response, "anthropic": _as_message}.get(api, dict)(completion)
        if api == "openai-responses" and sent.get("stream"):
            event = codec.encode_text({"type": "response.completed", "sequence_number": 0, "response": reply})
            return web.Response(text=f"data: {event}\n\n", content_type="text/event-stream", headers=headers)
        return web.Response(body=codec.encode(reply), content_type="application/json", headers=headers)

    def _charge(self, tokens: int) -> tuple[float, dict[str, str]]:
        """Book a request against the limits. Give the seconds by which it came too soon, and the response's headers."""
        amounts = {"requests": 1, "tokens": tokens}
        wait_s = max((bucket.wait_s(amounts[unit]) for unit, bucket in self.limits.items()), default=0)
        headers = {"retry-after-ms": str(math.ceil(wait_s * 1000))} if wait_s else {}
        for unit, bucket in self.limits.items():
            bucket.used += 0 if wait_s else amounts[unit]
            headers |= bucket.headers(unit)
        return wait_s, headers if self.sends_limit_headers else {}


def _as_response(completion: dict[str, Any]) -> dict[str, Any]:
    """Rewrite a chat completion for the Responses API."""
    [choice], usage = completion["choices"], completion["usage"]
    output = []
    if text := choice["message"].get("content"):
        parts = [{"type": "output_text", "text": text, "annotations": []}]
        output.append({"type": "message", "id": "msg", "role": "assistant", "status": "completed", "content": parts})
    for call in choice["message"].get("tool_calls") or ():
        output.append({"type": "function_call", "call_id": call["id"], **call["function"]})
    is_cut_off = choice["finish_reason"] == "length"
    return {
        "id": completion["id"],
        "object": "response",
        "created_at": completion["created"],
        "model": completion["model"],
        "status": "incomplete" if is_cut_off else "completed",
        "incomplete_details": {"reason": "max_output_tokens"} if is_cut_off else None,
        "output": output,
        "service_tier": completion["service_tier"],
        "usage": {
            "input_tokens": usage["prompt_tokens"],
            "output_tokens": usage["completion_tokens"],
            "total_tokens": usage["total_tokens"],
            "input_tokens_details": usage["prompt_tokens_details"],
        },
    }


def _as_message(completion: dict[str, Any]) -> dict[str, Any]:
    """Rewrite a chat completion for Anthropic's API."""
    [choice], usage = completion["choices"], completion["usage"]
    message, details = choice["message"], usage["prompt_tokens_details"]
    content = [{"type": "text", "text": message["content"]}] if message.get("content") else []
    for written, call in zip(message.get("tool_calls") or (), tool_calls_of(message), strict=True):
        content.append({"type": "tool_use", "id": written["id"], "name": call.name, "input": call.arguments})
    return {
        "id": completion["id"],
        "type": "message",
        "role": "assistant",
        "model": completion["model"],
        "content": content,
        "stop_reason": STOP_REASONS.get(choice["finish_reason"], choice["finish_reason"]),
        "usage": {
            "input_tokens": usage["prompt_tokens"] - sum(details.values()),
            "cache_read_input_tokens": details["cached_tokens"],
            "cache_creation_input_tokens": details["cache_write_tokens"],
            "output_tokens": usage["completion_tokens"],
        },
    }


def _results_follow_calls(messages: list[Message]) -> bool:
    expected: list[str] = []
    for message in messages:
        if message["role"] != "tool" and not expected:
            expected = [call["id"] for call in message.get("tool_calls") or ()]
        elif message.get("tool_call_id") in expected:
            expected.remove(message["tool_call_id"])
        else:
            return False
    return not expected
