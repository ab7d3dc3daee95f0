"""The reference pages say what the code does."""

import ast
import dataclasses
import inspect
import re
import runpy
from pkgutil import resolve_name
from typing import get_args, get_origin

import pytest
from pydantic import BaseModel

import tracepin
from tests.end_to_end.docs.pages import TOP, blocks, code_in, prose, read, rows, section
from tracepin import codec
from tracepin.checks.snapshots.values import TAGS, tag_of
from tracepin.cluster.triggers import TriggerRequest
from tracepin.config.expectations import Rule
from tracepin.config.project import Config
from tracepin.model.case import Case
from tracepin.model.trace import Call, Trace
from tracepin.services import suite_files
from tracepin.traces.formats import exported
from tracepin_console.pytest_plugin import snapshot_files

PACKAGES = ["console/tracepin_console", "scheduler/tracepin_scheduler", "workers/tracepin_workers", "shared/tracepin"]


def first_column(text):
    return {name for row in rows(text) for name in code_in(row[0])}


def blocks_of(kind, path=""):
    """Each block of settings inside a type, with its path as config.md writes it."""
    if inspect.isclass(kind) and issubclass(kind, BaseModel):
        yield path, kind
        for key, field in kind.model_fields.items():
            yield from blocks_of(field.annotation, f"{path}.{key}".removeprefix("."))
    else:
        for inner in get_args(kind):
            yield from blocks_of(inner, path + {dict: ".NAME", tuple: "[]"}.get(get_origin(kind), ""))


def test_the_page_of_commands_is_current():
    fresh = runpy.run_path(TOP / "scripts/write-commands")["page"]()
    assert read("docs/commands.md") == fresh, "docs/commands.md is stale; renew it with scripts/write-commands"


def test_the_config_page_names_every_key_and_no_other():
    table = rows(section("docs/config.md", "Every key"))
    listed = {path: set(code_in(keys)) for paths, keys, _ in table for path in code_in(paths)}
    real = {path or "tracepin.yaml": set(model.model_fields) for path, model in blocks_of(Config)}
    assert listed == {path: keys for path, keys in real.items() if not path.startswith("assertions[].")}


def test_the_cases_page_names_every_key_of_a_rule():
    keys = {key for _, model in blocks_of(Rule) for key in model.model_fields}
    assert keys - set(re.findall(r"(\w+)[`:]", read("docs/cases.md"))) == set()


def test_the_config_page_names_every_variable():
    source = "".join(path.read_text("utf-8") for package in PACKAGES for path in (TOP / package).rglob("*.py"))
    real = set(re.findall(r'"(TRACEPIN_[A-Z_]+)"', source)) - {"TRACEPIN_REPLAY_TOOL_URL"}  # tracepin sets that one
    assert first_column(section("docs/config.md", "Environment variables")) == real | {"FLOWER_BASIC_AUTH"}


def test_every_dotted_python_name_in_the_docs_can_be_imported():
    text = "".join(page.read_text() for page in TOP.glob("docs/*.md"))
    names = set(re.findall(r"`(tracepin(?:\.[a-z_]+)+\.[A-Z]\w+)`", text))
    assert "tracepin.traces.redaction.Redactor" in names
    assert all(map(resolve_name, names))


def test_the_api_page_has_every_name():
    assert sorted(re.findall(r"^### (.+)", prose("docs/python.md"), re.MULTILINE)) == sorted(tracepin.__all__)


@pytest.mark.parametrize("name", tracepin.__all__)
def test_a_signature_is_the_real_one(name):
    def bare(function):
        return [each.replace(annotation=each.empty) for each in inspect.signature(function).parameters.values()]

    shown = {}
    [text] = [block.text for block in blocks("docs/python.md", "The SDK") if ast.parse(block.text).body[0].name == name]
    exec(text, shown)
    assert bare(shown[name]) == bare(getattr(tracepin, name))


def test_the_api_page_has_every_attribute_of_an_answer():
    fields = {field.name for field in dataclasses.fields(tracepin.Answer)}
    assert first_column(section("docs/python.md", "Answer")) == fields | {"tool_calls"}


@pytest.mark.parametrize(
    ("page", "heading", "keys"),
    [
        ("formats", "A trace", {"schema", "gaps", *Trace.__struct_fields__}),
        ("formats", "A call", {"gap_kinds", *Call.__struct_fields__}),
        ("formats", "The file", suite_files._File.__struct_fields__),
        ("formats", "A case", Case.__struct_fields__),
        ("formats", "Snapshots", TAGS),
        (
            "formats",
            "Trigger messages",
            TriggerRequest.model_fields.keys() - {"live", "baseline_ref", "baseline_folder"},
        ),
    ],
)
def test_a_format_has_the_keys_that_its_page_lists(page, heading, keys):
    assert first_column(section(f"docs/{page}.md", heading)) == set(keys)


def test_the_formats_have_the_versions_that_their_page_gives():
    revision = max(path.name[:4] for path in (TOP / "shared/tracepin/store/migrations/versions").glob("[0-9]*.py"))
    versions = {
        "schema": f"{exported.PLAIN}`, or `{exported.PACKED}",
        "format": f"{suite_files.PLAIN}`, or `{suite_files.PACKED}",
        snapshot_files.FORMAT_KEY: snapshot_files.FORMAT,
    }
    for stated in [f"Revision {revision}", *(f'`"{key}": {version}`' for key, version in versions.items())]:
        assert f"| {stated} |" in read("docs/formats.md")


def test_the_examples_of_formats_are_read(tmp_path):
    trace, snapshot = (block.text for block in blocks("docs/formats.md") if block.language == "json")
    assert exported.read(codec.decode(trace)).calls[0].usage.input_tokens == 950
    (path := tmp_path / "snapshot.json").write_text(snapshot)
    assert tag_of(snapshot_files.read_snapshot(path)["due"]) == "$date"


def test_the_architecture_has_every_package():
    tree = blocks("CONTRIBUTING.md", "Architecture")[0].text
    listed = re.findall(r"^(\S+)/ .*\n((?: .*\n)*)", tree, re.MULTILINE)
    assert {package: set(re.findall(r"^ +(\w+)/", inner, re.MULTILINE)) for package, inner in listed} == {
        package: {path.parent.name for path in (TOP / package).glob("*/__init__.py")} for package in PACKAGES
    }
