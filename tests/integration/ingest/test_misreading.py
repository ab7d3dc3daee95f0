"""Each way in which real producers mislead a reader gives the right request, or a gap."""

import json

import pytest

from tests.support.chats import result, says, system, user
from tests.support.spans import BARE, DEFINED, LOOP, STEPS, TOOL, flat, genai, in_parts, openinference, otlp, raw, span
from tracepin.model.gaps import split_gap
from tracepin.model.trace import turns_of
from tracepin.services import assemble
from tracepin.traces.assembly import build
from tracepin.traces.audit import mark_gaps
from tracepin.traces.formats import read_trace
from tracepin.traces.spans.envelopes import spans_in
from tracepin.traces.spans.reading import read_span

RULES, QUESTION, CALL, RESULT, ANSWER = LOOP
WRITTEN_CALL = json.dumps(CALL["tool_calls"])
TRANSCRIPT = f"system: {RULES['content']}\nuser: {QUESTION['content']}"
RENDERED_CALL = "ResponseFunctionToolCall(arguments='{}', call_id='call_1', name='find', type='function_call')"
PROSE = "Here is my long letter about the order " * 200


def spanned(*spans):
    return build([list(filter(None, map(read_span, spans_in(otlp(*spans)))))])


def generation(given, made="On its way.", **more):
    values = {"type": "generation", "input": given, "output": made}
    return {f"langfuse.observation.{key}": value for key, value in values.items()} | more


def line(messages, response=ANSWER, reason="stop", usage=(9, 2), **request):
    counts = {"prompt_tokens": usage[0], "completion_tokens": usage[1]}
    answer = {"choices": [{"message": response, "finish_reason": reason}], "usage": counts}
    return {"request": {"model": "desk", "messages": messages} | request, "response": answer}


def logged(record):
    trace = read_trace(json.loads(json.dumps(record)))
    mark_gaps(trace)
    return trace


def kinds(trace):
    return {split_gap(gap)[0].name for call in trace.calls for gap in call.gaps}


def picture(url):
    return user([{"type": "image_url", "image_url": {"url": url}}])


SAME_REQUEST = {
    "instructions beside another convention's messages": generation(
        [in_parts(QUESTION)], **{"gen_ai.system_instructions": in_parts(RULES)["parts"]}
    ),
    "instructions that the messages have too": generation(LOOP[:2], system_prompt=RULES["content"]),
    "instructions in the input": generation({"systemPrompt": RULES["content"], "messages": [QUESTION]}),
    "a transcript": generation(TRANSCRIPT),
    "a transcript as a prompt": BARE | {"gen_ai.prompt.0.content": TRANSCRIPT, "gen_ai.completion.0.content": "Hi"},
    "LangChain's transcript": {
        "openinference.span.kind": "LLM",
        "llm.prompts": [TRANSCRIPT.replace("system", "System").replace("user", "Human")],
        "output.value": "Hi",
    },
    "roles in capitals": generation([RULES | {"role": "SYSTEM"}, QUESTION | {"role": "User"}]),
    "blocks": generation([RULES, {"role": "user", "additional_kwargs": {}, "blocks": [{"text": QUESTION["content"]}]}]),
    "a copy in an unknown attribute": generation(LOOP[:2], **{"app.user_prompt": QUESTION["content"]}),
    "a prompt's name": generation(LOOP[:2], **{"app.prompt": "order-desk-version-12"}),
}


@pytest.mark.parametrize("way", SAME_REQUEST)
def test_a_request_is_read_however_it_was_written(way):
    trace = spanned(span(1, SAME_REQUEST[way]))
    assert (trace.calls[0].request["messages"], trace.gaps) == (LOOP[:2], [])


def test_an_outer_span_wins_over_a_transcript_unless_it_has_less():
    inner = span(2, generation(TRANSCRIPT, "None"), parent=1, seconds=(1, 8))
    [call] = spanned(span(1, raw(*STEPS[0]), seconds=(0, 9)), inner).calls
    assert (call.request["messages"], call.response, call.gaps) == (LOOP[:2], CALL, [])
    [call] = spanned(span(1, generation([QUESTION]), seconds=(0, 9)), inner).calls
    assert call.request["messages"] == LOOP[:2]


