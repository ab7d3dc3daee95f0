"""The ways in which a call fails, sorted by what to do about each."""

import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

from tracepin.model.report import ProviderText

NO_QUOTA = re.compile(r"insufficient_quota|credit.balance|spend_limit|billing_hard_limit|usage limits", re.I)
OVER_WHOLE_LIMIT = re.compile(r"request too large", re.I)
OVERFLOW = re.compile(
    r"context.(length|window|size)|maximum context|prompt is too long|exceeds.* maximum.* tokens", re.I
)
FILTERED = re.compile(r"content_filter|content_policy|invalid_prompt", re.I)
NO_MODEL = re.compile(r"model_not_found|invalid model|not a valid model|api key not valid", re.I)


class CallFault(Exception):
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

    objection = ""  # its own words, where it finds fault with the body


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
    """Give what an error's body says, with the codes that `classify` reads, or None if it has no error."""
    error = payload.get("error") if isinstance(payload, dict) else None
    if not isinstance(error, dict):
        return str(error) if error else None
    message, details = str(error.get("message")), error.get("details")
    kinds = [error.get("code"), error.get("type"), isinstance(details, dict) and details.get("error_code")]
    if str(error.get("param")) not in message:
        kinds.append(error.get("param"))
    return " ".join([message, *dict.fromkeys(f"[{kind}]" for kind in kinds if isinstance(kind, str))])


def classify(status: int, detail: str, headers: Mapping[str, str]) -> CallFault:
    """Turn an HTTP error into a fault.

    The provider's own words go in curly quotes, so that they can be left out wherever trace text must be.
    """
    quoted, wait_s = f"HTTP {status} {ProviderText(detail)}", retry_after_s(headers)
    if NO_QUOTA.search(detail) or (status == 402 and wait_s is None):
        return OutOfQuota(f"its quota is exhausted ({quoted}); top the account up")
    if status in (402, 429):
        return Refused(quoted) if OVER_WHOLE_LIMIT.search(detail) else Throttled(quoted, wait_s)
    if status in (408, 409) or status >= 500:
        return TransientError(quoted, wait_s)
    if status in (401, 403):
        return Misconfigured(f"it does not accept the key ({quoted}); check the variable that api_key_env names")
    if status in (404, 405) or status < 400 or NO_MODEL.search(detail):
        return Misconfigured(f"it does not serve that model or address ({quoted}); check the model's name and base_url")
    if "tool_use_failed" in detail:
        return CausedByArm("the provider could not parse the model's tool call")
    if OVERFLOW.search(detail):
        return ContextOverflow("the context overflowed")
    if FILTERED.search(detail):
        return CausedByArm("the provider's content filter stopped it")
    refused = Refused(quoted)
    refused.objection = detail if status in (400, 422) else ""
    return refused


def retry_after_s(headers: Mapping[str, str]) -> float | None:
    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after-ms"]) / 1000)
    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after"]))
    with suppress(KeyError, ValueError):
        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return None
