"""Estimates, caps and the baseline cache."""

import json
import random
from functools import partial

import pytest

from tracepin_console.demo.provider import Model, error_response
from tracepin_console.demo.rail_desk import BOOKING, HASTY_INSTRUCTION, Desk

PRICES = {"desk": {"input": 2, "output": 8}, "main:twin": {"input": 1, "output": 4}, "judge": {"input": 1, "output": 1}}
RUN = ("run", "desk", "--model", "twin")


@pytest.fixture
def project(project):
    project.skip_ramp()
    return project


def test_a_dry_run_makes_no_call_and_comes_close_to_the_first_round(project):
    project.configure(prices=PRICES, main={"rpm": 600})
    project.pin(200)
    dry = project.tracepin(*RUN, "--dry-run")
    assert not project.provider.served
    assert not project.query("SELECT id FROM runs")
    assert [line["label"] for line in dry.report["lines"]] == ["baseline", "twin", "judge"]
    assert dry.report["seconds"] == pytest.approx(dry.report["total"]["calls"] / 10)

    project.configure(main={"rpm": None})
    spent = project.tracepin(*RUN).report
    screen = [json.loads(evidence) for (evidence,) in project.query("SELECT evidence FROM replays WHERE round = 1")]
    screen_calls = sum(len(each.get("tools", ())) + 1 + ("judgement" in each) for each in screen)
    assert dry.report["first_round_calls"] == pytest.approx(screen_calls, rel=0.05)
    assert spent["cost"] == pytest.approx(dry.report["total"]["cost"], rel=0.4)
    assert project.query("SELECT max_calls, max_cost FROM runs") == [(dry.report["max_calls"], dry.report["max_cost"])]
    assert f"stops at a maximum of {dry.report['max_calls']:,} calls or $" in dry.output
    assert project.tracepin(*RUN, "--dry-run", "--strict").report["max_calls"] > 2 * dry.report["max_calls"]
    assert project.tracepin(*RUN, "--dry-run").report["first_round_calls"] < dry.report["first_round_calls"]


def test_cost_follows_the_usage_and_an_unknown_price_is_shown_as_unknown(project):
    project.configure(prices={"twin": PRICES["main:twin"]})
    project.pin(50)
    ended = project.tracepin(*RUN)
    arm = ended.report["candidates"][0]["arm"]
    assert arm["spent"]["cost"] == pytest.approx(
        (arm["spent"]["input_tokens"] + 4 * arm["spent"]["output_tokens"]) / 1e6
    )
    assert 0 < arm["cost_per_case"] <= arm["spent"]["cost"] / 50
    assert ended.report["cost"] is ended.report["baseline"]["cost_per_case"] is None
    assert "baseline unknown" in ended.output


def test_a_model_at_its_makers_address_has_its_list_price(project):
    project.pin(50, model="gpt-4o")
    (project.folder / "tracepin.yaml").unlink()
    assert project.tracepin("run", "desk", "--model", "gpt-4o-mini", "--dry-run").report["total"]["cost"] > 0


def test_a_call_cap_ends_the_run_inconclusive_and_a_higher_one_resumes_it(project):
    project.pin(200, topic="luggage")
    capped = project.tracepin(*RUN, "--max-calls", 300, expect=3)
    assert project.provider.served.total() == 300
    assert "tracepin resume 1 --max-calls 600" in capped.output
    assert "--max-calls" in project.tracepin("resume", expect=2).output

    report = project.tracepin("resume", "--max-calls", 50_000).report
    assert sum(report["calls"].values()) == project.provider.served.total()
    [(replays,)] = project.query("SELECT count(*) FROM replays WHERE arm = 1")
    assert project.provider.served["twin"] == replays  # one call each, so none was paid for twice


def test_a_cost_cap_holds(project):
    project.configure(prices={model: {"input": 3, "output": 15} for model in PRICES}, budget={"max_cost": 0.2})
    project.pin(200)
    capped = project.tracepin(*RUN, expect=3)
    assert 0.19 < project.provider.ledger.total <= 0.2
    assert capped.report["cost"] == pytest.approx(project.provider.ledger.total)
    assert "--max-cost 0.4" in capped.output


