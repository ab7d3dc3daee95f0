"""Checks of assertions and stubs, in a case file or the config."""

from collections.abc import Iterator
from pathlib import Path

from tracepin.config.case_file import StubSettings
from tracepin.config.expectations import Expectations
from tracepin.config.project import Config
from tracepin.files import read_text
from tracepin.model.assertions import Assertion, CallPattern, Similar, call_patterns, needs_of
from tracepin_console.lint.locations import Location
from tracepin_console.lint.problems import Problems
from tracepin_scheduler.planning.assertions import JUDGE_IS_OFF

ToolUse = tuple[Location, str, CallPattern]  # where, by what, and which


def check_rules(
    problems: Problems, config: Config, spot: Location, rules: Expectations, folder: Path
) -> list[tuple[Location, Assertion]]:
    """Check a block's `must` and `should` rules, and give the assertions that the valid ones make."""
    made: list[tuple[Location, Assertion]] = []
    for level, listed in (("must", rules.must), ("should", rules.should)):
        for number, rule in enumerate(listed):
            with problems.catching(where := spot.at(level, number)):
                assertions = list(rule.assertions(level == "must", folder))
                made += ((where, each) for each in assertions)
                for lack in filter(None, (_lack(config, need) for need in needs_of(assertions))):
                    problems.add(where, lack)
    return made


def _lack(config: Config, need: str) -> str | None:
    if need == "judge":
        return None if config.judge else JUDGE_IS_OFF
    if need == "embeddings":
        return None if config.embeddings else "`similar` needs an embedding model; set embeddings.model"
    file, _, name = need.rpartition(":")
    code = read_text(Path(file))  # not imported, since lint runs nobody's code
    return None if name in code or "import *" in code else f"{file} has no function {name}; check its name"


def check_unrecorded(problems: Problems, made: list[tuple[Location, Assertion]]) -> None:
    for where, assertion in made:
        if isinstance(assertion.check, Similar) and not assertion.check.to:
            problems.add(where, "a written case has no recording for `similar` to compare with; give it a `to`")


def tool_uses(
    spot: Location, made: list[tuple[Location, Assertion]], stubs: tuple[StubSettings, ...]
) -> Iterator[ToolUse]:
    for where, assertion in made:
        yield from ((where, "an assertion", pattern) for pattern in call_patterns([assertion]))
    for number, stub in enumerate(stubs):
        yield spot.at("stubs", number, stub.tool), "a stub", stub.pattern
