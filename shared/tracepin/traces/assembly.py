"""Build a trace from its span records. The result is the same in whatever order they arrived.

The spans and log records that saw one model call are merged first. What a call then lacks is filled in from its
agent, its tools and its neighbours, and the rest is marked as gaps.
"""

from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import chain, pairwise
from typing import Any

from msgspec.structs import replace

from tracepin.apis import exchange
from tracepin.model.chat import INSTRUCTION_ROLES, instructions_of, read_messages, tool_schemas
from tracepin.model.gaps import GapKind
from tracepin.model.trace import Trace, gist_of
from tracepin.traces.audit import mark_gaps
from tracepin.traces.mending import with_call_ids, with_written_calls
from tracepin.traces.neighbours import mend_from_neighbours
from tracepin.traces.spans.genai import joined
from tracepin.traces.spans.messages import calls_in_text
from tracepin.traces.spans.span_record import SpanRecord, combined
from tracepin.traces.spans.values import with_instructions, with_own_instructions

CUT = {"messages": GapKind.CUT_HISTORY, "response": GapKind.CUT_RESPONSE, "tools": GapKind.CUT_TOOLS}
TOOLS_REBUILT = "tool definitions were taken from tool spans, so tools that were never called are missing"
FINISH_REASONS = {
    **dict.fromkeys(("tool_call", "tool-calls", "tool_use"), "tool_calls"),
    **dict.fromkeys(("end_turn", "stop_sequence"), "stop"),
    **dict.fromkeys(("max_tokens", "max_output_tokens"), "length"),
}


