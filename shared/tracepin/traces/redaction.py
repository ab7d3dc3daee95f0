"""Replace keys and personal data with pseudonyms, before anything is stored."""

import inspect
import json
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any, NamedTuple

import msgspec

from tracepin import codec
from tracepin.model.chat import text_of
from tracepin.model.trace import Trace
from tracepin.redaction.codes import find_repeats
from tracepin.redaction.detect import Found, find, is_telling_field, may_hold_something
from tracepin.redaction.escapes import decoded
from tracepin.redaction.known import KnownValues as KnownValues
from tracepin.redaction.known import whole
from tracepin.redaction.pseudonyms import Pseudonyms
from tracepin.redaction.walk import Change, inner_json, mapped

# A text in; the names, addresses or other strings to replace out. One with a parameter `field` gets the JSON key too.
Detector = Callable[[str], Iterable[str]]

SECRET_VARIABLE = "TRACEPIN_REDACTION_SECRET"
RULES_VERSION = 2
# A pseudonym looks like its original, so a redacted trace is searched only for the kinds that were added since.
KINDS_ADDED = {
    1: ("key", "secret", "email", "phone", "card"),
    2: ("code", "signature", "iban", "ssn", "chinese_id", "ip"),
}
MARK = re.compile(r"(?:(?P<version>\d{1,4})-)?(?P<rules>[0-9a-f]{8})/(?P<secret>[a-z]{10})")  # version 1 has no number
LONG_TEXT, TEXTS_REMEMBERED = range(1000, 200_000), 128  # A longer one is an attachment, and seldom repeats.
SHORT_TEXT, SHORT_TEXTS_REMEMBERED = 40, 4096

_may_hold_remembered = lru_cache(maxsize=TEXTS_REMEMBERED)(may_hold_something)


class Spared(NamedTuple):
    """What one redaction leaves as it is."""

    kinds: frozenset[str]  # those that are pseudonyms already
    tool_names: frozenset[str]  # a detector may take "Bash" for a person, and a renamed tool cannot be replayed


