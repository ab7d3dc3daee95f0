"""Take the configured judge as a suite's own."""

from pathlib import Path
from typing import NamedTuple

from tracepin.config.configured_judge import configured_pin
from tracepin.config.project import Config
from tracepin.config.written_cases import WrittenFile, is_case_file
from tracepin.errors import UsageError
from tracepin.model.judge import JudgePin, accept_command, check_rubric_version, differences
from tracepin.model.run import JUDGE, PROBE_ROUND, Status
from tracepin.services import suite_files
from tracepin.store import judge_pins, replays, runs, suites
from tracepin.store.database import Connection


class Acceptance(NamedTuple):
    pin: JudgePin
    changes: list[str]
    is_new: bool


def suite_name(connection: Connection, name_or_path: str) -> str:
    """Give a suite's stored name, from its name or the path of its file."""
    if name_or_path.endswith(".json"):
        return suite_files.load(connection, Path(name_or_path), under_own_name=False).name
    if is_case_file(name_or_path):
        name_or_path = WrittenFile.read(Path(name_or_path)).suite_name + suite_files.FROM_FILE
    return suites.find(connection, name_or_path).name


def accept_judge(connection: Connection, config: Config, suite: str, reason: str) -> Acceptance:
    """Pin the configured judge for a suite. If a suite file is given, write the new judge into it."""
    if not reason.strip(". \t"):
        raise UsageError("--reason is empty; give the reason for the change, which is kept with the judge")
    if (now := configured_pin(config)) is None:
        raise UsageError("the judge is off, so there is none to accept; remove `judge: false`")
    name, is_file = suite_name(connection, suite), suite.endswith(".json")
    history = judge_pins.history(connection, name)
    if history and history[0].file and not is_file:
        raise UsageError(f"the judge of {name} is pinned in its file; run `{accept_command(history[0].place)}`")
    check_rubric_version((each.pin for each in history), now)
    served = (history[0].pin.served if history else {}) | _served_last(connection, name)
    now.reason, now.served = reason, {model: by for model, by in served.items() if now.model in (None, model)}
    changes = list(differences(history[0].pin, now)) if history else []
    if history and not changes and is_file == bool(history[0].file):
        return Acceptance(history[0].pin, [], is_new=False)
    if is_file:
        suite_files.write_judge(Path(suite), now)
        suite_files.load(connection, Path(suite), under_own_name=False)
    else:
        judge_pins.add(connection, name, now)
    return Acceptance(now, changes, is_new=True)


def _served_last(connection: Connection, suite: str) -> dict[str, str]:
    """Find the model that served the judge in the latest run that has a report."""
    for run in runs.newest(connection, statuses=(Status.FINISHED, Status.CAPPED), suite=suite):
        for _, arm, _, outcome in list(replays.outcomes(connection, run.id, PROBE_ROUND)):
            if arm == JUDGE and outcome.served_model and (judge := runs.spec(connection, run.id).judge):
                return {judge.model: outcome.served_model}
    return {}
