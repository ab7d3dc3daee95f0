"""A run's judge: which one it gets, and what its report says of it."""

from collections.abc import Callable, Iterator

from tracepin.checks.rubric import Judge
from tracepin.config import Config
from tracepin.judges import configured_judge
from tracepin.store.database import Connection
from tracepin.suites.suite import Suite
from tracepin_scheduler.course import Course


def judge_for(
    connection: Connection, config: Config, suite: Suite, default: Callable[[], tuple[str, str]]
) -> Judge | None:
    """`default` gives the baseline's provider and model."""
    return configured_judge(config, default)


def judge_notes(connection: Connection, course: Course) -> Iterator[str]:
    if course.spec.judge and course.spec.judge_is_default:
        yield f"The judge is the baseline's model, {course.spec.judge.model}; set judge.model to use another."


def pin_judge(connection: Connection, course: Course) -> None:
    """Called as a run's verdict is stored."""
