"""Bad changes that are easy to miss. None may pass."""

import asyncio
import json
import random
import sys

import pytest
from aiohttp import web

from tests.support import changes
from tests.support.changes import STEADY, completion, model, number, say, topic, traffic, with_arguments, wrong_on
from tracepin_console.demo import rail_desk
from tracepin_console.demo.provider import Model, error_response

RUN = ("run", "desk", "--model", "new")


def blamed(ended):
    return {finding["measure"] for finding in ended.report["candidates"][0]["regressions"]}


def padded(times):
    return lambda _, message: say(" ".join([message["content"]] * times))


@pytest.mark.parametrize(("share", "times"), [(0.3, 12), (0.04, 60)])
@pytest.mark.parametrize("options", [(), ("--no-baseline",)])
def test_a_few_much_longer_answers_fail_on_the_total_and_not_on_input(project, share, times, options):
    project.pin(traffic(luggage=100))
    model(project, "new", padded(times), lambda request: number(request) < 100 * share)
    assert blamed(project.tracepin(*RUN, *options, expect=1)) == {"total_output_tokens"}


@pytest.mark.parametrize(("every", "times"), [(8, 12), (25, 60)])
def test_much_longer_answers_that_fall_on_any_case_fail_on_the_total(project, every, times):
    calls = iter(range(1, 10**6))
    project.pin(traffic(luggage=200))
    project.configure(policy={"signals": {"latency": "off", "answer": "off"}})
    model(project, "new", padded(times), lambda _: next(calls) % every == 0)
    assert blamed(project.tracepin(*RUN, expect=1)) == {"total_output_tokens"}


def test_a_bound_on_tokens_blames_the_part_that_grew(project):
    project.pin(traffic(luggage=50))
    project.configure(
        policy={"signals": {"latency": "off", "tokens": {"tolerance": 99}}, "bounds": [{"tokens_per_case": 500}]}
    )
    model(project, "new", padded(20))
    assert blamed(project.tracepin(*RUN, expect=1)) == {"output_tokens"}


def test_where_the_baseline_errs_the_candidates_length_is_held_to_the_recordings(project):
    project.pin(traffic(timetable=50, luggage=12))
    model(project, "desk", lambda _, m: m | {"finish_reason": "content_filter"}, lambda r: topic(r) == "luggage")
    model(project, "new", padded(60), lambda request: topic(request) == "luggage")
    assert project.tracepin(*RUN, expect=1).regressed == {"tokens": {"luggage"}}


@pytest.mark.parametrize(
    ("times", "usage", "models"),
    [
        (30, None, ("desk", "new")),
        (30, None, ("new",)),
        (30, {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}, ("desk", "new")),
        (30, {"prompt_tokens": 350, "completion_tokens": 0}, ("new",)),
        (1, {"prompt_tokens": 350, "completion_tokens": 25, "total_tokens": 3000}, ("new",)),
    ],
)
def test_growth_is_caught_when_the_usage_is_missing_or_zero_or_hides_thinking(project, times, usage, models):
    def intercept(request):
        if request["model"] in models and number(request) >= 0:
            message = padded(times if request["model"] == "new" else 1)(request, STEADY(request, random.Random()))
            return completion(request, message, usage=usage)
        return None

    project.pin(traffic(luggage=50))
    project.provider.models["new"], project.provider.intercept = Model(STEADY), intercept
    assert "output_tokens" in blamed(project.tracepin(*RUN, expect=1))


@pytest.mark.parametrize(
    ("ending", "said"),
    [
        ({"finish_reason": "content_filter"}, "content filter"),
        ({"content": None, "refusal": "No."}, "refused"),
        ({"finish_reason": "MALFORMED_FUNCTION_CALL"}, "malformed_function_call"),
        ({"finish_reason": "schema_validation_failed"}, "schema_validation_failed"),
        ({"content": ""}, "empty"),
    ],
)
def test_replies_that_end_badly_in_one_stratum_are_errors(project, ending, said):
    project.pin(traffic(timetable=50, luggage=8))
    model(project, "new", lambda _, message: message | ending, lambda request: topic(request) == "luggage")
    ended = project.tracepin(*RUN, expect=1)
    assert ended.regressed == {"errors": {"luggage"}}
    assert said in ended.output


def test_a_refusal_is_no_error_where_production_refused_too(project):
    records, refusal = traffic(timetable=50, luggage=8), say(None, refusal="Das geht nicht.")
    for record in records[50:]:
        record["messages"][-1] = refusal
    project.pin(records)
    for name in ("desk", "new"):
        model(project, name, lambda *_: refusal, lambda request: topic(request) == "luggage")
    project.tracepin(*RUN)


