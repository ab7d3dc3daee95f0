"""Read a file of written cases, and make cases of it."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails, PydanticCustomError

from tracepin import codec
from tracepin.config.case_file import CaseFile, WrittenCase
from tracepin.config.case_sheet import read_sheet
from tracepin.errors import UsageError
from tracepin.files import read_text, read_tools_file, read_yaml
from tracepin.model import templates
from tracepin.model.assertions import CallPattern, ScopedAssertions
from tracepin.model.case import SMOKE_TAG, Case, Reference, Stub, Written
from tracepin.model.chat import Message, instructions_of, tool_schemas
from tracepin.model.settings import describe
from tracepin.sheets import SHEET_SUFFIXES

SUFFIXES = (".yaml", ".yml", *SHEET_SUFFIXES)
DEFAULT_STRATUM = "written"
NO_ASSERTION = "has no assertion, so it would check nothing; give it a `must` or a `should`"


def is_case_file(name: str) -> bool:
    return name.lower().endswith(SUFFIXES)


def case_settings(given: dict[str, Any], name: str) -> CaseFile:
    try:
        return CaseFile.model_validate(given)
    except ValidationError as error:
        fault, problem = error.errors()[0], describe(error)
        match fault["loc"]:
            case ("cases", int(number), *inside):
                problem = f"case {case_label(given['cases'][number], number)}: {describe_at(fault, inside)}"
        raise UsageError(f"{name}: {problem}") from None


def case_label(given: Any, number: int) -> str:
    """Name a case that may not be valid, by its `name` or else by its place in the list."""
    name = given.get("name") if isinstance(given, dict) else None
    return str(name or number + 1)


def describe_at(fault: ErrorDetails, place: Iterable[str | int]) -> str:
    """Describe one of pydantic's faults as if it were at `place`."""
    kind = PydanticCustomError(fault["type"], fault["msg"])
    return describe(ValidationError.from_exception_data("", [{"type": kind, "loc": tuple(place), "input": None}]))


