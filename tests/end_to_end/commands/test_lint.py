import json
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner

from tracepin.config.written_cases import WrittenFile
from tracepin.errors import UsageError
from tracepin.model.chat import read_tools
from tracepin.services.written_suites import checked_members
from tracepin_console.cli import main
from tracepin_console.lint.prompt_text import estimated_tokens, find_mistyped
from tracepin_console.lint.tool_definitions import tool_faults

KEY = "sk-proj-" + "a1B2c3D4" * 4
CASE = {"name": "one", "input": "Hello", "must": [{"contains": "Hi"}]}
ID = {"type": "object", "properties": {"id": {"type": "string"}}, "required": ["id"]}
CLOSED = ID | {"additionalProperties": False}
TOOL = {"name": "look_up", "parameters": ID}


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("TRACEPIN_CONFIG", "TRACEPIN_BROKER", "OPENAI_API_KEY"):
        monkeypatch.delenv(name, raising=False)


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(text.encode())


def write_cases(*cases, prompt="Be brief.", file="a.cases.yaml", **settings):
    write(Path(file).parent / "p.txt", prompt)
    given = {"model": "m", "prompt": "p.txt", **settings, "cases": list(cases or [CASE])}
    write(file, yaml.safe_dump(given, sort_keys=False, allow_unicode=True))


def lint(*words, expect):
    ended = CliRunner().invoke(main, ["lint", *words])
    assert ended.exit_code == expect, ended.output
    return ended.output


def places(output):
    return [line.split(": ")[0] for line in output.splitlines()[:-1]]


def test_a_clean_file_passes_and_nothing_is_written():
    write_cases(prompt='Serve {shop}. Reply as {"a": {"b": []}}.', variables={"shop": "商店"}, tools=[TOOL])
    assert lint(expect=0) == "Checked 2 files and 1 case: 0 errors, 0 warnings.\n"
    assert sorted(path.name for path in Path().iterdir()) == ["a.cases.yaml", "p.txt"]


def test_nothing_to_check_is_no_pass():
    write("tracepin.yaml", "judge: false")
    write("venv/pyvenv.cfg", "")
    for folder in (".hidden", "venv", "node_modules"):
        write_cases(file=f"{folder}/a.cases.yaml")
    assert "nothing to check" in lint(expect=2)
    assert "there is no absent.txt" in lint("absent.txt", expect=2)
    write_cases(file="deep/er/a.cases.yml")
    assert "1 case" in lint(expect=0)