@pytest.mark.parametrize("trouble", ["no choice", "timeout"])
def test_trouble_that_retries_hide_is_the_candidates_if_only_it_has_any(project, trouble):
    class Late(web.Response):
        async def prepare(self, request):
            await asyncio.sleep(2)

    def intercept(request):
        if request["model"] in troubled and rng.random() < 1 / 3:
            return Late() if trouble == "timeout" else web.json_response({"choices": []})
        return None

    rng, troubled = random.Random(1), {"new"}
    project.pin(traffic(luggage=60))
    project.configure(main={"timeout_s": 1})
    project.provider.models["new"], project.provider.intercept = Model(STEADY), intercept
    assert blamed(project.tracepin(*RUN, expect=1)) == {"failed_attempts"}
    if trouble == "no choice":
        troubled.add("desk")
        project.tracepin(*RUN)


@pytest.mark.parametrize(("candidate", "code"), [("wrong", 1), ("filtered", 3), ("right", 0)])
def test_where_the_baseline_errs_the_candidate_is_held_to_the_recording(project, candidate, code):
    project.pin(traffic(timetable=50, luggage=12))
    for name in ("desk", "filtered"):
        model(project, name, lambda _, m: m | {"finish_reason": "content_filter"}, lambda r: topic(r) == "luggage")
    wrong_on(project, "wrong", range(50, 62))
    wrong_on(project, "right", ())
    ended = project.tracepin("run", "desk", "--model", candidate, expect=code)
    assert ended.regressed == ({"answer": {"luggage"}} if candidate == "wrong" else {})
    assert "the baseline has drifted from the recordings" in ended.output.split("(run 1")[0]
    assert "12 of 12 cases in luggage" in ended.report["drift"]
    assert ("12 of 12 cases in luggage could not be checked for answer" in ended.output) == (candidate == "filtered")


@pytest.mark.parametrize("also_mends", [False, True])
def test_a_should_that_breaks_is_not_hidden_by_another(project, also_mends):
    project.pin(traffic(luggage=50))
    project.configure(assertions=[{"should": [{"contains": "kg"}, {"contains": "Cheers"}]}])
    model(project, "new", lambda _, m: say(m["content"].replace("kg", "kilos") + " Cheers" * also_mends))
    ended = project.tracepin(*RUN, expect=1)
    assert ended.regressed == {"assertions": {"luggage"}}
    assert {each["rule"] for each in ended.report["candidates"][0]["failures"] if each["counts"]} == {
        'should contain "kg"'
    }


def test_a_should_that_breaks_on_half_the_cases_is_not_made_up_for_by_another(project):
    project.pin(traffic(luggage=60))
    project.configure(assertions=[{"should": [{"contains": "kg"}, {"contains": "Cheers"}]}])
    model(project, "new", lambda r, m: say(m["content"].replace("kg", "kilos" if number(r) % 2 else "kg") + " Cheers"))
    assert project.tracepin(*RUN, expect=1).regressed == {"assertions": {"luggage"}}


def test_an_argument_that_varies_by_itself_hides_no_other(project):
    def keyed(**more):
        return lambda _, message: with_arguments(message, key=random.randrange(10**9), **more)

    records = traffic(timetable=50)
    for message in (message for record in records for message in record["messages"]):
        keyed()(None, message)
    project.pin(records)
    project.configure(judge=False)
    model(project, "desk", keyed())
    model(project, "new", keyed(booking="R99"))
    project.tracepin("run", "desk")
    assert blamed(project.tracepin(*RUN, expect=1)) == {"tools_changed"}


@pytest.mark.parametrize("options", [(), ("--no-baseline",)])
def test_a_stored_baseline_that_only_differs_excuses_nothing_worse(project, options):
    def verdict(asked):
        ruling = changes.against(lambda side: "R99" in side)(asked)
        return "different" if ruling == "equivalent" and "calls_a" in asked else ruling

    project.pin(traffic(timetable=50))
    model(project, "desk", lambda _, message: with_arguments(message, cabin="any"))
    model(project, "new", lambda _, message: with_arguments(message, booking="R99"))
    changes.rule(project, verdict)
    project.tracepin("store-baseline", "desk")
    assert project.tracepin(*RUN, *options, expect=1).regressed == {"tools": {"timetable"}}


