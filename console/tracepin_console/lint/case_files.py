"""Checks of a case file. They repeat a run's steps one part at a time, since a run stops at the first fault."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from tracepin import codec
from tracepin.config.case_file import CaseFile, WrittenCase
from tracepin.config.case_sheet import read_sheet
from tracepin.config.project import Config
from tracepin.config.written_cases import WrittenFile, stratum_of, undefined_tools
from tracepin.files import read_bytes, read_yaml
from tracepin.model.assertions import ScopedAssertions
from tracepin.model.case import Case, Reference
from tracepin.services.written_suites import checked_members
from tracepin.sheets import SHEET_SUFFIXES
from tracepin_console.lint import contents
from tracepin_console.lint.contents import Tools, check_secrets
from tracepin_console.lint.locations import Location, SourceFile
from tracepin_console.lint.problems import Problems
from tracepin_console.lint.prompt_text import request_tokens, strays, texts_in
from tracepin_console.lint.rules import ToolUse, check_rules, check_unrecorded, tool_uses
from tracepin_console.lint.salvage import salvaged
from tracepin_scheduler.planning.assertions import ASSERTIONS_ARE_OFF

TEST_DATA = {"name", "input", "history", "variables", "stubs"}


class Listed(NamedTuple):
    spot: Location
    case: WrittenCase
    is_whole: bool = True  # else a part was faulty, and what seems to be missing may be in it


def check_case_file(problems: Problems, config: Config, path: Path) -> None:
    problems.files.add(path.resolve())
    top = Location(SourceFile(path), row=1 if path.suffix.lower() in SHEET_SUFFIXES else None)
    with problems.catching(top):
        _CaseFileCheck(problems, config, top, {"sheet": path.name} if top.row else read_yaml(path)).run()


def allows_optional(config: Config, model: str | None) -> bool:
    provider = config.provider(config.locate(model or config.baseline.model or "")[0])
    return provider is not None and provider.adapter.allows_optional_strict_arguments


class _CaseFileCheck:
    def __init__(self, problems: Problems, config: Config, top: Location, given: dict[str, Any]) -> None:
        self.problems, self.config, self.top, self.folder = problems, config, top, top.source.path.parent
        check_secrets(problems, top, {key: given.get(key) for key in ("variables", "stubs")}, is_test_data=True)
        check_secrets(problems, top.at("parameters"), given.get("parameters"))
        listed = given.get("cases")
        self.cases = list(self._listed(listed)) if isinstance(listed, list) else []
        valid = {"cases": [each.case for each in self.cases]} if isinstance(listed, list) else {}
        settings, self.lost = salvaged(problems, top, CaseFile, given | valid, {"cases": [{"name": "spare"}]})
        self.allows_optional = allows_optional(config, settings.model)
        self.file = WrittenFile(top.source.path, settings, self._prompt(settings), self._tools(settings))
        self.placeholders = dict.fromkeys(self.file.template.names if self.file.template else ())
        self.has_own_tools = bool(config.baseline.agent or config.baseline.tools) or "tools" in self.lost

    def _listed(self, cases: list[Any]) -> Iterator[Listed]:
        for number, given in enumerate(cases):
            name = str((given.get("name") if isinstance(given, dict) else None) or number + 1)
            spot, spare = Location(self.top.source, ("cases", number), case=name), {"name": f"case {number + 1}"}
            if isinstance(given, dict):
                data = {key: value for key, value in given.items() if key in TEST_DATA}
                check_secrets(self.problems, spot, data, is_test_data=True)
                case, lost = salvaged(self.problems, spot, WrittenCase, given, spare)
                yield Listed(spot, case, is_whole=not lost)
            else:
                self.problems.add(spot, "a case is a block; give it a `name`, an `input` and a `must` or `should`")
                yield Listed(spot, WrittenCase.model_validate(spare), is_whole=False)

    def _prompt(self, settings: CaseFile) -> str | None:
        if settings.prompt is None:
            return None
        path = self.folder / settings.prompt
        text = contents.read_named(self.problems, self.top.at("prompt"), path)
        variables = {*settings.variables, *(name for each in self.cases for name in each.case.variables)}
        if text is not None and contents.check_template(
            self.problems, Location(SourceFile(path), row=1), text, variables
        ):
            return text
        self.lost.add("prompt")
        return None

    def _tools(self, settings: CaseFile) -> Tools | None:
        spot, tools = self.top.at("tools"), settings.tools
        if not isinstance(tools, Path):
            contents.check_tools(self.problems, spot, tools or [], allows_optional=self.allows_optional)
            return tools
        read = contents.check_tools_file(self.problems, spot, self.folder / tools, allows_optional=self.allows_optional)
        if read is None:
            self.lost.add("tools")
        return read

    def run(self) -> None:
        settings = self.file.settings
        if settings.sheet and "prompt" not in self.lost:
            self._add_sheet(self.folder / settings.sheet)
        self.problems.cases += len(self.cases)
        self._check_setup()
        self._check_names()
        self._check_unused(self.top, settings.variables)
        shared, lengths = self._check_shared(), []
        for listed in self.cases:
            self._check_assertions(listed, shared)
            lengths.append((self._check_request(listed), listed.spot))
        alone = request_tokens({"messages": [{"content": self.file.prompt}], "tools": self.file.tools})
        tokens, spot = max(lengths, key=lambda each: each[0], default=(alone, self.top.at("prompt")))
        over = sum(length > (self.problems.max_tokens or 0) for length, _ in lengths)
        contents.check_length(self.problems, spot, tokens, max(0, over - 1))

    def _add_sheet(self, path: Path) -> None:
        source = SourceFile(path)
        self.lost.add("sheet")  # until its last row is read
        with self.problems.catching(self.top.at("sheet")):
            read_bytes(path)  # a file that is not there is the fault of the line that names it
            self.problems.files.add(path.resolve())
            with self.problems.catching(Location(source, row=1)):
                for line, case in read_sheet(path, self.placeholders):
                    self.cases.append(Listed(spot := Location(source, row=line, case=case.name), case))
                    check_secrets(self.problems, spot, case.model_dump(include=TEST_DATA), is_test_data=True)
                self.lost.remove("sheet")

    def _check_setup(self) -> None:
        settings, baseline, add = self.file.settings, self.config.baseline, self.problems.add
        if settings.prompt and baseline.agent:
            add(self.top.at("prompt"), "an agent's prompt is in its code; remove `prompt`, or baseline.agent")
        if self.cases and not (settings.model or baseline.model or baseline.agent or "model" in self.lost):
            # Without a prompt, the file may be meant for `--agent`.
            add(self.top, "the cases have no model; set `model`, or baseline.model", is_error=bool(settings.prompt))
        if self.cases and self.config.policy.action("assertions") == "off":
            add(self.top, ASSERTIONS_ARE_OFF)
        if settings.pinned and settings.pinned.endswith(".json") and not (self.folder / settings.pinned).is_file():
            add(self.top.at("pinned"), f"there is no suite file {settings.pinned}; check the path")

    def _check_names(self) -> None:
        names = set()
        for spot, case, _ in self.cases:
            if (name := codec.as_name(case.name)) in names:
                self.problems.add(spot, "an earlier case has this name; give each a name of its own")
            names.add(name)
        if self.file.settings.pinned or self.lost or not all(each.is_whole for each in self.cases):
            return
        members = [(stratum_of(each.case), each.case.name) for each in self.cases]
        for stratum in self.file.settings.strata.keys() - {stratum for stratum, _ in members}:
            self.problems.add(self.top.at("strata", stratum), f"no case is in the stratum {stratum!r}; check its name")
        for entry in self.config.assertions:
            scope = ScopedAssertions([], entry.stratum, entry.case)
            if entry.suite == self.file.suite_name and not any(scope.covers(*m) for m in members):
                lacking = entry.case or entry.stratum
                self.problems.add(self.top, f"the config has assertions for {lacking}, which is not here; check it")

    def _check_unused(self, spot: Location, variables: Iterable[str]) -> None:
        is_for_agent = self.file.prompt is None and (self.config.baseline.agent or not self.file.settings.model)
        for name in () if is_for_agent or "prompt" in self.lost else variables:
            if name not in self.placeholders:
                message = f"no placeholder uses the variable {name}; add one to the prompt, or remove it"
                self.problems.add(spot.at("variables", name), message, is_error=False)

    def _check_shared(self) -> list[ScopedAssertions]:
        settings, shared, made = self.file.settings, [], []
        for stratum, rules in ((None, settings), *settings.strata.items()):
            spot = self.top if stratum is None else self.top.at("strata", stratum)
            made += (own := check_rules(self.problems, self.config, spot, rules, self.folder))
            shared.append(ScopedAssertions([assertion for _, assertion in own], stratum))
            if (rules.must or rules.should) and not own:
                self.lost.add("must")
        if not settings.pinned:  # pinned cases bring tools and recordings of their own
            check_unrecorded(self.problems, made)
            tools = [*(self.file.tools or ()), *(tool for each in self.cases for tool in each.case.tools or ())]
            self._are_offered(tool_uses(self.top, made, settings.stubs), tools)
        return shared

    def _are_offered(self, uses: Iterable[ToolUse], tools: Tools | None) -> bool:
        offer, are_offered = Case("", {"tools": tools}, Reference([], None)), True
        for spot, user, pattern in uses if tools or not self.has_own_tools else ():
            if undefined_tools(offer, [pattern]):
                are_offered = False
                message = f"{user} names the tool {pattern.tool}, which is not under `tools`; define it or correct it"
                self.problems.add(spot, message, is_error=bool(tools or self.file.prompt))
        return are_offered

    def _check_assertions(self, listed: Listed, shared: list[ScopedAssertions]) -> None:
        spot, case, is_whole = listed
        made = check_rules(self.problems, self.config, spot, case, self.folder)
        check_unrecorded(self.problems, made)
        contents.check_tools(self.problems, spot.at("tools"), case.tools or [], allows_optional=self.allows_optional)
        tools = self.file.tools if case.tools is None else case.tools
        are_offered = self._are_offered(tool_uses(spot, made, case.stubs), tools)
        are_made = len({where.place for where, _ in made}) == len(case.must) + len(case.should)
        if (
            is_whole
            and not self.lost - {"prompt", "tools", "sheet", "model"}
            and are_made
            and (are_offered or not made)
        ):
            # With a plain request, so that a fault in its own hides nothing here.
            plain = case.model_copy(update={"input": "?", "history": []})
            alone = self.file.settings.model_copy(update={"cases": (plain,), "sheet": None})
            with self.problems.catching(spot):
                file = WrittenFile(self.file.path, alone, None, self.file.tools)
                list(checked_members(file, shared, has_other_assertions=bool(self.config.assertions)))

    def _check_request(self, listed: Listed) -> int:
        """Check the request that a case would send, and give its estimated tokens."""
        spot, case, is_whole = listed
        self._check_unused(spot, case.variables)
        variables = self.file.settings.variables | case.variables
        for place, text in texts_in({"input": case.input, "history": case.history, "variables": case.variables}):
            for offset, stray, _ in (each for each in strays(text, None) if each.name in variables):
                message = f"{stray} would be sent unfilled, as only the prompt is filled in; write the value itself"
                self.problems.add(spot.at(*place).inside(text, offset), message, is_error=False)
        if not is_whole or self.lost & {"prompt", "variables"}:
            return 0
        given = {*variables} if case.input is None else {*variables, "input"}
        for name in (name for name in self.placeholders if name not in given):
            remedy = "give it an `input`" if name == "input" else "give it one under `variables`"
            self.problems.add(spot, f"the prompt's placeholder {name} has no value; {remedy}")
        blanks = dict.fromkeys(self.placeholders, "") | self.file.settings.variables
        file = replace(self.file, settings=self.file.settings.model_copy(update={"variables": blanks}))
        with self.problems.catching(spot):
            request = file.case(case.model_copy(update={"must": (), "should": ()})).request
            return request_tokens({"tools": file.tools} | request)
        return 0
