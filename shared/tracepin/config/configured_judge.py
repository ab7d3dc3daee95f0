"""The judge that the config describes."""

from collections.abc import Callable

from msgspec import UNSET

from tracepin.checks.rubric import DEFAULT_RUBRIC
from tracepin.config.judge import read_rubric
from tracepin.config.project import Config
from tracepin.errors import UsageError
from tracepin.model.judge import Judge, JudgePin


def configured_judge(config: Config, default: Callable[[], tuple[str, str]]) -> Judge | None:
    """Build the judge, or give None if it is off. `default` gives the provider and model if `judge.model` is unset."""
    if (settings := config.judge) is None:
        return None
    provider, model = config.locate(settings.model) if settings.model else default()
    rubric = read_rubric(settings.rubric) if settings.rubric else DEFAULT_RUBRIC
    judge = Judge(provider, model, settings.parameters, rubric, settings.context_tokens, settings.flex or UNSET)
    if 2 * len(rubric.text.encode(errors="replace")) > judge.room_bytes:
        raise UsageError(
            f"{settings.rubric} would fill over half of the judge's context; shorten it, or raise judge.context_tokens"
        )
    return judge


def configured_pin(config: Config) -> JudgePin | None:
    """Give the configured judge as a suite would pin it, or None if the judge is off."""
    judge = configured_judge(config, lambda: ("", ""))
    return JudgePin.of(judge, follows_baseline=not judge.model) if judge else None