def test_a_system_prompt_is_kept_that_only_the_outer_span_has():
    inner = span(2, generation([QUESTION]), parent=1, seconds=(1, 8))
    [call] = spanned(span(1, generation(LOOP[:2]), seconds=(0, 9)), inner).calls
    assert call.request["messages"] == LOOP[:2]


THOUGHT = {"type": "Microsoft.Extensions.AI.TextReasoningContent", "content": {"Text": ""}}
WRAPPED = json.dumps({"type": "function_result", "call_id": "find", "result": "Shipped"})
SECOND_HISTORIES = {
    "only the result": [in_parts(RESULT)],
    "only the call and its result": [in_parts(CALL), in_parts(RESULT)],
    "a wrapped result": [RULES, in_parts(result("find", WRAPPED))],
    "the tool's name as the role": [*LOOP[:3], {"role": "find", "content": "Shipped", "additional_kwargs": {}}],
    "the call as text": [*LOOP[:2], {"role": "tool", "content": WRITTEN_CALL}, {"role": "tool", "content": "Shipped"}],
    "reasoning": [*LOOP[:2], {"role": "assistant", "parts": [*in_parts(CALL)["parts"], THOUGHT]}, RESULT],
    "a transcript": f"{TRANSCRIPT.replace('system', 'developer')}\nassistant: None\ntool: Shipped",
}


@pytest.mark.parametrize("way", SECOND_HISTORIES)
def test_a_tool_loop_is_one_whole_turn(way):
    trace = spanned(span(1, genai(*STEPS[0])), span(2, DEFINED | generation(SECOND_HISTORIES[way])))
    assert (trace.calls[1].request["messages"], trace.gaps, len(turns_of(trace))) == (LOOP[:4], [], 1)


def test_a_conversation_that_names_a_response_goes_on_from_it():
    first = span(1, genai(LOOP[:2], ANSWER) | {"gen_ai.response.id": "resp_1"})
    second = span(2, genai([RULES, user("When?")], says()) | {"gen_ai.conversation.id": "resp_1"})
    assert spanned(first, second).calls[1].request["messages"] == [*LOOP[:2], ANSWER, user("When?")]
    assert kinds(spanned(second)) == {"PROVIDER_HISTORY"}


def test_a_call_without_content_is_kept_with_its_own_usage():
    usage = {"gen_ai.usage.input_tokens": 90, "gen_ai.usage.output_tokens": 12}
    outer = span(1, generation(QUESTION["content"]), seconds=(0, 99))
    whole, lost = spanned(outer, span(2, genai(*STEPS[0]), parent=1), span(3, BARE | usage, parent=1)).calls
    assert (whole.usage, whole.gaps, lost.usage.input_tokens, bool(lost.gaps)) == (None, [], 90, True)


def test_tool_calls_written_as_text_are_calls_only_if_the_finish_reason_allows():
    choice = {"role": "assistant", "content": WRITTEN_CALL, "finish_reason": "tool_calls"}
    numbered = flat("gen_ai", {"prompt": LOOP[:2], "completion": [choice, choice]})
    assert spanned(span(1, DEFINED | numbered)).calls[0].response["tool_calls"] == CALL["tool_calls"] * 2
    assert logged(line([QUESTION], says(WRITTEN_CALL), "tool_calls", tools=[TOOL])).calls[0].response == CALL
    assert logged(line([QUESTION], says(WRITTEN_CALL), tools=[TOOL])).calls[0].response == says(WRITTEN_CALL)


def test_a_conversation_log_is_mended_too():
    parts = [{"type": "text", "value": "Hi"}, {"type": "image", "image": "https://shop.example/a.png", "text": None}]
    messages = [user(parts), says(WRITTEN_CALL), {"role": "tool", "content": "Shipped"}, ANSWER]
    trace = logged({"messages": messages, "tools": [TOOL]})
    asked = user([{"type": "text", "text": "Hi"}, *picture("https://shop.example/a.png")["content"]])
    assert (trace.calls[1].request["messages"], trace.gaps) == ([asked, CALL, RESULT], [])
    assert len(turns_of(trace)) == 1


