"""Listen to a client where it sends HTTP.

Every way of making a call ends there: create, parse, the stream helpers, raw responses, and copies made by
`with_options`. The bodies are bytes by then, so keeping them costs no copy, and each attempt is timed alone.
"""

import inspect
import re
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import aclosing, closing, contextmanager
from typing import Any, NamedTuple

from tracepin import codec
from tracepin.apis.registry import APIS
from tracepin.sdk import clouds
from tracepin.sdk.events import Exchange, Labels
from tracepin.sdk.labels import current_labels, merged
from tracepin.sdk.warning import warn

Submit = Callable[[Exchange], None]

MODEL_PATHS = tuple(f"{api.version_path}/{api.path}" for api in APIS.values() if not api.model_in_path)
UNREADABLE_PATHS = ("/completions", "/v1/complete", "/runs", "/batches")  # These call a model too.
COUNTS_TOKENS = re.compile(r"count[-_]tokens")
KEY_HEADERS = {"api-key", "x-amz-security-token", *(api.key_header or "authorization" for api in APIS.values())}
MIN_KEY_LENGTH = 8  # local servers are given keys such as "x", which any message holds


class Sent(NamedTuple):
    """A request, in whichever library it is made."""

    method: str
    path: str
    headers: Mapping[str, Any]
    read_body: Callable[[], bytes]  # An upload's body must not be read.


class Listener(ABC):
    """Takes the place of one client's methods that send. A subclass knows them for one library."""

    submit: Submit
    labels: Labels
    remedy = "use Chat Completions, Responses or Messages"  # for a call that cannot be recorded
    model_in = staticmethod(clouds.model_in)

    @abstractmethod
    def __init__(self, client: Any) -> None:
        """Put what `listening` gives in place of each method that sends."""

    @abstractmethod
    def describe(self, request: Any) -> Sent: ...

    @abstractmethod
    def follow(self, attempt: "Attempt", response: Any, request: Any) -> None:
        """Finish the attempt with the response, or arrange for that to happen as the app reads it."""

    def fail(self, attempt: "Attempt", error: Exception) -> None:
        attempt.finish(error)

    def listening(self, send: Callable[..., Any]) -> Callable[..., Any]:
        def send_sync(request: Any, *args: Any, **options: Any) -> Any:
            with self._attempt(request) as on_response:
                return on_response(send(request, *args, **options))

        async def send_async(request: Any, *args: Any, **options: Any) -> Any:
            with self._attempt(request) as on_response:
                return on_response(await send(request, *args, **options))

        return send_async if inspect.iscoroutinefunction(inspect.unwrap(send)) else send_sync

    @contextmanager
    def _attempt(self, request: Any) -> Iterator[Callable[[Any], Any]]:
        attempt = None
        with _never_raising():
            attempt = self._begin(self.describe(request))

        def on_response(response: Any) -> Any:
            if attempt:
                with _never_raising():
                    self.follow(attempt, response, request)
            return response

        try:
            yield on_response
        except Exception as error:
            if attempt:
                with _never_raising():
                    self.fail(attempt, error)
            raise

    def _begin(self, sent: Sent) -> "Attempt | None":
        if sent.method.upper() != "POST":
            return None
        model = self.model_in(sent.path)
        if model or sent.path.endswith(MODEL_PATHS):
            return Attempt(sent, merged(self.labels, current_labels()), self.submit, model)
        if _may_call_model(sent):
            endpoint = sent.path.rpartition("/")[2]  # The rest of a gateway's path may hold a key.
            warn(f"a call to /{endpoint} was not recorded", self.remedy)
        return None


def tap(kind: type[Listener], client: Any, submit: Submit, labels: Labels) -> None:
    if not getattr(client, "_tracepin_listener", None):  # tapped twice, it would record each call twice
        client._tracepin_listener = kind(client)
    client._tracepin_listener.submit, client._tracepin_listener.labels = submit, labels


@contextmanager
def _never_raising() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        warn("a call was not recorded", type(error).__name__)


def _may_call_model(sent: Sent) -> bool:
    """Say whether a request to some other path looks like a model call, which must not go missing in silence."""
    if sent.path.endswith(UNREADABLE_PATHS):
        return True
    is_json = "json" in str(sent.headers.get("content-type", "")) or "/invoke" in sent.path
    return is_json and b'"messages":' in sent.read_body() and not COUNTS_TOKENS.search(sent.path)


class Attempt:
    def __init__(self, sent: Sent, labels: Labels, submit: Submit, model: str | None) -> None:
        self._exchange = Exchange(labels, time.time(), sent.read_body(), model=model)
        self._headers, self._submit = sent.headers, submit
        self._chunks: list[bytes] = []
        self._is_reading = self._is_finished = False
        self._sent_at = time.perf_counter()

    def answered(self, status: int, body: bytes | None = None) -> None:
        """Note the response's status. With its whole body, the attempt is over."""
        self._exchange.status = status
        if body is not None:
            self._chunks.append(body)
            self.finish()

    def closed(self) -> None:
        if not self._is_reading:  # a response also closes itself, just before it gives its last bytes
            self.finish()

    def copied(self, chunks: Any) -> Iterator[Any]:
        with self._reading(), closing(chunks):
            for chunk in chunks:
                yield self._kept(chunk)
                self._is_reading = True

    async def copied_async(self, chunks: Any) -> AsyncIterator[Any]:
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

    def _kept(self, chunk: Any) -> Any:
        """Keep a chunk, which is bytes, or an event that the client has parsed already."""
        self._chunks.append(chunk if isinstance(chunk, bytes) else b"data: " + codec.encode(chunk) + b"\n\n")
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
            value = self._headers.get(header, "")
            key = (value if isinstance(value, bytes) else value.encode()).removeprefix(b"Bearer ")
            if len(key) >= MIN_KEY_LENGTH:
                body = body.replace(key, b"[key]")
        return body
