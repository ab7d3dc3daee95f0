"""The ways in which a call fails, sorted by what to do about each."""

import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

from tracepin.apis.reading import objects_in
from tracepin.codec import unwrapped
from tracepin.model.report import ProviderText

NOT_SERVED = "the address is not served"
NO_QUOTA = re.compile(r"insufficient_quota|credit.balance|spend_limit|billing_hard_limit|usage limits", re.I)
DAILY_QUOTA = re.compile(r"(on \w+|tokens) per day|\w[-_]?per[-_]?day", re.I)
RETRY_DELAY = re.compile(r"\[retry in (\d+(?:\.\d+)?)s]")
OVER_WHOLE_LIMIT = re.compile(r"request too large", re.I)
OVERFLOW = re.compile(
    r"context.(length|window|size)|maximum context|(prompt|input) is too long|exceeds.* maximum.* tokens"
    r"|too many input tokens|input token count.* supports up to|maximum (prompt|model) length",
    re.I,
)
# The input and the output cap do not fit together, though the input alone may.
CAP_TOO_LARGE = re.compile(
    r"tokens.? is too large|requested [1-9]\d* output tokens|[1-9]\d* (in|for) the (completion|output)"
    r"|maximum tokens you requested",
    re.I,
)
CONTEXT_SIZE = re.compile(r"context length is (\d+)")
INPUT_SIZE = re.compile(r"(\d+) (?:input tokens|in the messages|of text input)")
BAD_KEY = re.compile(r"api.key.(not valid|invalid|expired)", re.I)
BAD_TOOL_CALL = re.compile(r"tool_use_failed|invalid sequence as part of ToolUse", re.I)
OTHER_API = re.compile(r"(use|only supported in) /?v1/responses|not a chat model", re.I)
FILTERED = re.compile(r"content_filter|content_policy|invalid_prompt", re.I)
NO_MODEL = re.compile(
    r"model_not_found|invalid model|not a valid model|model identifier is invalid|on-demand throughput",
    re.I,
)


class CallFault(Exception):
    objection = ""  # the provider's own words, where it finds fault with the body; or NOT_SERVED

    def __init__(self, message: str, retry_after_s: float | None = None) -> None:
        super().__init__(message)
        self.retry_after_s = retry_after_s


class Throttled(CallFault):
    """Calls are going too fast for the provider, so slow down and try again."""


class TransientError(CallFault):
    """A server error, a timeout or a broken reply: try again."""


class ReplyLost(TransientError):
    """The request went out and no whole reply came back, so the provider may have billed it."""


class TimedOut(ReplyLost):
    """No reply came within the provider's `timeout_s`."""


class Refused(CallFault):
    """The provider will not take this request, though it takes others."""


class Untranslatable(Refused):
    """No adaptation would let the provider take it, so it was never sent."""


class RetriesExhausted(Refused):
    """A request keeps failing with errors that should be transient. A few are skipped, and more stop the run."""


class CausedByArm(CallFault):
    """A failure that the arm itself caused, which counts under `errors`."""


class ContextOverflow(CausedByArm):
    """The request is too long for the model."""


class Misconfigured(CallFault):
    """The key, the address or the model is wrong: no call can succeed."""


class Unavailable(CallFault):
    """The quota is spent or the outage lasts: stop, and resume later."""


class OutOfQuota(Unavailable):
    pass


def error_text(payload: Any) -> str | None:
    """Give what an error's body says, or None if it has no error.

    The codes that `classify` reads come last, the most telling at the very end, since a long text loses its middle.
    """
    if not isinstance(payload, dict):
        return None
    error = payload.get("error")
    if not error and isinstance(message := payload.get("message", payload.get("Message")), str):
        error = payload | {"message": message}  # Bedrock, Mistral and older vLLM have no wrapper.
    if not isinstance(error, dict):
        return str(error) if error else None
    message, details = str(error.get("message")), error.get("details")
    kinds = [error.get("code"), error.get("type"), isinstance(details, dict) and details.get("error_code")]
    if str(error.get("param")) not in message:
        kinds.append(error.get("param"))
    kinds += _google_codes(objects_in(details))
    if reason := _upstream_reason(error):
        message = f"{message}: {reason}"
    return " ".join([message, *dict.fromkeys(f"[{kind}]" for kind in kinds if isinstance(kind, str))])


