"""Fill in what a call's span lost from its agent, tools and neighbouring calls, and mark the rest as gaps."""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from tracepin.apis import exchange
from tracepin.model.chat import INSTRUCTION_ROLES, RESPONSES_EXTRAS, Message, read_messages, text_of, tool_schemas
from tracepin.model.gaps import GapKind
from tracepin.model.turns import gist_of
from tracepin.traces.spans.messages import LOST_PART
from tracepin.traces.spans.span_record import SpanRecord
from tracepin.traces.spans.values import with_instructions

CUT = {
    "messages": GapKind.CUT_HISTORY,
    "response": GapKind.CUT_RESPONSE,
    "tools": GapKind.CUT_TOOLS,
}
TOOLS_REBUILT = "tool definitions were taken from tool spans, so tools that were never called are missing"
FINISH_REASONS = {
    **dict.fromkeys(("tool_call", "tool-calls", "tool_use"), "tool_calls"),
    **dict.fromkeys(("end_turn", "stop_sequence"), "stop"),
    **dict.fromkeys(("max_tokens", "max_output_tokens"), "length"),
}


def recovered(calls: list[SpanRecord], frames: list[SpanRecord]) -> list[SpanRecord]:
    """Give copies of the calls with their lost parts filled in. `frames` are the agent and tool spans."""
    calls = [replace(call, messages=list(call.messages or ()), cut=list(call.cut)) for call in calls]
    records_tools = any(call.tools for call in calls)
    for call in calls:
        _from_frames(call, frames, records_tools)
    _from_neighbours(calls)
    for call in calls:
        call.messages = read_messages(call.messages)
        if "model" not in call.settings and call.served_model:
            call.settings = {"model": call.served_model} | call.settings
        if reason := call.finish_reason and call.finish_reason.lower():
            call.finish_reason = FINISH_REASONS.get(reason, reason)
        call.gaps = list(dict.fromkeys(_gaps(call, records_tools)))
    return calls


def _from_frames(call: SpanRecord, frames: list[SpanRecord], records_tools: bool) -> None:
    around = [frame for frame in frames if frame.span_id == call.parent_id] or [
        frame for frame in frames if frame.start_ns <= call.start_ns and call.end_ns <= frame.end_ns
    ]
    agent = around[0] if len(around) == 1 and around[0].kind == "agent" else SpanRecord()
    if call.messages:
        system = [message for message in agent.messages or () if message["role"] in INSTRUCTION_ROLES]
        call.messages = with_instructions(call.messages, system)
    elif call.error and agent.messages and agent.messages[-1]["role"] in ("user", "tool"):
        call.messages = list(agent.messages)
    tools = [frame for frame in frames if frame.kind == "tool"]
    if call.tools is None and not records_tools:
        of_agent = _by_name(agent.tools)
        of_spans = _by_name([tool for frame in tools for tool in frame.tools or ()])
        if of_agent:
            call.tools = [t if "parameters" in t["function"] else of_spans.get(n, t) for n, t in of_agent.items()]
        elif of_spans and _called(call):
            call.tools, call.notes = list(of_spans.values()), [TOOLS_REBUILT]
    results = {result["tool_call_id"]: result for frame in tools for result in frame.messages or ()}
    call.messages = [
        results.get(str(message.get("tool_call_id")), message) if not message.get("content") else message
        for message in call.messages or ()
    ]


def _by_name(tools: list[dict[str, Any]] | None) -> dict[str, dict[str, Any]]:
    return {tool["function"]["name"]: tool for tool in tools or () if "function" in tool}


def _from_neighbours(calls: list[SpanRecord]) -> None:
    """Mend each response from its repeat in the next call's history, or that history from the response."""
    asked: dict[int, SpanRecord] = {}  # by a hash of the history
    answered: dict[str | None, SpanRecord] = {}
    for call in calls:
        _add_stored_history(call, answered)
        history, so_far = call.messages or [], 0
        for place, message in enumerate(history):
            if message["role"] == "assistant" and (earlier := asked.get(so_far)):
                history[place] = _mended(earlier, message, history[place + 1 : place + 2], call.terse)
            so_far = hash((so_far, gist_of(history[place])))
        if history and not call.error:
            asked[so_far] = call
        if call.response_id and call.response:
            answered[call.response_id] = call


def _mended(earlier: SpanRecord, echo: Message, following: list[Message], is_terse: bool) -> Message:
    response = earlier.response
    if response is None or "response" in earlier.cut:
        if (echo.get("tool_calls") or text_of(echo)) and not (is_terse and response):
            earlier.response = read_messages([echo])[0]
            earlier.cut = [part for part in earlier.cut if part != "response"]
        return echo
    if not response.get("tool_calls") or not any(message["role"] == "tool" for message in following):
        return echo
    ids = [made["id"] for made in echo.get("tool_calls") or ()]
    lacks_calls = not ids or (not any(ids) and len(ids) == len(response["tool_calls"]))
    lacks_text = is_terse and not text_of(echo) and gist_of(echo)[2:] == gist_of(response)[2:]
    return response if lacks_calls or lacks_text else echo


def _add_stored_history(call: SpanRecord, answered: dict[str | None, SpanRecord]) -> None:
    extras = dict(call.settings.get(RESPONSES_EXTRAS, {}))
    earlier = answered.get(str(extras.pop("previous_response_id", None)))
    if earlier and earlier.response and "previous_response_id" not in earlier.settings.get(RESPONSES_EXTRAS, ()):
        own = call.messages or []
        system = [message for message in own[:1] if message["role"] in INSTRUCTION_ROLES]
        before = earlier.messages or []
        if system and before and before[0]["role"] in INSTRUCTION_ROLES:
            before = before[1:]  # instructions are not inherited
        call.messages = [*system, *before, earlier.response, *own[len(system) :]]
        call.settings = {key: value for key, value in call.settings.items() if key != RESPONSES_EXTRAS}
        call.settings |= {RESPONSES_EXTRAS: extras} if extras else {}
        call.cut += [part for part in earlier.cut if part == "messages"]


def _called(call: SpanRecord) -> list[dict[str, Any]]:
    messages = [*(call.messages or ()), call.response or {}]
    return [made["function"] for message in messages for made in message.get("tool_calls") or ()]


def _gaps(call: SpanRecord, records_tools: bool) -> Iterator[str]:
    yield from (CUT[part].sentence() for part in call.cut if not (part == "response" and call.error))
    request = call.as_call().request
    yield from exchange.gaps_of(request)
    contents = (message["content"] for message in request["messages"] if isinstance(message.get("content"), list))
    if any(part["type"] == LOST_PART for content in contents for part in content):
        yield GapKind.LOST_ATTACHMENT.sentence()
    if call.tools is None and not records_tools:
        yield from (GapKind.UNDEFINED_TOOL.sentence(function["name"]) for function in _called(call))
    # The conventions let a producer record a tool by its name alone.
    given_arguments = {function["name"] for function in _called(call) if function["arguments"].strip("{} ")}
    for name, schema in tool_schemas(request).items():
        if schema is None and (name in given_arguments or len(_by_name(call.tools)[name]["function"]) == 1):
            yield GapKind.TOOL_WITHOUT_PARAMETERS.sentence(name)
