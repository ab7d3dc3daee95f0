"""Find the HTTP clients that an app's client sends its model calls through, or refuse one that cannot be recorded."""

import inspect
from typing import Any

from tracepin.errors import UsageError
from tracepin.sdk.libraries import BotocoreListener, GoogleListener, HttpxListener
from tracepin.sdk.tap import Listener

# Where LangChain's chat models keep their sync and their async client, by the package of their class.
INNER_CLIENTS = {
    "langchain_openai": ("root_client", "root_async_client"),
    "langchain_anthropic": ("_client", "_async_client"),
}
REMEDIES = {
    "google": "pass a genai.Client of the google-genai package",
    "botocore": 'pass a boto3.client("bedrock-runtime")',
    "langchain_core": "pass the ChatOpenAI or ChatAnthropic itself, before it is bound, chained or given fallbacks",
}
USUAL_REMEDY = (
    "pass an OpenAI, Anthropic, google-genai or boto3 client, such as the one inside it, "
    "or import the app's OpenTelemetry spans"
)


def http_clients_of(client: Any) -> list[tuple[type[Listener], Any]]:
    """List the objects that send the client's calls, each with the kind of listener that it needs."""
    if inspect.ismodule(client) or inspect.isclass(client):
        kind = "module" if inspect.ismodule(client) else "class"
        raise UsageError(
            f"cannot record the {kind} {client.__name__}; "
            "pass a client, such as openai.OpenAI(), and make the calls through it"
        )
    if _has_method(client, "_api_client._request_once") and _has_method(client, "_api_client._async_request_once"):
        return [(GoogleListener, client._api_client)]
    is_bedrock = _has_method(client, "converse") and _has_method(client, "_endpoint.http_session.send")
    if is_bedrock and not inspect.iscoroutinefunction(client._endpoint.http_session.send):
        return [(BotocoreListener, client._endpoint.http_session)]
    packages = [kind.__module__.partition(".")[0] for kind in type(client).__mro__]
    names = next((INNER_CLIENTS[package] for package in packages if package in INNER_CLIENTS), ())
    inner = [each for name in names if (each := getattr(client, name, None)) is not None]
    sdk_clients = inner or [client]
    if not all(map(_is_recordable, sdk_clients)):
        remedy = REMEDIES.get(packages[0], USUAL_REMEDY)
        raise UsageError(f"cannot record this {type(client).__name__} (from {packages[0]}); {remedy}")
    return [(HttpxListener, each._client) for each in sdk_clients]


def _is_recordable(client: Any) -> bool:
    """Say whether a client is built like OpenAI's or Anthropic's, as Groq's and a forwarding wrapper are too.

    Many others also keep an HTTP client in `_client`, but speak an API that tracepin cannot read.
    """
    speaks_known_api = _has_method(client, "chat.completions.create") or _has_method(client, "messages.stream")
    return speaks_known_api and _has_method(client, "_client.send")


def _has_method(value: Any, path: str) -> bool:
    for name in path.split("."):
        value = getattr(value, name, None)
    return callable(value)
