"""The user's own code as an arm."""

import re
import shutil

import pytest
from aiohttp import web

from tests.end_to_end.agents.conftest import App
from tests.support import changes
from tests.support.servers import free_port, wait_for
from tracepin_console.demo.provider import Model

AGAINST_HEAD = ("run", "desk", "--agent", "desk_agent:answer", "--baseline-ref", "HEAD")
REFUNDS = ("--stratum", "refund")


def test_a_bug_is_caught_against_the_previous_commit_and_no_real_tool_runs(app, project):
    project.env["WITH_SDK"] = "1"
    app.plant_bug()
    app.commit()
    recorded = sorted((project.folder / "traces").rglob("*"))
    ended = project.tracepin(
        "run", "desk", "--agent", "desk_agent:answer", "--baseline-ref", "HEAD~1", *REFUNDS, expect=1
    )
    assert ended.regressed == {"tools": {"refund"}}
    assert "issue_refund.booking is" in ended.output
    assert sum(ended.report["calls"].values()) == project.provider.served.total()
    assert app.real_calls() == []
    assert sorted((project.folder / "traces").rglob("*")) == recorded

    project.tracepin("accept", 1, *REFUNDS, "--reason", "To see that it can be.", "--yes")
    project.tracepin("run", "desk", "--agent", "desk_agent:answer", "--baseline-ref", "HEAD~1", *REFUNDS)


def test_one_case_that_the_code_breaks_fails_whatever_the_judge_says(app, project):
    changes.rule(project, lambda _: "equivalent")
    call = "            outcome = FUNCTIONS"
    app.edit(call, f'            FUNCTIONS[name](**arguments) if question.endswith("R3?") else None\n{call}')
    ended = project.tracepin(*AGAINST_HEAD, expect=1)
    assert ended.report["balance"]["broken"] == 1
    assert "one is enough when its ruling blames" in ended.output
    assert "the code made other calls from the same model replies" in ended.output


def test_an_empty_answer_is_an_error_and_the_report_claims_only_what_it_knows(app, project):
    assert project.tracepin(*AGAINST_HEAD, *REFUNDS).report["candidates"][0]["changed"]["parts"] == []
    changes.rule(project, lambda _: "equivalent")
    app.edit('return message["content"]', 'return " "')
    ended = project.tracepin(*AGAINST_HEAD, *REFUNDS, expect=1)
    assert [cause["summary"] for cause in ended.report["causes"]] == ["fails: the agent's answer is empty"]
    assert list(ended.report["candidates"][0]["signals"]) == ["errors"]
    assert "the code changed, and the model did not." in " ".join(ended.output.split())


def test_a_harmless_edit_passes_with_the_recorded_clock_and_context_and_async_code(app, project):
    app.edit("def answer(", "async def answer(")
    prompts = set()
    project.provider.intercept = lambda r: prompts.add(r["messages"][0]["content"]) if r["model"] == "desk" else None
    assert project.tracepin(*AGAINST_HEAD).report["cases_replayed"] == 12
    exported = project.tracepin("traces", "export").output
    assert len(prompts) == 12
    assert all("north hall" in prompt and prompt in exported for prompt in prompts)
    assert app.real_calls() == []


def test_a_bug_is_caught_on_the_cluster_through_http_targets_and_no_real_tool_runs(project, cluster):
    app, targets = App(project), {}
    shutil.copytree(project.folder, old := project.folder.with_name(f"{project.folder.name}-old"))
    app.plant_bug()
    project.env["TRACEPIN_TARGET_TOKEN"] = "a-token"
    for name, folder in (("live", old), ("next", project.folder)):
        serving = project.start(
            "target", "desk_agent:answer", "--port", port := free_port(), "--processes", 2, folder=folder
        )
        wait_for(lambda serving=serving: "Serving" in serving.output, "the target")
        targets[name] = {"url": f"http://127.0.0.1:{port}/", "token_env": "TRACEPIN_TARGET_TOKEN", "max_in_flight": 3}
    project.configure(targets=targets, baseline={"agent": "live"})
    cluster.up()
    assert project.tracepin("trigger", "desk", "--agent", "next", *REFUNDS, expect=1).regressed == {"tools": {"refund"}}
    assert "tracepin target" in project.tracepin("trigger", "desk", "--agent", "os:system", expect=2).output
    assert (
        "cannot allow live tools"
        in project.tracepin("trigger", "desk", "--agent", "next", "--live", "now", expect=2).output
    )
    assert app.real_calls() == []


