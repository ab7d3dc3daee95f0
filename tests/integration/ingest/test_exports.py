"""Phoenix, Braintrust and the console exporters give the same trace as OTLP does."""

import csv
import io
import json

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor

from tests.support import spans
from tests.support.chats import says, system, user
from tests.support.spans import EPOCH_S, LOOP, STEPS, TOOL
from tracepin.model.chat import Usage

TRACE_ID = "ab" * 16


def lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def as_csv(rows, cell):
    writer = csv.DictWriter(text := io.StringIO(), list(rows[0]))
    writer.writeheader()
    writer.writerows({k: cell(v) if isinstance(v, dict | list) else v for k, v in row.items()} for row in rows)
    return text.getvalue()


def imported(store, tmp_path, text):
    (path := tmp_path / "export").write_text(text)
    return store.add_files(path)


def phoenix(number, *step):
    attributes = spans.openinference(*step)
    return {
        "context": {"trace_id": TRACE_ID, "span_id": f"{number:016x}"},
        "span_kind": attributes.pop("openinference.span.kind"),
        "start_time": f"2026-10-01T10:00:0{number}+00:00",
        "end_time": f"2026-10-01T10:00:0{number}.5+00:00",
        "attributes": attributes,
    }


def frame_row(number, history, response):
    def cell(message):
        made = [spans.flat("tool_call", call) for call in message.get("tool_calls", ())]
        return {f"message.{key}": value for key, value in (message | {"tool_calls": made}).items()}

    return {
        "context.span_id": f"{number:016x}",
        "context.trace_id": TRACE_ID,
        "span_kind": "LLM",
        "parent_id": None,
        "start_time": (EPOCH_S + number) * 1000,
        "end_time": (EPOCH_S + number) * 1000 + 500,
        "attributes.input.value": None,
        "attributes.llm.input_messages": list(map(cell, history)),
        "attributes.llm.output_messages": [cell(response)],
        "attributes.llm.tools": [{"tool.json_schema": TOOL}],
        "attributes.llm.invocation_parameters": json.dumps({"model": "desk", "temperature": 0.5}),
    }


def go(number, *step):
    return {
        "SpanContext": {"TraceID": TRACE_ID, "SpanID": f"{number:016x}"},
        "Parent": {"SpanID": "0" * 16},
        "StartTime": f"2026-10-01T10:00:0{number}.000000001+02:00",
        "EndTime": f"2026-10-01T10:00:0{number}.500000001+02:00",
        "Attributes": [{"Key": key, "Value": {"Value": value}} for key, value in spans.genai(*step).items()],
        "Status": {"Code": "Unset"},
    }


def javascript(number, *step):
    times = {"timestamp": (EPOCH_S + number) * 10**6, "duration": 500_000}
    return {"traceId": TRACE_ID, "id": f"{number:016x}", "attributes": spans.vercel(*step)} | times


def braintrust(number, history, response, **fields):
    return {
        "span_id": f"s{number}",
        "root_span_id": "root",
        "span_attributes": {"type": "llm", "name": "Chat Completion"},
        "input": history,
        "output": [{"index": 0, "message": response}],
        "metadata": {"model": "desk", "temperature": 0.5, "tools": [TOOL]},
        "metrics": {"start": EPOCH_S + number, "end": EPOCH_S + number + 0.5},
    } | fields


def printed(attribute_sets):
    provider = TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(ConsoleSpanExporter(out=(text := io.StringIO()))))
    with (tracer := provider.get_tracer("app")).start_as_current_span("turn"):
        for number, attributes in enumerate(attribute_sets):
            start_ns = (EPOCH_S + number) * 10**9
            tracer.start_span("chat", attributes=attributes, start_time=start_ns).end(start_ns + 5 * 10**8)
    return text.getvalue()


def loop(row):
    return [row(number, *step) for number, step in enumerate(STEPS, 1)]


FRAME = loop(frame_row)
FILES = {
    "phoenix page": lambda: json.dumps({"data": loop(phoenix), "next_cursor": None}),
    "phoenix trace": lambda: json.dumps({"traceId": TRACE_ID, "spans": loop(phoenix)}, indent=1),
    "frame records": lambda: lines(row | {"attributes.output.value": float("nan")} for row in FRAME),
    "frame columns": lambda: json.dumps({key: dict(enumerate(row[key] for row in FRAME)) for key in FRAME[0]}),
    "frame index": lambda: json.dumps(dict(enumerate(FRAME))),
    "frame split": lambda: json.dumps({"columns": list(FRAME[0]), "data": [list(row.values()) for row in FRAME]}),
    "frame csv": lambda: as_csv(FRAME, repr),
    "python console": lambda: printed(spans.openinference(*step) for step in STEPS),
    "go console": lambda: lines(loop(go)),
    "javascript console": lambda: json.dumps(loop(javascript)),
    "braintrust page": lambda: json.dumps({"events": loop(braintrust)}),
    "braintrust csv": lambda: as_csv(loop(braintrust), json.dumps),
}


