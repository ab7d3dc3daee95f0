"""Checks of a case file. They repeat a run's steps one part at a time, since a run stops at the first fault."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from tracepin import codec
from tracepin.config.case_file import CaseFile, StubSettings, WrittenCase
from tracepin.config.case_sheet import read_sheet
from tracepin.config.project import Config
from tracepin.config.written_cases import NO_ASSERTION, WrittenFile, case_label, stratum_of, undefined_tools
from tracepin.files import read_bytes, read_yaml
from tracepin.model import templates
from tracepin.model.assertions import CallPattern, ScopedAssertions, Similar, call_patterns
from tracepin.sheets import SHEET_SUFFIXES
from tracepin_console.lint import contents
from tracepin_console.lint.contents import PlacedAssertions, Tools, check_secrets
from tracepin_console.lint.problems import Location, Problems, SourceFile, valid_part
from tracepin_console.lint.prompt_text import find_mistyped, request_tokens, texts_in
from tracepin_scheduler.planning.assertions import ASSERTIONS_ARE_OFF

TEST_DATA = {"name", "input", "history", "variables", "stubs"}
NO_RECORDING = "a written case has no recording for `similar` to compare with; give it a `to`"


class ListedCase(NamedTuple):
    where: Location
    case: WrittenCase
    is_whole: bool = True  # else a part was faulty, and what seems to be missing may be in it


def check_case_file(problems: Problems, config: Config, path: Path) -> None:
    problems.files.add(path.resolve())
    top = Location(SourceFile(path), row=1 if path.suffix.lower() in SHEET_SUFFIXES else None)
    with problems.catching(top):
        _CaseFileCheck(problems, config, top, {"sheet": path.name} if top.row else read_yaml(path)).run()


class _CaseFileCheck:
    def __init__(self, problems: Problems, config: Config, top: Location, given: dict[str, Any]) -> None:
        self.problems, self.config, self.top, self.folder = problems, config, top, top.source.path.parent
        check_secrets(problems, top, {key: given.get(key) for key in ("variables", "stubs")}, is_test_data=True)
        check_secrets(problems, top.at("parameters"), given.get("parameters"))
        listed = given.get("cases")
        self.cases = list(self._listed(listed)) if isinstance(listed, list) else []
        valid = {"cases": [each.case for each in self.cases]} if isinstance(listed, list) else {}
        settings, self.faulty = valid_part(problems, top, CaseFile, given | valid, {"cases": [{"name": "spare"}]})
        self.allows_optional = contents.allows_optional(config, settings.model)
        self.file = WrittenFile(top.source.path, settings, self._prompt(settings), self._tools(settings))
        self.has_other_tools = bool(config.baseline.agent or config.baseline.tools) or "tools" in self.faulty

    def _listed(self, cases: list[Any]) -> Iterator[ListedCase]:
        for number, given in enumerate(cases):
            where = Location(self.top.source, ("cases", number), case=case_label(given, number))
            spare = {"name": f"case {number + 1}"}
            if isinstance(given, dict):
                data = {key: value for key, value in given.items() if key in TEST_DATA}
                check_secrets(self.problems, where, data, is_test_data=True)
                case, faulty = valid_part(self.problems, where, WrittenCase, given, spare)
                yield ListedCase(where, case, is_whole=not faulty)
            else:
                self.problems.add(
                    where, "a case must be a YAML mapping; give it a `name`, an `input` and a `must` or `should`"
                )
                yield ListedCase(where, WrittenCase.model_validate(spare), is_whole=False)

    def _prompt(self, settings: CaseFile) -> str | None:
        if settings.prompt is None:
            return None
        path = self.folder / settings.prompt
        text = contents.read_named(self.problems, self.top.at("prompt"), path)
        variables = {*settings.variables, *(name for each in self.cases for name in each.case.variables)}
        start = Location(SourceFile(path), row=1)
        if text is not None and templates.is_jinja(text):
            contents.check_secrets(self.problems, start, text)
            message = "a case file's prompt must be text and placeholders, with no condition or loop"
            self.problems.add(start.inside(text, text.index("{%")), message)
        elif text is not None and contents.check_template(self.problems, start, text, variables):
            return text
        self.faulty.add("prompt")
        return None

    def _tools(self, settings: CaseFile) -> Tools | None:
        where, tools = self.top.at("tools"), settings.tools
        if not isinstance(tools, Path):
            contents.check_tools(self.problems, where, tools or [], allows_optional=self.allows_optional)
            return tools
        path = self.folder / tools
        read = contents.check_tools_file(self.problems, where, path, allows_optional=self.allows_optional)
        if read is None:
            self.faulty.add("tools")
        return read

    def run(self) -> None:
        settings = self.file.settings
        if settings.sheet and "prompt" not in self.faulty:
            self._add_sheet(self.folder / settings.sheet)
        self.problems.cases += len(self.cases)
        self._check_setup()
        self._check_names()
        self._check_unused(self.top, settings.variables)
        self._check_shared_assertions()
        lengths = []
        for listed in self.cases:
            self._check_assertions(listed)
            lengths.append((self._check_request(listed), listed.where))
        alone = request_tokens({"messages": [{"content": self.file.prompt}], "tools": self.file.tools})
        tokens, where = max(lengths, key=lambda each: each[0], default=(alone, self.top.at("prompt")))
        over = sum(length > (self.problems.max_tokens or 0) for length, _ in lengths)
        contents.check_length(self.problems, where, tokens, max(0, over - 1))

    def _add_sheet(self, path: Path) -> None:
        source = SourceFile(path)
        self.faulty.add("sheet")  # until its last row is read
        with self.problems.catching(self.top.at("sheet")):
            read_bytes(path)  # a file that is not there is the fault of the line that names it
            self.problems.files.add(path.resolve())
            with self.problems.catching(Location(source, row=1)):
                for line, case in read_sheet(path, self.file.placeholders):
                    where = Location(source, row=line, case=case.name)
                    self.cases.append(ListedCase(where, case))
                    check_secrets(self.problems, where, case.model_dump(include=TEST_DATA), is_test_data=True)
                self.faulty.remove("sheet")

    def _check_setup(self) -> None:
        settings, baseline, add = self.file.settings, self.config.baseline, self.problems.add
        if settings.prompt and baseline.agent:
            add(self.top.at("prompt"), "an agent's prompt is in its code; remove `prompt`, or baseline.agent")
        if self.cases and not (settings.model or baseline.model or baseline.agent or "model" in self.faulty):
            # Without a prompt, the file may be meant for `--agent`.
            add(self.top, "the cases have no model; set `model`, or baseline.model", is_error=bool(settings.prompt))
        if self.cases and self.config.policy.action("assertions") == "off":
            add(self.top, ASSERTIONS_ARE_OFF)
        if settings.pinned and settings.pinned.endswith(".json") and not (self.folder / settings.pinned).is_file():
            add(self.top.at("pinned"), f"there is no suite file {settings.pinned}; check the path")

    def _check_names(self) -> None:
        names = set()
        for where, case, _ in self.cases:
            if (name := codec.as_name(case.name)) in names:
                self.problems.add(where, "an earlier case has this name; give each a name of its own")
            names.add(name)
        if self.file.settings.pinned or self.faulty or not all(each.is_whole for each in self.cases):
            return
        members = [(stratum_of(each.case), each.case.name) for each in self.cases]
        for stratum in self.file.settings.strata.keys() - {stratum for stratum, _ in members}:
            self.problems.add(self.top.at("strata", stratum), f"no case is in the stratum {stratum!r}; check its name")
        for entry in self.config.assertions:
            scope = ScopedAssertions([], entry.stratum, entry.case)
            if entry.suite == self.file.suite_name and not any(scope.covers(*m) for m in members):
                lacking = entry.case or entry.stratum
                self.problems.add(self.top, f"the config has assertions for {lacking}, which is not here; check it")

    def _check_unused(self, where: Location, variables: Iterable[str]) -> None:
        is_for_agent = self.file.prompt is None and (self.config.baseline.agent or not self.file.settings.model)
        if is_for_agent or "prompt" in self.faulty:
            return
        for name in variables:
            if name not in self.file.placeholders:
                message = f"no placeholder uses the variable {name}; add one to the prompt, or remove it"
                self.problems.add(where.at("variables", name), message, is_error=False)

    def _check_shared_assertions(self) -> None:
        settings = self.file.settings
        made = contents.check_rules(self.problems, self.config, self.top, settings, self.folder)
        for stratum, rules in settings.strata.items():
            where = self.top.at("strata", stratum)
            made += contents.check_rules(self.problems, self.config, where, rules, self.folder)
        if not settings.pinned:  # pinned cases bring tools and recordings of their own
            tools = [*(self.file.tools or ()), *(tool for each in self.cases for tool in each.case.tools or ())]
            self._check_applicable(self.top, made, settings.stubs, tools)

    def _check_assertions(self, listed: ListedCase) -> None:
        where, case, is_whole = listed
        made = contents.check_rules(self.problems, self.config, where, case, self.folder)
        contents.check_tools(self.problems, where.at("tools"), case.tools or [], allows_optional=self.allows_optional)
        self._check_applicable(where, made, case.stubs, self.file.tools if case.tools is None else case.tools)
        blocks = (case, self.file.settings, self.file.settings.strata.get(stratum_of(case)))
        has_assertion = self.config.assertions or any(block.must or block.should for block in blocks if block)
        # A faulty key may be a misspelt `must`.
        if not has_assertion and is_whole and self.faulty <= {"prompt", "tools", "sheet", "model"}:
            self.problems.add(where, NO_ASSERTION)

    def _check_applicable(
        self, where: Location, made: PlacedAssertions, stubs: Iterable[StubSettings], tools: Tools | None
    ) -> None:
        """Report the assertions and stubs that need a recording or a tool that the cases do not have."""
        for at_rule, assertion in made:
            if isinstance(assertion.check, Similar) and not assertion.check.to:
                self.problems.add(at_rule, NO_RECORDING)
            self._check_offered(at_rule, "an assertion", call_patterns([assertion]), tools)
        for number, stub in enumerate(stubs):
            self._check_offered(where.at("stubs", number, stub.tool), "a stub", [stub.pattern], tools)

    def _check_offered(self, where: Location, user: str, patterns: list[CallPattern], tools: Tools | None) -> None:
        if patterns and (tools or not self.has_other_tools):
            for tool in undefined_tools(tools, patterns):
                message = f"{user} names the tool {tool}, which is not under `tools`; define it or correct it"
                self.problems.add(where, message, is_error=bool(tools or self.file.prompt))

    def _check_request(self, listed: ListedCase) -> int:
        """Check the request that a case would send, and give its estimated tokens."""
        where, case, is_whole = listed
        self._check_unused(where, case.variables)
        named = self.file.settings.variables | case.variables
        for place, text in texts_in({"input": case.input, "history": case.history, "variables": case.variables}):
            for offset, typo, _ in (each for each in find_mistyped(text, None) if each.name in named):
                message = f"{typo} would be sent unfilled, as only the prompt is filled in; write the value itself"
                self.problems.add(where.at(*place).inside(text, offset), message, is_error=False)
        if not is_whole or self.faulty & {"prompt", "variables"}:
            return 0
        variables = self.file.settings.variables | self.file.own_variables(case)
        for name in (name for name in self.file.placeholders if name not in variables):
            remedy = "give it an `input`" if name == "input" else "give it one under `variables`"
            self.problems.add(where, f"the prompt's placeholder {name} has no value; {remedy}")
        with self.problems.catching(where):
            blanks = dict.fromkeys(self.file.placeholders, "")  # so that a missing value hides no other fault
            return request_tokens({"tools": self.file.tools} | self.file.request(case, blanks | variables))
        return 0