@pytest.mark.parametrize(
    "unset",
    [
        {"max_tokens": -1, "stop": '{"arrayValue":{}}', "seed": ""},
        {"max_completion_tokens": 0, "stop": {"arrayValue": {"values": []}}, "seed": -1},
        {"max_tokens": "inf", "top_p": "NOT_GIVEN", "tool_choice": "<openai.Omit object at 0x7f>"},
    ],
)
def test_a_parameter_that_was_never_set_is_not_stored(unset):
    parameters = unset | {"temperature": 0}
    of_span = spanned(span(1, generation([QUESTION]) | {"langfuse.observation.model.parameters": parameters}))
    for trace in (of_span, logged(line([QUESTION], **parameters))):
        assert trace.calls[0].request.keys() - {"model"} == {"messages", "temperature"}


def test_a_tool_with_no_arguments_needs_no_schema():
    config = {"tools": [{"function_declarations": [{"name": "hours"}]}]}
    given = {"config": config, "contents": [{"role": "user", "parts": [{"text": "Open?"}]}]}
    assert spanned(span(1, generation(given))).gaps == []


LOSSY_SPANS = [
    ("FLATTENED_HISTORY", generation(f"{TRANSCRIPT}\nuser: a quoted line")),
    ("FLATTENED_HISTORY", generation(str(LOOP[:2]))),
    ("NO_RESPONSE", generation([QUESTION], "ChatCompletion(id='c1', choices=[])")),
    ("CUT_HISTORY", generation([QUESTION], **{"gen_ai.system_instructions": '[{"type": "text", "content": "Be'})),
    ("CUT_HISTORY", generation(PROSE[:4096])),
    ("CUT_RESPONSE", generation([QUESTION], PROSE[:1000] + "...")),
    (
        "CUT_HISTORY",
        BARE | flat("gen_ai", {"prompt": [system(PROSE[:777]), user(PROSE[5:782])], "completion": [ANSWER]}),
    ),
    ("UNREAD_CONTENT", generation([QUESTION], **{"acme.chat_history.0.text": "My name is on the order."})),
    ("UNREAD_CONTENT", generation([QUESTION], **{"gen_ai.request.available_tools": [{"about": "It finds an order."}]})),
    ("UNREAD_CONTENT", generation({"prompt": "Sum it up.", "documents": [PROSE]})),
    ("PLACEHOLDER", generation([user("HIDDEN:non-empty")])),
    ("UNREADABLE_PART", genai(LOOP[:2], says(RENDERED_CALL))),
    ("UNREADABLE_PART", genai([*LOOP[:2], says("[TextBlock(text='Which?', type='text')]"), user()], ANSWER)),
]


@pytest.mark.parametrize(("kind", "attributes"), LOSSY_SPANS)
def test_a_span_that_lost_something_has_a_gap(kind, attributes):
    assert kinds(spanned(span(1, attributes))) == {kind}


LOSSY_LINES = [
    ("PLACEHOLDER", line([user("redacted-by-litellm")])),
    ("PLACEHOLDER", line([system("[Scrubbed due to 'password']"), QUESTION])),
    ("PLACEHOLDER", line([QUESTION], says("<redacted>"))),
    ("CUT_HISTORY", line([*LOOP[:3], result("find", "Sh... (litellm_truncated skipped 90 chars) ...ed")])),
    ("CUT_HISTORY", line([system(PROSE[:300] + "..."), user(PROSE[5:305] + "...")])),
    ("CUT_RESPONSE", line([QUESTION], says("On its... [truncated 90 chars]"))),
    ("CUT_TOOLS", line([QUESTION], tools=[{"name": "find", "description": "Fi... (litellm_truncated 9 chars)"}])),
    ("LOST_ATTACHMENT", line([picture("@@@langfuseMedia:type=image/png|id=a|source=bytes@@@")])),
    ("LOST_ATTACHMENT", line([picture("data:image/png;base64,[base64_data truncated: 2MB]")])),
    ("LOST_ATTACHMENT", line([picture("covers/7.jpg")])),
    ("LOST_ATTACHMENT", line([QUESTION | {"images": ["covers/7.jpg"]}])),
    ("UNREADABLE_PART", line([user([{"type": "video", "path": "a.mp4"}])])),
    ("UNMATCHED_FINISH_REASON", line([QUESTION], says("None"), "tool_calls")),
    ("UNMATCHED_FINISH_REASON", line([QUESTION], says(""), usage=(9, 300))),
    ("UNEXPLAINED_TOKENS", line([QUESTION], usage=(1000, 2))),
    ("UNEXPLAINED_TOKENS", line([user(PROSE)], usage=(8000, 2))),
]


