"""Replace keys and personal data with stand-ins, before anything is stored."""

import json
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import msgspec

from tracepin import codec
from tracepin.traces.redaction.finding import BARE_PHONE, Found, find, may_hold_something
from tracepin.traces.redaction.stand_ins import PHONE_DIGITS, StandIns, digits_of

if TYPE_CHECKING:
    from tracepin.traces.schema import Trace

Detector = Callable[[str], Iterable[str]]  # a text in; the names, addresses or other strings to replace out

SECRET_VARIABLE = "TRACEPIN_REDACTION_SECRET"
RULES_VERSION = 1
SECRET_FIELD = re.compile(
    r"(?:passw(?:or)?d|secret|(?:api|access|secret|private)[_-]?key|(?:auth|access|refresh|session|api)[_-]?token"
    r"|authorization|cookie|cvv|cvc)$",
    re.IGNORECASE,
)
NUMBER_FIELD = re.compile(r"phone|mobile|card|^tel$|^fax$", re.IGNORECASE)
# Providers check these, and they are no one's data.
OPAQUE_FIELDS = {"role", "type", "model", "signature", "thought_signature", "encrypted_content"}
SHORTEST_FIND = 6
LONG_TEXT, TEXTS_REMEMBERED = 1000, 128

_may_hold_remembered = lru_cache(maxsize=TEXTS_REMEMBERED)(may_hold_something)


class _Learnt(dict[str, str]):
    """Values that were recognised by their surroundings, with their stand-ins, to be replaced everywhere."""


