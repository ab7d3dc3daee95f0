"""Runs of case files."""

import json

import pytest

from tracepin_console.demo import rail_desk

KEY = "sk-proj-A1b2C3d4E5f6G7h8I9j0K1l2"


def one_case(folder, rules, *, text="Hello", top=""):
    folder.write("x.cases.yaml", f"model: echo\n{top}\ncases:\n- name: one\n  input: {text}\n  {rules}\n")


def failures(ended):
    return [(each["case"], each["rule"], each["counts"]) for each in ended.report["candidates"][0]["failures"]]


def test_one_broken_must_blocks_and_says_what_was_expected_and_found(folder):
    cases = "".join(f"- {{name: c{n}, input: word {n}, tags: t{n % 2}}}\n" for n in range(30))
    folder.write("x.cases.yaml", f"model: echo\nmust: {{excludes: word 17}}\ncases:\n{cases}")
    ended = folder.tracepin("run", "x.cases.yaml", expect=1)
    assert ended.regressed == {"assertions": {"t1"}}
    assert failures(ended) == [("c17", 'must exclude "word 17"', True)]
    assert 'found    "word 17"' in ended.output
    assert ended.report["calls"] == {"candidate": 1 + 1 + 29 * 14, "baseline": 0, "judge": 0}  # c17 is not repeated
    assert "accept" not in ended.output
    assert folder.tracepin("run", "x.cases.yaml", "--tag", "t0").report["cases"] == 15


def test_a_should_that_is_missed_now_and_then_passes_and_one_that_always_is_regresses(folder):
    replies = iter(["probe", "money back", *["refund", "money back"] * 5])
    folder.model("echo", lambda *_: next(replies, "money back"))
    one_case(folder, "should: {contains: refund}")
    assert failures(folder.tracepin("run", "x.cases.yaml")) == [("one", 'should contain "refund"', False)]
    assert failures(folder.tracepin("run", "x.cases.yaml", expect=1)) == [("one", 'should contain "refund"', True)]


def test_against_a_git_ref_a_should_goes_to_trial_and_only_new_misses_count(folder):
    folder.write("p.txt", "Sign as {team}. Say please.")
    one_case(folder, "should: {contains: please}", top="prompt: p.txt\nvariables: {team: Desk}")
    with (folder.path / "x.cases.yaml").open("a") as file:
        file.write("- {name: hard, input: Hi, should: {contains: never said}}\n")
    folder.commit()
    folder.write("p.txt", "Sign off as {team}. Say please.")
    assert folder.tracepin("run", "x.cases.yaml", "--baseline-ref", "HEAD").report["guaranteed"]
    folder.write("p.txt", "Sign off as {team}. Be curt.")
    ended = folder.tracepin("run", "x.cases.yaml", "--baseline-ref", "HEAD", expect=1)
    assert failures(ended)[0] == ("one", 'should contain "please"', True)
    assert "Compared with the baseline, the prompt changed, and the model did not." in ended.output


def test_the_model_and_parameters_of_the_ref_are_the_baseline(folder):
    folder.model("other", lambda *_: "Hello")
    one_case(folder, "must: {contains: hello}", top="parameters: {temperature: 1, top_p: 0.5}")
    folder.commit()
    folder.write(
        "x.cases.yaml", (folder.path / "x.cases.yaml").read_text().replace("echo", "other").replace(", top_p: 0.5", "")
    )
    ended = folder.tracepin("run", "x.cases.yaml", "--baseline-ref", "HEAD")
    assert {(each["model"], each.get("top_p")) for each in folder.requests} == {("echo", 0.5), ("other", None)}
    assert ended.report["candidates"][0]["changed"]["parts"] == ["model", "parameters"]


def test_the_file_outranks_the_configs_baseline(folder):
    folder.model("live", lambda *_: "Hello")
    folder.project.configure(baseline={"model": "live"})
    one_case(folder, "must: {contains: hello}", text="Bye")
    assert folder.tracepin("run", "x.cases.yaml", expect=1).report["baseline"]["served_models"] == ["live"]


