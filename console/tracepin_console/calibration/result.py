"""Work out a calibration's result from the pairs and a judge's verdicts on them. It reads and stores nothing."""

from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime

from tracepin import codec
from tracepin.model.calibration import (
    Calibration,
    JudgeComparison,
    LabelledPair,
    StoredCalibration,
    TriedJudge,
    Verdicts,
)
from tracepin_console.calibration import agreement


def pairs_digest(pairs: Sequence[LabelledPair]) -> str:
    return codec.fingerprint(sorted(pair.digest for pair in pairs))


def calibrate(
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