@pytest.mark.parametrize(("kind", "record"), LOSSY_LINES)
def test_a_logged_call_that_lost_something_has_a_gap(kind, record):
    assert kinds(logged(record)) == {kind}


WHOLE_LINES = {
    "a picture": line([picture("data:image/png;base64,AAAA")], usage=(37000, 2)),
    "Chinese": line([user("订单在哪里" * 1000)], usage=(12000, 2)),
    "digits": line([user("1234567890" * 1000)], usage=(10010, 2)),
    "a provider's prompt for tools": line([QUESTION], usage=(1200, 2), tools=[TOOL]),
    "a search": line([QUESTION], usage=(9000, 2), web_search_options={"search_context_size": "high"}),
    "a model that searches": line([QUESTION], usage=(9000, 2), model="sonar-pro"),
    "a result that the app shortened": line([*LOOP[:3], result("find", "Ship... [truncated]")]),
    "words about redaction": line([user("Why is it [REDACTED]?")], says("[Hidden costs]")),
    "a link that the model shortened": line([QUESTION], says("See [the code](data:AAAA... (truncated))")),
    "reasoning": line([QUESTION, says([{"type": "reasoning", "text": "Hm."}, {"type": "text", "text": "Hi"}]), user()]),
    "code": line([user(RENDERED_CALL)], says("ResponseModel(status=200)")),
    "calls that ended with stop": line([QUESTION], CALL, tools=[TOOL]),
    "a conversation's totals": {"messages": [QUESTION, ANSWER], "usage": {"input_tokens": 9000, "output_tokens": 2}},
}


@pytest.mark.parametrize("case", WHOLE_LINES)
def test_a_call_that_lost_nothing_has_no_gap(case):
    assert logged(WHOLE_LINES[case]).gaps == []


def test_texts_of_one_length_in_a_log_get_a_note():
    trace = logged(line([system(PROSE[:300]), user(PROSE[5:305])]))
    assert "exactly 300 characters" in trace.notes[0]


def test_what_the_recorder_saw_is_taken_as_it_is():
    trace = read_trace(line([user("[REDACTED]")], usage=(9000, 2), max_tokens=-1))
    trace.source = "recorder"
    mark_gaps(trace)
    assert (trace.gaps, trace.calls[0].request["max_tokens"]) == ([], -1)


