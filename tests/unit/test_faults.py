import time
from email.utils import formatdate

import pytest

from tracepin_workers.providers import faults

CONTEXT = "This model's maximum context length is 100 tokens"


@pytest.mark.parametrize(
    ("status", "detail", "kind"),
    [
        (429, "Rate limit reached [rate_limit_exceeded]", faults.Throttled),
        (429, "You exceeded your quota [insufficient_quota]", faults.OutOfQuota),
        (429, "Request too large for the model [rate_limit_exceeded]", faults.Refused),
        (402, "Buy credits", faults.OutOfQuota),
        (500, "Oops", faults.TransientError),
        (529, "Overloaded", faults.TransientError),
        (408, "", faults.TransientError),
        (401, "Bad key", faults.Misconfigured),
        (404, "No such model", faults.Misconfigured),
        (307, "", faults.Misconfigured),
        (400, "Too many tokens [context_length_exceeded]", faults.ContextOverflow),
        (400, "the request exceeds the available context size", faults.ContextOverflow),
        (400, "Filtered [content_filter]", faults.CausedByArm),
        (400, "Unsupported parameter: temperature", faults.Refused),
        (429, "Rate limit reached for m on requests per day (RPD): Limit 200", faults.OutOfQuota),
        (429, "Rate limit reached for m on requests per min (RPM): Limit 3", faults.Throttled),
        (429, "Rate limit exceeded: free-models-per-day", faults.OutOfQuota),
        (429, "Too many tokens per day, please wait before trying again.", faults.OutOfQuota),
        (429, "Too many tokens, please wait before trying again.", faults.Throttled),
        (424, "The model failed", faults.TransientError),
        (424, "Model produced invalid sequence as part of ToolUse.", faults.CausedByArm),
        (400, "The provided model identifier is invalid.", faults.Misconfigured),
        (400, "Input is too long for requested model.", faults.ContextOverflow),
        (400, "The input token count (9) exceeds the maximum number of tokens allowed (8)", faults.ContextOverflow),
        (400, f"'max_tokens' is too large: 90. {CONTEXT} and your request has 20 input tokens", faults.Refused),
        (400, f"{CONTEXT}. However, you requested 90 output tokens and at least 11 input tokens", faults.Refused),
        (400, f"{CONTEXT}. However, you requested 0 output tokens", faults.ContextOverflow),
        (400, f"{CONTEXT}. However, 110 tokens (20 in the messages, 90 in the completion)", faults.Refused),
        (400, f"{CONTEXT}. However, 210 tokens (120 in the messages, 90 in the completion)", faults.ContextOverflow),
    ],
)
def test_a_failure_is_sorted_by_what_to_do_about_it(status, detail, kind):
    assert type(faults.classify(status, detail, {})) is kind


def test_retry_after_is_read_in_milliseconds_seconds_or_as_a_date():
    assert faults.retry_after_s({"retry-after-ms": "250", "retry-after": "1"}) == 0.25
    assert faults.retry_after_s({"retry-after": "3"}) == 3
    assert 3000 < faults.retry_after_s({"retry-after": formatdate(time.time() + 3600, usegmt=True)}) <= 3600
    assert faults.retry_after_s({"retry-after": "soon"}) is None


def test_bedrocks_quota_is_told_by_its_header_though_its_status_is_400():
    detail = faults.error_text({"message": "Slow down."})
    assert detail == "Slow down."
    assert (
        type(faults.classify(400, detail, {"x-amzn-errortype": "ServiceQuotaExceededException:"})) is faults.Throttled
    )


def test_geminis_400_for_a_bad_key_names_the_key():
    detail = faults.error_text({"error": {"message": "Renew it.", "details": [{"reason": "API_KEY_INVALID"}]}})
    assert "does not accept the key" in str(faults.classify(400, detail, {}))


def test_geminis_wait_is_read_from_the_end_of_a_long_error():
    quota = {"violations": [{"quotaId": "GenerateContentInputTokensPerModelPerMinute-FreeTier"}]}
    detail = faults.error_text({"error": {"message": "Long. " * 99, "details": [quota, {"retryDelay": "41.5s"}]}})
    fault = faults.classify(429, detail[-80:], {})
    assert (type(fault), fault.retry_after_s) == (faults.Throttled, 41.5)
