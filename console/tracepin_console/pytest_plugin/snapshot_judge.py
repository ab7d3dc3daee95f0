"""Asks the project's judge whether reworded texts still mean what their snapshots do."""

from pathlib import Path
from typing import NoReturn

import pytest

from tracepin.checks.rubric import Pair
from tracepin.checks.snapshots.diff import SnapshotDifference
from tracepin.config.configured_judge import configured_judge
from tracepin.config.project import FILE_NAME, Config, load_config
from tracepin.errors import UsageError
from tracepin.model.case import Case, Reference
from tracepin.model.judge import Judge, Judgement
from tracepin_console.pytest_plugin.folders import project_folder
from tracepin_console.pytest_plugin.snapshot_files import Secrets
from tracepin_workers.judge.standalone import StandaloneJudge

UNKNOWN_QUESTION = "(The request is not known. Each answer is a text that an application gave for the same input.)"


def changed_meanings(
    test: pytest.Item, texts: list[SnapshotDifference], question: str | None, context: str | None, secrets: Secrets
) -> dict[str, Judgement]:
    """Give, by path, the judgements of the texts that the judge finds not equivalent in both orders."""
    said = {"system": context, "user": question or UNKNOWN_QUESTION}
    messages = [{"role": role, "content": secrets.hidden_in(text)} for role, text in said.items() if text]
    case = Case("snapshot", {"messages": messages}, Reference([], None))
    pairs = {(text.found, text.stored): Pair(case, text.found, text.stored) for text in texts}
    with StandaloneJudge(*_config_and_judge(project_folder(test.path, test.config))) as judge:
        rulings = dict(zip(pairs, judge.confirm(list(pairs.values())), strict=True))
    changed = {key: judgement for key, judgement in rulings.items() if judgement.outcome != "equivalent"}
    for judgement in changed.values():
        judgement.reason = secrets.hidden_in(judgement.reason)
    return {text.path: changed[text.found, text.stored] for text in texts if (text.found, text.stored) in changed}


def _config_and_judge(folder: Path) -> tuple[Config, Judge]:
    config = load_config(folder / FILE_NAME)
    if config.judge and config.judge.rubric:
        settings = config.judge.model_copy(update={"rubric": folder / config.judge.rubric})
        config = config.model_copy(update={"judge": settings})
    return config, configured_judge(config, lambda: _no_judge(folder)) or _no_judge(folder)


def _no_judge(folder: Path) -> NoReturn:
    raise UsageError(f"set judge.model in {folder / FILE_NAME}, or compare without a judge by passing exact='*'")
