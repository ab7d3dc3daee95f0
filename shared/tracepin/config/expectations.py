"""`must` and `should` as people write them, in the config, in a case file and on the command line."""

import os
import re
from collections.abc import Iterator
from difflib import get_close_matches
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue, ValidationError, model_validator

from tracepin import codec
from tracepin.checks.assertions.excerpts import excerpt
from tracepin.checks.assertions.json_text import schema_fault
from tracepin.errors import UsageError
from tracepin.files import parse_yaml, read_json_object
from tracepin.model import assertions as checks
from tracepin.model.assertions import AnyCheck, Assertion, CallPattern, Leak
from tracepin.model.settings import Settings, Text, describe, one_or_more, short_for

Switch = Literal["valid_json", "valid_markdown", "no_leaks"]  # these checks need no value
SWITCHES = get_args(Switch)
OPTIONS = ("name", "model", "match_case")
CEILINGS: dict[str, tuple[checks.Amount, str]] = {
    "max_output_tokens": ("output_tokens", "output tokens"),
    "max_input_tokens": ("input_tokens", "input tokens"),
    "max_latency_ms": ("latency_ms", "ms"),
}


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("is empty, so it would check nothing; fill it in")
    return text


def _compiles(pattern: str) -> str:
    try:
        re.compile(pattern)
    except re.error as error:
        raise ValueError(f"is not a valid regular expression ({error.msg}); correct it") from None
    if "\b" in pattern:
        raise ValueError(r"holds a backspace, as YAML reads \b in double quotes; use single quotes")
    return pattern


Filled = Annotated[Text, AfterValidator(_not_blank)]
Pattern = Annotated[Filled, AfterValidator(_compiles)]
Texts = Annotated[tuple[Filled, ...], one_or_more(Filled), Field(min_length=1)]


class CallSettings(Settings):
    tool: Filled
    arguments: dict[str, JsonValue] = Field(default_factory=dict)

    @property
    def pattern(self) -> CallPattern:
        return CallPattern(self.tool, self.arguments)


Call = Annotated[CallSettings, short_for("tool", CallSettings, str)]
Calls = Annotated[tuple[Call, ...], one_or_more(Call), Field(min_length=1)]


class LeakSettings(Settings):
    kinds: tuple[Leak, ...] = ("keys", "addresses")
    names: tuple[Filled, ...] = ()
    allow: tuple[Filled, ...] = ()


class SimilarSettings(Settings):
    at_least: float = Field(default=0.8, gt=0, le=1)
    to: Filled | None = None


