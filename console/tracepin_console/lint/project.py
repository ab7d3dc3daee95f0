"""Find a project's config, case files, prompts and tools, and run the checks on each."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from tracepin import codec
from tracepin.config.configured_judge import configured_pin
from tracepin.config.project import FILE_NAME, ArmSettings, Config, load_config
from tracepin.config.written_cases import is_case_file
from tracepin.errors import UsageError
from tracepin.files import read_yaml
from tracepin.sheets import SHEET_SUFFIXES
from tracepin_console.lint import contents
from tracepin_console.lint.case_files import check_case_file
from tracepin_console.lint.problems import Location, Problems, SourceFile, valid_part
from tracepin_console.lint.prompt_text import estimated_tokens

CASE_FILES = (".cases.yaml", ".cases.yml")
INSTALLED = ("node_modules", "site-packages")
MARKS_OF_AN_ENVIRONMENT = ("pyvenv.cfg", "conda-meta")


def lint(paths: Sequence[Path], max_tokens: int | None) -> Problems:
    problems, top = Problems(max_tokens), Location(SourceFile(Path(os.environ.get("TRACEPIN_CONFIG") or FILE_NAME)))
    files = [file for path in paths or [Path()] for file in _files(path)]
    others = [file for file in files if file.resolve() != top.source.path.resolve()]
    config = _config(problems, top)
    if not paths or others != files:
        _check_config(problems, config, top)
    # Case files first, since they say how the prompts and sheets that they name are meant.
    for file in sorted(others, key=lambda each: each.suffix.lower() in SHEET_SUFFIXES or not is_case_file(each.name)):
        if file.resolve() not in problems.files:
            _check_file(problems, config, file)
    if not (problems.files or problems.errors):
        raise UsageError(
            "found nothing to check: no *.cases.yaml, and no prompt, tools or assertions in the config; "
            "name the files, or start with `tracepin init`"
        )
    return problems


def _files(path: Path) -> list[Path]:
    if not path.exists():
        raise UsageError(f"there is no {path}; check the path")
    if not path.is_dir():
        return [path]
    if not (found := list(_case_files(path))) and path != Path():
        raise UsageError(f"found nothing to check in {path}: it has no *.cases.yaml; name its files themselves")
    return found


def _case_files(top: Path) -> Iterator[Path]:
    for folder, inner, names in os.walk(top):
        inner[:] = sorted(name for name in inner if _is_own(Path(folder, name)))
        yield from (Path(folder, name) for name in sorted(names) if name.endswith(CASE_FILES) and name[0] != ".")


def _is_own(folder: Path) -> bool:
    is_environment = any(os.path.lexists(folder / mark) for mark in MARKS_OF_AN_ENVIRONMENT)
    return not (folder.name.startswith(".") or folder.name in INSTALLED or is_environment)


def _config(problems: Problems, top: Location) -> Config:
    """Load the config. If it has faults, report them and give the part that is valid."""
    try:
        return load_config()
    except UsageError as error:
        config = Config()
        with problems.catching(top):
            config, _ = valid_part(problems, top, Config, read_yaml(top.source.path), {})
        if not problems.errors:  # the fault is in the environment's overrides
            raise error from None
        return config


def _check_config(problems: Problems, config: Config, top: Location) -> None:
    for number, entry in enumerate(config.assertions):
        problems.files.add(top.source.path.resolve())
        contents.check_rules(problems, config, top.at("assertions", number), entry, Path())
    with problems.catching(top.at("judge", "rubric")):
        configured_pin(config)
    _check_arm(problems, config, top.at("baseline"), config.baseline)
    for key, arms in (("baselines", config.baselines), ("candidates", config.candidates)):
        for name, arm in arms.items():
            _check_arm(problems, config, top.at(key, name), arm)


def _check_arm(problems: Problems, config: Config, where: Location, arm: ArmSettings) -> None:
    texts = []
    for key, path, check in (
        ("system_prompt", arm.system_prompt, contents.check_plain_prompt),
        ("template", arm.template, contents.check_template),
    ):
        if path and (text := contents.read_named(problems, where.at(key), path)) is not None:
            check(problems, Location(SourceFile(path), row=1), text)
            texts.append(text)
    if arm.append_prompt:
        problems.files.add(where.source.path.resolve())
        contents.check_plain_prompt(problems, where.at("append_prompt"), arm.append_prompt)
        texts.append(arm.append_prompt)
    if arm.tools:
        is_lenient = contents.allows_optional(config, arm.model)
        tools = contents.check_tools_file(problems, where.at("tools"), arm.tools, allows_optional=is_lenient)
        texts.append(codec.encode_text(tools or []))
    contents.check_length(problems, where, sum(map(estimated_tokens, texts)))


def _check_file(problems: Problems, config: Config, path: Path) -> None:
    if is_case_file(path.name):
        check_case_file(problems, config, path)
    else:
        arm = ArmSettings(tools=path) if path.suffix.lower() == ".json" else ArmSettings(template=path)
        _check_arm(problems, config, Location(SourceFile(path), row=1), arm)