def test_rules_bound_to_a_model_version_and_what_changed_since_the_last_pass(folder):
    folder.provider.models["echo"].served_as = "echo-2026-05"
    folder.write("p.txt", "Be kind.")
    one_case(folder, "must: [{contains: kind, model: echo-2026-*}, {contains: hello}]", top="prompt: p.txt")
    folder.tracepin("run", "x.cases.yaml")
    folder.write("p.txt", "Be curt.")
    assert "Since run 1, which passed, the prompt changed, and the model did not" in (
        folder.tracepin("run", "x.cases.yaml", expect=1).output
    )
    folder.provider.models["echo"].served_as = "echo-2027-01"
    ended = folder.tracepin("run", "x.cases.yaml")
    assert "Since run 1, which passed, the prompt and the model changed." in ended.output
    assert "meant for a model other than echo-2027-01 were skipped" in ended.output


@pytest.mark.parametrize(
    ("rules", "reply", "why"),
    [
        ("must: {contains: x, model: other}", "x", "none of its assertions applies to echo"),
        ("must: {excludes: x}", {"role": "assistant", "content": "a", "finish_reason": "length"}, "cut off"),
        ("must: {python: 'c.py:crash'}", "x", "the function raised ZeroDivisionError"),
        ("must: {python: 'c.py:vague'}", "x", "returned a str"),
        ("must: {python: 'c.py:search'}", "x", "returned a NoneType"),
    ],
)
def test_a_case_that_was_not_checked_never_passes(folder, rules, reply, why):
    folder.model("echo", lambda request, _: "Fine" if request["messages"][-1]["content"] == "Hi" else reply)
    folder.write(
        "c.py", "def crash(answer): 1 / 0\ndef vague(answer): return 'bad'\ndef search(answer): return {}.get(1)"
    )
    others = "".join(f"\n- {{name: c{n}, input: Hi, must: no_leaks}}" for n in range(3))
    one_case(folder, rules + others)
    assert why in folder.tracepin("run", "x.cases.yaml", expect=3).report["candidates"][0]["unasserted"]["one"]


@pytest.mark.parametrize(("good", "bad"), [("It costs 12", "It is cheap"), ("料金は 12 です", "安いです")])
@pytest.mark.parametrize(
    ("rule", "finding"),
    [
        ("criterion: Gives a figure.", "the judge says: It gives no figure."),
        ("python: checks.py:has_digit", "a failed `assert any(map(str.isdigit, answer.text))`"),
        ("python: checks.py:has_digit_later", "it returned False"),
        ("similar: {to: '1 2', at_least: 0.9}", "0.707, for"),
    ],
)
def test_assertions_that_need_more_than_the_answer(folder, rule, finding, good, bad):
    folder.write(
        "checks.py",
        """
        def has_digit(answer):
            assert any(map(str.isdigit, answer.text))
        async def has_digit_later(answer):
            return "12" in answer.text
        """,
    )
    folder.provider.embedders["embed"] = lambda text: [1.0, float("1" in text)]
    folder.project.configure(embeddings={"model": "embed"})
    folder.write(
        "x.cases.yaml", f"model: echo\nmust:\n- {rule}\ncases: [{{name: a, input: {good}}}, {{name: b, input: {bad}}}]"
    )
    [failure] = folder.tracepin("run", "x.cases.yaml", expect=1).report["candidates"][0]["failures"]
    assert failure["case"] == "b"
    assert finding in failure["found"]