class Rule(Settings):
    """One entry under `must` or `should`: a single check, and its options."""

    contains: Texts | None = None
    contains_any: Texts | None = None
    excludes: Texts | None = None
    matches: Pattern | None = None
    never_matches: Pattern | None = None
    valid_json: Literal[True] | None = None
    json_schema: dict[str, JsonValue] | Path | None = None
    valid_markdown: Literal[True] | None = None
    no_leaks: (
        Annotated[
            LeakSettings,
            BeforeValidator(lambda given: {} if given is True else given, json_schema_input_type=bool | LeakSettings),
        ]
        | None
    ) = None
    max_output_tokens: int | None = Field(default=None, gt=0)
    max_input_tokens: int | None = Field(default=None, gt=0)
    max_latency_ms: float | None = Field(default=None, gt=0)
    calls: Calls | None = None
    never_calls: Calls | None = None
    calls_in_order: Annotated[tuple[Call, ...], Field(min_length=2)] | None = None
    similar: Annotated[SimilarSettings, short_for("at_least", SimilarSettings, float)] | None = None
    criterion: Filled | None = None
    python: str | None = Field(default=None, pattern=r"^.+\.py:\w+$")

    name: Filled | None = None
    model: Filled | None = None
    match_case: bool = False

    @model_validator(mode="after")
    def _one_check(self) -> Self:
        given = [key for key in self.model_fields_set if key not in OPTIONS]
        if len(given) != 1:
            has = " and ".join(sorted(given)) or "none"
            raise ValueError(f"an assertion is one check, and this has {has}; start each with its own `- `")
        if getattr(self, given[0]) is None:
            raise ValueError(f"{given[0]} has no value; give one, in quotes if it starts with # or is null")
        return self

    def assertions(self, must: bool, folder: Path) -> Iterator[Assertion]:
        """Yield the assertions that this rule makes. File paths are relative to `folder`."""
        for words, check in self._checks(folder):
            rule = f"{'must' if must else 'should'} {words}"
            yield Assertion(codec.as_name(f"{self.name} ({rule})" if self.name else rule), must, check, self.model)

    def _checks(self, folder: Path) -> Iterator[tuple[str, AnyCheck]]:
        yield from self._on_text()
        yield from self._on_form(folder)
        for call in self.calls or ():
            yield f"call {call.pattern}", checks.Calls(call.pattern)
        for call in self.never_calls or ():
            yield f"never call {call.pattern}", checks.NeverCalls(call.pattern)
        order = [call.pattern for call in self.calls_in_order or ()]
        for first, then in pairwise(order):
            yield f"call {first} before {then}", checks.CallsInOrder(first, then)
        for key, (measure, unit) in CEILINGS.items():
            if most := getattr(self, key):
                yield f"take at most {most:,.0f} {unit}", checks.Ceiling(measure, most)
        if similar := self.similar:
            to = excerpt(similar.to) if similar.to else "the recording"
            yield f"have a similarity of {similar.at_least:g} to {to}", checks.Similar(similar.at_least, similar.to)
        if self.criterion:
            yield f"meet {excerpt(self.criterion.strip())}", checks.Criterion(self.criterion)
        if self.python:
            yield f"pass {self.python}", checks.Function(_located(self.python, folder))

    def _on_text(self) -> Iterator[tuple[str, AnyCheck]]:
        for text in self.contains or ():
            yield f'contain "{text}"', checks.Contains([text], self.match_case)
        if texts := self.contains_any:
            yield "contain " + " or ".join(f'"{text}"' for text in texts), checks.Contains([*texts], self.match_case)
        for text in self.excludes or ():
            yield f'exclude "{text}"', checks.Excludes(text, self.match_case)
        if self.matches:
            yield f"match /{self.matches}/", checks.Matches(self.matches)
        if self.never_matches:
            yield f"never match /{self.never_matches}/", checks.NeverMatches(self.never_matches)
        if leaks := self.no_leaks:
            kinds = ", ".join([*leaks.kinds, "listed names"] if leaks.names else leaks.kinds)
            yield f"leak no {kinds}", checks.NoLeaks([*leaks.kinds], [*leaks.names], [*leaks.allow])

    def _on_form(self, folder: Path) -> Iterator[tuple[str, AnyCheck]]:
        if self.valid_json:
            yield "be valid JSON", checks.Json()
        if self.valid_markdown:
            yield "be well-formed Markdown", checks.Markdown()
        if (given := self.json_schema) is not None:
            schema = read_json_object(folder / given) if isinstance(given, Path) else given
            name = f"the schema in {given}" if isinstance(given, Path) else "the JSON Schema"
            if fault := schema_fault(schema):
                raise UsageError(f"{name} is not valid: {fault}")
            yield f"fit {name}", checks.Json(schema)


def _located(function: str, folder: Path) -> str:
    """Give a function's location relative to the working directory, so that a worker elsewhere finds it too."""
    file, _, name = function.rpartition(":")
    if not (path := folder / file).is_file():
        raise UsageError(f"python: there is no file {path}; name the function as FILE.py:NAME")
    return f"{Path(os.path.relpath(path)).as_posix()}:{name}"


def _switch_alone(given: Any) -> Any:
    if isinstance(given, str) and given not in SWITCHES:
        raise ValueError("an assertion is a check and its value, such as `contains: refund`, with a space after `:`")
    for key in given if isinstance(given, dict) else ():
        if key not in Rule.model_fields and (meant := get_close_matches(str(key), Rule.model_fields, n=1)):
            raise ValueError(f"{key} is not a known setting; did you mean {meant[0]}?")
    return {given: True} if isinstance(given, str) else given


OneRule = Annotated[Rule, BeforeValidator(_switch_alone, json_schema_input_type=Rule | Switch)]
Rules = Annotated[tuple[OneRule, ...], one_or_more(OneRule)]


class Expectations(Settings):
    must: Rules = ()
    should: Rules = ()

    def assertions(self, folder: Path) -> list[Assertion]:
        levels = ((True, self.must), (False, self.should))
        return [each for must, rules in levels for rule in rules for each in rule.assertions(must, folder)]


class ScopedExpectations(Expectations):
    """An entry of `assertions` in the config. Left without a scope, it holds for every case of every suite."""

    suite: Text | None = None
    stratum: Text | None = None
    case: Text | None = None


def parse_rules(given: dict[str, tuple[str, ...]]) -> dict[str, list[Any]]:
    """Parse the command line's `--must` and `--should` values, each of which is a line of YAML."""
    rules = {
        level: [line if line in SWITCHES else parse_yaml(line, f"--{level}") for line in lines]
        for level, lines in given.items()
        if lines
    }
    try:
        Expectations.model_validate(rules)
    except ValidationError as error:
        raise UsageError(f"--{describe(error)}") from None
    return rules
