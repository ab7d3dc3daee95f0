"""A calibration's result, from pairs and a judge's verdicts on them. Pure."""

from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from msgspec import Struct

from tracepin import codec
from tracepin.calibration import agreement
from tracepin.calibration.agreement import Interval
from tracepin.calibration.pairs import LabelledPair, Verdicts


class TriedJudge(Struct, frozen=True):
    """Of one whose verdicts were recorded, only the name is known."""

    model: str
    served_model: str | None = None
    rubric: str | None = None
    fingerprint: str | None = None


class Change(Struct):
    """From an earlier judge to this one."""

    judge: TriedJudge
    calibrated_at: datetime
    agreement: Interval
    consistency: Interval


class Calibration(Struct):
    judge: TriedJudge
    source: str
    calibrated_at: datetime
    pairs: int
    agreement: Interval
    kappa: Interval | None
    consistency: Interval
    verdicts_by_label: dict[str, dict[str, int]]  # both orders count; a missing verdict is "none"
    change: Change | None
    right_rulings: Interval | None = None  # with the two orders combined as in a run
    wrong_rulings: Interval | None = None


class Stored(NamedTuple):
    result: Calibration
    verdicts: list[Verdicts]  # in the order of the pairs' digests


def pairs_digest(pairs: Sequence[LabelledPair]) -> str:
    return codec.fingerprint(sorted(pair.digest for pair in pairs))


def calibrate(
    judge: TriedJudge, source: str, pairs: Sequence[LabelledPair], given: Sequence[Verdicts], earlier: Sequence[Stored]
) -> Stored:
    """`earlier` were on the same pairs, newest first. The last other judge is compared, else this one's last time."""
    ordered = sorted(zip(pairs, given, strict=True), key=lambda each: each[0].digest)
    labels, verdicts = [pair.label for pair, _ in ordered], [both for _, both in ordered]
    counts: dict[str, Counter[str]] = {label: Counter() for label in sorted(labels)}
    for label, both in zip(labels, verdicts, strict=True):
        counts[label].update(verdict or "none" for verdict in both)
    change = None
    if last := min(earlier, key=lambda each: each.result.judge == judge, default=None):
        change = Change(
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
    return Stored(result, verdicts)