@pytest.mark.parametrize("has_judge", [True, False])
@pytest.mark.parametrize("options", [(), ("--no-baseline",)])
def test_one_word_of_free_text_that_reverses_a_call_is_a_difference(project, has_judge, options):
    approve, deny = (f"{verb} the refund for this customer" for verb in ("approve", "deny"))
    records = traffic(luggage=40, timetable=10)
    for message in (message for record in records for message in record["messages"]):
        with_arguments(message, note=approve)
    project.pin(records)
    model(project, "desk", lambda _, message: with_arguments(message, note=approve))
    model(project, "new", lambda _, message: with_arguments(message, note=deny))
    changes.rule(project, changes.against(lambda side: "deny" in side))
    project.configure(judge={"model": "judge"} if has_judge else False)
    ended = project.tracepin(*RUN, *options, expect=1)
    assert ended.regressed == {"tools": {"timetable"}}
    assert ("changed, and not shown to be worse" in ended.output) != has_judge


@pytest.mark.parametrize("options", [(), ("--preset", "model-migration")])
def test_a_lookup_of_the_wrong_customer_fails_although_the_answer_looks_fine(project, options):
    project.pin(traffic(luggage=30, timetable=20))
    project.configure(tools={"read_only": ["find_*"]})
    model(project, "new", lambda _, message: with_arguments(message, booking="R99"))
    ended = project.tracepin(*RUN, *options, expect=1)
    assert ended.regressed == {"tools": {"timetable"}}
    assert 'find_trains.booking is "R99"' in ended.output


def test_an_argument_that_breaks_its_schema_needs_no_judge(project):
    project.pin(traffic(luggage=40, timetable=10))
    model(project, "new", lambda _, message: with_arguments(message, booking=7))
    changes.rule(project, lambda _: "equivalent")
    ended = project.tracepin(*RUN, expect=1)
    assert blamed(ended) == {"tools"}
    assert "7 is not of type 'string'" in ended.output


def classified(request, rare="fraud"):
    label = rare if number(request) % 20 == 0 else ("billing", "seat")[number(request) % 2]
    return {"intent": label, "score": random.random(), "summary": f"It is about luggage, {random.choice('abc')}."}


def without(key):
    return lambda request: {name: value for name, value in classified(request).items() if name != key}


SCHEMA = {"type": "json_schema", "json_schema": {"name": "s", "schema": {"required": ["intent", "summary"]}}}


@pytest.mark.parametrize(
    ("answer", "response_format", "measure", "said"),
    [
        (lambda r: classified(r, rare="seat"), None, "answer_changed", "cases whose intent was fraud"),
        (without("summary"), None, "answer_changed", "summary is missing"),
        (without("score"), None, "answer_changed", "score is missing"),
        (without("summary"), SCHEMA, "errors", "'summary' is a required property"),
    ],
)
@pytest.mark.parametrize("has_judge", [True, False])
def test_a_classifier_that_loses_a_label_or_a_key_fails(project, answer, response_format, measure, said, has_judge):
    records = traffic(luggage=100)
    for record in records:
        record["messages"][-1] = say(json.dumps(classified(record)))
        record["response_format"] = response_format
    project.pin(records)
    model(project, "desk", lambda request, _: say(json.dumps(classified(request))))
    model(project, "new", lambda request, _: say(json.dumps(answer(request))))
    changes.rule(project, lambda _: "equivalent")
    project.configure(judge={"model": "judge"} if has_judge else False)
    ended = project.tracepin(*RUN, "--markdown", "comment.md", expect=1)
    assert blamed(ended) == {measure}
    assert said in ended.output
    assert ended.report["drift"] is None
    assert not {"fraud", "intent"} & set((project.folder / "comment.md").read_text().split())


def test_a_should_that_is_mended_hides_no_lost_label(project):
    records = traffic(luggage=100)
    for record in records:
        record["messages"][-1] = say(json.dumps(classified(record)))
    project.pin(records)
    project.configure(judge=False, assertions=[{"should": [{"matches": r"\n"}]}])
    model(project, "desk", lambda request, _: say(json.dumps(classified(request))))
    model(project, "new", lambda request, _: say(json.dumps(classified(request, rare="seat"), indent=0)))
    assert blamed(project.tracepin(*RUN, expect=1)) == {"answer_changed"}


def test_a_classifier_that_only_words_its_json_otherwise_passes_with_no_judge_call(project):
    records = traffic(luggage=50)
    for record in records:
        record["messages"][-1] = say('{"intent": "seat", "score": 1}')
    project.pin(records)
    model(project, "desk", lambda *_: say('{"intent": "seat", "score": 1}'))
    model(project, "new", lambda *_: say('{"score":1.0,"intent":"seat"}'))
    assert project.tracepin(*RUN).report["calls"]["judge"] == 1  # That is the probe.