@dataclass(frozen=True)
class WrittenFile:
    """A case file, with the prompt and the tools that it names."""

    path: Path
    settings: CaseFile
    prompt: str | None
    tools: list[dict[str, Any]] | None

    @classmethod
    def read(cls, path: Path, spare_prompt: str | None = None) -> "WrittenFile":
        is_sheet, folder = path.suffix.lower() in SHEET_SUFFIXES, path.parent
        settings = CaseFile(sheet=Path(path.name)) if is_sheet else case_settings(read_yaml(path), str(path))
        prompt = read_text(folder / settings.prompt) if settings.prompt else spare_prompt
        if prompt is not None and not templates.is_usable(prompt):
            raise UsageError(f"{path}: the prompt must be text and placeholders, with no condition or loop")
        tools = read_tools_file(folder / settings.tools) if isinstance(settings.tools, Path) else settings.tools
        return cls(path, settings, prompt, tools)

    @cached_property
    def template(self) -> templates.Parsed | None:
        return None if self.prompt is None else templates.parse(self.prompt, templates.style_of([self.prompt]))

    @property
    def placeholders(self) -> list[str]:
        return list(dict.fromkeys(self.template.names)) if self.template else []

    @property
    def suite_name(self) -> str:
        """The suite's name, made from the file's path so that files of one name in several folders stay apart."""
        path = os.path.relpath(self.path.with_name(self.path.name.partition(".")[0] or "cases"))
        return re.sub(r"[^\w-]+", "-", path)[-80:].strip("-") or "cases"

    def fingerprint(self, template: str | None = None, tools: list[dict[str, Any]] | None = None) -> str:
        """Give a fingerprint of the variables, the prompt and the tools. The arguments replace the file's own."""
        return codec.fingerprint(
            [(template or self.prompt or "").strip(), self.settings.variables, tools or self.tools]
        )

    @cached_property
    def cases(self) -> list[WrittenCase]:
        rows = read_sheet(self.path.parent / self.settings.sheet, self.placeholders) if self.settings.sheet else ()
        cases = [*self.settings.cases, *(case for _, case in rows)]
        for name, count in Counter(codec.as_name(case.name) for case in cases).most_common(1):
            if count > 1:
                raise UsageError(f"{self.path}: {count} cases are named {name!r}; give each a name of its own")
        return cases

    def shared_assertions(self) -> list[ScopedAssertions]:
        groups = [(None, self.settings), *self.settings.strata.items()]
        scoped = (ScopedAssertions(own.assertions(self.path.parent), stratum) for stratum, own in groups)
        return [each for each in scoped if each.assertions]

    def members(self) -> Iterator[tuple[str, Case]]:
        """Yield each case with its stratum. Its request has no model yet."""
        for case in self.cases:
            try:
                yield stratum_of(case), self.case(case)
            except UsageError as error:
                raise UsageError(f"{self.path}: case {case.name}: {error}") from None

    def case(self, case: WrittenCase) -> Case:
        own = self.own_variables(case)
        variables = self.settings.variables | own
        inherited = (stub for stub in self.settings.stubs if all(stub.pattern != each.pattern for each in case.stubs))
        stubs = [Stub(stub.pattern, stub.result) for stub in (*case.stubs, *inherited)]
        return Case(
            codec.as_name(case.name),
            self.request(case, variables),
            Reference([], None),
            metadata=variables,
            written=Written(stubs, own, self.settings.variables, is_prompted=self.prompt is not None),
            assertions=case.assertions(self.path.parent),
            tags=[*map(codec.as_name, tags_of(case))],
        )

    def own_variables(self, case: WrittenCase) -> dict[str, str]:
        """Give the variables that a case sets. Its input is one of them if the prompt has that placeholder."""
        is_filled_in = case.input is not None and "input" in self.placeholders
        return case.variables | ({"input": case.input or ""} if is_filled_in else {})

    def request(self, case: WrittenCase, variables: dict[str, str]) -> dict[str, Any]:
        messages = list(case.history)
        if case.input is not None and "input" not in self.placeholders:
            messages.append({"role": "user", "content": case.input})
        messages = self._with_prompt(messages, case, variables)
        if not any(message["role"] == "user" for message in messages):
            raise UsageError("it has no user message; give it an `input`")
        return {"messages": messages} if case.tools is None else {"messages": messages, "tools": case.tools}

    def _with_prompt(self, messages: list[Message], case: WrittenCase, variables: dict[str, str]) -> list[Message]:
        if (template := self.template) is None:
            return messages
        if instructions_of(messages):
            raise UsageError("its history has a system message, and the file has a prompt; remove one")
        for name in case.variables.keys() - set(template.names):
            if meant := get_close_matches(name, set(template.names) - case.variables.keys(), n=1, cutoff=0.75):
                raise UsageError(f"the prompt has no placeholder {name}; did you mean {meant[0]}?")
        if (text := template.filled(variables)) is None:
            lacking = next(name for name in template.names if name not in variables)
            raise UsageError(f"the prompt's placeholder {lacking} has no value; give it one under `variables`")
        # With nothing else to answer, the prompt is itself the question.
        return [{"role": "system" if messages else "user", "content": text}, *messages]


def tags_of(case: WrittenCase) -> tuple[str, ...]:
    return (*case.tags, SMOKE_TAG) if case.smoke else case.tags


def stratum_of(case: WrittenCase) -> str:
    return codec.as_name(case.stratum or next((tag for tag in case.tags if tag != SMOKE_TAG), DEFAULT_STRATUM))


def undefined_tools(tools: list[dict[str, Any]] | None, patterns: list[CallPattern]) -> list[str]:
    """List the patterns' tools that are not among those offered, since a rule or stub for one could never apply."""
    offered = tool_schemas({"tools": tools})
    return [pattern.tool for pattern in patterns if not any(map(pattern.names, offered))]
