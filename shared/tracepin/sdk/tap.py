"""Listen to a client where it sends HTTP.

Every way of making a call ends there: create, parse, the stream helpers, raw responses, and copies made by
`with_options`. The bodies are bytes by then, so keeping them costs no copy, and each attempt is timed alone.
"""

import inspect
import re
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import aclosing, closing, contextmanager
from typing import Any

from tracepin.apis.registry import APIS
from tracepin.sdk import clouds
from tracepin.sdk.events import Exchange, Labels
from tracepin.sdk.labels import current_labels, merged
from tracepin.sdk.warning import warn

Submit = Callable[[Exchange], None]

MODEL_PATHS = tuple(f"{api.version_path}/{api.path}" for api in APIS.values())
UNREADABLE_PATHS = ("/completions", "/v1/complete", "/runs", "/batches")  # These call a model too.
COUNTS_TOKENS = re.compile(r"count[-_]tokens")
KEY_HEADERS = {"api-key", "x-amz-security-token", *(api.key_header or "authorization" for api in APIS.values())}
MIN_KEY_LENGTH = 8  # local servers are given keys such as "x", which any message holds


def tap(http: Any, submit: Submit, labels: Labels) -> None:
    if listener := getattr(http, "_tracepin_listener", None):
        listener.submit, listener.labels = submit, labels  # tapped twice, it would record each call twice
        return
    http._tracepin_listener = listener = _Listener(http.send, submit, labels)
    http.send = listener.send_async if inspect.iscoroutinefunction(inspect.unwrap(http.send)) else listener.send


class _Listener:
    def __init__(self, send: Callable[..., Any], submit: Submit, labels: Labels) -> None:
        self._send, self.submit, self.labels = send, submit, labels

    def send(self, request: Any, **options: Any) -> Any:
        if (attempt := self._begin(request)) is None:
            return self._send(request, **options)
        try:
            response = self._send(request, **options)
        except Exception as error:
            attempt.finish(error)
            raise
        attempt.follow(response)
        return response

    async def send_async(self, request: Any, **options: Any) -> Any:
        if (attempt := self._begin(request)) is None:
            return await self._send(request, **options)
        try:
            response = await self._send(request, **options)
        except Exception as error:
            attempt.finish(error)
            raise
        attempt.follow(response)
        return response

    def _begin(self, request: Any) -> "_Attempt | None":
        try:
            if request.method != "POST":
                return None
            path = request.url.path
            model = clouds.model_in(path)
            if model or path.endswith(MODEL_PATHS):
                return _Attempt(request, merged(self.labels, current_labels()), self.submit, model)
            if _may_call_model(request):
                endpoint = path.rpartition("/")[2]  # The rest of a gateway's path may hold a key.
                warn(f"a call to /{endpoint} was not recorded", "use Chat Completions, Responses or Messages")
        except Exception as error:
            warn("a call was not recorded", type(error).__name__)
        return None


def _may_call_model(request: Any) -> bool:
    """Say whether a request to some other path looks like a model call, which must not go missing in silence."""
    if request.url.path.endswith(UNREADABLE_PATHS):
        return True
    is_json = "json" in request.headers.get("content-type", "")
    return is_json and b'"messages":' in request.content and not COUNTS_TOKENS.search(request.url.path)


class _Attempt:
    def __init__(self, request: Any, labels: Labels, submit: Submit, model: str | None) -> None:
        self._exchange = Exchange(labels, time.time(), request.content, model=model)
        self._headers, self._submit = request.headers, submit
        self._chunks: list[bytes] = []
        self._is_reading = self._is_finished = False
        self._sent_at = time.perf_counter()

    def follow(self, response: Any) -> None:
        try:
            self._exchange.status = response.status_code
            if response.is_closed:
                self._chunks.append(response.content)
                self.finish()
            else:
                self._follow_stream(response)
        except Exception as error:
            warn("a call was not recorded", type(error).__name__)

    def _follow_stream(self, response: Any) -> None:
        """Copy a streamed response as the app reads it. The app reads at its own pace, and may stop early."""
        read, read_async, close, close_async = (
            response.iter_bytes,
            response.aiter_bytes,
            response.close,
            response.aclose,
        )

        def on_close() -> None:
            self._closed()
            close()

        async def on_close_async() -> None:
            self._closed()
            await close_async()

        response.iter_bytes = lambda *args, **options: self._copied(read(*args, **options))
        response.aiter_bytes = lambda *args, **options: self._copied_async(read_async(*args, **options))
        response.close, response.aclose = on_close, on_close_async

    def _closed(self) -> None:
        if not self._is_reading:  # a response also closes itself, just before it gives its last bytes
            self.finish()

    def _copied(self, chunks: Any) -> Iterator[bytes]:
        with self._reading(), closing(chunks):
            for chunk in chunks:
                yield self._kept(chunk)
                self._is_reading = True

    async def _copied_async(self, chunks: Any) -> AsyncIterator[bytes]:
        with self._reading():
            async with aclosing(chunks):
                async for chunk in chunks:
                    yield self._kept(chunk)
                    self._is_reading = True

    @contextmanager
    def _reading(self) -> Iterator[None]:
        """Finish the attempt when the stream ends, however it ends."""
        self._is_reading = True
        try:
            yield
        except Exception as error:
            self.finish(error)
            raise
        finally:
            self.finish()

    def _kept(self, chunk: bytes) -> bytes:
        self._chunks.append(chunk)
        self._is_reading = False  # the app has the chunk, and may now close the response
        return chunk

    def finish(self, failure: Exception | None = None) -> None:
        if self._is_finished:
            return
        self._is_finished, exchange = True, self._exchange
        try:
            exchange.latency_ms = (time.perf_counter() - self._sent_at) * 1000
            exchange.error = type(failure).__name__ if failure else None  # its text may quote a proxy's password
            exchange.response = b"".join(self._chunks)
            self._chunks.clear()
            if exchange.status >= 400:
                exchange.response = self._without_key(exchange.response)
            self._submit(exchange)
        except Exception as error:
            warn("a call was not recorded", type(error).__name__)

    def _without_key(self, body: bytes) -> bytes:
        """Remove the API key from an error's body, since some providers quote the key that they reject."""
        for header in KEY_HEADERS:
            if len(key := self._headers.get(header, "").removeprefix("Bearer ")) >= MIN_KEY_LENGTH:
                body = body.replace(key.encode(), b"[key]")
        return body
