"""Agents on each API, their tools' failures, other kinds of recording, and budgets."""

import json
import shutil
from pathlib import Path

import pytest

from tests.support.project import KEY
from tests.support.strict_provider import StrictProvider
from tracepin.sdk import stubs
from tracepin_console.demo import rail_desk

AGAINST_HEAD = ("run", "desk", "--agent", "desk_agent:answer", "--baseline-ref", "HEAD")
AGAINST_OLD = ("run", "weather", "--agent", "forecast_agent:answer", "--baseline-folder", "old")


class Streaming(StrictProvider):
    """Sends a chat completion in pieces, when asked to."""

    def answer(self, path, headers, body):
        # Anthropic's own SDK sends its key as a bearer token.
        headers = {"x-api-key": headers.get("authorization", "").removeprefix("Bearer ")} | headers
        if not (body and body.get("stream")):
            return super().answer(path, headers, body)
        status, whole = super().answer(path, headers, {key: body[key] for key in body if key != "stream"})
        if status != 200:
            return status, whole
        [choice] = whole["choices"]
        deltas = [{"role": "assistant"}, *({"content": letter} for letter in choice["message"]["content"] or "")]
        for index, call in enumerate(choice["message"].get("tool_calls", ())):
            name, arguments = call["function"]["name"], call["function"]["arguments"]
            deltas.append({"tool_calls": [call | {"index": index, "function": {"name": name, "arguments": ""}}]})
            deltas += [{"tool_calls": [{"index": index, "function": {"arguments": letter}}]} for letter in arguments]
        choices = [*({"delta": delta} for delta in deltas), {"delta": {}, "finish_reason": choice["finish_reason"]}]
        chunks = [whole | {"object": "chat.completion.chunk", "choices": [each | {"index": 0}]} for each in choices]
        return 200, "".join(f"data: {data}\n\n" for data in (*map(json.dumps, chunks), "[DONE]"))


@pytest.fixture(params=["chat_stream", "responses", "messages"])
def weather(request, project):
    """The server, once three questions are recorded and pinned. The folder `old` has the agent as it was."""
    with Streaming() as server:
        project.env |= {"SPOKEN": request.param, "REAL_CALLS": str(project.folder / "real-calls.log")}
        api = "anthropic" if request.param == "messages" else "openai-chat"
        project.configure(main={"base_url": server.base_url, "api": api}, judge=False)
        (project.folder / "old").mkdir()
        for folder in (project.folder, project.folder / "old"):
            shutil.copy(Path(__file__).with_name("forecast_agent.py"), folder)
        production = {"OPENAI_BASE_URL": server.base_url, "ANTHROPIC_BASE_URL": server.address}
        production |= dict.fromkeys(("OPENAI_API_KEY", "ANTHROPIC_API_KEY"), KEY)
        assert project.spawn([project.python, "forecast_agent.py", 3], env=project.env | production).wait().code == 0
        project.tracepin("import", "traces")
        project.tracepin("pin", "weather", "--all", "--by", "topic")
        yield server


def test_an_agent_sends_what_it_sent_in_production_and_its_bug_is_caught_on_every_api(weather, project):
    real_calls = project.folder / "real-calls.log"
    recorded = {json.dumps(body, sort_keys=True) for body in weather.accepted}
    assert sum("the station in Bergen is down" in body for body in recorded) == 3
    real_calls.unlink()
    weather.received.clear()

    project.tracepin(*AGAINST_OLD, "--smoke")
    assert {json.dumps(body, sort_keys=True) for body in weather.accepted if "tools" in body} == recorded
    relayed = [each.headers for each in weather.received if "tools" in each.body]
    assert {(headers["anthropic-beta"], "x-own-key" in headers) for headers in relayed} == {("long", False)}

    source = project.folder / "forecast_agent.py"
    source.write_text(source.read_text().replace("arguments['city']", "arguments['city'][:4]"))
    ended = project.tracepin(*AGAINST_OLD, "--smoke", expect=1)
    assert set(ended.regressed) == {"tools"}
    assert 'forecast.city is "Berg"' in ended.output
    assert (weather.rejections, real_calls.exists()) == ([], False)


