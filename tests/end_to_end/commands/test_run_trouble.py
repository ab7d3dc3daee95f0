"""Wrong set-up and provider trouble: neither is a regression, and neither passes unchecked."""

import random
import signal

import pytest
from aiohttp import web

from tests.support import changes
from tests.support.project import KEY
from tests.support.servers import free_port, wait_for
from tracepin_console.demo import rail_desk
from tracepin_console.demo.provider import Model, error_response

ONE_PASS = ("run", "desk", "--model", "twin", "--no-baseline")
CASES = 80


@pytest.fixture
def project(project):
    project.provider.models["twin"] = Model(rail_desk.Desk(wrong_figure=0))
    project.configure(policy={"signals": {"latency": "off"}, "no_baseline": {"worse_share": 0.5}})
    project.pin(CASES, topic="luggage")
    return project


def one_line(ended):
    """Give the error, which is all that is said, unless a stopped run has evidence to show first."""
    *evidence, line = [line for line in ended.output.splitlines() if not line.startswith(("Run ", "Waiting: "))]
    assert not evidence or evidence[0].startswith("INCONCLUSIVE: the run stopped before it reached a verdict")
    return line


@pytest.mark.parametrize(
    ("words", "named"),
    [
        (("run", "other"), "desk@1"),
        (("run", "desk", "--system-prompt", "lost.md"), "lost.md"),
        (("run", "desk", "--append-prompt", " "), "is empty"),
        (("run", "desk", "--param", "temperature"), "temperature=0.2"),
        (("run", "desk", "--stratum", "lugage"), "luggage"),
        (("run", "desk", "--no-baseline", "--baseline-model", "x"), "--no-baseline"),
        (("run", "desk", "--json", "tracepin.yaml/report.json"), "tracepin.yaml/report.json"),
        (("run", "desk", "--max-cost", "1"), "prices"),
        (("resume",), "no unfinished run"),
        (("runs", "show", "9"), "runs list"),
        (("worker",), "TRACEPIN_BROKER"),
    ],
)
def test_wrong_usage_gets_one_line_and_costs_nothing(project, words, named):
    assert named in one_line(project.tracepin(*words, expect=2))
    assert not project.provider.served


def test_an_unknown_model_is_found_by_the_probe(project):
    assert "model tiwn" in one_line(project.tracepin("run", "desk", "--model", "tiwn", expect=2))
    assert project.provider.served.total() <= 2


def test_a_refused_parameter_is_a_set_up_error(project):
    refusal = "Unsupported parameter: top_k"
    project.provider.intercept = lambda request: error_response(400, "bad", refusal) if "top_k" in request else None
    assert refusal in one_line(project.tracepin("run", "desk", "--param", "top_k=3", expect=2))


def test_a_missing_key_names_its_variable(project):
    del project.env["DESK_KEY"]
    assert "set DESK_KEY" in one_line(project.tracepin("run", "desk", expect=2))


def test_a_key_that_the_provider_quotes_reaches_neither_the_screen_nor_the_database(project):
    project.provider.key = "another"
    ended = project.tracepin("run", "desk", expect=2)
    assert "does not accept the key" in ended.output
    stored = b"".join(path.read_bytes() for path in (project.folder / ".tracepin").iterdir())
    assert KEY not in ended.output
    assert KEY.encode() not in stored


@pytest.mark.parametrize("variable", ["TRACEPIN_DATABASE", "TRACEPIN_BROKER"])
def test_an_unreachable_server_is_named_without_its_password(project, variable):
    scheme = "redis" if variable == "TRACEPIN_BROKER" else "postgresql"
    project.env[variable] = f"{scheme}://user:hunter2@127.0.0.1:{free_port()}/0"
    line = one_line(project.tracepin("run", "desk", expect=4))
    assert variable in line
    assert "hunter2" not in line


def test_an_unreachable_provider_stops_the_run_and_leaves_no_older_report(project):
    project.configure(main={"base_url": f"http://127.0.0.1:{free_port()}/v1"})
    (report := project.folder / "report.json").write_text('{"verdict": "pass"}')
    assert "check base_url" in one_line(project.tracepin("run", "desk", "--json", report, expect=4))
    assert not report.exists()


def test_passing_faults_are_retried_and_change_nothing(project):
    rng = random.Random(1)
    faults = (
        lambda: error_response(500, "server_error", "Oops."),
        lambda: error_response(429, "rate_limit_exceeded", "Slow down.", {"retry-after-ms": "5"}),
        lambda: web.Response(text='{"choices": [{"mess'),
        lambda: web.json_response({"error": {"code": 502, "message": "Upstream failed."}}),
    )
    project.provider.intercept = lambda _: rng.choice(faults)() if rng.random() < 0.15 else None
    report = project.tracepin("run", "desk", "--model", "twin").report
    assert report["cases_replayed"] == CASES
    assert report["signals"]["errors"]["measures"]["errors"]["candidate"] == 0