def test_a_cache_that_was_filled_with_answers_off_is_not_taken_for_checked_answers(project):
    project.pin(traffic(luggage=200))
    wrong_on(project, "new", range(0, 200, 25))
    assertions = [{"should": [{"criterion": "Gives a figure."}]}]
    project.configure(assertions=assertions, policy={"signals": {"latency": "off", "answer": "off", "tools": "off"}})
    project.tracepin(*RUN)
    project.configure(policy={"signals": {"latency": "off"}})
    report = project.tracepin(*RUN, expect=1).report
    assert report["signals"]["answer"]["measures"]["answer"]["cases"] == 200
    assert report["balance"]["broken"] >= 7  # The judge is careless now and then.


WRITTEN = "model: new\ncases:\n" + "".join(
    f"  - {{name: c{n}, input: 'How much can I bring on booking R{10_000 + n}?', must: [contains: kg]}}\n"
    for n in range(50)
)


@pytest.mark.parametrize("options", [(), ("--append-prompt", "Be brief.")])
def test_a_written_case_that_breaks_a_must_on_every_third_call_fails_pytest(project, options):
    calls = iter(range(1, 10**6))
    model(
        project,
        "new",
        lambda _, message: say("No idea.") if next(calls) % 3 == 0 else message,
        lambda request: number(request) == 7 and (not options or "brief" in str(request)),
    )
    (project.folder / "desk.cases.yaml").write_text(WRITTEN)
    passed = ["--tracepin=--append-prompt 'Be brief.'"] if options else []
    project.fork_in_scripts()
    ended = project.spawn([sys.executable, "-m", "pytest", "-q", "-p", "no:xdist", *passed]).wait()
    assert ended.code == 1
    assert "FAILED desk.cases.yaml::case[c7]" in ended.output


def test_a_written_pass_says_what_its_repeats_rule_out(project):
    project.provider.models["new"] = Model(STEADY, latency_s=0.001)
    (project.folder / "desk.cases.yaml").write_text(WRITTEN)
    ended = project.tracepin("run", "desk.cases.yaml", "--case", "c1")
    assert "in at least 14 replays. With 95% confidence, each such case fails in under 19%" in ended.output
    assert project.provider.served["new"] == 14 + 1


def test_a_failed_must_is_outside_the_guarantee(project):
    project.pin(traffic(luggage=50))
    project.configure(assertions=[{"must": [{"contains": "kg"}]}])
    model(project, "new", lambda *_: say("No idea."), lambda request: number(request) == 7)
    report = project.tracepin(*RUN, expect=1).report
    assert (report["guaranteed"], report["balance"]["broken_cases"]) == (False, ["chat-7"])


def test_a_retry_that_is_refused_is_not_a_missed_should(project):
    def intercept(request):
        is_retry = number(request) == 0 and project.provider.served["new"] > 1
        return error_response(400, "bad", "Cannot read this.") if is_retry else None

    project.provider.models["new"], project.provider.intercept = Model(STEADY), intercept
    (project.folder / "desk.cases.yaml").write_text(WRITTEN.replace("must: [contains: kg]", "should: [contains: zz]"))
    assert project.tracepin("run", "desk.cases.yaml", "--case", "c0", expect=3).regressed == {}


def test_the_assertions_of_an_abandoned_shard_are_unchecked(folder, monkeypatch):
    """Its one case is under the tenth that a stratum may lose, so only its assertions can hold the run back."""
    changes.abandon_shards(monkeypatch, lambda lease: len(lease.jobs) == 1)
    folder.model("desk", STEADY)
    folder.project.pin(traffic(luggage=101))
    folder.project.configure(assertions=[{"must": ["no_leaks"]}])
    ended = folder.tracepin("run", "desk", "--no-baseline", expect=3)
    [reason] = ended.report["candidates"][0]["unasserted"].values()
    assert "were lost while they ran its shard" in reason


def test_a_verdict_in_capitals_is_read(project):
    project.pin(traffic(luggage=50))
    wrong_on(project, "new", range(10))

    def shouting(request, rng):
        return say(rail_desk.judge(request, rng)["content"].replace("_better", " Better").replace('"equi', '"Equi'))

    project.provider.models["judge"] = Model(shouting, latency_s=0.001)
    assert project.tracepin(*RUN, expect=1).regressed == {"answer": {"luggage"}}


@pytest.mark.parametrize(("numbers", "code"), [((), 0), (range(10), 1)])
@pytest.mark.parametrize("option", ["", "--json -"])
def test_the_exit_code_is_the_verdicts_when_the_reader_has_gone(project, numbers, code, option):
    project.pin(traffic(luggage=50))
    wrong_on(project, "new", numbers)
    command = f'set -o pipefail; "$0" -m tracepin_console run desk --model new {option} | head -c 0'
    assert project.spawn(["bash", "-c", command, project.python]).wait().code == code
