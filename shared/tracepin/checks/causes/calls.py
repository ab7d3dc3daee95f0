"""The symptoms of tool calls: a tool that is skipped, added or swapped, or an argument that differs."""

from collections.abc import Iterator

from tracepin.checks.call_outlines import call_labels
from tracepin.checks.causes.symptom import MAX_EXCERPT, Symptom, how_it_differs, one_line, path_of, sides
from tracepin.checks.text_diff import differing_parts
from tracepin.checks.tool_diff import CallComparer, pair_calls
from tracepin.model.case import ToolSequence
from tracepin.model.chat import ToolCall

STOPS_EARLY, NO_TOOL = "stops before it has made all its calls", "answers without calling a tool"
ENDS_EARLY = STOPS_EARLY, NO_TOOL


def call_symptoms(before: ToolSequence, after: ToolSequence, comparer: CallComparer, *, stopped: bool) -> list[Symptom]:
    """List how the calls differ, with the likeliest root first. A replay that was `stopped` skipped nothing later."""
    old, new = (
        [call for batch in sequence for call in batch if not comparer.rules.ignores(call.name)]
        for sequence in (before, after)
    )
    # Reworded free text is seldom the fault, so it is named only if nothing else differs.
    for each in (comparer.lenient(), comparer):
        if found := list(_Calls(old, new, each).symptoms(stopped)):
            return found
    words = "makes the same calls in another order"
    return [Symptom("tools", words, words, (words,), words, *_outlines(old, new, comparer))] if before != after else []


class _Calls:
    def __init__(self, old: list[ToolCall], new: list[ToolCall], comparer: CallComparer) -> None:
        self._old, self._new, self._comparer = old, new, comparer
        self._outlines = _outlines(old, new, comparer)

    def symptoms(self, stopped: bool) -> Iterator[Symptom]:
        """Go through the calls that were lost, in order, and then those that were only added."""
        old, new = self._old, self._new
        pairs = pair_calls(old, new, self._comparer)
        extra = [place for place in range(len(new)) if place not in pairs]
        partners = {place: other for other, place in pairs.items()}
        for place in range(len(old)):
            call = old[place]
            if place in partners:
                yield from self._arguments(call, new[partners[place]])
                continue
            # A call that stands where this one stood has taken its place.
            position = max((other + 1 for earlier, other in partners.items() if earlier < place), default=0)
            if position in extra:
                extra.remove(position)
                partners[place] = position
                yield self._symptom(
                    "calls another tool in place of", "calls {} in place of {}", new[position].name, call.name
                )
            elif position < len(new):
                yield self._skip("skips a call", call.name)
            elif not stopped:
                yield self._skip(STOPS_EARLY if new else NO_TOOL, call.name)
        for place in extra:
            if new[place] in new[:place]:
                yield self._symptom("repeats a call", "repeats a call to {}", new[place].name)
            else:
                yield self._symptom("adds a call", "adds a call to {}", new[place].name)

    def _skip(self, family: str, tool: str) -> Symptom:
        if any(call.name == tool for call in self._new):
            return self._symptom("makes fewer calls to a tool", "makes fewer calls to {}", tool)
        symptom = self._symptom(family, "skips {}", tool)
        exact = {STOPS_EARLY: f"stops without calling {tool}", NO_TOOL: f"calls no tool, and so skips {tool}"}
        return symptom._replace(wordings=(exact.get(family, symptom.key), symptom.key))

    def _symptom(self, family: str, pattern: str, *tools: str) -> Symptom:
        words, plain = pattern.format(*map(one_line, tools)), pattern.format(*map(self._known, tools))
        return Symptom("tools", family, words, (words,), plain, *self._outlines, tool=self._known(tools[-1]))

    def _arguments(self, old: ToolCall, new: ToolCall) -> list[Symptom]:
        schema, tool = self._comparer.schemas.get(old.name), self._known(old.name)
        declared = schema.get("properties") if isinstance(schema, dict) else None
        found = []
        for field in self._comparer.differences(old, new):
            path, ways = path_of(field) or "the input", how_it_differs(field)
            # A key that the tool does not declare may be data.
            name = field.steps[0] if field.steps and isinstance(declared, dict) and field.steps[0] in declared else None
            plain = f"the argument {name}" if name else "an argument"
            plain += f" of {tool} {ways[-1]}"
            subject = f"the argument {path}" if path_of(field) else path
            wordings = tuple(f"{subject}{of_tool} {way}" for of_tool in (f" of {tool}", "") for way in ways)
            key, shown = f"{path} {ways[-1]}", sides(field)
            found.append(Symptom("tools", "passes other arguments", key, wordings, plain, *shown, tool, path))
        return found

    def _known(self, tool: str) -> str:
        """Name a tool only if the app has it. A name that the model made up is trace text."""
        return tool if tool in self._comparer.schemas else "an unknown tool"


def _outlines(old: list[ToolCall], new: list[ToolCall], comparer: CallComparer) -> tuple[str, str]:
    """Show both lists of calls in short, from the call before the first that differs."""
    labels = call_labels(old, new, comparer)
    same = next((at for at, (a, b) in enumerate(zip(*labels, strict=False)) if a != b), min(len(old), len(new)))
    start = max(0, same - 1)
    before, after = (" → ".join(["…"] * bool(start) + each[start:]) or "no tool" for each in labels)
    before, after = differing_parts(before, after, MAX_EXCERPT)
    return one_line(before), one_line(after)
