"""Try a judge on labelled pairs, from any source, and keep the result."""

from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime

from msgspec.structs import replace

from tracepin import codec
from tracepin.checks.rubric import Pair
from tracepin.config.configured_judge import configured_judge
from tracepin.config.judge import JudgeSettings
from tracepin.config.project import Config
from tracepin.errors import UsageError
from tracepin.model.calibration import (
    Calibration,
    JudgeComparison,
    LabelledPair,
    StoredCalibration,
    TriedJudge,
    Verdicts,
    preference,
)
from tracepin.model.judge import Judge, JudgePin, Side
from tracepin.services.redactor import installed_redactor
from tracepin.services.review import labelled_pairs
from tracepin.store import calibrations
from tracepin.store.database import Database
from tracepin_console.calibration import agreement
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
        raise UsageError("no judge model is configured; set judge.model, or give --model")
    return judge


def reviewed_pairs(database: Database, suite: str | None) -> list[LabelledPair]:
    """Load the pairs that reviews have labelled. Where one answer was reviewed in several runs, the latest counts."""
    with database.read() as connection:
        pairs = list({pair.digest: pair for pair in labelled_pairs(connection, suite)}.values())
    if len(pairs) < 2:
        raise UsageError(f"reviews give {len(pairs)} labelled pairs, which is too few; review more in `tracepin view`")
    return pairs


def redacted_pairs(config: Config, database: Database, pairs: Sequence[LabelledPair]) -> list[LabelledPair]:
    """Redact a file's pairs as an import would. Each is redacted whole, so its answers still match its question."""
    with database.write() as connection:
        redactor = installed_redactor(config, connection)
    if redactor is None:
        return list(pairs)
    redacted = []
    for pair in pairs:
        answers = [{"content": pair.first}, {"content": pair.second}]
        *messages, first, second = redactor.value([*pair.case.request["messages"], *answers])
        case = replace(pair.case, request={"messages": messages})
        redacted.append(LabelledPair(case, first["content"], second["content"], pair.label))
    return redacted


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
    digest = codec.fingerprint(sorted(pair.digest for pair in pairs))
    with database.read() as connection:
        stored = _calibrate(judge, source, pairs, verdicts, calibrations.on_pairs(connection, digest))
    with database.write() as connection:
        calibrations.add(connection, digest, stored)
    return stored.result


def _calibrate(
    judge: TriedJudge,
    source: str,
    pairs: Sequence[LabelledPair],
    given: Sequence[Verdicts],
    earlier: Sequence[StoredCalibration],
) -> StoredCalibration:
    """Score a judge's verdicts, and compare them with the latest other judge's, or else with its own last ones.

    `earlier` holds the calibrations on the same pairs, newest first.
    """
    ordered = sorted(zip(pairs, given, strict=True), key=lambda each: each[0].digest)
    labels, verdicts = [pair.label for pair, _ in ordered], [both for _, both in ordered]
    counts: dict[str, Counter[str]] = {label: Counter() for label in sorted(labels)}
    for label, both in zip(labels, verdicts, strict=True):
        counts[label].update(verdict or "none" for verdict in both)
    change = None
    if last := min(earlier, key=lambda each: each.result.judge == judge, default=None):
        change = JudgeComparison(
            last.result.judge,
            last.result.calibrated_at,
            agreement.agreement_gain(labels, verdicts, last.verdicts),
            agreement.consistency_gain(verdicts, last.verdicts),
        )
    result = Calibration(
        judge=judge,
        source=source,
        calibrated_at=datetime.now(UTC).replace(microsecond=0),
        pairs=len(pairs),
        agreement=agreement.agreement(labels, verdicts),
        kappa=agreement.kappa(labels, verdicts),
        consistency=agreement.consistency(verdicts),
        verdicts_by_label={label: dict(sorted(own.items())) for label, own in counts.items()},
        change=change,
    )
    result.right_rulings, result.wrong_rulings = agreement.rulings(labels, verdicts)
    return StoredCalibration(result, verdicts)
