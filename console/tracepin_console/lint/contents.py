"""Checks of what is sent to a model, wherever it is written: prompts, tools and the values of cases."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

from tracepin import codec
from tracepin.files import parse_tools, read_text
from tracepin.model import templates
from tracepin.redaction.walk import mapped
from tracepin_console.lint.locations import Location, SourceFile
from tracepin_console.lint.problems import Problems
from tracepin_console.lint.prompt_text import secrets_in, spelled, strays, texts_in
from tracepin_console.lint.tool_definitions import tool_faults

Tools = list[dict[str, Any]]

EXCUSE = "# not a secret"
SHORTEST_HIDDEN = 4  # hiding less would only garble the messages


def read_named(problems: Problems, named_at: Location, path: Path) -> str | None:
    with problems.catching(named_at):
        text = read_text(path)
        problems.files.add(path.resolve())
        return text
    return None


def check_secrets(problems: Problems, spot: Location, value: Any, *, is_test_data: bool = False) -> None:
    """Report keys and passwords in a value. In test data a password is often made up, so it is only a warning."""
    for place, text in texts_in(value):
        for start, end, kind in secrets_in(text, str(place[-1]) if place else ""):
            secret, where = text[start:end], spot.at(*place).inside(text, start)
            if len(secret) >= SHORTEST_HIDDEN:
                problems.secrets.add(secret)
            if where.row is None and EXCUSE in "".join(where.source.lines[where.line - 1 : where.line]):
                continue
            if kind == "key":
                problems.add(where, "this holds what looks like a key; remove it, and revoke it", about=secret)
            else:
                message = "this holds what looks like a password or token; remove it if it is real"
                problems.add(where, message, is_error=not is_test_data)


def check_template(problems: Problems, spot: Location, text: str, variables: Collection[str] = ()) -> bool:
    """Check a template, and say whether it can be filled in. A stray placeholder named like a variable is an error."""
    check_secrets(problems, spot, text)
    with problems.catching(spot.inside(text, logic.start() if (logic := templates.LOGIC.search(text)) else 0)):
        templates.check(text)
        style = templates.style_of([text])
        for offset, stray, name in strays(text, style):
            remedy = f"write {spelled(name, style)} if it is meant as one" if name else "remove it or open it"
            message = f"{stray} is no placeholder here, and would be sent unfilled; {remedy}"
            problems.add(spot.inside(text, offset), message, is_error=name in variables)
        return True
    return False


def check_plain_prompt(problems: Problems, spot: Location, text: str) -> None:
    check_secrets(problems, spot, text)
    for offset, stray, _ in strays(text, None):
        message = f"{stray} would be sent unfilled, as this prompt is no template; fill it in, or use `template`"
        problems.add(spot.inside(text, offset), message, is_error=False)


def check_tools(problems: Problems, spot: Location, tools: Tools, *, allows_optional: bool) -> None:
    check_secrets(problems, spot, tools)
    # A fault may quote the end of a value, by which a secret could no longer be told.
    hidden = mapped(tools, "", lambda text, _: problems.without_secrets(text))
    for place, message, is_error in tool_faults(hidden, allows_optional=allows_optional):
        problems.add(spot.at(*place), message, is_error=is_error)


def check_tools_file(problems: Problems, named_at: Location, path: Path, *, allows_optional: bool) -> Tools | None:
    if (text := read_named(problems, named_at, path)) is None:
        return None
    spot = Location(SourceFile(path))
    with problems.catching(spot):
        tools = parse_tools(text, spot.source.name)
        inner = spot.at("tools") if isinstance(codec.decode(text), dict) else spot
        check_tools(problems, inner, tools, allows_optional=allows_optional)
        return tools
    check_secrets(problems, Location(spot.source, row=1), text)
    return None


def check_length(problems: Problems, spot: Location, tokens: int, others_over: int = 0) -> None:
    if problems.max_tokens and tokens > problems.max_tokens:
        others = f" (the longest of {others_over + 1:,} that are over)" if others_over else ""
        length = f"about {tokens:,} tokens{others}, and the budget is {problems.max_tokens:,}"
        problems.add(spot, f"{length}; shorten the prompt, tools or history, or raise --max-tokens")
