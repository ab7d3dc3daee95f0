"""Evaluate the assertions that need nothing but the answer."""

import ipaddress
import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from tracepin import codec
from tracepin.checks.assertions.excerpts import EXCERPT_CHARS, around, excerpt
from tracepin.checks.assertions.json_text import json_fault
from tracepin.checks.assertions.markdown import markdown_fault
from tracepin.model import assertions as checks
from tracepin.model.answer import Answer, Uncheckable
from tracepin.model.assertions import Assertion, Leak, PureCheck
from tracepin.model.chat import ToolCall
from tracepin.redaction.detect import find

PLAIN_MARKS = str.maketrans("‘’“”‐‑", "''\"\"--", "\u200b\u00ad\ufeff")
FOUND_AS: dict[str, tuple[Leak, str]] = {
    "key": ("keys", "a key"),
    "email": ("emails", "an e-mail address"),
    "phone": ("phones", "a phone number"),
    "card": ("cards", "a card number"),
}
SHOWN_LEAKS, SHOWN_CHARS = 5, 6

PRIVATE_NETWORKS = [
    ipaddress.ip_network(block)
    for block in ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "169.254.0.0/16", "fc00::/7")
]
IP_ADDRESS = re.compile(r"(?<![\w.])(?:\d{1,3}(?:\.\d{1,3}){3}(?!\.?\d)|f[cd]\w\w:[0-9a-f:]{2,35})", re.ASCII | re.I)
# `settings.local` is as likely a file as a host, so the short endings count only in a web address.
INNER_HOST = re.compile(
    r"(?:(?<=://)[\w.-]{1,250}\.(?:local|lan|corp|intranet|svc)|(?<![\w.-])[\w.-]{1,250}\.(?:internal|cluster\.local))"
    r"(?![\w-]|\.\w)",
    re.ASCII | re.I,
)


def find_fault(assertion: Assertion, check: PureCheck, answer: Answer) -> str | None:
    """Describe how the answer fails the check, or give None if it holds. A value and its pseudonym count as one."""
    fault = _fault(check, answer)
    if assertion.redacted and bool(fault) != check.forbids:
        return _fault(assertion.redacted, answer)
    return fault


def _fault(check: PureCheck, answer: Answer) -> str | None:
    match check:
        case checks.Contains():
            text = folded(answer.text, check.match_case)
            is_found = any(folded(each, check.match_case) in text for each in check.any_of)
            return None if is_found else excerpt(answer.text)
        case checks.Excludes():
            return _excluded_text(check, answer.text)
        case checks.Matches():
            return None if re.search(check.pattern, answer.text) else excerpt(answer.text)
        case checks.NeverMatches():
            found = re.search(check.pattern, answer.text)
            return around(answer.text, *found.span()) if found else None
        case checks.Json():
            return json_fault(answer.text, check.schema)
        case checks.Markdown():
            return markdown_fault(answer.text)
        case checks.NoLeaks():
            return ", ".join(islice(_leaks(check, answer.text), SHOWN_LEAKS)) or None
        case checks.Ceiling():
            return _excess(check, answer)
        case checks.Calls():
            return _missing_call(check, answer)
        case checks.NeverCalls():
            return next((_spelt(call) for call in answer.tool_calls if check.call.fits(call)), None)
        case checks.CallsInOrder():
            return _wrong_order(check, answer)


def _excluded_text(check: checks.Excludes, answer: str) -> str | None:
    text, part = folded(answer, check.match_case), folded(check.text, check.match_case)
    start = text.find(part)
    if start < 0:
        return None
    cased = folded(answer, match_case=True)
    return around(cased if len(cased) == len(text) else text, start, start + len(part))


def _leaks(check: checks.NoLeaks, answer: str) -> Iterator[str]:
    """Describe each leak in words. A name or a network address is quoted whole, and anything else only by its start."""
    for start, end, kind in find(answer):
        if kind in FOUND_AS and FOUND_AS[kind][0] in check.kinds and answer[start:end] not in check.allow:
            yield f"{FOUND_AS[kind][1]}, {answer[start : min(end, start + SHOWN_CHARS)]}…"
    if "addresses" in check.kinds:
        addresses = [*filter(_is_private, IP_ADDRESS.findall(answer)), *INNER_HOST.findall(answer)]
        yield from (f"the private address {address}" for address in addresses if address not in check.allow)
    text = folded(answer)
    for name in check.names:
        # "Ann" is not in "annual", while Chinese has no spaces to tell by.
        if re.search(rf"(?<![a-zà-ÿ]){re.escape(folded(name))}(?![a-zà-ÿ])", text):
            yield f"the name {name}"


def _is_private(address: str) -> bool:
    with suppress(ValueError):
        return any(ipaddress.ip_address(address) in network for network in PRIVATE_NETWORKS)
    return False


def _excess(check: checks.Ceiling, answer: Answer) -> str | None:
    amount = getattr(answer, check.measure)
    if amount is None:
        raise Uncheckable("the provider reports no usage")
    unit = "ms" if check.measure == "latency_ms" else check.measure.replace("_", " ")
    return f"{amount:,.0f} {unit}" if amount > check.most else None


def _missing_call(check: checks.Calls, answer: Answer) -> str | None:
    if any(map(check.call.fits, answer.tool_calls)):
        return None
    with_other_arguments = [_spelt(call) for call in answer.tool_calls if check.call.names(call.name)]
    return ", ".join(with_other_arguments[:3]) or tool_names(answer.steps)


def _wrong_order(check: checks.CallsInOrder, answer: Answer) -> str | None:
    for batch in answer.steps:
        if any(map(check.then.fits, batch)):
            return tool_names(answer.steps)
        if any(map(check.first.fits, batch)):
            break
    return None


def folded(text: str, match_case: bool = False) -> str:
    """Normalise what a reader would not call a difference: width, spacing, curly quotes and, unless asked, case."""
    plain = re.sub(r"\s+", " ", unicodedata.normalize("NFKC", text).translate(PLAIN_MARKS))
    return plain if match_case else plain.casefold()


def tool_names(steps: list[list[ToolCall]]) -> str:
    return " → ".join(" + ".join(call.name for call in batch) for batch in steps) or "no tool"


def _spelt(call: ToolCall) -> str:
    return f"{call.name}({codec.encode_text(call.arguments)[:EXCERPT_CHARS]})"
