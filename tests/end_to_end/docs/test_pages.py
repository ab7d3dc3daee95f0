"""What holds on every page: its commands parse, its examples are valid, and its links lead somewhere."""

import ast
import re
import shlex
from contextlib import suppress
from itertools import takewhile

import click
import pytest
import yaml

from tests.end_to_end.docs.pages import PAGES, TOP, blocks, code_in, name_of, prose, read
from tracepin.config.case_file import CaseFile
from tracepin.config.expectations import Expectations
from tracepin.config.judge import RubricFile
from tracepin.config.project import Config
from tracepin.files import parse_yaml
from tracepin_console.cli import main

COMMAND = re.compile(r"(?:^|\|\| +|-- |simulated\.py |exec (?:-T )?\w+ |^[A-Z_]+=\S+ )tracepin (.+)")
PLACEHOLDERS = {"RUN": "1", "MORE": "1", "N": "1"}
NAMES = [name_of(page) for page in PAGES]


def parse(line, *, whole):
    """With Click's own parser, so that nothing runs. In a sentence, a command may be named without its arguments."""
    lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    words = [PLACEHOLDERS.get(word, word) for word in takewhile(lambda word: word not in ("<", ">", "|", "&"), lexer)]
    command = main
    while isinstance(command, click.Group) and words and not words[0].startswith("-"):
        assert words[0] in command.commands, f"`tracepin {line}` names no command"
        command = command.commands[words.pop(0)]
    try:
        click.Command.parse_args(command, click.Context(command), words)
    except (click.MissingParameter, click.BadOptionUsage, click.exceptions.NoArgsIsHelpError):
        if whole:
            raise


def keys_fit(given, known):
    return all(key in known and (not isinstance(own, dict) or keys_fit(own, known[key])) for key, own in given.items())


def anchors(page):
    headings = re.findall(r"^#+ (.+)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_command_line_parses():
    typed = [
        found[1]
        for page in PAGES
        for block in blocks(page)
        for line in block.commands * (block.language == "sh")
        if (found := COMMAND.search(line))
    ]
    written = (page for page in PAGES if page.name != "commands.md")
    named = [found[1] for page in written for code in code_in(prose(page)) if (found := COMMAND.match(code))]
    assert typed
    assert named
    for line in typed + named:
        try:
            with suppress(click.exceptions.Exit):  # how --help ends
                parse(line, whole=line in typed)
        except click.UsageError as error:
            pytest.fail(f"`tracepin {line}`: {error.format_message()}")


@pytest.mark.parametrize("line", ["run desk --modle gpt-6.2-sol", "run", "pin desk --size many"])
def test_a_wrong_command_line_does_not_parse(line):
    with pytest.raises(click.UsageError):
        parse(line, whole=True)


def test_every_option_that_a_page_names_exists():
    # Those of pytest, Helm and the examples' runner.
    known = {"--junitxml", "--tracepin", "--tracepin-update", "--set-file", "--keep", "--help"}
    known |= {"--last-failed", "--tracepin-prune", "--quick"}
    known |= set(re.findall(r"--[a-z-]+", read("docs/commands.md")))
    named = {found[0] for page in PAGES for code in code_in(prose(page)) if (found := re.match(r"--[a-z-]+", code))}
    assert named - known == set()


@pytest.mark.parametrize(
    "block",
    [pytest.param(block, id=name) for name in NAMES for block in blocks(name) if block.language == "yaml"],
)
def test_every_yaml_example_is_valid(block):
    if block.text.startswith("- uses:"):
        [job] = yaml.safe_load(read("examples/github/prompt.yml"))["jobs"].values()
        assert yaml.safe_load(block.text) == job["steps"]
    elif block.file_name == "my-values.yaml":
        assert keys_fit(yaml.safe_load(block.text), yaml.safe_load(read("helm/values.yaml")))
    else:
        given = parse_yaml(block.text, "the example")
        models = {"cases": CaseFile, "criteria": RubricFile, "must": Expectations}
        model = next((model for key, model in models.items() if key in given), Config)
        assert model.model_validate(given).model_fields_set == given.keys()


def test_every_python_example_is_python():
    examples = [block.text for page in PAGES for block in blocks(page) if block.language == "python"]
    assert examples
    assert all(ast.parse(text).body for text in examples)


def test_every_relative_link_and_anchor_resolves():
    broken = []
    for page in PAGES:
        for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose(page)):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{name_of(page)}: {link}")
    assert broken == []


def test_the_readme_lists_every_page():
    assert set(re.findall(r"\]\((docs/[\w-]+\.md)\)", read("README.md"))) == set(map(name_of, TOP.glob("docs/*.md")))
