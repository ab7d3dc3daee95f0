import time
from email.utils import formatdate

import pytest

from tracepin_workers.providers import faults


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
    ],
)
def test_a_failure_is_sorted_by_what_to_do_about_it(status, detail, kind):
    assert type(faults.classify(status, detail, {})) is kind


def test_retry_after_is_read_in_milliseconds_seconds_or_as_a_date():
    assert faults.retry_after_s({"retry-after-ms": "250", "retry-after": "1"}) == 0.25
    assert faults.retry_after_s({"retry-after": "3"}) == 3
    assert 3000 < faults.retry_after_s({"retry-after": formatdate(time.time() + 3600, usegmt=True)}) <= 3600
    assert faults.retry_after_s({"retry-after": "soon"}) is None