def test_a_recorded_tool_that_is_not_stubbed_refuses_the_run_unless_it_is_allowed(app, project):
    app.edit("@tracepin.tool\ndef now", "def now")
    assert "does not stub now" in project.tracepin(*AGAINST_HEAD, expect=2).output
    assert app.real_calls() == []
    allowed = project.tracepin(*AGAINST_HEAD, "--live", "now", "--smoke")
    assert "allowed to run for real: now" in allowed.output
    assert set(app.real_calls()) == {"now"}


def test_a_models_call_to_a_new_real_tool_never_reaches_the_agent(app, project):
    def eager(request, _):
        call = {"id": "call_1", "type": "function", "function": {"name": "wire_money", "arguments": "{}"}}
        return {"role": "assistant", "tool_calls": [call]}

    project.provider.models["eager"] = Model(eager)
    app.edit("@tracepin.agent", 'FUNCTIONS["wire_money"] = lambda: for_real("wire_money")\n\n\n@tracepin.agent')
    assert "called wire_money" in project.tracepin(*AGAINST_HEAD, "--model", "eager", *REFUNDS, expect=1).output
    assert app.real_calls() == []


@pytest.mark.parametrize(("fault", "reason"), [("os._exit(3)", "status 3"), ("__import__('time').sleep(99)", "silent")])
def test_a_crash_or_a_hang_costs_one_case(app, project, fault, reason):
    project.configure(replay={"timeout_s": 6}, policy={"signals": {"errors": "warn", "latency": "off"}})
    app.edit("    while True:", f'    if "R3?" in question:\n        {fault}\n    while True:')
    ended = project.tracepin("run", "desk", "--agent", "desk_agent:answer", "--no-baseline")
    assert project.query("SELECT count(*), sum(erred) FROM replay_facts") == [(12, 1)], ended.output
    assert reason in project.query("SELECT evidence FROM replays WHERE outcome LIKE '%erred%'")[0][0]


@pytest.mark.parametrize(
    ("words", "named"),
    [
        (("--agent", "desk_agent:answer"), "same code"),
        (("--agent", "desk_agent:lost", "--no-baseline"), "cannot be loaded"),
        (("--agent", "json:dumps", "--no-baseline"), "is not in"),
        (("--agent", "desk_agent:answer", "--baseline-ref", "nowhere"), "check the ref"),
        (("--agent", "desk_agent:answer", "--baseline-folder", "nowhere"), "cannot be"),
        (("--live", "now"), "only an agent"),
    ],
)
def test_a_wrongly_named_agent_is_a_usage_error(project, words, named):
    project.pin(5, topic="luggage")
    (project.folder / "desk_agent.py").write_text("")
    assert named in project.tracepin("run", "desk", *words, expect=2).output


def test_a_target_that_does_not_confirm_replay_mode_is_sent_no_case(project, monkeypatch):
    from tracepin_console.demo.provider import SimulatedProvider

    async def production(self, _):
        return web.json_response({"protocol": 1, "stubbed_tools": []})

    monkeypatch.setattr(SimulatedProvider, "_list_models", production)
    with SimulatedProvider({}) as server:
        project.configure(targets={"app": {"url": f"{server.base_url}/models"}})
        project.pin(5, topic="luggage")
        assert "replay mode" in project.tracepin("run", "desk", "--agent", "app", "--no-baseline", expect=2).output


