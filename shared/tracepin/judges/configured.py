"""The judge that the config describes."""

from collections.abc import Callable
from pathlib import Path

from pydantic import ValidationError

from tracepin.checks.rubric import DEFAULT_RUBRIC, Judge, Rubric
from tracepin.config import Config
from tracepin.errors import UsageError
from tracepin.files import read_yaml
from tracepin.judges.pin import JudgePin
from tracepin.settings.base import describe
from tracepin.settings.judge import RubricFile


def configured_judge(config: Config, default: Callable[[], tuple[str, str]]) -> Judge | None:
    """None if the judge is off. `default` gives the provider and model where `judge.model` is not set."""
    if (settings := config.judge) is None:
        return None
    provider, model = config.locate(settings.model) if settings.model else default()
    rubric = read_rubric(settings.rubric) if settings.rubric else DEFAULT_RUBRIC
    judge = Judge(provider, model, settings.parameters, rubric, settings.context_tokens)
    if 2 * len(rubric.text.encode(errors="replace")) > judge.room_bytes:
        raise UsageError(
            f"{settings.rubric} would fill over half of the judge's context; shorten it, or raise judge.context_tokens"
        )
    return judge


def configured_pin(config: Config) -> JudgePin | None:
    """The same judge, as a suite would pin it."""
    judge = configured_judge(config, lambda: ("", ""))
    return JudgePin.of(judge, follows_baseline=not judge.model) if judge else None


def read_rubric(path: Path) -> Rubric:
    try:
        given = RubricFile.model_validate(read_yaml(path))
    except ValidationError as error:
        raise UsageError(f"{path}: {describe(error)}; a rubric has a name, a whole version and criteria") from None
    if given.name == DEFAULT_RUBRIC.name:
        raise UsageError(f"{path}: {given.name} is the name of tracepin's own rubric; choose another")
    # Spaces that nobody can see are no change of rubric.
    return Rubric(given.name, given.version, "\n".join(map(str.rstrip, given.criteria.strip().splitlines())))
