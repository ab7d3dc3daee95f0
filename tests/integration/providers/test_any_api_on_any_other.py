import json

import pytest

from tests.support import forecasts
from tests.support.api_rules import Rejected, check
from tests.support.project import Project
from tests.support.strict_provider import CITIES

APIS = list(forecasts.REQUESTS)
TURNS = 12
# What the baseline cannot be sent, by the API that it was recorded on and the one that serves it.
DROPPED = {
    ("openai-chat", "openai-responses"): ("seed", "stop"),
    ("openai-chat", "anthropic"): ("seed", "top_p"),
    ("openai-responses", "anthropic"): ("verbosity",),
    ("anthropic", "openai-chat"): ("thinking",),
    ("anthropic", "openai-responses"): ("thinking",),
}


@pytest.fixture
def project(tmp_path, strict):
    made = Project(tmp_path, strict)
    made.configure(policy={"signals": {"latency": "off"}}, judge={"model": "plain"})
    yield made
    made.close()


def pin(project, *apis):
    project.pin([line for api in apis for line in forecasts.log(api, TURNS)])


@pytest.mark.parametrize("served_on", APIS)
@pytest.mark.parametrize("recorded_on", APIS)
def test_a_trace_recorded_on_one_api_replays_on_another(project, strict, recorded_on, served_on):
    intended = dict.fromkeys(DROPPED.get((recorded_on, served_on), ()))
    project.configure(main={"api": served_on}, baseline={"parameters": intended})
    pin(project, recorded_on)
    report = project.tracepin("run", "desk", "--model", "thinker-next").report
    assert report["cases_replayed"] == report["cases"] >= TURNS
    assert {report["signals"][name]["verdict"] for name in ("answer", "tools", "errors")} == {"pass"}
    assert report["calls"]["judge"] >= TURNS
    sent = [json.dumps(body) for body in strict.accepted if body["model"] == "thinker-next"]
    wanted = (forecasts.PROMPT, forecasts.PIXELS, *(f"rain in {city}" for city in CITIES))
    assert sum(all(text in body for text in wanted) for body in sent) >= TURNS


def test_a_parameter_that_the_baseline_loses_is_a_doubt_even_once_the_baseline_is_cached(project):
    project.configure(main={"api": "openai-responses"})
    pin(project, "openai-chat")
    for _ in range(2):
        ended = project.tracepin("run", "desk", "--model", "thinker-next", expect=3)
        assert "`baseline: {parameters: {seed: null, stop: null}}`" in json.dumps(ended.report)


def test_a_worse_model_at_a_vendor_known_by_name_is_caught(project, strict):
    project.env |= {"ANTHROPIC_BASE_URL": strict.address, "ANTHROPIC_API_KEY": project.env["DESK_KEY"]}
    pin(project, *APIS)
    project.configure(judge=False)  # This server's judge finds everything equivalent.
    assert "tools" in project.tracepin("run", "desk", "--model", "anthropic:thinker-lost", expect=1).regressed
    assert {each.path for each in strict.received if each.body["model"] == "thinker-lost"} == {"/v1/messages"}


def test_doctor_lists_anthropics_models(project, strict):
    project.configure(main={"api": "anthropic"})
    assert "lists 2 models" in project.tracepin("doctor").output
    assert {"x-api-key", "anthropic-version"} <= strict.received[0].headers.keys()


def test_a_retired_baseline_takes_the_default_judge_with_it(project, strict):
    pin(project, "openai-chat")
    project.configure(judge={})
    serve = strict.answer
    gone = 404, {"error": {"message": "The model has been deprecated.", "code": "model_not_found"}}

    def answer(path, headers, body):
        if body is None:
            return 200, {"data": [{"id": "thinker"}]}
        return gone if body["model"] == "plain" else serve(path, headers, body)

    strict.answer = answer
    assert "set judge.model" in project.tracepin("run", "desk", "--model", "thinker", expect=2).output


HELLO = [{"role": "user", "content": "Hello."}]
VALID = {
    "openai-chat": {"model": "plain", "messages": HELLO},
    "openai-responses": {"model": "plain", "input": HELLO, "store": False},
    "anthropic": {"model": "plain", "messages": HELLO, "max_tokens": 9},
}


@pytest.mark.parametrize(
    ("api", "change", "said"),
    [
        ("openai-chat", {"messages": [HELLO[0] | {"x_anthropic": {}}]}, "Unknown parameter"),
        ("openai-chat", {"messages": [{"role": "tool", "tool_call_id": "a", "content": ""}]}, "answers no call"),
        ("openai-chat", {"model": "thinker", "max_tokens": 9}, "max_tokens"),
        ("openai-responses", {"seed": 1}, "Unknown parameter: body.seed"),
        ("openai-responses", {"store": True}, "stores nothing"),
        ("openai-responses", {"tools": forecasts.chat_request()["tools"]}, "body.tools.0"),
        ("anthropic", {"max_tokens": "9"}, "wrong type"),
        ("anthropic", {"messages": [{"role": "user", "content": " "}]}, "empty"),
        ("anthropic", {"messages": [{"role": "user", "content": [{"type": "image"}]}]}, "source is required"),
        ("anthropic", {"output_config": forecasts.anthropic_request()["output_config"]}, "a bound"),
    ],
)
def test_the_strict_server_rejects_what_the_api_would(api, change, said):
    check(api, VALID[api])
    with pytest.raises(Rejected, match=said):
        check(api, VALID[api] | change)
