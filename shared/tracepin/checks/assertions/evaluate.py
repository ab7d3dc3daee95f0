"""Evaluate the assertions that need nothing but the answer."""

import re
import unicodedata

from tracepin import codec
from tracepin.checks.assertions.excerpts import EXCERPT_CHARS, around, excerpt
from tracepin.checks.assertions.json_text import json_fault
from tracepin.checks.assertions.leaks import leaks
from tracepin.checks.assertions.markdown import markdown_fault
from tracepin.model.answer import Answer, Uncheckable
from tracepin.model.assertions import (
    Assertion,
    Calls,
    CallsInOrder,
    Ceiling,
    Contains,
    Excludes,
    Json,
    Markdown,
    Matches,
    NeverCalls,
    NeverMatches,
    NoLeaks,
    PureCheck,
)
from tracepin.model.chat import ToolCall

PLAIN_MARKS = str.maketrans("‘’“”‐‑", "''\"\"--", "\u200b\u00ad\ufeff")


def find_fault(assertion: Assertion, check: PureCheck, answer: Answer) -> str | None:
    """Describe how the answer fails the check, or give None if it holds. A value and its pseudonym count as one."""
    fault = _fault(check, answer)
    if assertion.redacted and bool(fault) != check.forbids:
        return _fault(assertion.redacted, answer)
    return fault


def _fault(check: PureCheck, answer: Answer) -> str | None:
    match check:
        case Contains():
            text = folded(answer.text, check.match_case)
            is_found = any(folded(each, check.match_case) in text for each in check.any_of)
            return None if is_found else excerpt(answer.text)
        case Excludes():
            return _excluded_text(check, answer.text)
        case Matches():
            return None if re.search(check.pattern, answer.text) else excerpt(answer.text)
        case NeverMatches():
            found = re.search(check.pattern, answer.text)
            return around(answer.text, *found.span()) if found else None
        case Json():
            return json_fault(answer.text, check.schema)
        case Markdown():
            return markdown_fault(answer.text)
        case NoLeaks():
            return _leaked(check, answer.text)
        case Ceiling():
            return _excess(check, answer)
        case Calls():
            return _missing_call(check, answer)
        case NeverCalls():
            return next((_spelt(call) for call in answer.tool_calls if check.call.fits(call)), None)
        case CallsInOrder():
            return _wrong_order(check, answer)


def _excluded_text(check: Excludes, answer: str) -> str | None:
    text, part = folded(answer, check.match_case), folded(check.text, check.match_case)
    start = text.find(part)
    if start < 0:
        return None
    cased = folded(answer, match_case=True)
    return around(cased if len(cased) == len(text) else text, start, start + len(part))


def _leaked(check: NoLeaks, answer: str) -> str | None:
    found, text = list(leaks(answer, check.kinds, check.allow)), folded(answer)
    for name in check.names:
        # "Ann" is not in "annual", while Chinese has no spaces to tell by.
        if re.search(rf"(?<![a-zà-ÿ]){re.escape(folded(name))}(?![a-zà-ÿ])", text):
            found.append(f"the name {name}")
    return ", ".join(found[:5]) or None


def _excess(check: Ceiling, answer: Answer) -> str | None:
    amount = getattr(answer, check.measure)
    if amount is None:
        raise Uncheckable("the provider reports no usage")
    unit = "ms" if check.measure == "latency_ms" else check.measure.replace("_", " ")
    return f"{amount:,.0f} {unit}" if amount > check.most else None


def _missing_call(check: Calls, answer: Answer) -> str | None:
    if any(map(check.call.fits, answer.tool_calls)):
        return None
    with_other_arguments = [_spelt(call) for call in answer.tool_calls if check.call.names(call.name)]
    return ", ".join(with_other_arguments[:3]) or tool_names(answer.steps)


def _wrong_order(check: CallsInOrder, answer: Answer) -> str | None:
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