@pytest.mark.parametrize("layout", FILES)
def test_each_layout_gives_the_whole_loop(sqlite_store, tmp_path, layout):
    [trace] = imported(sqlite_store, tmp_path, FILES[layout]())
    assert [call.request for call in trace.calls] == [spans.body(history) for history, _ in STEPS]
    assert [call.response for call in trace.calls] == [response for _, response in STEPS]
    assert [call.latency_ms for call in trace.calls] == [500, 500]
    assert (trace.gaps, sqlite_store.faults) == ([], [])


def test_console_spans_are_found_among_an_apps_own_lines(sqlite_store, tmp_path):
    [trace] = imported(sqlite_store, tmp_path, "Starting, please wait\n" + FILES["python console"]())
    assert (len(trace.calls), len(sqlite_store.faults)) == (2, 1)


def test_a_console_span_that_the_sdk_cut_has_a_gap(sqlite_store, tmp_path):
    long = spans.openinference([user(str(number)) for number in range(63)], says())
    del long["openinference.span.kind"]
    [trace] = imported(sqlite_store, tmp_path, printed([long]))
    assert "the history is cut short" in trace.gaps


def test_console_log_records_join_their_span(sqlite_store):
    ids = {"trace_id": f"0x{TRACE_ID}", "span_id": f"0x{1:016x}"}
    said = spans.events([system(), user()], says())
    logs = [
        ids | {"body": body, "severity_number": 9, "event_name": name, "timestamp": n}
        for n, (name, body) in enumerate(said, 1)
    ]
    [trace] = sqlite_store.add(*logs, {"context": ids, "attributes": spans.BARE})
    assert [(call.request["messages"], call.response) for call in trace.calls] == [([system(), user()], says())]


def test_braintrusts_wrappers_are_read_as_they_were_called(sqlite_store):
    def row(number, name, given, made, **metadata):
        fields = {"span_attributes": {"type": "llm", "name": name}, "metadata": metadata | {"model": "desk"}}
        return braintrust(number, given, None, output=made, root_span_id=str(number), **fields)

    item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Done."}]}
    candidate = {"content": {"parts": [{"text": "Done."}]}, "finishReason": "STOP"}
    gemini = {"contents": {"text": "Hello"}, "config": {"systemInstruction": "Be brief."}}
    traces = sqlite_store.add(
        row(1, "anthropic.messages.create", [user(), system()], says(), plan="pro", api_key="opensesame"),
        row(2, "openai.responses.create", "Hello", [item], instructions="Be brief."),
        row(3, "generate_content", gemini, {"candidates": [candidate]}),
        row(4, "doGenerate", {"system": "Be brief.", "prompt": "Hello"}, {"text": "Done.", "finishReason": "stop"}),
    )
    read = [(call.request["messages"], call.response, call.gaps) for trace in traces for call in trace.calls]
    assert read == [([system(), user()], says(), [])] * 4
    assert [trace.metadata for trace in traces if trace.metadata] == [{"plan": "pro"}]


def test_what_braintrust_does_not_hold_is_a_gap_and_a_scorers_call_is_not_the_apps(sqlite_store):
    image = {"type": "image_url", "image_url": {"url": {"type": "braintrust_attachment", "key": "k"}}}
    counts = {"prompt_tokens": 9, "completion_tokens": 2}
    traces = sqlite_store.add(
        braintrust(1, [user([image])], says(), root_span_id="1"),
        braintrust(
            2, LOOP[:2], None, root_span_id="2", output={"text": "Sent", "finishReason": "stop", "steps": [{}, {}]}
        ),
        braintrust(3, LOOP[:2], None, root_span_id="3", output={"unknown": "shape"}, metrics=counts),
        braintrust(4, LOOP[:2], says(), root_span_id="4", span_attributes={"type": "llm", "purpose": "scorer"}),
    )
    by_id = {trace.id: trace for trace in traces}
    assert {name: bool(trace.gaps) for name, trace in by_id.items()} == dict.fromkeys("123", True)
    assert (by_id["3"].calls[0].response, by_id["3"].calls[0].usage) == (None, Usage(9, 2))


@pytest.mark.parametrize(
    ("text", "found"),
    [
        (
            lines([{"instruction": "Add", "sk-opensesame1234": 1}] * 30),
            "keys instruction and others, and none of the 29",
        ),
        ("Starting\n" * 30, "None of its 30 records"),
        ("a,b\n1,2\n", "there is no header row"),
    ],
)
def test_a_file_in_no_known_format_gets_one_message(sqlite_store, tmp_path, text, found):
    assert imported(sqlite_store, tmp_path, text) == []
    [message] = sqlite_store.faults
    assert found in message
    assert "ShareGPT" in message
    assert "opensesame" not in message


def test_an_unknown_record_in_a_known_file_is_reported_with_its_line(sqlite_store):
    assert len(sqlite_store.add({"version": 1}, {"messages": [user(), says()]}, {"version": 2})) == 1
    assert [fault.split(", ")[1][:6] for fault in sqlite_store.faults] == ["line 1", "line 3"]
