"""Try a judge on labelled pairs, from any source, and keep the result."""

from collections.abc import Sequence

from tracepin.checks.rubric import Pair
from tracepin.config.configured_judge import configured_judge
from tracepin.config.judge import JudgeSettings
from tracepin.config.project import Config
from tracepin.errors import UsageError
from tracepin.model.calibration import Calibration, LabelledPair, TriedJudge, Verdicts, preference
from tracepin.model.judge import Judge, Side
from tracepin.model.judge_pin import JudgePin
from tracepin.services.review import labelled_pairs
from tracepin.store import calibrations
from tracepin.store.database import Database
from tracepin_console.calibration.result import calibrate, pairs_digest
from tracepin_workers.judge.standalone import StandaloneJudge

MAX_UNJUDGED_SHARE = 0.1  # more is trouble, and no measure of the judge
ORDERS: tuple[Side, Side] = ("A", "B")


def judge_to_try(config: Config, model: str | None) -> Judge:
    """Give the configured judge, on `model` if one is given."""
    if model:
        settings = (config.judge or JudgeSettings()).model_copy(update={"model": model})
        config = config.model_copy(update={"judge": settings})
    judge = configured_judge(config, lambda: ("", ""))
    if not (judge and judge.model):
        raise UsageError("no judge's model is named; set judge.model, or give --model")
    return judge


def reviewed_pairs(database: Database, suite: str | None) -> list[LabelledPair]:
    """Load the pairs that reviews have labelled. Where one answer was reviewed in several runs, the latest counts."""
    with database.read() as connection:
        pairs = list({pair.digest: pair for pair in labelled_pairs(connection, suite)}.values())
    if len(pairs) < 2:
        raise UsageError(f"reviews give {len(pairs)} labelled pairs, which is too few; review more in `tracepin view`")
    return pairs


def ask_in_both_orders(
    config: Config, judge: Judge, pairs: Sequence[LabelledPair]
) -> tuple[TriedJudge, list[Verdicts]]:
    questions = [(Pair(pair.case, pair.first, pair.second), side) for pair in pairs for side in ORDERS]
    with StandaloneJudge(config, judge) as client:
        said = list(map(preference, client.compare(questions, int(MAX_UNJUDGED_SHARE * len(questions)))))
    fingerprint = JudgePin.of(judge, follows_baseline=False).fingerprint
    tried = TriedJudge(judge.model, client.served_model, judge.rubric.label, fingerprint)
    return tried, list(map(Verdicts, said[::2], said[1::2]))


def keep(
    database: Database, judge: TriedJudge, source: str, pairs: Sequence[LabelledPair], verdicts: Sequence[Verdicts]
) -> Calibration:
    digest = pairs_digest(pairs)
    with database.read() as connection:
        stored = calibrate(judge, source, pairs, verdicts, calibrations.on_pairs(connection, digest))
    with database.write() as connection:
        calibrations.add(connection, digest, stored)
    return stored.result