def test_a_cost_cap_holds_against_a_first_wave_of_very_long_replies(folder):
    folder.project.configure(prices={model: {"input": 3, "output": 15} for model in PRICES}, judge=False)
    folder.project.pin(40, topic="luggage")
    folder.provider.models["twin"] = Model(Desk(padding_words=8000), latency_s=0.1)
    assert 1 < folder.tracepin(*RUN, "--no-baseline", "--max-cost", "2", expect=3).report["cost"] <= 2


def test_the_default_cap_leaves_room_for_long_answers_to_written_cases(folder):
    folder.project.configure(prices={"long": {"input": 3, "output": 15}}, policy={"repeats": 2})
    folder.model("long", lambda *_: "Yes. " * 1500)
    cases = [{"name": f"case {number}", "input": "Well?", "must": [{"contains": "Yes"}]} for number in range(60)]
    (folder.project.folder / "long.cases.yaml").write_text(json.dumps({"model": "long", "cases": cases}))
    assert folder.tracepin("run", "long.cases.yaml").report["cost"] > 3


def names_in(project, run):
    return {name for (name,) in project.query(f"SELECT name FROM case_results WHERE run_id = {run}")}


def test_a_run_that_ends_early_shows_what_it_found_and_failed_goes_on_from_there(project):
    project.provider.models["desk"] = project.provider.models["twin"] = Model(Desk(wrong_figure=0))
    project.provider.models["lost"] = Model(Desk(wrong_figure=1))
    project.configure(main={"max_in_flight": 4})
    project.pin(60, topic="luggage")
    capped = project.tracepin("run", "desk", "--model", "lost", "--model", "twin", "--max-calls", 60, expect=3)
    lost, twin = (set(each["balance"]["suspected_cases"]) for each in capped.report["candidates"])
    assert 5 < len(lost) <= capped.report["candidates"][0]["cases_replayed"] < 60
    assert len(twin) < 3
    assert "Looked worse: chat-" in capped.output
    assert "several candidates" in project.tracepin("run", "desk", "--model", "hasty", "--failed", expect=2).output

    answered = project.provider.served.total()
    quota = partial(error_response, 429, "insufficient_quota", "It is spent.")
    project.provider.intercept = lambda _: quota() if project.provider.served.total() > answered + 15 else None
    stopped = project.tracepin("run", "desk", "--model", "lost", "--failed", expect=4)
    assert set(project.query("SELECT verdict FROM runs WHERE id = 2")) == {(None,)}
    assert "Looked worse: chat-" in stopped.output
    assert stopped.report is None
    project.provider.intercept = None
    assert project.tracepin("run", "desk", "--model", "lost", "--failed", "--dry-run").report["cases"] < len(lost)
    project.tracepin("resume", 2, expect=1)
    assert names_in(project, 2) == lost


def test_a_budget_buys_a_gate_on_the_cases_that_the_change_touches_and_that_failed_before(project):
    project.configure(prices=PRICES)
    suite = project.pin(300)
    refunds = next(stratum.cases for stratum in suite.plan.strata if stratum.name == "refund")
    hasty = ("run", "desk", "--append-prompt", f"On a refund: {HASTY_INSTRUCTION}", "--seed", 1)
    dollars = round(project.tracepin(*hasty, "--dry-run").report["total"]["cost"] / 2, 2)
    ended = project.tracepin(*hasty, "--budget", dollars, expect=1)
    report = ended.report
    assert report["is_gate"]
    assert report["cost"] <= dollars
    assert f"has {report['cases']} of 300 cases" in ended.output
    assert {each["name"]: each["cases"] for each in report["strata"]}["refund"] > 2 * refunds * report["cases"] / 300

    passed = project.tracepin(*RUN, "--budget", dollars / 2, "--seed", 1)
    assert f"To fit the budget, this run left out {passed.report['cases_over_budget']} cases." in passed.output
    assert "says nothing about the other" in passed.output
    assert len(names_in(project, 2) & set(report["candidates"][0]["failed_cases"])) > 5
    assert "raise --budget to" in project.tracepin(*RUN, "--budget", 0.001, expect=2).output


