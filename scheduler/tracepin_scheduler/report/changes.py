"""Work out what a candidate changed: the prompt, the model, the parameters or the code."""

from tracepin.model.arm import Arm
from tracepin.model.report import ArmSummary, Changed
from tracepin.model.run import Status
from tracepin.store import runs
from tracepin.store.database import Connection

RUNS_SEARCHED = 50


def against_baseline(arm: Arm, candidate: ArmSummary, baseline: ArmSummary) -> Changed:
    change = arm.change
    parts = {
        "prompt": any(text is not None for text in change.texts),
        "model": _other_model(candidate, baseline) if candidate.served_models else change.model is not None,
        "parameters": bool(change.parameters),
        "code": change.agent is not None,
    }
    return Changed([part for part, is_changed in parts.items() if is_changed])


def since_last_pass(connection: Connection, suite_name: str, candidate: ArmSummary) -> Changed | None:
    """Say what changed since the suite's last pass, which is all that a run with no baseline can compare with."""
    for run in runs.newest(connection, statuses=[Status.FINISHED], suite=suite_name, limit=RUNS_SEARCHED):
        if run.verdict == "pass" and (report := runs.report(connection, run.id)):
            earlier = report.candidates[0].arm
            parts = {"prompt": earlier.prompt != candidate.prompt, "model": _other_model(candidate, earlier)}
            return Changed([part for part, is_changed in parts.items() if is_changed], run.id)
    return None


def _other_model(one: ArmSummary, other: ArmSummary) -> bool:
    return bool(one.served_models and other.served_models) and one.served_models != other.served_models
