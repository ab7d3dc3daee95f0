"""Checks of prompts, tools, values and assertions, whether they are in a case file or in the config."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

from tracepin import codec
from tracepin.config.expectations import Expectations
from tracepin.config.project import Config
from tracepin.errors import UsageError
from tracepin.files import parse_tools, read_text
from tracepin.model import templates
from tracepin.model.assertions import Assertion, needs_of
from tracepin.redaction.walk import mapped
from tracepin_console.lint.problems import Location, Problems, SourceFile
from tracepin_console.lint.prompt_text import find_mistyped, secrets_in, spelled, texts_in
from tracepin_console.lint.tool_definitions import tool_faults
from tracepin_scheduler.planning.assertions import JUDGE_IS_OFF

Tools = list[dict[str, Any]]
PlacedAssertions = list[tuple[Location, Assertion]]

NOT_A_SECRET = "# not a secret"
SHORTEST_HIDDEN = 4  # hiding less would only garble the messages


def read_named(problems: Problems, named_at: Location, path: Path) -> str | None:
    with problems.catching(named_at):
        text = read_text(path)
        problems.files.add(path.resolve())
        return text
    return None


def check_secrets(problems: Problems, where: Location, value: Any, *, is_test_data: bool = False) -> None:
    """Report keys and passwords in a value. In test data a password is often made up, so it is only a warning."""
    for place, text in texts_in(value):
        for start, end, kind in secrets_in(text, str(place[-1]) if place else ""):
            secret, at_secret = text[start:end], where.at(*place).inside(text, start)
            if len(secret) >= SHORTEST_HIDDEN:
                problems.secrets.add(secret)
            if where.row is None and NOT_A_SECRET in "".join(where.source.lines[at_secret.line - 1 : at_secret.line]):
                continue
            if kind == "key":
                problems.add(at_secret, "this holds what looks like a key; remove it, and revoke it", about=secret)
            else:
                message = "this holds what looks like a password or token; remove it if it is real"
                problems.add(at_secret, message, is_error=not is_test_data)


def check_template(problems: Problems, where: Location, text: str, variables: Collection[str] = ()) -> bool:
    """Check a template, and say whether it can be filled in. A mistyped placeholder of a variable is an error."""
    check_secrets(problems, where, text)
    logic = templates.LOGIC.search(text)
    with problems.catching(where.inside(text, logic.start() if logic else 0)):
        templates.check(text)
        if templates.is_jinja(text):  # Jinja has parsed it, so no placeholder is mistyped.
            return True
        style = templates.style_of([text])
        for offset, typo, name in find_mistyped(text, style):
            remedy = f"write {spelled(name, style)} if it is meant as one" if name else "remove it or open it"
            message = f"{typo} is not a placeholder here, and would be sent as it is; {remedy}"
            problems.add(where.inside(text, offset), message, is_error=name in variables)
        return True
    return False


def check_plain_prompt(problems: Problems, where: Location, text: str) -> None:
    check_secrets(problems, where, text)
    for offset, typo, _ in find_mistyped(text, None):
        message = f"{typo} would be sent unfilled, as this prompt is not a template; fill it in, or use `template`"
        problems.add(where.inside(text, offset), message, is_error=False)


def allows_optional(config: Config, model: str | None) -> bool:
    """Say whether the model's provider lets a strict tool have optional arguments."""
    provider = config.provider(config.locate(model or config.baseline.model or "")[0])
    return provider is not None and provider.adapter.allows_optional_strict_arguments


def check_tools(problems: Problems, where: Location, tools: Tools, *, allows_optional: bool) -> None:
    check_secrets(problems, where, tools)
    # A fault may quote the end of a value, by which a secret could no longer be told.
    hidden = mapped(tools, "", lambda text, _: problems.without_secrets(text))
    for place, message, is_error in tool_faults(hidden, allows_optional=allows_optional):
        problems.add(where.at(*place), message, is_error=is_error)


def check_tools_file(problems: Problems, named_at: Location, path: Path, *, allows_optional: bool) -> Tools | None:
    if (text := read_named(problems, named_at, path)) is None:
        return None
    where = Location(SourceFile(path))
    with problems.catching(where):
        tools = parse_tools(text, where.source.name)
        inner = where.at("tools") if isinstance(codec.decode(text), dict) else where
        check_tools(problems, inner, tools, allows_optional=allows_optional)
        return tools
    check_secrets(problems, Location(where.source, row=1), text)
    return None


def check_length(problems: Problems, where: Location, tokens: int, others_over: int = 0) -> None:
    if problems.max_tokens and tokens > problems.max_tokens:
        others = f" (the longest of {others_over + 1:,} that are over)" if others_over else ""
        length = f"about {tokens:,} tokens{others}, and the limit is {problems.max_tokens:,}"
        problems.add(where, f"{length}; shorten the prompt, tools or history, or raise --max-tokens")


def check_rules(
    problems: Problems, config: Config, where: Location, rules: Expectations, folder: Path
) -> PlacedAssertions:
    """Check a block's `must` and `should` rules, and give the assertions that the valid ones make."""
    made: PlacedAssertions = []
    for level, listed in (("must", rules.must), ("should", rules.should)):
        for number, rule in enumerate(listed):
            at_rule = where.at(level, number)
            with problems.catching(at_rule):
                assertions = list(rule.assertions(level == "must", folder))
                made += ((at_rule, each) for each in assertions)
                for need in needs_of(assertions):
                    _require(config, need)
    return made


def _require(config: Config, need: str) -> None:
    if need == "judge" and not config.judge:
        raise UsageError(JUDGE_IS_OFF)
    if need == "embeddings" and not config.embeddings:
        raise UsageError("`similar` needs an embedding model; set embeddings.model")
    file, _, name = need.rpartition(":")
    if file:
        code = read_text(Path(file))  # not imported, since lint runs nobody's code
        if name not in code and "import *" not in code:
            raise UsageError(f"{file} has no function {name}; check its name")
