import json

import pytest

from tests.support.chats import says, user
from tests.support.spans import STEPS, genai, otlp, span
from tracepin.traces.formats import conversation, plain, request_log
from tracepin.traces.redaction import Redactor
from tracepin.traces.spans.genai import SCHEMA_NOTE
from tracepin.traces.spans.values import read_settings

OWN = {"repetition_penalty": 1.1, "chat_template_kwargs": {"enable_thinking": False}}
ANSWER = {"choices": [{"message": says("Hi.")}]}


@pytest.mark.parametrize(
    ("reader", "record"),
    [
        (conversation, {"messages": [user("Hello."), says("Hi.")], "provider": "acme", "plan": "pro", **OWN}),
        (request_log, {"messages": [user("Hello.")], "response": ANSWER, "provider": "acme", "plan": "pro", **OWN}),
        (request_log, {"request": {"messages": [user("Hello.")], "extra_body": OWN}, "response": ANSWER}),
        (plain, {"request": {"input": "Hello.", "config": OWN | {"plan": "pro"}}, "response": {"output": "Hi."}}),
    ],
)
def test_a_servers_own_parameters_are_read_from_any_log_and_its_other_fields_are_not(reader, record):
    assert reader.read(record).calls[0].request == {"messages": [user("Hello.")], **OWN}


def test_a_spans_parameters_get_their_types_back():
    given = {"enable_thinking": "False", "min_p": "0.1", "_type": "chat", "extra_body": json.dumps({"beams": 2})}
    assert read_settings(given) == {"enable_thinking": False, "min_p": 0.1, "x_unread": {"beams": True}}


def test_a_span_that_asked_for_json_replays_so_and_its_parameters_are_redacted(sqlite_store):
    asked = {"gen_ai.output.type": "json", "gen_ai.request.chat_template_kwargs": '{"who": "ann@corp.io"}'}
    [trace] = sqlite_store.add(otlp(span(1, genai(*STEPS[0]) | asked)), redactor=Redactor(b"secret"))
    request = trace.calls[0].request
    assert (request["response_format"], trace.notes) == ({"type": "json_object"}, [SCHEMA_NOTE])
    assert request["chat_template_kwargs"]["who"] != "ann@corp.io"