def _upstream_reason(error: dict[str, Any]) -> str | None:
    """Give the words of the provider behind OpenRouter, whose own message says only that there was an error."""
    match error:
        case {"metadata": {"raw": raw}} if raw:
            body = unwrapped(raw)
            return error_text(body[0] if isinstance(body, list) and body else body) or str(raw)
    return None


def _google_codes(details: list[dict[str, Any]]) -> list[Any]:
    """Give the reasons in Google's details, the quota that was passed, and how long it says to wait."""
    violations = [each for part in details for each in objects_in(part.get("violations"))]
    quotas = [str(each["quotaId"]) for each in violations if "quotaId" in each]
    daily = [quota for quota in quotas if DAILY_QUOTA.search(quota)]
    delays = [f"retry in {part['retryDelay']}" for part in details if "retryDelay" in part]
    return [*(part.get("reason") for part in details), *(daily or quotas)[:1], *delays]


def classify(status: int, detail: str, headers: Mapping[str, str]) -> CallFault:
    """Turn an HTTP error into a fault.

    The provider's own words go in curly quotes, so that they can be left out wherever trace text must be.
    """
    quoted, wait_s = f"HTTP {status} {ProviderText(detail)}", retry_after_s(headers)
    if wait_s is None and (delay := RETRY_DELAY.search(detail)):
        wait_s = float(delay[1])
    if NO_QUOTA.search(detail) or (status == 402 and wait_s is None):
        return OutOfQuota(f"its quota is exhausted ({quoted}); top the account up")
    if status in (402, 429) or headers.get("x-amzn-errortype", "").startswith("ServiceQuotaExceeded"):
        if OVER_WHOLE_LIMIT.search(detail):
            return Refused(quoted)
        if DAILY_QUOTA.search(detail):
            return OutOfQuota(f"its daily quota is spent ({quoted}); wait until it is renewed, or raise it")
        return Throttled(quoted, wait_s)
    if status in (400, 424) and BAD_TOOL_CALL.search(detail):
        return CausedByArm("the provider could not parse the model's tool call")
    if status in (408, 409, 424) or status >= 500:
        return TransientError(quoted, wait_s)
    if status in (401, 403) or BAD_KEY.search(detail):
        return Misconfigured(f"it does not accept the key ({quoted}); check the variable that api_key_env names")
    if OTHER_API.search(detail):  # It comes as a 400 or a 404.
        return _refused(quoted, detail)
    if status in (404, 405) or status < 400 or NO_MODEL.search(detail):
        remedy = "check the model's name and base_url"
        fault = Misconfigured(f"it does not serve that model or address ({quoted}); {remedy}")
        fault.objection = NOT_SERVED
        return fault
    if OVERFLOW.search(detail) and not _blames_output_cap(detail):
        return ContextOverflow("the context overflowed")
    if FILTERED.search(detail):
        return CausedByArm("the provider's content filter stopped it")
    return _refused(quoted, detail if status in (400, 422) else "")


def _refused(quoted: str, objection: str) -> Refused:
    refused = Refused(quoted)
    refused.objection = objection
    return refused


def _blames_output_cap(detail: str) -> bool:
    context, given = CONTEXT_SIZE.search(detail), INPUT_SIZE.search(detail)
    if context and given and int(given[1]) >= int(context[1]):
        return False
    return bool(CAP_TOO_LARGE.search(detail))


def retry_after_s(headers: Mapping[str, str]) -> float | None:
    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after-ms"]) / 1000)
    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after"]))
    with suppress(KeyError, ValueError):
        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return None