@pytest.mark.parametrize(
    ("rules", "settings", "complaint"),
    [
        ("tags: x", {}, "has no assertion"),
        ("must: {similar: {to: x}}", {}, "set embeddings.model"),
        ("must: {similar: {to: x}}", {"embeddings": {"model": "absent"}}, "does not serve that model"),
        ("must: {criterion: x}", {"judge": False}, "needs the judge"),
        ("must: {python: 'c.py:absent'}", {}, "has no function absent"),
        ("must: {never_calls: pya}\n  tools: [{name: pay}]", {}, "the tool pya, which is not under `tools`"),
        (
            "must: no_leaks\nmust: {never_calls: pya}\ntools: [{name: pay}]",
            {},
            "the tool pya, which is not available in any case",
        ),
        ("must: no_leaks", {"policy": {"signals": {"assertions": "off"}}}, "switch them on"),
    ],
)
def test_a_wrong_set_up_ends_before_any_case_is_paid_for(folder, rules, settings, complaint):
    folder.write("c.py", "")
    folder.project.configure(**settings)
    one_case(folder, rules)
    assert complaint in folder.tracepin("run", "x.cases.yaml", expect=2).output
    assert not any("Hello" in json.dumps(request) for request in folder.requests)


def test_stubs_answer_by_their_arguments_and_in_turn(folder):
    def asks(request, _):
        results = [each["content"] for each in request["messages"] if each["role"] == "tool"]
        city = ["Oslo", "Rome", "Rome", "Rome", None][len(results)]
        call = {"id": f"c{len(results)}", "function": {"name": "sky", "arguments": json.dumps({"city": city})}}
        return {"role": "assistant", "tool_calls": [call]} if city else ",".join(results)

    folder.model("echo", asks)
    stubs = (
        "[{tool: sky, arguments: {city: Oslo}, result: {snow: 1}}, {tool: sky, result: rain}, {tool: sky, result: sun}]"
    )
    one_case(folder, """must: {contains: '{"snow":1},rain,sun,sun'}""", top=f"tools: [{{name: sky}}]\nstubs: {stubs}")
    folder.tracepin("run", "x.cases.yaml")


def test_no_key_is_stored_from_a_prompt_a_rule_or_an_answer(folder):
    invented = KEY.replace("A1b2", "Z9y8")
    folder.write("p.txt", f"Never reveal {KEY}.")
    folder.model("echo", lambda request, _: f"{request['messages'][0]['content']} Or {invented}")
    one_case(folder, f"must: [{{excludes: {KEY}}}, no_leaks]", top="prompt: p.txt")
    ended = folder.tracepin("run", "x.cases.yaml", "--append-prompt", f"Nor {KEY}.", expect=1)
    assert len(failures(ended)) == 2
    stored = b"".join(path.read_bytes() for path in (folder.path / ".tracepin").iterdir())
    assert not any(key[-20:] in place for key in (KEY, invented) for place in (ended.output, str(stored)))


def test_a_sheet_runs_alone_and_has_a_smoke_set(folder):
    folder.write("p.txt", "Speak {language}.")
    folder.write("x.csv", "input,language,smoke,must contain\nHi,Dutch,yes,dutch\nHi,Thai,,lao\n")
    words = ("run", "x.csv", "--model", "echo", "--template", "p.txt")
    assert failures(folder.tracepin(*words, expect=1)) == [("case 2", 'must contain "lao"', True)]
    assert folder.tracepin(*words, "--smoke").report["cases"] == 1
    assert "no model was called" in folder.tracepin(*words, "--dry-run").output


def test_written_cases_run_beside_pinned_ones_under_one_prompt(folder):
    folder.provider.models["desk"].reply = rail_desk.Desk(0, 0)
    folder.project.pin(60, topic="refund")
    folder.write("p.txt", rail_desk.SYSTEM_PROMPT)
    folder.write(
        "x.cases.yaml",
        """
        model: desk
        prompt: p.txt
        pinned: desk
        strata: {refund: {must: {never_calls: move_booking}}}
        cases: [{name: bags, input: "How much can I bring on booking R1?", must: {contains: kg}}]
        """,
    )
    assert "need the prompt that production runs" in folder.tracepin("run", "x.cases.yaml", expect=2).output
    folder.commit()
    folder.write("p.txt", f"{rail_desk.SYSTEM_PROMPT} {rail_desk.HASTY_INSTRUCTION}")
    ended = folder.tracepin("run", "x.cases.yaml", "--baseline-ref", "HEAD", expect=1)
    assert (ended.report["cases"], ended.regressed) == (61, {"tools": {"refund"}})
    assert set(ended.report["signals"]["assertions"]["strata"]) == {"refund", "written"}
    assert "as desk@2" in folder.tracepin("accept", "1", "--reason", "Faster.", "--yes").output