class TryAgain(Exception):
    """Like those by which a framework's tool asks the model for other arguments."""

    def __init__(self, message):
        super().__init__(message)
        self.message = message


class NoSuchBooking(Exception):
    def __init__(self, booking, *, desk):
        super().__init__(f"{desk} has no booking {booking}")


@pytest.mark.parametrize(
    "error",
    [KeyError("R1"), FileNotFoundError(2, "gone"), NoSuchBooking("R1", desk="north"), json.JSONDecodeError("?", "", 0)],
)
def test_a_recorded_exception_is_raised_again_with_its_class_and_its_words(error):
    again = stubs.as_raised(str(error), f"{type(error).__module__}:{type(error).__qualname__}")
    assert isinstance(again, type(error))
    assert (type(again).__name__, str(again)) == (type(error).__name__, str(error))


def test_a_recorded_exception_that_is_made_from_its_words_has_its_attributes():
    assert stubs.as_raised("Give a booking.", f"{__name__}:TryAgain").message == "Give a booking."


@pytest.mark.parametrize("name", ["not_loaded:Error", "builtins:print", "builtins:SystemExit", ""])
def test_a_recording_can_name_nothing_but_a_loaded_exception(name):
    assert type(stubs.as_raised("lost", name)) is stubs.ToolError


def test_a_tool_that_a_framework_took_before_it_was_decorated_refuses_the_run(app, project):
    taking = "TAKEN = {}\n\n\ndef take(function):\n    return TAKEN.setdefault(len(TAKEN), function)\n\n\n"
    app.edit("def make_tool", f"{taking}def make_tool")
    app.edit("    def run(", "    @take\n    def run(")
    app.edit("FUNCTIONS[name](", "TAKEN[[*FUNCTIONS].index(name)](")
    ended = project.start(*AGAINST_HEAD, "--smoke").wait()
    assert app.real_calls() == []
    assert (ended.code, "directly above" in ended.output) == (2, True), ended.output


def test_an_agent_is_replayed_from_plain_conversation_logs_with_their_history(app, project):
    app.edit("{now():%H:%M:%S.%f} in {context['station']}", "{time} in {context['topic']}")
    app.edit("context: dict)", "context: dict, history: list, time)")
    app.edit('prompt}, {"role"', 'prompt}, *history, {"role"')
    app.commit()
    logs = project.write_traces(rail_desk.conversations(3, topic="rebooking", turns=2))
    project.env["TRACEPIN_DATABASE"] = f"sqlite:///{project.folder}/logs.db"
    project.tracepin("import", logs)
    project.tracepin("pin", "desk", "--all", "--by", "topic")
    asked = []
    project.provider.intercept = lambda r: asked.append(r["messages"]) if r["model"] == "desk" else None

    project.tracepin(*AGAINST_HEAD, "--smoke")
    assert all(messages[0]["content"].endswith("in rebooking.") for messages in asked)
    assert {sum(message["role"] == "user" for message in messages) for messages in asked} == {1, 2}
    assert project.query("SELECT sum(erred) FROM replay_facts") == [(0,)]

    app.edit("            outcome =", '            arguments["booking"] += "0" * bool(history)\n            outcome =')
    assert set(project.tracepin(*AGAINST_HEAD, "--smoke", expect=1).regressed) == {"tools"}
    assert app.real_calls() == []


def test_a_call_cap_holds_for_an_agent_and_the_resumed_run_catches_the_bug(app, project):
    app.plant_bug()
    project.tracepin(*AGAINST_HEAD, "--stratum", "refund", "--max-calls", 50, expect=3)
    assert project.provider.served.total() == 50
    ended = project.tracepin("resume", "--max-calls", 50_000, expect=1)
    assert ended.regressed == {"tools": {"refund"}}
    assert sum(ended.report["calls"].values()) == project.provider.served.total()
    assert project.query("SELECT sum(erred) FROM replay_facts") == [(0,)]
    assert app.real_calls() == []