def test_a_budget_allows_for_the_judge_although_the_cached_baseline_never_needed_it(project):
    def steady(desk):
        return Model(lambda request, _: desk(request, Unvarying()), latency_s=0.001)

    class Unvarying(random.Random):
        def choice(self, options):
            return options[0]

    sound = steady(Desk(0, 0))
    project.provider.models |= {"desk": sound, "twin": sound, "wrong": steady(Desk(1, 0))}
    project.configure(prices=PRICES | {"wrong": PRICES["main:twin"], "judge": {"input": 20, "output": 80}})
    project.pin(40, topic="luggage", desk=sound.reply)
    assert project.tracepin(*RUN).report["calls"]["judge"] < 5
    assert "judge" in [line["label"] for line in project.tracepin(*RUN, "--dry-run").report["lines"]]
    report = project.tracepin(*RUN, "--model", "wrong", "--budget", 2, "--seed", 1, expect=1).report
    assert [each["verdict"] for each in report["candidates"]] == ["pass", "regression"]
    assert project.query("SELECT status FROM runs WHERE id = 2") == [("finished",)]


def test_a_budget_favours_fixed_cases_as_it_does_broken_ones(project):
    def wrong_on(first):
        def reply(request, rng):
            found = BOOKING.search(request["messages"][1]["content"])
            booking = int(found[1][1:]) - 10_000 if found else -1
            return Desk(wrong_figure=first <= booking < first + 6)(request, rng)

        return Model(reply, latency_s=0.001)

    project.provider.models |= {"desk": wrong_on(0), "twin": wrong_on(6)}
    project.configure(prices=PRICES)
    project.pin(100, topic="luggage", desk=Desk(wrong_figure=0))
    dollars = project.tracepin(*RUN, "--seed", 1).report["cost"]
    sampled = project.tracepin(*RUN, "--budget", round(0.95 * dollars, 3), "--seed", 1).report
    assert sampled["cases"] < 100
    assert sampled["balance"]["fixed"] >= 4


def screened_baselines(project, run):
    statement = f"SELECT count(*) FROM replays WHERE run_id = {run} AND arm = 0 AND purpose IN ('screen', 'refill')"
    return project.query(statement)[0][0]


def test_cached_baseline_replays_are_reused_and_spot_checked(project, database_url):
    project.env["TRACEPIN_DATABASE"] = database_url
    project.provider.models["desk"] = project.provider.models["twin"] = Model(Desk(wrong_figure=0))
    project.pin(150, topic="luggage")
    for _ in range(2):
        project.tracepin(*RUN)
    assert [screened_baselines(project, run) for run in (1, 2)] == [150, 30]

    project.provider.models["desk"] = project.provider.models["twin"] = Model(Desk(wrong_figure=1))
    assert "cached replays were discarded" in project.tracepin(*RUN).output
    assert screened_baselines(project, 3) == 150
    [(kept,)] = project.query("SELECT count(*) FROM replays WHERE run_id = 3 AND arm = 0 AND purpose = 'recheck'")
    cached = [json.loads(outcomes) for (outcomes,) in project.query("SELECT outcomes FROM baselines")]
    assert sum(map(len, cached)) == 150 + kept
    assert not project.query("SELECT * FROM run_baselines")


def test_the_cache_is_not_used_for_another_baseline_or_another_served_model(project):
    project.pin(100, topic="luggage")
    project.tracepin(*RUN)
    project.tracepin(*RUN, "--baseline-model", "hasty")
    project.provider.models["desk"].served_as = "desk-next"
    project.tracepin(*RUN)
    assert [screened_baselines(project, run) for run in (2, 3)] == [100, 100]


@pytest.mark.parametrize(("model", "code"), [("twin", 0), ("hasty", 1)])
def test_early_stop_reaches_the_verdict_on_part_of_a_large_suite(project, model, code):
    project.pin(2000)
    assert (
        project.tracepin("run", "desk", "--model", model, "--early-stop", expect=code).report["cases_replayed"] < 1000
    )
