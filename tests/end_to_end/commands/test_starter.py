import json
import re
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner
from jsonschema import Draft202012Validator
from pydantic import ValidationError

from tests.support.project import KEY, Project
from tracepin.config.case_file import CaseFile
from tracepin.config.prices import price_of
from tracepin.config.project import Config, load_config
from tracepin.errors import UsageError
from tracepin.files import parse_yaml, read_yaml
from tracepin_console.cli import main
from tracepin_console.demo import rail_desk
from tracepin_console.demo.provider import Model, SimulatedProvider
from tracepin_console.starter.writing import cases_schema, config_schema

DOCS = Path(__file__).parents[3] / "docs"
HOLDS = {"role": "assistant", "content": json.dumps({"reason": "It offers none.", "holds": True})}
VALIDATORS = {Config: Draft202012Validator(config_schema()), CaseFile: Draft202012Validator(cases_schema())}


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("TRACEPIN_CONFIG", "OPENAI_BASE_URL"):
        monkeypatch.delenv(name, raising=False)


def tracepin(*words, expect=0):
    ended = CliRunner().invoke(main, words)
    assert ended.exit_code == expect, ended.output
    return ended.output


def accepts(kind, text):
    try:
        kind.model_validate(parse_yaml(text, ""))
    except (UsageError, ValidationError):
        return False
    return True


def shop(request, rng):
    last = request["messages"][-1]
    if "response_format" in request:
        return rail_desk.judge(request, rng) if "answer_a" in last["content"] else HOLDS
    if "A-1042" in last["content"]:
        function = {"name": "look_up_order", "arguments": '{"order_id": "A-1042"}'}
        return {"role": "assistant", "tool_calls": [{"id": "c1", "type": "function", "function": function}]}
    return {"role": "assistant", "content": last["content"] if last["role"] == "tool" else "Within 30 days."}


def test_the_example_passes_lint_and_runs_with_only_a_key(tmp_path):
    assert "tracepin run example.cases.yaml" in tracepin("init")
    assert "3 cases: 0 errors, 0 warnings" in tracepin("lint")
    assert not Path(".tracepin").exists()
    provider, model = load_config().locate(read_yaml(Path("example.cases.yaml"))["model"])
    assert price_of(load_config(), provider, model)
    config = Path("tracepin.yaml").read_text()
    with SimulatedProvider({model: Model(shop)}, key=KEY) as serving:
        project = Project(tmp_path, serving)
        Path("tracepin.yaml").write_text(config)
        project.env |= {"OPENAI_API_KEY": KEY, "OPENAI_BASE_URL": serving.base_url}
        try:
            assert project.tracepin("run", "example.cases.yaml").report["verdict"] == "pass"
        finally:
            project.close()


def test_each_file_fits_the_schema_that_it_links():
    tracepin("init")
    for name in ("tracepin.yaml", "example.cases.yaml"):
        text = Path(name).read_text()
        schema = json.loads(Path(re.match(r"# yaml-language-server: \$schema=(.+)", text)[1]).read_text())
        Draft202012Validator.check_schema(schema)
        Draft202012Validator(schema).validate(yaml.safe_load(text))


def test_the_commented_settings_work_once_uncommented():
    tracepin("init")
    text = re.sub(r"(?m)^( *)# ", r"\1", Path("tracepin.yaml").read_text().split("\n", 2)[2])
    assert list(Config.model_validate(parse_yaml(text, "")).providers) == ["openai", "anthropic", "local"]


@pytest.mark.parametrize("name", ["tracepin.yaml", "example.cases.yaml", "example.prompt.txt"])
def test_a_file_of_the_user_is_kept(name):
    Path(name).write_text("mine")
    assert f"Kept your {name}" in tracepin("init")
    assert Path(name).read_text() == "mine"


def test_a_second_init_only_renews_the_schemas():
    tracepin("init")
    Path("example.cases.yaml").unlink()
    Path("example.prompt.txt").unlink()
    Path("tracepin-schemas/config.json").write_text("{}")
    assert "Updated the schemas" in tracepin("init")
    assert json.loads(Path("tracepin-schemas/config.json").read_text()) == config_schema()
    assert not list(Path().glob("example.*"))


def test_a_file_in_the_way_gets_a_message():
    Path("tracepin-schemas").write_text("mine")
    assert "cannot write tracepin-schemas" in tracepin("init", expect=2)


def test_the_schemas_accept_the_examples_in_the_docs():
    blocks = [text for page in DOCS.glob("*.md") for text in re.findall(r"(?s)```yaml\n(.*?)```", page.read_text())]
    accepted = [(kind, text) for text in blocks for kind in VALIDATORS if accepts(kind, text)]
    assert len(accepted) >= 8
    for kind, text in accepted:
        VALIDATORS[kind].validate(parse_yaml(text, ""))


@pytest.mark.parametrize(
    ("text", "is_valid"),
    [
        ("", True),
        ("{judge: false, redact: off, refresh_days: false}", True),
        ("judge:\npolicy:\nproviders:\nassertions:\nbudget:", True),
        ("providers: {anthropic: , openai: {rpm: 5}, a: {base_url: 'https://a.example', azure: true}}", True),
        ("policy: {strict: yes, signals: {latency: warn, tokens: off, tools: false, answer: {action: false}}}", True),
        ("tools: {arguments: {a: loose, b: {tolerance: 0.1}}}", True),
        ("assertions: [{suite: 7, must: no_leaks, should: {contains: 30}}]", True),
        ("juge: false", False),
        ("judge: {modle: a}", False),
        ("providers: {openai: {key: a}}", False),
        ("policy: {signals: {latency: warm}}", False),
        ("policy: {signals: {speed: warn}}", False),
        ("assertions: [{must: [{contain: a}]}]", False),
    ],
)
def test_the_config_schema_agrees_with_tracepin(text, is_valid):
    assert accepts(Config, text) == VALIDATORS[Config].is_valid(yaml.safe_load(text)) == is_valid


@pytest.mark.parametrize(
    ("case", "is_valid"),
    [
        ("must: valid_json, tags: a, smoke: yes, input: 12", True),
        ("must: [no_leaks, {no_leaks: true}, {no_leaks: {names: [a]}}, {contains: [a, 1]}, {similar: 0.9}]", True),
        ("should: [{calls: a}, {never_calls: [a, {tool: b, arguments: {c: 1}}]}, {calls_in_order: [a, b]}]", True),
        ("must: [{json_schema: a.json}, {json_schema: {type: object}}, {python: 'a.py:b', name: c}]", True),
        ("stubs: {a: {b: 1}}, variables: {a: 1}, history: [{role: user, content: a}]", True),
        ("stubs: [{tool: a, result: null}], tools: [{name: a}]", True),
        ("inptu: a", False),
        ("must: [contains]", False),
        ("must: [{calls: {tool: a, argument: {}}}]", False),
    ],
)
def test_the_case_schema_agrees_with_tracepin(case, is_valid):
    text = f"cases: [{{name: a, {case}}}]"
    assert accepts(CaseFile, text) == VALIDATORS[CaseFile].is_valid(parse_yaml(text, "")) == is_valid
