"""Split a candidate's change into edits, and build the arm that makes only some of them. Pure."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from tracepin import codec
from tracepin.errors import UsageError
from tracepin.model.arm import Arm, Change
from tracepin.model.blame import BlamedEdit
from tracepin.model.case import Case
from tracepin.model.chat import Request, instructions_of, text_of
from tracepin_scheduler.blame.evidence import Variant
from tracepin_scheduler.blame.text_edits import LINES, PARAGRAPHS, TextEdits, passages

Tool = dict[str, Any]


class Part(NamedTuple):
    """The edits to one part of a request, and the change that makes those with the given numbers."""

    edits: list[BlamedEdit]
    change_with: Callable[[list[int]], Change]


class Edits:
    """Edits that are numbered from 0, and the baseline that they are made to."""

    def __init__(self, baseline: Arm, parts: Sequence[Part]) -> None:
        self._baseline, self._parts = baseline, parts
        self.all = [edit for part in parts for edit in part.edits]

    def arm_with(self, variant: Variant) -> Arm:
        change, first = Change(), 0
        for part in self._parts:
            if chosen := [number for number in range(len(part.edits)) if first + number in variant]:
                change = change.overlaid(part.change_with(chosen))
            first += len(part.edits)
        return replace(self._baseline, label=change.describe(), change=change) if variant else self._baseline


def split_change(baseline: Arm, candidate: Arm, cases: Sequence[Case]) -> Edits:
    """Give the edits in which a candidate's requests for these cases differ from the baseline's."""
    change, rendered = candidate.change, [baseline.render(case) for case in cases]
    requests = [request for _, request in rendered]
    parts = [*_parameters(change, requests)]  # They come before the model, which may refuse the old ones.
    models = {(provider, request.get("model")) for provider, request in rendered}
    if change.model and any(old != (change.provider or old[0], change.model) for old in models):
        old_models = ", ".join(sorted({str(model) for _, model in models}))
        parts.append(_whole("the model", old_models, change.model, Change(change.provider, change.model)))
    if change.agent and baseline.agent and change.agent != baseline.agent:
        parts.append(_whole("the agent's code", baseline.agent.label, change.agent.label, Change(agent=change.agent)))
    parts += _prompts(baseline, change, requests)
    parts += _tools(change, requests)
    return Edits(baseline, parts)


def paragraph_removals(baseline: Arm, cases: Sequence[Case]) -> Edits:
    """Give one edit for each paragraph of production's prompt, which removes it. A prompt of one is cut by lines."""
    if baseline.agent:
        raise UsageError("an agent's prompt is in its code, so tracepin cannot edit it; drop --mutate")
    template = baseline.production.template
    text = template.text if template else _shared([_prompt_of(baseline.render(case)[1]) for case in cases])
    if text is None:
        raise UsageError("these cases have different system prompts; set baseline.template to the one that made them")
    if not text.strip():
        raise UsageError("these cases have no system prompt to remove paragraphs from; drop --mutate")
    separator = PARAGRAPHS if len(passages(text, PARAGRAPHS)) > 1 else LINES
    found = TextEdits("template" if template else "system prompt", text, "", separator)

    def change_with(chosen: list[int]) -> Change:
        rest = found.text_with(chosen)
        return Change(template=replace(template, text=rest)) if template else Change(system_prompt=rest)

    return Edits(baseline, [Part(found.edits, change_with)])


def _whole(place: str, removed: str, added: str, change: Change) -> Part:
    return Part([BlamedEdit(removed, added, "unknown", place)], lambda _: change)


def _shared(values: list[Any]) -> Any:
    """Give the value that all cases have, or None. One that differs among them is trace text, and is never quoted."""
    return values[0] if all(value == values[0] for value in values) else None


def _prompt_of(request: Request) -> str:
    return text_of(instructions_of(request["messages"]) or {})


def _parameters(change: Change, requests: list[Request]) -> Iterator[Part]:
    for name, value in change.parameters.items():
        old = [request.get(name) for request in requests]
        if value is None or any(each != value for each in old):  # A null also removes a provider's own parameter.
            removed, added = ("" if v is None else f"{name}={codec.encode_text(v)}" for v in (_shared(old), value))
            yield _whole(f"the parameter {name}", removed, added, Change(parameters={name: value}))


def _prompts(baseline: Arm, change: Change, requests: list[Request]) -> Iterator[Part]:
    if (template := change.template) and baseline.production.template:
        old = baseline.production.template.text
        yield from _text("template", old, template.text, lambda text: Change(template=replace(template, text=text)))
    if (prompt := change.system_prompt) is not None:
        shared = _shared([_prompt_of(request) for request in requests])
        yield from _text("system prompt", shared, prompt, lambda text: Change(system_prompt=text))
    if change.append_prompt:
        yield from _text("appended prompt", "", change.append_prompt, lambda text: Change(append_prompt=text))


def _text(name: str, old: str | None, new: str, change_to: Callable[[str], Change]) -> Iterator[Part]:
    if old is None:
        yield _whole(f"the {name}", "", new, change_to(new))
    elif (found := TextEdits.finest(name, old, new)).edits:
        yield Part(found.edits, lambda chosen: change_to(found.text_with(chosen)))
    elif old.strip() != new.strip():
        yield _whole(f"the spacing of the {name}", "", "", change_to(new))


def _tools(change: Change, requests: list[Request]) -> Iterator[Part]:
    offered = _shared([request.get("tools") or [] for request in requests])
    if change.tools is None or offered == change.tools:
        return
    old, new = _by_name(offered or []), _by_name(change.tools)
    names = [name for name in new | old if old.get(name) != new.get(name)]
    if offered is None or not names:  # The cases had different tools, or only their order is new.
        yield _whole("the list of tools", ", ".join(old), ", ".join(new), Change(tools=change.tools))
        return

    def change_with(chosen: list[int]) -> Change:
        made = {names[number] for number in chosen}
        tools = ((new if name in made else old).get(name) for name in new | old)
        return Change(tools=[tool for tool in tools if tool])

    def shown(tool: Tool | None) -> str:
        return codec.encode_text(tool.get("function", tool)) if tool else ""

    edits = [BlamedEdit(shown(old.get(name)), shown(new.get(name)), "unknown", f"the tool {name}") for name in names]
    yield Part(edits, change_with)


def _by_name(tools: list[Tool]) -> dict[str, Tool]:
    return {str(tool.get("function", tool).get("name") or tool.get("type")): tool for tool in tools}
