"""Choose a run's judge, pin it with the suite, and write the report's notes about it."""

from collections.abc import Callable, Iterator

from tracepin.config.configured_judge import configured_judge, configured_pin
from tracepin.config.project import Config
from tracepin.errors import UsageError
from tracepin.model.judge import Judge, JudgePin, accept_command, check_rubric_version, differences
from tracepin.model.suite import Suite
from tracepin.store import judge_pins
from tracepin.store.database import Connection
from tracepin_scheduler.run_state import RunState


def judge_for(
    connection: Connection, config: Config, suite: Suite, default: Callable[[], tuple[str, str]]
) -> Judge | None:
    """Give the configured judge, or refuse it if another is pinned. `default` gives the baseline's model."""
    history, now = judge_pins.history(connection, suite.name), configured_pin(config)
    if history and now and now.fingerprint != history[0].pin.fingerprint:
        pinned = history[0]
        check_rubric_version((each.pin for each in history), now)
        raise UsageError(
            f"the judge is not the one pinned with {pinned.place} ({'; '.join(differences(pinned.pin, now))}); "
            f"undo that, or run `{accept_command(pinned.place)}`"
        )
    return configured_judge(config, default)


def judge_notes(connection: Connection, run_state: RunState) -> Iterator[str]:
    if (judge := run_state.spec.judge) is None:
        return
    if run_state.spec.judge_is_default:
        yield f"The judge is the baseline's model, {judge.model}; set judge.model to use another."
    if not _models_under_test(run_state).isdisjoint({judge.model, run_state.served_judge or judge.model}):
        yield f"The judge, {judge.model}, is also the model under test, and may favour its own answers."
    served, pinned = run_state.served_judge, judge_pins.current(connection, run_state.suite.name)
    if served and pinned and (before := pinned.pin.served.get(judge.model, served)) != served:
        yield (
            f"The provider has changed the judge: {judge.model} was served by {before}, and now by {served}. "
            f"Check it with `tracepin judge calibrate`, then run `{accept_command(pinned.place)}`."
        )


def _models_under_test(run_state: RunState) -> set[str | None]:
    models: set[str | None] = set()
    for number in run_state.spec.candidates:
        if not ((arm := run_state.spec.arms[number]).agent or arm.recordings):  # an agent chooses its own
            models.update(arm.target(recorded)[1] for recorded in run_state.suite.contents.models)
        models.update(run_state.tallies[number].served_models)
    return models


def pin_judge(connection: Connection, run_state: RunState) -> None:
    """Pin the run's judge if its suite has none, or add the model that served it. Call this with the verdict."""
    if (judge := run_state.spec.judge) is None:
        return
    reason = f"first used in run {run_state.run.id}"
    used = JudgePin.of(judge, follows_baseline=run_state.spec.judge_is_default, reason=reason)
    used.served = {judge.model: run_state.served_judge} if run_state.served_judge else {}
    if (pinned := judge_pins.current(connection, run_state.suite.name)) is None:
        judge_pins.add(connection, run_state.suite.name, used)
    elif pinned.pin.fingerprint == used.fingerprint and used.served.keys() - pinned.pin.served.keys():
        judge_pins.add_served(connection, pinned, used.served)
