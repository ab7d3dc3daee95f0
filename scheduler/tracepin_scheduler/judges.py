"""A run's judge: which one it gets, and what its report says of it."""

from collections.abc import Callable, Iterator

from tracepin.checks.rubric import Judge
from tracepin.config import Config
from tracepin.errors import UsageError
from tracepin.judges.configured import configured_judge, configured_pin
from tracepin.judges.pin import JudgePin, accept_command, check_rubric_version, differences
from tracepin.store import judge_pins
from tracepin.store.database import Connection
from tracepin.suites.suite import Suite
from tracepin_scheduler.course import Course


def judge_for(
    connection: Connection, config: Config, suite: Suite, default: Callable[[], tuple[str, str]]
) -> Judge | None:
    """`default` gives the baseline's provider and model. A judge other than the pinned one is refused."""
    history, now = judge_pins.history(connection, suite.name), configured_pin(config)
    if history and now and now.fingerprint != (pinned := history[0]).pin.fingerprint:
        check_rubric_version((each.pin for each in history), now)
        raise UsageError(
            f"the judge is not the one pinned with {pinned.place} ({'; '.join(differences(pinned.pin, now))}); "
            f"undo that, or run `{accept_command(pinned.place)}`"
        )
    return configured_judge(config, default)


def judge_notes(connection: Connection, course: Course) -> Iterator[str]:
    if (judge := course.spec.judge) is None:
        return
    if course.spec.judge_is_default:
        yield f"The judge is the baseline's model, {judge.model}; set judge.model to use another."
    if not _models_under_test(course).isdisjoint({judge.model, course.served_judge or judge.model}):
        yield f"The judge, {judge.model}, is also the model under test, and may favour its own answers."
    served, pinned = course.served_judge, judge_pins.current(connection, course.suite.name)
    if served and pinned and (before := pinned.pin.served.get(judge.model, served)) != served:
        yield (
            f"The provider has changed the judge: {judge.model} was served by {before}, and now by {served}. "
            f"Check it with `tracepin judge calibrate`, then run `{accept_command(pinned.place)}`."
        )


def _models_under_test(course: Course) -> set[str | None]:
    models: set[str | None] = set()
    for number in course.spec.candidates:
        if not (arm := course.spec.arms[number]).agent:  # an agent chooses its own
            models.update(arm.target(recorded)[1] for recorded in course.suite.contents.models)
        models.update(course.tallies[number].served_models)
    return models


def pin_judge(connection: Connection, course: Course) -> None:
    """Called as a run's verdict is stored."""
    if (judge := course.spec.judge) is None:
        return
    used = JudgePin.of(
        judge, follows_baseline=course.spec.judge_is_default, reason=f"first used in run {course.run.id}"
    )
    used.served = {judge.model: course.served_judge} if course.served_judge else {}
    if (pinned := judge_pins.current(connection, course.suite.name)) is None:
        judge_pins.add(connection, course.suite.name, used)
    elif pinned.pin.fingerprint == used.fingerprint and used.served.keys() - pinned.pin.served.keys():
        judge_pins.add_served(connection, pinned, used.served)
