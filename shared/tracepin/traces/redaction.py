"""Replace keys and personal data with pseudonyms, before anything is stored."""

import dataclasses
import json
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any

import msgspec

from tracepin import codec
from tracepin.model.trace import Trace
from tracepin.redaction.detect import BARE_PHONE, Found, find, is_secret_field, may_hold_something
from tracepin.redaction.pseudonyms import PHONE_DIGITS, Pseudonyms, digits_of
from tracepin.redaction.walk import inner_json, mapped

Detector = Callable[[str], Iterable[str]]  # a text in; the names, addresses or other strings to replace out

SECRET_VARIABLE = "TRACEPIN_REDACTION_SECRET"
RULES_VERSION = 1
SHORTEST_FIND = 6
LONG_TEXT, TEXTS_REMEMBERED = 1000, 128

_may_hold_remembered = lru_cache(maxsize=TEXTS_REMEMBERED)(may_hold_something)


@dataclasses.dataclass(slots=True)
class KnownValues:
    """Values that were recognised by their surroundings, to be replaced wherever else they stand."""

    phones: set[str] = dataclasses.field(default_factory=set)  # by their last digits
    texts: dict[str, str] = dataclasses.field(default_factory=dict)  # with their pseudonyms

    def __bool__(self) -> bool:
        return bool(self.phones or self.texts)

    def update(self, other: "KnownValues") -> None:
        self.phones |= other.phones
        self.texts |= other.texts


class Redactor:
    def __init__(
        self, secret: bytes, patterns: Sequence[str] = (), keep: Collection[str] = (), detector: Detector | None = None
    ) -> None:
        self._pseudonyms, self._keep, self._detector = Pseudonyms(secret), {each.lower() for each in keep}, detector
        self._patterns = [re.compile(pattern) for pattern in patterns]
        self._has_user_rules = bool(patterns or detector)
        self._remembered = lru_cache(maxsize=TEXTS_REMEMBERED)(self._text_alone)  # prompts and tools repeat
        rules = codec.fingerprint([RULES_VERSION, patterns, getattr(detector, "__qualname__", None)])[:8]
        self.secret_id = self._pseudonyms.scrambled("a" * 10, "which secret this is")
        self.mark = f"{rules}/{self.secret_id}"

    def trace(self, trace: Trace) -> KnownValues:
        """Redact a trace in place, unless the same rules have already redacted it, under any secret."""
        learnt = KnownValues()
        if not trace.redacted or trace.redacted.partition("/")[0] != self.mark.partition("/")[0]:
            self._change_trace(trace, lambda text, field: self._text(text, field, learnt), self._is_clean)
            self.spread(trace, learnt)
            trace.redacted = self.mark
        return learnt

    def spread(self, trace: Trace, learnt: KnownValues) -> None:
        """Replace what was learnt from this trace, or from another part of its conversation."""
        if learnt:
            self._change_trace(trace, lambda text, _: self._spread(text, learnt), lambda _: False, tools_too=False)

    def value(self, value: Any) -> Any:
        learnt = KnownValues()
        value = mapped(value, "", lambda text, field: self._text(text, field, learnt))
        return mapped(value, "", lambda text, _: self._spread(text, learnt)) if learnt else value

    def _is_clean(self, part: Any) -> bool:
        """Say whether a part surely has nothing to redact. Scanning its JSON is far quicker than walking it."""
        if self._has_user_rules or not part:
            return not part
        text = codec.encode_text(part)
        return not (_may_hold_remembered if len(text) >= LONG_TEXT else may_hold_something)(text)

    def _change_trace(
        self, trace: Trace, change: Callable[[str, str], str], skip: Callable[[Any], bool], tools_too: bool = True
    ) -> None:
        done: dict[int, tuple[Any, Any]] = {}  # calls share their messages, and must go on sharing them

        def once(part: Any, how: Callable[[Any], Any]) -> Any:
            if id(part) not in done:
                done[id(part)] = part, how(part)
            return done[id(part)][1]

        def message(given: Any) -> Any:
            return given if skip(given) else mapped(given, "", change)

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
            if tools_too and "tools" in request:
                request["tools"] = once(request["tools"], tools)
            call.request = request
            call.response, call.error = call.response and once(call.response, message), message(call.error)
            if call.agent_run:
                call.agent_run = msgspec.convert(message(msgspec.to_builtins(call.agent_run)), type(call.agent_run))
        trace.id, trace.metadata = change(trace.id, "id"), message(trace.metadata)

    def _text(self, text: str, field: str, learnt: KnownValues) -> str:
        changed, found = self._remembered(text, field) if len(text) >= LONG_TEXT else self._text_alone(text, field)
        learnt.update(found)
        return changed

    def _text_alone(self, text: str, field: str) -> tuple[str, KnownValues]:
        learnt = KnownValues()
        if not (self._has_user_rules or may_hold_something(text) or is_secret_field(field)):
            return text, learnt
        if text.startswith("data:") and ";base64," in text[:100]:
            return text, learnt
        if (inner := inner_json(text)) is not None:
            changed = mapped(inner, field, lambda part, name: self._text(part, name, learnt))
            return text if changed == inner else json.dumps(changed, ensure_ascii=text.isascii()), learnt
        pieces: list[str] = []
        position = 0
        for start, end, kind in sorted(self._finds(text, field), key=lambda found: (found.start, -found.end)):
            if start >= position and (original := text[start:end]).lower() not in self._keep:
                pseudonym = self._pseudonyms.of(original, kind)
                pieces += text[position:start], pseudonym
                position = end
                if kind == "phone":
                    learnt.phones.add(digits_of(original)[-PHONE_DIGITS:])
                elif kind == "other" or (kind == "secret" and len(original) >= SHORTEST_FIND):
                    learnt.texts[original] = pseudonym
        return "".join((*pieces, text[position:])) if pieces else text, learnt

    def _finds(self, text: str, field: str) -> Iterator[Found]:
        yield from find(text, field)
        for pattern in self._patterns:
            spans = (found.span(min(1, pattern.groups)) for found in pattern.finditer(text))
            yield from (Found(start, end, "other") for start, end in spans if end > start)
        for part in filter(None, self._detector(text)) if self._detector else ():
            yield from (Found(*found.span(), "other") for found in _whole(part).finditer(text))

    def _spread(self, text: str, learnt: KnownValues) -> str:
        """Replace known values in any text, so that "415-555-0100" still matches "4155550100" in a tool call."""
        for original, pseudonym in learnt.texts.items():
            if original in text:
                text = _whole(original).sub(pseudonym.replace("\\", r"\\"), text)
        if not learnt.phones:
            return text
        return BARE_PHONE.sub(
            lambda m: self._pseudonyms.phone(m[0]) if m[0][-PHONE_DIGITS:] in learnt.phones else m[0], text
        )


def _whole(part: str) -> re.Pattern[str]:
    return re.compile(rf"(?:(?<![A-Za-z0-9])|(?<=\\[nrt])){re.escape(part)}(?![A-Za-z0-9])")