def build(groups: list[list[SpanRecord]]) -> Trace | None:
    """Build a trace from groups of span records. Give None if they show no model call yet."""
    span_records = sorted(chain.from_iterable(groups), key=lambda record: (record.start_ns, record.key))
    # Lines of a request log are one chain, whose order their histories tell better than their clocks.
    logged = [record for record in span_records if record.kind == "logged"]
    calls = sorted(logged, key=lambda record: (len(record.messages or ()), record.error is None))
    if spanned := [call for group in groups for call in _distinct_calls(group)]:
        spanned.sort(key=lambda call: (call.start_ns, len(call.messages or ()), call.span_id))
        _add_variables(spanned, [record for record in span_records if record.variables and record.kind != "model"])
        calls += _recovered(spanned, [record for record in span_records if record.kind in ("tool", "agent")])
    if not calls:
        return None
    marks = {record.redacted for record in span_records}
    trace = Trace(
        id=calls[0].trace_id,
        calls=[call.as_call() for call in calls],
        started_at=datetime.fromtimestamp(calls[0].start_ns // 1000 / 1e6, UTC) if calls[0].start_ns > 0 else None,
        metadata=_metadata(span_records),
        notes=list(dict.fromkeys(note for call in calls for note in call.notes)),
        source=next((call.source for call in calls if call.messages), calls[0].source),
        redacted=marks.pop() if len(marks) == 1 else None,
    )
    mark_gaps(trace)
    return trace


def _add_variables(calls: list[SpanRecord], prompts: list[SpanRecord]) -> None:
    """Give a call the variables of the latest span before it that has some, as LangChain's prompt step does."""
    for call in calls if prompts else ():
        before = (each for each in reversed(prompts) if each.trace_id == call.trace_id)
        call.variables = call.variables or next(
            (each.variables for each in before if each.start_ns <= call.start_ns), {}
        )


def _metadata(span_records: list[SpanRecord]) -> dict[str, Any]:
    """Merge the span records' metadata. Later values win, since feedback comes last. Tags and scores add up."""
    merged: dict[str, Any] = {}
    for record in span_records:
        for key, value in record.metadata.items():
            match key, merged.get(key), value:
                case "tags", list(old), list():
                    value = old + [tag for tag in value if tag not in old]
                case "scores", dict(old), dict():
                    value = old | value
            merged[key] = value
    return merged


def _distinct_calls(span_records: list[SpanRecord]) -> list[SpanRecord]:
    """Give the distinct model calls in one group of span records, in the order in which they began."""
    calls = {record.span_id: record for record in span_records if record.kind == "model"}
    for patch in span_records:
        if patch.kind == "patch" and (call := calls.get(patch.span_id)):
            latency_ms = (patch.end_ns - call.start_ns) / 1e6 if patch.end_ns > call.start_ns > 0 else None
            whole = replace(combined([call, patch]), kind="model", metadata=call.metadata, parent_id=call.parent_id)
            calls[patch.span_id] = replace(whole, latency_ms=call.latency_ms or latency_ms)
    calls |= {call.span_id: call for call in _from_logs(span_records, calls)}
    _hand_down_instructions(calls)
    return _without_duplicates(_unnested(calls))


def _hand_down_instructions(calls: dict[str, SpanRecord]) -> None:
    """Move the system prompt of a span with no history to the calls under it, such as those that its logs describe."""
    for span in [call for call in calls.values() if call.has_only_instructions]:
        calls[span.span_id] = replace(span, messages=None)
        inner = {span_id: call for span_id, call in calls.items() if call.parent_id == span.span_id and call.messages}
        if _are_consecutive(list(inner.values())):  # The calls of a loop may each have their own.
            continue
        for span_id, call in inner.items():
            history = call.messages or []
            if "messages" not in span.cut:
                calls[span_id] = replace(call, messages=with_own_instructions(history, span.messages or []))
            elif not instructions_of(history):
                calls[span_id] = replace(call, cut=[*call.cut, "messages"])


def _from_logs(span_records: list[SpanRecord], calls: dict[str, SpanRecord]) -> list[SpanRecord]:
    """Build calls from log records. Those under a call's span describe it; elsewhere, each choice ends a call."""
    frames = {record.span_id for record in span_records if record.kind in ("tool", "agent")} if calls else set()
    runs: dict[str, list[list[SpanRecord]]] = defaultdict(lambda: [[]])
    messages = (record for record in span_records if record.kind == "message")
    for said in sorted(messages, key=lambda record: record.start_ns):
        runs[said.span_id][-1].append(said)
        if said.messages is None and said.span_id not in calls:
            runs[said.span_id].append([])
    return [
        replace(joined(run), trace_id=run[0].trace_id, span_id=run[0].key, parent_id=span_id, start_ns=run[0].start_ns)
        for span_id, span_runs in runs.items()
        for run in span_runs
        if run and span_id not in frames
    ]


def _unnested(calls: dict[str, SpanRecord]) -> list[SpanRecord]:
    """Merge a call's span with one nested inside it. A span around several calls is a loop, and is dropped."""
    children: dict[str, list[str]] = defaultdict(list)
    for span_id, call in calls.items():
        children[call.parent_id].append(span_id)
    roots = [span_id for span_id, call in calls.items() if call.parent_id not in calls]
    downwards = list(roots)
    for span_id in downwards:
        downwards += children[span_id]
    within: dict[str, list[SpanRecord]] = {}
    for span_id in reversed(downwards):
        outer = calls[span_id]
        inner = _without_duplicates([call for child in children[span_id] for call in within.pop(child)])
        full = [call for call in inner if call.messages]
        if len(full) > 1 or _are_consecutive(inner) or (len(inner) > 1 and not full and not outer.messages):
            within[span_id] = [replace(call, metadata=outer.metadata | call.metadata) for call in inner]
        else:
            within[span_id] = [combined([*full, outer, *(call for call in reversed(inner) if not call.messages)])]
    in_cycles = calls.keys() - set(downwards)
    return [call for root in roots for call in within[root]] + [calls[span_id] for span_id in in_cycles]


def _are_consecutive(calls: list[SpanRecord]) -> bool:
    """Say whether a call that did not fail began after another had ended, so that it is no retry or second view."""
    answered = [call for call in calls if not call.error]
    return any(0 < one.end_ns <= other.start_ns for one, other in pairwise(answered))


def _without_duplicates(calls: list[SpanRecord]) -> list[SpanRecord]:
    distinct: list[SpanRecord] = []
    running: list[int] = []
    for call in sorted(calls, key=lambda call: (call.start_ns, len(call.messages or ()), call.span_id)):
        running = [place for place in running if distinct[place].end_ns > call.start_ns]
        duplicate = next((place for place in running if _are_duplicates(distinct[place], call)), None)
        if duplicate is None:
            running.append(len(distinct))
            distinct.append(call)
        else:
            # The one that began later is nearer to the wire, so it is trusted more.
            distinct[duplicate] = combined([call, distinct[duplicate]])
    return distinct


def _are_duplicates(one: SpanRecord, other: SpanRecord) -> bool:
    """Say whether two instrumentations saw the same call, given that their spans overlap in time."""
    if set(one.observers) & set(other.observers):
        return False
    if one.messages and other.messages and gist_of(one.messages[-1])[:2] != gist_of(other.messages[-1])[:2]:
        return bool(one.response_id) and one.response_id == other.response_id and one.usage == other.usage
    if one.response_id and other.response_id:
        return one.response_id == other.response_id
    if one.response and other.response:
        return gist_of(one.response) == gist_of(other.response)
    if one.usage and other.usage:
        uncached = {"cached_tokens": 0, "cache_write_tokens": 0}
        return replace(one.usage, **uncached) == replace(other.usage, **uncached)
    return bool(one.error and other.error) and one.settings.get("model") == other.settings.get("model")


def _recovered(calls: list[SpanRecord], frames: list[SpanRecord]) -> list[SpanRecord]:
    """Give copies of the calls with their lost parts filled in. `frames` are the agent and tool spans."""
    calls = [
        replace(call, messages=with_call_ids(with_written_calls(call.messages or [])), cut=list(call.cut))
        for call in calls
    ]
    records_tools = any(call.tools for call in calls)
    for call in calls:
        _from_frames(call, frames, records_tools)
    mend_from_neighbours(calls)
    around_tools = {frame.parent_id for frame in frames if frame.kind == "tool"}
    for call in calls:
        if call.span_id in around_tools and call.response and not _asks_for_tools(call):
            call.gaps = [*call.gaps, GapKind.HIDDEN_LOOP.gap()]
        call.messages = read_messages(call.messages)
        if "model" not in call.settings and call.served_model:
            call.settings = {"model": call.served_model} | call.settings
        if call.finish_reason:
            reason = call.finish_reason.lower()
            call.finish_reason = FINISH_REASONS.get(reason, reason)
        call.gaps = list(dict.fromkeys(_gaps(call, records_tools)))
    return calls


def _from_frames(call: SpanRecord, frames: list[SpanRecord], records_tools: bool) -> None:
    around = [frame for frame in frames if frame.span_id == call.parent_id]
    if not around:
        around = [frame for frame in frames if frame.start_ns <= call.start_ns and call.end_ns <= frame.end_ns]
    agent = around[0] if len(around) == 1 and around[0].kind == "agent" else SpanRecord()
    if call.messages:
        system = [message for message in agent.messages or () if message["role"] in INSTRUCTION_ROLES]
        call.messages = with_instructions(call.messages, system)
    elif call.error and agent.messages and agent.messages[-1]["role"] in ("user", "tool"):
        call.messages = list(agent.messages)
    if GapKind.NO_SCHEMA.gap() in call.gaps:
        call.settings = agent.settings | call.settings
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


def _asks_for_tools(call: SpanRecord) -> bool:
    response = call.response or {}
    return bool(response.get("tool_calls") or calls_in_text(response.get("content")))


def _by_name(tools: list[dict[str, Any]] | None) -> dict[str, dict[str, Any]]:
    return {tool["function"]["name"]: tool for tool in tools or () if "function" in tool}


def _called(call: SpanRecord) -> list[dict[str, Any]]:
    messages = [*(call.messages or ()), call.response or {}]
    return [made["function"] for message in messages for made in message.get("tool_calls") or ()]


def _gaps(call: SpanRecord, records_tools: bool) -> Iterator[str]:
    has_schema = "response_format" in call.settings
    yield from (gap for gap in call.gaps if not (has_schema and gap == GapKind.NO_SCHEMA.gap()))
    yield from (CUT[part].gap() for part in call.cut if not (part == "response" and call.error))
    request = call.as_call().request
    yield from exchange.gaps_of(request)
    if call.tools is None and not records_tools:
        yield from (GapKind.UNDEFINED_TOOL.gap(function["name"]) for function in _called(call))
    given_arguments = {each["name"] for each in _called(call) if each["arguments"].strip("{} \n") not in ("", "null")}
    schemas = tool_schemas(request)
    # The conventions let a producer record tools by their names alone. One that gives any schema does not do so.
    records_schemas = call.has_sent_tools or any(schemas.values())
    for name, schema in schemas.items():
        is_only_named = not records_schemas and len(_by_name(call.tools)[name]["function"]) == 1
        if schema is None and (name in given_arguments or is_only_named):
            yield GapKind.TOOL_WITHOUT_PARAMETERS.gap(name)