def test_calls_in_flight_stay_under_the_cap(project):
    project.configure(main={"max_in_flight": 3})
    project.tracepin(*ONE_PASS)
    assert project.provider.most_in_flight == 3


@pytest.mark.parametrize(
    ("status", "code", "reason"),
    [
        (429, "insufficient_quota", "quota"),
        (400, "limit", "refuses every"),
        (401, "invalid_api_key", "key"),
        (503, "down", "has not answered"),
    ],
)
def test_lasting_trouble_stops_the_run_which_resumes_without_paying_twice(project, status, code, reason):
    provider = project.provider
    project.configure(main={"outage_s": 0.2})
    changes.rule(project, lambda _: "equivalent")  # Any other ruling would be asked for twice.
    provider.intercept = lambda _: error_response(status, code, "No.") if provider.served.total() > 60 else None
    line = one_line(project.tracepin(*ONE_PASS, expect=4))
    assert reason in line
    assert "tracepin resume 1" in line

    provider.intercept = None
    report = project.tracepin("resume").report
    assert report["cases_replayed"] == CASES
    assert provider.served["twin"] == report["calls"]["candidate"] == CASES + 1  # with the probe
    assert provider.served["judge"] == report["calls"]["judge"] <= CASES + 1


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_prints_the_command_that_resumes(project, number):
    project.configure(main={"rpm": 1500})
    running = project.start(*ONE_PASS)
    wait_for(lambda: project.provider.served.total() > 10, "the run to start")
    running.signal(number)
    ended = running.wait()
    assert ended.code == 4
    assert "tracepin resume 1" in ended.output

    project.configure(main={"rpm": None})
    assert project.tracepin("resume", 1).report["cases_replayed"] == CASES
    assert project.provider.served["twin"] == CASES + 1


def test_a_judge_that_stops_making_sense_stops_the_run(project):
    def tiring(request, rng):
        tired = project.provider.served["judge"] > 15
        return {"role": "assistant", "content": "Hmm."} if tired else rail_desk.judge(request, rng)

    project.provider.models["judge"] = Model(tiring)
    assert "no readable judgement" in one_line(project.tracepin(*ONE_PASS, expect=4))


def refuse(project, status, bookings, models=("desk", "twin")):
    def intercept(request):
        poisoned = request["model"] in models and any(booking in str(request["messages"]) for booking in bookings)
        return error_response(status, "bad", "Cannot read this.") if poisoned else None

    project.provider.intercept = intercept


@pytest.mark.parametrize("status", [400, 403])
def test_one_refused_case_is_reported_and_the_rest_give_the_verdict(project, status):
    refuse(project, status, ["R10007"])
    ended = project.tracepin("run", "desk", "--model", "twin")
    assert ended.report["cases_replayed"] == CASES - 1
    assert "tracepin runs show 1 --case chat-7" in ended.output
    assert "Cannot read this." in project.tracepin("runs", "show", 1, "--case", "chat-7").output


def test_a_case_that_only_the_candidate_is_refused_does_not_pass(project):
    refuse(project, 400, ["R10007"], models=["twin"])
    assert "not on the candidate" in project.tracepin("run", "desk", "--model", "twin", expect=3).output


def test_an_answer_that_cannot_be_judged_still_has_its_tools_checked(project):
    project.pin(50, name="mixed", topic="refund", seed=1, model="twin")
    refusal = (400, "content_filter", "No.")
    project.provider.intercept = lambda r: (
        error_response(*refusal) if r["model"] == "judge" and "euros" in str(r) else None
    )
    assert "tools" in project.tracepin("run", "mixed", "--model", "hasty", "--stratum", "refund", expect=1).regressed


def test_a_bound_that_cannot_be_checked_does_not_pass(project):
    project.configure(judge=False, policy={"signals": {"latency": "off"}, "bounds": [{"lowest_quality": 0.9}]})
    assert "bound on answer" in project.tracepin(*ONE_PASS, expect=3).output


def test_a_run_that_could_check_little_does_not_pass(project):
    refuse(project, 400, [f"R{10_000 + number}" for number in range(40)])
    assert "40 of 80 cases in luggage could not be checked" in project.tracepin(*ONE_PASS, expect=3).output


def test_a_run_in_which_both_arms_always_err_does_not_pass(project):
    overflow = (400, "context_length_exceeded", "Too long.")
    project.provider.intercept = lambda request: error_response(*overflow) if request["model"] != "judge" else None
    ended = project.tracepin("run", "desk", "--model", "twin", expect=3)
    assert "80 of 80 cases in luggage could not be checked" in ended.output
    assert ended.report["rounds"] == 2  # A second try checked none of them, so there is no third.


def test_a_policy_that_checks_nothing_does_not_pass(project):
    project.configure(policy={"signals": dict.fromkeys(("answer", "tools", "errors", "latency", "tokens"), "off")})
    assert "no signal that can fail the run" in project.tracepin(*ONE_PASS, expect=3).output