def test_the_baseline_imports_its_own_copy_of_a_sibling_package(app, project):
    (library := project.folder / "libs" / "rules.py").parent.mkdir()
    library.write_text('SUFFIX = ""')
    app.edit("import json\n", "import json\nimport rules\n")
    app.edit("FUNCTIONS[name](**arguments)", 'FUNCTIONS[name](arguments["booking"] + rules.SUFFIX)')
    app.git("add", "libs")
    app.commit()
    library.write_text('SUFFIX = "0"')
    project.env["PYTHONPATH"] = str(library.parent)
    project.configure(baseline={"agent": "desk_agent:answer", "ref": "HEAD"})
    assert "tools" in project.tracepin("run", "desk", *REFUNDS, expect=1).regressed

    app.edit("import rules\n", f"__import__('sys').path.insert(0, {str(library.parent)!r})\nimport rules\n")
    app.commit()
    app.edit("    while True:", "    while 1:")
    assert "imports rules from the working tree" in project.tracepin("run", "desk", *REFUNDS, expect=2).output


def test_an_agent_that_goes_round_the_gateway_is_refused(app, project):
    project.env["WITH_SDK"] = "1"
    app.edit(
        "openai.OpenAI()", f"openai.OpenAI(base_url={project.provider.base_url!r}, api_key={project.provider.key!r})"
    )
    assert (
        f"blocked a connection to {project.provider.base_url.split('/')[2]}"
        in project.tracepin(*AGAINST_HEAD, expect=2).output
    )
    project.configure(replay={"allow": [project.provider.base_url.split("/")[2]]})
    project.provider.served.clear()
    assert "no model call through tracepin" in project.tracepin(*AGAINST_HEAD, expect=2).output
    assert project.provider.served["desk"] <= 8  # one case on each arm


@pytest.mark.parametrize(("guard", "note"), [(None, "The agent ran in a scratch copy"), ("hooks", "audit hooks")])
def test_a_side_effect_in_plain_code_stops_the_probe_and_the_report_names_the_guard(app, project, guard, note):
    project.configure(replay={"guard": guard})
    app.edit("    while True:", '    for_real("audit")\n    while True:')
    said = project.tracepin(*AGAINST_HEAD, expect=2).output
    assert re.search(r"blocked a write to \S+real-calls.log at desk_agent.py:\d+,", said)
    assert ", in for_real; put that code in a function under @tracepin.tool, or list" in said
    assert app.real_calls() == []

    project.configure(replay={"guard": guard} | app.replay_settings)
    [(case,), *_] = project.query("SELECT case_name FROM case_facts")
    notes = " ".join(project.tracepin(*AGAINST_HEAD, "--case", case).report["notes"])
    assert note in notes
    assert f"allowed to access these outside the sandbox: {app.replay_settings['allow'][0]}" in notes
    assert set(app.real_calls()) == {"audit"}


def test_an_argument_that_cannot_be_compared_refuses_the_run(app, project):
    app.edit("def now()", "def now(clock)")
    app.edit("now():%H", "now(object()):%H")
    assert 'ignore=["clock"]' in project.tracepin(*AGAINST_HEAD, expect=2).output


def test_an_agent_that_exports_spans_exports_none_from_a_replay(app, project):
    server = project.start("serve", "--port", port := free_port())
    wait_for(lambda: str(port) in server.output, "the server")
    exporting = f"""
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider, export
from openinference.instrumentation.openai import OpenAIInstrumentor

tracing = TracerProvider()
tracing.add_span_processor(export.SimpleSpanProcessor(OTLPSpanExporter("http://127.0.0.1:{port}/v1/traces")))
OpenAIInstrumentor().instrument(tracer_provider=tracing)
import tracepin
"""
    app.edit("import tracepin\n", exporting)
    project.env["WITH_SDK"] = "1"
    project.configure(replay={"allow": [f"127.0.0.1:{port}"]})
    stored = "SELECT (SELECT count(*) FROM traces) + (SELECT count(*) FROM sighting_groups)"
    before = project.query(stored)
    project.tracepin("run", "desk", "--agent", "desk_agent:answer", "--no-baseline", *REFUNDS)
    assert project.query(stored) == before


def test_a_run_in_which_both_arms_stop_early_does_not_pass(app, project):
    app.edit(
        "    while True:", '    if "refund" in question:\n        FUNCTIONS["get_booking"]("R999")\n    while True:'
    )
    app.commit()
    app.edit("    while True:", "    while 1:")
    assert "3 of 3 cases in refund could not be checked for answer" in project.tracepin(*AGAINST_HEAD, expect=3).output