@pytest.mark.parametrize("saved", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")])
def test_every_problem_is_reported_at_its_line(saved):
    write("p.txt", saved("Serve {shop}.\nIn { city }."))
    text = f"""\
model: m
prompt: p.txt
temprature: 0
cases:
  - name: typos
    input: Hi
    must:
      - contain: x
      - matches: "("
  - name: unfilled
    input: |
      Hello,
      use {KEY}
    variables:
      colour: red
    must: [{{calls: refund}}]
"""
    write("a.cases.yaml", saved(text))
    assert places(lint(expect=1)) == [*(f"a.cases.yaml:{line}" for line in (3, 8, 9, 10, 13, 15, 16)), "p.txt:2"]


def test_a_key_that_looks_like_a_number_or_a_date_has_its_own_line():
    write_cases(variables={"a": "x", "007": "x", "2027-13-45": "x"})
    assert places(lint(expect=0)) == ["a.cases.yaml:4", "a.cases.yaml:5", "a.cases.yaml:6"]


def test_one_problem_of_many_cases_is_one_line():
    write_cases(*({"name": f"c{number}", "input": "Hi"} for number in range(200)), prompt="Serve {shop}.")
    output = lint(expect=1)
    assert len(places(output)) == output.count("cases 'c0', 'c1', 'c2' and 197 more") == 2
    assert "shop has no value" in output
    assert "no assertion" in output


@pytest.mark.parametrize(
    ("cases", "settings", "says"),
    [
        ([CASE, CASE], {}, "has this name"),
        ([CASE | {"must": []}], {}, "no assertion"),
        ([CASE | {"history": [{"role": "system", "content": "x"}]}], {}, "system message"),
        ([CASE | {"history": [{"role": "robot"}]}], {}, "robot"),
        ([CASE | {"variables": {"shopp": "x"}}], {"prompt": "At {shop}.", "variables": {"shop": "y"}}, "did you mean"),
        ([CASE | {"must": [{"calls": "lookup"}]}], {"tools": [TOOL]}, "lookup"),
        ([CASE | {"must": [{"json_schema": {"type": "text"}}]}], {}, "not valid"),
        ([CASE | {"must": [{"python": "absent.py:check"}]}], {}, "no file"),
        (["Hello"], {}, "must be a YAML mapping"),
        ([CASE], {"prompt": "{% if a %}Hi{% endif %}"}, "condition"),
        ([CASE], {"tools": "absent.json"}, "absent.json"),
        ([CASE], {"sheet": "absent.csv"}, "absent.csv"),
        ([CASE], {"parameters": {"model": "x"}}, "decoding"),
    ],
)
def test_what_a_run_refuses_is_an_error(cases, settings, says):
    def run():
        file = WrittenFile.read(Path("a.cases.yaml"))
        return list(checked_members(file, file.shared_assertions(), has_other_assertions=False))

    write_cases(*cases, **settings)
    with pytest.raises(UsageError):
        run()
    assert says in lint(expect=1)


@pytest.mark.parametrize(
    ("settings", "says"),
    [
        ({"strata": {"refunds": {"must": ["no_leaks"]}}}, "stratum 'refunds'"),
        ({"tools": [TOOL], "stubs": {"lookup": 1}}, "a stub names the tool lookup"),
        ({"tools": [TOOL], "must": [{"never_calls": "refund*"}]}, "an assertion names the tool refund*"),
        ({"should": [{"similar": 0.9}]}, "no recording"),
        ({"must": [{"python": "rules.py:absent"}]}, "no function absent"),
        ({"pinned": "absent.json"}, "no suite file"),
        ({"model": None}, "no model"),
    ],
)
def test_faults_of_the_file_as_a_whole(settings, says):
    write("rules.py", "raise SystemExit\ndef present(answer): ...")
    write_cases(**settings)
    assert says in lint(expect=1)


@pytest.mark.parametrize("text", ["", "cases: []", "cases: 3", "- a", "a: [", "cases:\n  - {1: 2}", "cases:\n", "\0"])
def test_a_broken_file_does_not_stop_the_others(text):
    write("a.cases.yaml", text)
    write_cases(CASE | {"must": []}, file="b.cases.yaml")
    assert {place.split(":")[0] for place in places(lint(expect=1))} == {"a.cases.yaml", "b.cases.yaml"}


def test_a_sheet_is_reported_by_its_own_lines():
    write("rows.csv", 'name;input;shop;must contain\nfirst;"a\nb";x;y\nsecond;c;;y\n')
    write_cases(prompt="At {shop}.", sheet="rows.csv", variables={})
    assert places(lint("rows.csv", "a.cases.yaml", expect=1)) == ["a.cases.yaml:6", "rows.csv:4"]


def test_warnings_alone_pass():
    write_cases(prompt="At {shop}, in { city }.", variables={"shop": "x", "colour": "red"})
    assert "0 errors, 2 warnings" in lint(expect=0)


@pytest.mark.parametrize(
    ("text", "style", "found"),
    [
        ("{a} { b } {{c}} %(d)s {first name} {名字}", "single", ["{ b }", "{{c}}", "%(d)s", "{first name}", "{名字}"]),
        ("{{ a }} {b} ${c} {{ d }", "double", ["{b}", "${c}", "{{ d }"]),
        ("Hi name} and {a} and {city.", "single", ["name}", "{city"]),
        ("Hi {{ name, welcome", "double", ["{{ name"]),
        ('{"a": {"b": {c}}, "d": {}} {{"e": 1}} {id: 1} { "f": true } :-}', "single", []),
        ('{\n  "a": null\n}', "double", []),
    ],
)
def test_lookalikes_are_found_and_json_is_left(text, style, found):
    assert [typo.text for typo in find_mistyped(text, style)] == found


@pytest.mark.parametrize(
    "settings",
    [
        {"prompt": f"用{KEY}"},
        {"variables": {"a": KEY}},
        {"stubs": {"look_up": {"deep": [KEY]}}, "tools": [TOOL]},
        {"tools": [TOOL | {"description": KEY}]},
        {"tools": [TOOL | {"parameters": {"required": KEY + " " + "x" * 150}}]},
        {"case": {"history": [{"role": "user", "content": KEY}]}},
        {"case": {"name": KEY, "must": []}},
    ],
)
def test_a_key_is_found_and_never_printed(settings):
    write_cases(CASE | settings.pop("case", {}), **settings)
    output = lint(expect=1)
    assert "looks like a key" in output
    assert KEY[-8:] not in output


def test_passwords_and_made_up_keys():
    write_cases(prompt="Use postgres://{user}:{word}@db.", variables={"user": "u", "word": "password: hunter2x"})
    assert "0 errors, 1 warning" in lint(expect=0)
    write("p.txt", "The password is hunter2x")
    assert "hunter2x" not in lint("p.txt", expect=1)
    write("a.cases.yaml", f"model: m\ncases:\n- name: a\n  input: {KEY}  # not a secret\n  must: no_leaks")
    lint(expect=0)


def test_the_budget_names_the_longest_case_and_counts_variables_and_tools():
    cases = [CASE | {"name": name, "variables": {"text": "退" * size}} for name, size in (("a", 80), ("b", 100))]
    write_cases(*cases, prompt="Read {text}")
    assert "case 'b': about 162 tokens (the longest of 2" in lint("--max-tokens", "100", expect=1)
    lint("--max-tokens", "162", expect=0)
    write_cases(*cases, prompt="Read {text}", tools=[TOOL])
    lint("--max-tokens", "162", expect=1)
    assert (estimated_tokens("退款" * 50), estimated_tokens("word" * 50)) == (150, 50)


@pytest.mark.parametrize(
    ("tool", "says"),
    [
        ({"name": "look_up"}, "earlier tool"),
        ({"name": "查询"}, "refuse this name"),
        ({"name": "a" * 65}, "refuse this name"),
        ({"parameters": {"type": "dict"}}, "not a JSON Schema"),
        ({"parameters": []}, "not a JSON Schema"),
        ({"parameters": {"type": "array"}}, "not an object"),
        ({"parameters": {"type": "object", "properties": {"a": ID | {"required": ["di"]}}}}, "names 'di'"),
        ({"input_schema": ID}, "under `parameters`"),
        ({"strict": True, "parameters": ID}, "additionalProperties"),
        ({"strict": True, "parameters": CLOSED | {"required": []}}, "require id"),
        ({"strict": True, "parameters": CLOSED | {"properties": {"id": {"items": ID}}}}, "parameters.id.items"),
    ],
)
def test_each_fault_of_a_tool(tool, says):
    (fault,) = tool_faults(read_tools([TOOL, {"name": "other"} | tool]))
    assert says in fault.message


def test_sound_tools_pass():
    either = ID | {"anyOf": [{"required": ["id"]}], "properties": {"id": True, "required": {"type": "boolean"}}}
    tools = [{"type": "web_search"}, {"name": "a"}, {"name": "b", "parameters": either}]
    assert not list(tool_faults(read_tools([*tools, {"name": "c", "strict": True, "parameters": CLOSED}])))
    write_cases(model="anthropic:m", tools=[{"name": "a", "strict": True, "parameters": CLOSED | {"required": []}}])
    lint(expect=0)


def test_what_the_config_names_is_checked_though_part_of_it_is_wrong():
    write("system.txt", "Hello.\nServe {shop}.")
    write("tools.json", json.dumps({"tools": [TOOL, TOOL]}, indent="\t"))
    config = """\
judge: false
budgett: 3
baseline: {system_prompt: system.txt, tools: tools.json}
candidates:
  new: {template: absent.txt}
assertions:
  - should: [{criterion: Is polite.}]
"""
    write("tracepin.yaml", config)
    expected = ["system.txt:2", "tools.json:18", "tracepin.yaml:2", "tracepin.yaml:5", "tracepin.yaml:7"]
    assert places(lint(expect=1)) == expected