def test_importing_again_replaces_what_an_earlier_version_read(sqlite_store, monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setattr(assemble, "READER_VERSION", 0)
        sqlite_store.add(otlp(span(1, generation([user(TRANSCRIPT * 2)])), span(2, raw(*STEPS[0]), trace=2)))
    misread, _ = sqlite_store.add(otlp(span(1, generation(TRANSCRIPT)), span(2, raw(*STEPS[0]), trace=2)))
    assert misread.calls[0].request["messages"] == LOOP[:2]
    assert sorted(each.name for each in sqlite_store.imported.stored.elements()) == ["EXTENDED", "KNOWN"]


def test_llamaindexs_completion_is_its_text_and_not_its_wrapper():
    def read(made):
        return spanned(span(1, generation({"prompt": "Where is order 12?"}, json.dumps(made)))).calls[0]

    call = read({"text": "On its way.", "raw": line([])["response"]})
    assert (call.response, call.finish_reason, call.usage.input_tokens, call.gaps) == (ANSWER, "stop", 9, [])
    assert read({"text": "On its way.", "additional_kwargs": {}}).response == ANSWER
    own = {"text": "On its way.", "raw": "on its way"}
    assert json.loads(read(own).response["content"]) == own


@pytest.mark.parametrize("step", [CALL, says(RENDERED_CALL)])
@pytest.mark.parametrize(("tokens", "expected"), [(130, ["UNEXPLAINED_TOKENS"]), (90, [])])
def test_a_request_that_repeats_after_a_tool_call_lacks_that_step_unless_it_is_a_retry(step, tokens, expected):
    def counted(number, response, given):
        usage = {"gen_ai.usage.input_tokens": given, "gen_ai.usage.output_tokens": 20}
        return span(number, genai(LOOP[:2], response) | usage)

    last = spanned(counted(1, step, 90), counted(2, ANSWER, tokens)).calls[-1]
    assert [split_gap(gap)[0].name for gap in last.gaps] == expected


@pytest.mark.parametrize("render", [repr, dict])
def test_smolagents_call_is_read_as_it_was_sent(render):
    steps = [{"role": "tool-call", "content": "Calling: find"}, {"role": "tool-response", "content": "Seen: Shipped"}]
    history = [*LOOP[:2], says("I will look."), *steps]
    given = json.dumps({"messages": list(map(render, history)), "stop_sequences": ["Seen:"], "kwargs": {}})
    [call] = spanned(span(1, openinference(history, ANSWER) | {"input.value": given})).calls
    sent = [*LOOP[:2], says("I will look.\nCalling: find"), user("Seen: Shipped")]
    assert call.request == {"model": "desk", "temperature": 0.5, "stop": ["Seen:"], "messages": sent, "tools": [TOOL]}
    assert call.gaps == []


@pytest.mark.parametrize("typed", [{}, {"type": "image"}])
def test_an_image_in_converses_shape_is_read_from_a_span_if_its_bytes_were_kept(typed):
    def read(data):
        return spanned(span(1, generation([user([typed | {"image": {"format": "png", "source": {"bytes": data}}}])])))

    whole = read("AAAA" * 5)
    assert (whole.calls[0].request["messages"], whole.gaps) == ([picture("data:image/png;base64," + "AAAA" * 5)], [])
    assert read("b'\\x89PNG'").gaps


def test_converses_tool_blocks_are_read_although_a_logger_gave_them_a_type():
    used = says([{"type": "tool_use", "toolUse": {"toolUseId": "find", "name": "find", "input": {"order": 12}}}])
    given = user([{"type": "tool_result", "toolResult": {"toolUseId": "find", "content": [{"text": "Shipped"}]}}])
    trace = spanned(span(1, genai(*STEPS[0])), span(2, DEFINED | generation([*LOOP[:2], used, given])))
    *_, calling, answered = trace.calls[1].request["messages"]
    assert [each["function"] for each in calling["tool_calls"]] == [{"name": "find", "arguments": '{"order":12}'}]
    assert (answered, trace.gaps, len(turns_of(trace))) == (RESULT, [], 1)


def test_llama_factorys_typed_parts_give_calls_and_a_result_for_each():
    def turn(role, *parts):
        return {"role": role, "content": [{"type": kind, "value": value} for kind, value in parts], "loss_weight": 1}

    made = [("tool_call", json.dumps({"name": "find", "arguments": {"order": order}})) for order in (12, 13)]
    asked, answer = turn("user", ("text", "Where?")), turn("assistant", ("text", "On its way."))
    loop = [turn("assistant", ("reasoning", "Hm."), *made), turn("tool", ("text", '["Shipped", "Lost"]'))]
    trace = logged({"messages": [asked, *loop, answer], "tools": [TOOL]})
    question, calling, *results = trace.calls[1].request["messages"]
    assert [json.loads(each["function"]["arguments"])["order"] for each in calling["tool_calls"]] == [12, 13]
    assert ([each["content"] for each in results], calling["content"], trace.gaps) == (["Shipped", "Lost"], None, [])
    assert logged({"messages": [asked, answer]}).calls[0].request["messages"] == [question]


def test_a_sharegpt_turn_may_hold_a_question_and_its_answer():
    pair = {"human": QUESTION["content"], "assistant": ANSWER["content"]}
    [call] = logged({"system": RULES["content"], "conversation": [pair]}).calls
    assert (call.request["messages"], call.response, call.gaps) == (LOOP[:2], ANSWER, [])
