"""Record an app's model calls. Only `record` raises, and only for wrong set-up: the rest runs inside requests."""

import atexit
import os
import time
from collections.abc import Iterable
from typing import Any, Literal, TypeVar

from tracepin.errors import UsageError
from tracepin.model.chat import read_number
from tracepin.sdk import frameworks
from tracepin.sdk.agents import agent, listeners, tool
from tracepin.sdk.clients import http_clients_of
from tracepin.sdk.destinations import destination_of
from tracepin.sdk.events import Answered, Rating
from tracepin.sdk.labels import labels_of, session
from tracepin.sdk.recorder import Recorder, chosen_redactor
from tracepin.sdk.stubs import is_replay
from tracepin.sdk.tap import tap
from tracepin.sdk.warning import warn
from tracepin.traces.redaction import Redactor

__all__ = ["agent", "feedback", "flush", "record", "score", "session", "tool"]

Client = TypeVar("Client")

# Apps that make a client for each request must not get a thread for each.
_recorders: dict[tuple[Any, ...], Recorder] = {}


def record(
    client: Client,
    to: str | os.PathLike[str] = "traces",
    *,
    sample_rate: float = 1.0,
    tags: Iterable[str] = (),
    prompt_version: str | None = None,
    redact: bool | Literal["names"] | Redactor | None = None,
) -> Client:
    """Record the calls of an OpenAI, Anthropic, google-genai or boto3 Bedrock client, and return that client.

    It also takes LangChain's ChatOpenAI and ChatAnthropic, and raises UsageError for what it cannot record.
    `to` is a folder, an object storage URL, or the URL of `tracepin serve`. `sample_rate` is the share of sessions
    to keep, beside those with an error or bad feedback. By default, traces are redacted here unless they go to the
    server, which does it by its own rules.
    """
    if not isinstance(sample_rate, int | float) or not 0 <= sample_rate <= 1:
        raise UsageError(f"sample_rate is {sample_rate!r}; give a share from 0 to 1, such as 0.1")
    if is_replay():  # what a replay does is not production
        return client
    http_clients = http_clients_of(client)
    key = (os.fspath(to), sample_rate, redact)
    if key not in _recorders:
        destination = destination_of(os.fspath(to))
        _recorders.setdefault(key, Recorder(destination, sample_rate, chosen_redactor(redact, destination)))
    frameworks.install()
    listeners[:] = [_tell_all]
    for listener, http in http_clients:
        tap(listener, http, _recorders[key].submit, labels_of(tags=tags, prompt_version=prompt_version))
    return client


def feedback(session_id: object, value: Literal["good", "bad"]) -> None:
    """Record what the user thought of a session, during or after it. A bad one is kept whatever the sample rate."""
    if value in ("good", "bad"):
        _tell_all(Rating(str(session_id), {"feedback": value}))
    else:
        warn("feedback was ignored", f'it is {value!r}; give "good" or "bad"')


def score(session_id: object, value: float) -> None:
    """Record the app's own measure of a session's quality, on any scale."""
    try:
        number = read_number(float(value))
    except (TypeError, ValueError, OverflowError):
        number = None
    if number is None:
        warn("a score was ignored", f"it is {value!r}; give a finite number")
    else:
        _tell_all(Rating(str(session_id), {"score": number}))


def _tell_all(event: Rating | Answered) -> None:
    for recorder in list(_recorders.values()):
        recorder.submit(event)


def flush(timeout_s: float = 5.0) -> bool:
    """Write what is waiting, and say whether all of it was written in time. It is called at exit."""
    deadline = time.monotonic() + timeout_s
    asked = [recorder.start_flush() for recorder in list(_recorders.values())]
    return all(each.done.wait(max(0, deadline - time.monotonic())) and each.complete for each in asked)


def _start_afresh() -> None:
    for recorder in _recorders.values():
        recorder.start_afresh()


atexit.register(flush)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)