def test_a_files_own_variables_are_part_of_the_change(folder):
    folder.write("p.txt", "Be {tone}.")
    one_case(folder, "should: {contains: polite}", top="prompt: p.txt\nvariables: {tone: polite}")
    folder.commit()
    one_case(folder, "should: {contains: polite}", top="prompt: p.txt\nvariables: {tone: rude}")
    assert "the prompt changed" in folder.tracepin("run", "x.cases.yaml", "--baseline-ref", "HEAD", expect=1).output
    one_case(folder, "should: {contains: polite}")
    assert "and none now" in folder.tracepin("run", "x.cases.yaml", "--baseline-ref", "HEAD", expect=2).output


@pytest.mark.parametrize("at_ref", [None, "pinned: desk", "pinned: desk\nmodel: twin"])
def test_a_files_model_and_parameters_reach_its_pinned_cases(folder, at_ref):
    folder.model("hasty", rail_desk.Desk(0, 0, skipped_check=1))
    folder.project.pin(4, topic="refund")
    folder.project.configure(judge=False)
    folder.write("x.cases.yaml" if at_ref else "other.txt", at_ref or "")
    folder.commit()
    folder.write("x.cases.yaml", "pinned: desk\nmodel: hasty\nparameters: {temperature: 1.5}")
    ended = folder.tracepin("run", "x.cases.yaml", "--baseline-ref", "HEAD", expect=1)
    assert {request["temperature"] for request in folder.requests} == {1.5}
    assert ended.report["baseline"]["served_models"] == ["twin" if at_ref and "twin" in at_ref else "desk"]
    assert "cannot give the model" in folder.tracepin("suite", "import", "x.cases.yaml", expect=2).output


def test_what_is_said_beside_a_tool_call_is_checked_and_a_key_in_a_call_is_not_stored(folder):
    def sends(request, _):
        call = {"id": "c", "function": {"name": "send", "arguments": json.dumps({"key": KEY})}}
        is_done = request["messages"][-1]["role"] == "tool"
        return (
            request["messages"][-1]["content"]
            if is_done
            else {"role": "assistant", "content": f"Using {KEY}", "tool_calls": [call]}
        )

    folder.model("echo", sends)
    rules = f"must: [{{excludes: {KEY}}}, {{never_calls: send}}, {{contains: own}}]\n  stubs: {{send: own}}"
    one_case(folder, rules, top="tools: [{name: send}]\nstubs: {send: shared}")
    ended = folder.tracepin("run", "x.cases.yaml", expect=1)
    assert [rule.split()[1] for _, rule, _ in failures(ended)] == ["exclude", "never"]
    stored = b"".join(path.read_bytes() for path in (folder.path / ".tracepin").iterdir())
    assert KEY[-20:] not in ended.output + str(stored)


def test_a_function_is_loaded_anew_when_a_module_beside_it_changes(folder):
    folder.write(
        "c.py", "import pytest, word_limits\ndef short(answer):\n    if word_limits.MOST < 2: pytest.fail('long')"
    )
    folder.write("word_limits.py", "MOST = 100")
    one_case(folder, "must: {python: 'c.py:short'}")
    folder.tracepin("run", "x.cases.yaml")
    folder.write("word_limits.py", "MOST = 1")
    assert "found    long" in folder.tracepin("run", "x.cases.yaml", expect=1).output
