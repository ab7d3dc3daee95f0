"""Assertions on pinned cases, and bad traces that become cases."""

import pytest

from tracepin.files import read_yaml
from tracepin_console.demo import rail_desk

ORDER = "calls_in_order: [check_fare_rules, issue_refund]"


@pytest.fixture
def desk(folder):
    folder.model("desk", rail_desk.Desk(0, 0))
    folder.model("hasty", rail_desk.Desk(0, 0, skipped_check=1))
    return folder


def bad_trace(turns=1):
    [record] = rail_desk.conversations(1, topic="refund", seed=3, turns=turns)
    skipped = next(n for n, each in enumerate(record["messages"]) if "check_fare_rules" in str(each))
    del record["messages"][skipped : skipped + 2]
    return record | {"id": "incident"}


def test_a_must_holds_in_its_stratum_alone_and_says_if_the_baseline_breaks_it_too(desk):
    desk.project.pin(60)
    desk.project.configure(judge=False, assertions=[{"stratum": "luggage", "must": {"contains": "kg"}}])
    assert set(desk.tracepin("run", "desk").report["signals"]["assertions"]["strata"]) == {"luggage"}
    desk.project.configure(assertions=[{"case": "chat-3", "must": {"contains": "never said"}}])
    assert 'chat-3 broke the rule: must contain "never said"; so did the baseline' in (
        desk.tracepin("run", "desk", expect=1).output
    )
    desk.project.configure(policy={"signals": {"assertions": "warn", "latency": "off"}})
    assert "Warning in" in desk.tracepin("run", "desk").output
    desk.project.configure(assertions=[{"suite": "desk", "stratum": "refnud", "must": "no_leaks"}])
    assert "the stratum refnud, which desk lacks" in desk.tracepin("run", "desk", expect=2).output


def test_a_should_that_both_arms_often_miss_passes_and_a_drop_regresses(desk):
    desk.project.pin(60, topic="luggage")
    desk.model(
        "curt",
        lambda request, rng: rail_desk.Desk(0, 0)(request, rng)["content"].partition(".")[0] + " Bye now. So long.",
    )
    polite = {"contains_any": ["travels", "enjoy", "see you", "next time"]}  # a fifth of answers end otherwise
    desk.project.configure(judge=False, assertions=[{"should": polite}])
    cell = desk.tracepin("run", "desk", "--seed", "1").report["signals"]["assertions"]["measures"]["assertions"]
    assert 0 < cell["candidate"] < 0.5
    assert desk.tracepin("run", "desk", "--model", "curt", expect=1).regressed == {"assertions": {"luggage"}}


def test_similarity_is_to_the_recording_by_default(desk):
    desk.project.pin(3, topic="luggage")
    desk.provider.embedders["embed"] = lambda text: [1.0, 0.0] if "kg" in text else [0.0, 1.0]
    desk.project.configure(judge=False, embeddings={"model": "embed"}, assertions=[{"must": {"similar": 0.9}}])
    desk.tracepin("run", "desk", "--no-baseline")
    assert "found    0.000" in desk.tracepin("run", "desk", "--no-baseline", "--model", "echo", expect=1).output


def test_a_rule_about_a_redacted_value_finds_its_pseudonym(desk):
    [record] = rail_desk.conversations(1, topic="luggage")
    record["messages"][0]["content"] += " Never mention boss@example.com."
    desk.project.pin([record])
    desk.project.configure(judge=False, assertions=[{"must": {"excludes": "boss@example.com"}}])
    desk.tracepin("run", "desk", "--no-baseline")
    ended = desk.tracepin("run", "desk", "--no-baseline", "--model", "echo", expect=1)
    assert "assertions" in ended.regressed


def test_a_bad_trace_becomes_a_case_that_a_fix_passes_and_a_new_pin_keeps(desk):
    desk.project.pin([bad_trace()])
    desk.tracepin("suite", "add", "desk", "incident", "--must", ORDER)
    desk.tracepin("pin", "desk", "--all")
    desk.project.configure(policy={"signals": {"latency": "off", "tokens": "off"}})
    fixed = desk.tracepin("run", "desk", "--baseline-model", "hasty", "--model", "desk")
    assert set(fixed.report["signals"]) == {"assertions", "errors"}
    assert (
        "incident broke the rule" in desk.tracepin("run", "desk", "--no-baseline", "--model", "hasty", expect=1).output
    )


@pytest.mark.parametrize(
    "existing", [None, "# ours\r\nmodel: desk\r\nprompt: p.txt\r\ncases:\r\n- {name: a, input: Hi, must: no_leaks}\r\n"]
)
def test_a_bad_trace_is_appended_to_a_case_file(desk, existing):
    desk.project.pin([bad_trace()])
    path = desk.path / "x.cases.yaml"
    desk.write("p.txt", rail_desk.SYSTEM_PROMPT.replace("railway", "{business}"))
    if existing:
        path.write_bytes((existing := existing.replace("cases:", "variables: {business: bus}\r\ncases:")).encode())
    desk.tracepin("suite", "add", path.name, "incident", "--must", ORDER, "--should", "contains: euros")
    assert path.read_bytes().startswith((existing or "model: desk").encode())
    assert read_yaml(path)["cases"][-1].get("variables") == (existing and {"business": "railway"})
    desk.tracepin("run", path.name)
    assert "incident broke the rule" in desk.tracepin("run", path.name, "--model", "hasty", expect=1).output
    assert "already" in desk.tracepin("suite", "add", path.name, "incident", "--must", ORDER, expect=2).output


@pytest.mark.parametrize("indent", ["", "   "])
def test_an_added_case_is_indented_like_the_others(desk, indent):
    desk.project.pin([bad_trace()])
    written = f"model: desk  # ours\ncases:\n\n{indent}# The first.\n{indent}-   {{name: a, input: no}}\n"
    desk.write("x.cases.yaml", written)
    desk.tracepin("suite", "add", "x.cases.yaml", "incident", "--must", ORDER)
    assert (desk.path / "x.cases.yaml").read_text().startswith(f"{written}{indent}- name: incident\n")
    desk.write("x.cases.yaml", written + "must: no_leaks\n")
    assert "last key" in desk.tracepin("suite", "add", "x.cases.yaml", "incident", "--must", ORDER, expect=2).output


def test_a_rule_is_for_one_turn_and_for_a_tool_that_it_has(desk):
    desk.project.pin([bad_trace(turns=2)])
    assert (
        "no tool named pya"
        in desk.tracepin("suite", "add", "desk", "incident#2", "--must", "calls: pya", expect=2).output
    )
    assert "incident#2" in desk.tracepin("suite", "add", "desk", "incident", "--must", ORDER, expect=2).output


def test_an_imported_case_file_keeps_its_assertions_through_a_suite_file(desk):
    desk.write("rules.cases.yaml", "model: echo\nmust: {excludes: b}\ncases: [{name: a, input: a b, must: valid_json}]")
    desk.tracepin("suite", "import", "rules.cases.yaml")
    desk.tracepin("suite", "export", "rules", "rules.suite.json")
    ended = desk.tracepin("run", "rules.suite.json", "--no-baseline", expect=1)
    assert len(ended.report["candidates"][0]["failures"]) == 2
