"""Where each client library sends its requests, and how its responses are copied as the app reads them."""

from typing import Any
from urllib.parse import urlsplit

from tracepin import codec
from tracepin.apis import registry
from tracepin.sdk.tap import Attempt, Listener, Sent


class HttpxListener(Listener):
    """Listens to the HTTP client inside OpenAI's and Anthropic's clients."""

    def __init__(self, client: Any) -> None:
        client.send = self.listening(client.send)

    def describe(self, request: Any) -> Sent:
        return Sent(request.method, request.url.path, request.headers, lambda: request.content)

    def follow(self, attempt: Attempt, response: Any, request: Any) -> None:
        if response.is_closed:
            attempt.answered(response.status_code, response.content)
            return
        attempt.answered(response.status_code)
        read, read_async = response.iter_bytes, response.aiter_bytes
        close, close_async = response.close, response.aclose

        def on_close() -> None:
            attempt.closed()
            close()

        async def on_close_async() -> None:
            attempt.closed()
            await close_async()

        response.iter_bytes = lambda *args, **options: attempt.copied(read(*args, **options))
        response.aiter_bytes = lambda *args, **options: attempt.copied_async(read_async(*args, **options))
        response.close, response.aclose = on_close, on_close_async


class GoogleListener(Listener):
    """Listens to google-genai just above its HTTP library, since it picks one of three as it runs."""

    remedy = "use generate_content"

    def __init__(self, client: Any) -> None:
        client._request_once = self.listening(client._request_once)
        client._async_request_once = self.listening(client._async_request_once)

    def describe(self, request: Any) -> Sent:
        return Sent(request.method, urlsplit(request.url).path, request.headers, lambda: codec.encode(request.data))

    def follow(self, attempt: Attempt, response: Any, request: Any) -> None:
        if isinstance(response.response_stream, list):
            attempt.answered(200, "".join(response.response_stream).encode())
            return
        attempt.answered(200)
        read, read_async = response.segments, response.async_segments
        response.segments = lambda: attempt.copied(read())
        response.async_segments = lambda: attempt.copied_async(read_async())

    def fail(self, attempt: Attempt, error: Exception) -> None:
        """Record a failure. This client raises an HTTP error before the response is seen."""
        if isinstance(status := getattr(error, "code", None), int):
            attempt.answered(status, codec.encode(getattr(error, "details", None)))
        else:
            attempt.finish(error)


class BotocoreListener(Listener):
    """Listens to the HTTP session inside a boto3 client."""

    remedy = "use converse or converse_stream"
    model_in = staticmethod(registry.model_in)  # Each model has a body of its own for `invoke_model`.

    def __init__(self, client: Any) -> None:
        client.send = self.listening(client.send)

    def describe(self, request: Any) -> Sent:
        body = request.body.encode() if isinstance(request.body, str) else request.body
        return Sent(request.method, urlsplit(request.url).path, request.headers, lambda: body or b"")

    def follow(self, attempt: Attempt, response: Any, request: Any) -> None:
        if not request.stream_output or response.status_code >= 300:
            attempt.answered(response.status_code, response.content)
            return
        attempt.answered(response.status_code)
        read, close = response.raw.stream, response.raw.close

        def on_close() -> None:
            attempt.closed()
            close()

        response.raw.stream = lambda *args, **options: attempt.copied(read(*args, **options))
        response.raw.close = on_close