class Redactor:
    def __init__(
        self, secret: bytes, patterns: Sequence[str] = (), keep: Collection[str] = (), detector: Detector | None = None
    ) -> None:
        self._pseudonyms, self._keep = Pseudonyms(secret), {each.lower() for each in keep}
        self._detector = detector and _given_field(detector)
        self._patterns = [re.compile(pattern) for pattern in patterns]
        self._has_user_rules = bool(patterns or detector)
        self._remembered = lru_cache(maxsize=TEXTS_REMEMBERED)(self._text_alone)  # prompts and tools repeat
        self._remembered_short = lru_cache(maxsize=SHORT_TEXTS_REMEMBERED)(self._text_alone)  # so do dates and codes
        # The 1 stays, so that marks of every version name the same user's rules alike.
        self._user_rules = codec.fingerprint([1, patterns, getattr(detector, "__qualname__", None)])[:8]
        self.secret_id = self._pseudonyms.scrambled("a" * 10, "which secret this is")
        self.mark = f"{RULES_VERSION}-{self._user_rules}/{self.secret_id}"

    def trace(self, trace: Trace) -> KnownValues:
        """Redact a trace in place, by those rules that have not already redacted it, under any secret."""
        learnt = KnownValues()
        done, mark = self._progress(trace.redacted)
        if mark != trace.redacted:
            spared = self._spared(done, [[call.request, call.response] for call in trace.calls])
            self._change_trace(trace, partial(self._text, learnt=learnt, spared=spared), self._is_clean)
            if learnt.short:
                learnt.short_by_opening[_opening(trace)] = learnt.short
            self.spread(trace, learnt)
            trace.redacted = mark
        return learnt

    def _progress(self, mark: str | None) -> tuple[frozenset[str], str]:
        """Give the kinds that a trace with this mark already has pseudonyms for, and the mark that it will have."""
        earlier = MARK.fullmatch(mark or "")
        if earlier is None:
            return frozenset(), self.mark
        version = int(earlier["version"] or 1)
        done = {kind for added, kinds in KINDS_ADDED.items() if added <= version for kind in kinds}
        rules = self._user_rules if self._has_user_rules else earlier["rules"]
        if rules == earlier["rules"]:
            done.add("other")
        return frozenset(done), f"{max(version, RULES_VERSION)}-{rules}/{earlier['secret']}"

    def spread(self, trace: Trace, learnt: KnownValues) -> None:
        """Replace what was learnt from this trace, or from another part of its conversation."""
        short = learnt.short_by_opening.get(_opening(trace), set()) if learnt.short_by_opening else set()
        if learnt.phones or learnt.texts or short:
            change = partial(self._spread, learnt=learnt, short=short)
            self._change_trace(trace, change, lambda _: False, tools_too=False)

    def value(self, value: Any) -> Any:
        learnt = KnownValues()
        value = mapped(value, "", partial(self._text, learnt=learnt, spared=self._spared(frozenset(), value)))
        return mapped(value, "", partial(self._spread, learnt=learnt, short=learnt.short)) if learnt else value

    def _spared(self, kinds: frozenset[str], value: Any) -> Spared:
        return Spared(kinds, frozenset(_tool_names(value) if self._detector else ()))

    def _is_clean(self, part: Any) -> bool:
        """Say whether a part surely has nothing to redact. Scanning its JSON is far quicker than walking it."""
        if self._has_user_rules or not part:
            return not part
        text = codec.encode_text(part)
        return not (_may_hold_remembered if len(text) in LONG_TEXT else may_hold_something)(text)

    def _change_trace(self, trace: Trace, change: Change, skip: Callable[[Any], bool], tools_too: bool = True) -> None:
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
            call.variables = message(call.variables)
            if call.agent_run:
                call.agent_run = msgspec.convert(message(msgspec.to_builtins(call.agent_run)), type(call.agent_run))
        trace.id, trace.metadata = change(trace.id, "id"), message(trace.metadata)

    def _text(self, text: str, field: str, learnt: KnownValues, spared: Spared) -> str:
        if len(text) <= SHORT_TEXT:
            changed, found = self._remembered_short(text, field, spared)
        else:
            changed, found = (self._remembered if len(text) in LONG_TEXT else self._text_alone)(text, field, spared)
        if found:
            learnt.update(found)
        return changed

    def _text_alone(self, text: str, field: str, spared: Spared) -> tuple[str, KnownValues | None]:
        if not (self._has_user_rules or may_hold_something(text) or is_telling_field(field)) or _is_attachment(text):
            return text, None
        learnt = KnownValues()
        if (inner := inner_json(text)) is not None:
            return _changed_json(text, inner, field, partial(self._text, learnt=learnt, spared=spared)), learnt

        def replace(original: str, kind: str) -> str:
            if kind in spared.kinds or (kind == "other" and original in spared.tool_names):
                return original
            pseudonym = self._pseudonyms.of(original, kind)
            learnt.learn(original, kind, pseudonym, self._pseudonyms)
            return pseudonym

        return self._replaced(text, self._finds(text, field), replace), learnt

    def _replaced(self, text: str, finds: Iterable[Found], replace: Callable[[str, str], str]) -> str:
        """Replace the finds that are not to be kept. Of two that overlap, the earlier or else the longer counts."""
        pieces: list[str] = []
        position = 0
        for start, end, kind in sorted(finds, key=lambda found: (found.start, -found.end)):
            original = text[start:end]
            if start >= position and not self._is_kept(original):
                pieces += text[position:start], replace(original, kind)
                position = end
        return "".join((*pieces, text[position:])) if pieces else text

    def _is_kept(self, original: str) -> bool:
        return bool(self._keep) and not self._keep.isdisjoint((original.lower(), decoded(original).lower()))

    def _finds(self, text: str, field: str) -> Iterator[Found]:
        yield from find(text, field)
        for pattern in self._patterns:
            spans = (found.span(min(1, pattern.groups)) for found in pattern.finditer(text))
            yield from (Found(start, end, "other") for start, end in spans if end > start)
        for part in filter(None, self._detector(text, field)) if self._detector else ():
            yield from (Found(*found.span(), "other") for found in whole(part).finditer(text))

    def _spread(self, text: str, field: str, learnt: KnownValues, short: Collection[str]) -> str:
        text = learnt.replaced_in(text, self._pseudonyms)
        return self._spread_short(text, field, short) if short else text

    def _spread_short(self, text: str, field: str, short: Collection[str]) -> str:
        if not any(secret in text for secret in short) or _is_attachment(text):
            return text
        if (inner := inner_json(text)) is not None:
            return _changed_json(text, inner, field, partial(self._spread_short, short=short))
        # What the rules find by themselves is a pseudonym by now, even if it has the digits of a short secret.
        taken = {offset for start, end, _ in find(text, field) for offset in range(start, end)}
        repeats = (found for found in find_repeats(text, field, short) if found.start not in taken)
        return self._replaced(text, repeats, self._pseudonyms.of)


def _given_field(detector: Callable[..., Iterable[str]]) -> Callable[[str, str], Iterable[str]]:
    with suppress(ValueError):  # a built-in function may have no signature
        if "field" in inspect.signature(detector).parameters:
            return lambda text, field: detector(text, field=field)
    return lambda text, _: detector(text)


def _tool_names(value: Any) -> Iterator[str]:
    """Give the names in the tool definitions and tool calls that a value holds."""
    if isinstance(value, dict):
        if isinstance(value.get("name"), str) and not value.keys().isdisjoint(("parameters", "arguments")):
            yield value["name"]
        value = list(value.values())
    for inner in value if isinstance(value, list | tuple) else ():
        yield from _tool_names(inner)


def _is_attachment(text: str) -> bool:
    return text.startswith("data:") and ";base64," in text[:100]


def _changed_json(text: str, inner: Any, field: str, change: Change) -> str:
    changed = mapped(inner, field, change)
    return text if changed == inner else json.dumps(changed, ensure_ascii=text.isascii())


def _opening(trace: Trace) -> str:
    """Give the shape of the user's first message. The calls of a conversation share it, redacted or not."""
    messages = (message for call in trace.calls for message in call.request["messages"])
    return re.sub(r"\w", "x", next((text_of(each) for each in messages if each["role"] == "user"), ""))