class Redactor:
    def __init__(
        self, secret: bytes, patterns: Sequence[str] = (), keep: Collection[str] = (), detector: Detector | None = None
    ) -> None:
        self._stand_ins, self._keep, self._detector = StandIns(secret), {each.lower() for each in keep}, detector
        self._patterns = [re.compile(pattern) for pattern in patterns]
        self._own_rules = bool(patterns or detector)
        self._remembered = lru_cache(maxsize=TEXTS_REMEMBERED)(self._text_alone)  # prompts and tools repeat
        rules = codec.fingerprint([RULES_VERSION, patterns, getattr(detector, "__qualname__", None)])[:8]
        self.secret_id = self._stand_ins.scrambled("a" * 10, "which secret this is")
        self.mark = f"{rules}/{self.secret_id}"

    def trace(self, trace: "Trace") -> None:
        """In place. A trace that the same rules have been through, under any secret, is left as it is."""
        if trace.redacted and trace.redacted.partition("/")[0] == self.mark.partition("/")[0]:
            return
        learnt = _Learnt()
        self._change_trace(trace, lambda text, field: self._text(text, field, learnt), self._is_clean)
        if learnt:
            self._change_trace(trace, lambda text, _: self._spread(text, learnt), lambda _: False)
        trace.redacted = self.mark

    def value(self, value: Any) -> Any:
        learnt = _Learnt()
        value = _mapped(value, "", lambda text, field: self._text(text, field, learnt))
        return _mapped(value, "", lambda text, _: self._spread(text, learnt)) if learnt else value

    def _is_clean(self, part: Any) -> bool:
        """One look at a part as JSON is far quicker than a walk through it."""
        if self._own_rules or not part:
            return not part
        text = codec.encode_text(part)
        return not (_may_hold_remembered if len(text) >= LONG_TEXT else may_hold_something)(text)

    def _change_trace(self, trace: "Trace", change: Callable[[str, str], str], skip: Callable[[Any], bool]) -> None:
        done: dict[int, tuple[Any, Any]] = {}  # calls share their messages, and must go on sharing them

        def once(part: Any, how: Callable[[Any], Any]) -> Any:
            if id(part) not in done:
                done[id(part)] = part, how(part)
            return done[id(part)][1]

        def message(given: Any) -> Any:
            return given if skip(given) else _mapped(given, "", change)

        def tools(given: Any) -> Any:
            text = codec.encode_text(given)
            return given if (changed := change(text, "")) == text else codec.decode(changed)

        for call in trace.calls:
            rest = {
                key: value
                for key, value in call.request.items()
                if key not in ("model", "messages", "tools") and not isinstance(value, int | float)
            }
            request = call.request | message(rest) | {"messages": [once(m, message) for m in call.request["messages"]]}
            call.request = request | {"tools": once(request["tools"], tools)} if "tools" in request else request
            call.response, call.error = call.response and once(call.response, message), message(call.error)
            if call.agent_run:
                call.agent_run = msgspec.convert(message(msgspec.to_builtins(call.agent_run)), type(call.agent_run))
        trace.id, trace.metadata = change(trace.id, "id"), message(trace.metadata)

    def _text(self, text: str, field: str, learnt: _Learnt) -> str:
        changed, own = self._remembered(text, field) if len(text) >= LONG_TEXT else self._text_alone(text, field)
        learnt.update(own)
        return changed

    def _text_alone(self, text: str, field: str) -> tuple[str, _Learnt]:
        learnt = _Learnt()
        if not (self._own_rules or may_hold_something(text) or _is_secret_field(field)):
            return text, learnt
        if text.startswith("data:") and ";base64," in text[:100]:
            return text, learnt
        if text[:1] in '{["' and (inner := _parsed(text)) is not None:
            changed = _mapped(inner, field, lambda part, name: self._text(part, name, learnt))
            return text if changed == inner else json.dumps(changed, ensure_ascii=text.isascii()), learnt
        pieces: list[str] = []
        position = 0
        for start, end, kind in sorted(self._finds(text, field), key=lambda found: (found.start, -found.end)):
            if start >= position and (original := text[start:end]).lower() not in self._keep:
                pieces += text[position:start], (stand_in := self._stand_in(original, kind))
                position = end
                if kind == "phone":
                    learnt[digits_of(original)[-PHONE_DIGITS:]] = ""
                elif kind == "other" or (kind == "secret" and len(original) >= SHORTEST_FIND):
                    learnt[original] = stand_in
        return "".join((*pieces, text[position:])) if pieces else text, learnt

    def _finds(self, text: str, field: str) -> Iterator[Found]:
        if text and _is_secret_field(field):
            yield Found(len("Bearer ") if text.startswith("Bearer ") else 0, len(text), "secret")
        yield from find(text, field)
        for pattern in self._patterns:
            spans = (found.span(min(1, pattern.groups)) for found in pattern.finditer(text))
            yield from (Found(start, end, "other") for start, end in spans if end > start)
        for part in filter(None, self._detector(text)) if self._detector else ():
            yield from (Found(*found.span(), "other") for found in _whole(part).finditer(text))

    def _stand_in(self, original: str, kind: str) -> str:
        ways = {"email": self._stand_ins.email, "phone": self._stand_ins.phone, "card": self._stand_ins.card}
        return ways.get(kind, self._stand_ins.scrambled if kind == "other" else self._stand_ins.key)(original)

    def _spread(self, text: str, learnt: _Learnt) -> str:
        """An agent passes "415-555-0100" to a tool as "4155550100", and the two must still match."""
        for original, stand_in in learnt.items():
            if stand_in and original in text:
                text = _whole(original).sub(stand_in.replace("\\", r"\\"), text)
            elif original in text:
                text = BARE_PHONE.sub(
                    lambda m: self._stand_ins.phone(m[0]) if m[0][-PHONE_DIGITS:] in learnt else m[0], text
                )
        return text


@lru_cache(maxsize=1024)
def _is_secret_field(field: str) -> bool:
    return SECRET_FIELD.search(field) is not None


def _whole(part: str) -> re.Pattern[str]:
    return re.compile(rf"(?:(?<![A-Za-z0-9])|(?<=\\[nrt])){re.escape(part)}(?![A-Za-z0-9])")


def _parsed(text: str) -> Any:
    try:
        return codec.decode(text)
    except (ValueError, RecursionError):
        return None


def _mapped(value: Any, field: str, change: Callable[[str, str], str]) -> Any:
    """A copy with every text changed, keys included. `field` is the key that the value stands under."""
    if isinstance(value, str):
        return value if field in OPAQUE_FIELDS else change(value, field)
    if isinstance(value, dict):
        return {
            (key if key.isidentifier() else change(key, "")): _mapped(inner, key, change)
            for key, inner in value.items()
        }
    if isinstance(value, list):
        return [_mapped(inner, field, change) for inner in value]
    if type(value) is int and value > 10**6 and NUMBER_FIELD.search(field):
        return int(changed) if (changed := change(str(value), field)).isdigit() else value
    return value
