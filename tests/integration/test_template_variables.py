"""A template's variables, from the recorder or a span to the prompt that a run sends."""

import json

import pytest
from openai import OpenAI

import tracepin
from tracepin.traces.assembly import build
from tracepin.traces.spans.envelopes import spans_in
from tracepin.traces.spans.reading import read_span
from tracepin_console.api import Project

OLD = "Help {{ email }}.{% for item in items %} Has {{ item }}.{% endfor %}"


def test_recorded_variables_are_redacted_and_fill_in_a_new_template(folder, project):
    client = tracepin.record(OpenAI(base_url=project.provider.base_url, api_key=project.env["DESK_KEY"]), "traces")
    with tracepin.session(template_variables={"email": "ann@example.com", "items": ["a", "b"]}):
        messages = [{"role": "system", "content": "Help ann@example.com. Has a. Has b."}]
        client.chat.completions.create(model="echo", messages=[*messages, {"role": "user", "content": "Hi"}])
    assert tracepin.flush()
    project.configure(judge=False)
    api = Project()
    api.import_traces(project.folder / "traces")

    [record] = api.cases(api.run(api.pin("desk"), smoke=True, old_template=OLD, template=OLD.replace("Has", "Owns")))

    email = record.case.variables["email"]
    assert email != "ann@example.com"
    assert record.candidate[0].evidence.answer == f"Help {email}. Owns a. Owns b. / Hi"
    assert "template_variables" not in record.case.metadata


def span(number, **attributes):
    listed = [{"key": key, "value": {"stringValue": value}} for key, value in attributes.items()]
    return {"traceId": "ab" * 16, "spanId": f"{number:016x}", "startTimeUnixNano": str(number), "attributes": listed}


@pytest.mark.parametrize("is_apart", [False, True])
@pytest.mark.parametrize(
    "variables",
    [
        {"llm.prompt_template.variables": json.dumps({"id": "7", "items": ["a"]})},
        {"traceloop.prompt.template_variables.id": "7", "traceloop.prompt.template_variables.items": '["a"]'},
        {"gen_ai.prompt.variable.id": "7", "gen_ai.prompt.variable.items": '["a"]'},
    ],
)
def test_variables_are_read_from_the_calls_span_or_an_earlier_one(variables, is_apart):
    call = {"openinference.span.kind": "LLM", "llm.input_messages.0.message.role": "user"}
    call["llm.input_messages.0.message.content"] = "Hi"
    spans = [span(1, **variables), span(2, **call)] if is_apart else [span(2, **call, **variables)]
    records = map(read_span, spans_in({"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}))
    assert build([list(records)]).calls[0].variables == {"id": "7", "items": ["a"]}
