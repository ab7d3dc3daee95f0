"""Merge what several gates ask for into one round, in which their candidates share the baseline's replays."""

from collections.abc import Iterator, Mapping, Sequence
from typing import get_args

import numpy as np

from tracepin.model.replay import PAID_SIGNALS, Purpose, ReplayJob
from tracepin.model.run import BASELINE
from tracepin.verdict.gate import Batch, Side
from tracepin.verdict.rows import Floats, Ints

PURPOSES: tuple[Purpose, ...] = get_args(Purpose)


class Round:
    """One round's jobs, sorted by case so that requests with the same prefix go out together and can be cached."""

    def __init__(self, batches: Mapping[int, Sequence[Batch]]) -> None:
        """Merge `batches`, which maps each candidate's arm to the batches that its gate asked for."""
        self.batches = batches
        wanted = [(arm, batch) for arm in batches for batch in batches[arm]]
        keys = np.concatenate([_keys(batch) for _, batch in wanted])
        merged, slots = np.unique(keys, return_inverse=True)
        self.case, self._purpose = np.divmod(merged >> 32, len(PURPOSES))
        self._arms = np.zeros(len(merged), int)  # a bit for each
        self._paid_checks = np.zeros((len(merged), len(PAID_SIGNALS)), bool)
        self._slots: dict[int, list[Ints]] = {arm: [] for arm in batches}
        ends = np.cumsum([len(batch.cases) for _, batch in wanted])
        for (arm, batch), of_batch in zip(wanted, np.split(slots, ends[:-1]), strict=True):
            self._arms[of_batch] |= sum(1 << _arm_of(side, arm) for side in batch.sides)
            self._paid_checks[of_batch] |= [signal in batch.paid_checks for signal in PAID_SIGNALS]
            self._slots[arm].append(of_batch)

    def __len__(self) -> int:
        return len(self.case)

    def purpose(self, slot: int) -> Purpose:
        return PURPOSES[int(self._purpose[slot])]

    def jobs(self, positions: Ints) -> Iterator[ReplayJob]:
        for slot, (case, bits, paid_checks) in enumerate(zip(self.case, self._arms, self._paid_checks, strict=True)):
            arms = tuple(arm for arm in range(int(bits).bit_length()) if bits >> arm & 1)
            yield ReplayJob(slot, int(positions[case]), self.purpose(slot), arms, *paid_checks.tolist())

    def results(self, arm: int, replays: Floats) -> list[list[Floats]]:
        """Pick the rows that one gate asked for from the round's `replays`, which are indexed by arm and slot."""
        asked = zip(self.batches[arm], self._slots[arm], strict=True)
        return [[replays[_arm_of(side, arm), slots] for side in batch.sides] for batch, slots in asked]


def _arm_of(side: Side, candidate: int) -> int:
    return BASELINE if side is Side.BASELINE else candidate


def _keys(batch: Batch) -> Ints:
    """Give case, purpose and repeat in one number.

    No two of one batch's are equal, so a trial never reads a replay twice. Different trials may share one, since
    their chances of a false alarm are added up, and need not be independent.
    """
    kinds = batch.cases * len(PURPOSES) + PURPOSES.index(batch.purpose)
    order = np.argsort(kinds, kind="stable")
    repeat = np.empty(len(kinds), np.int64)
    repeat[order] = np.arange(len(kinds)) - np.searchsorted(kinds[order], kinds[order])
    return kinds.astype(np.int64) << 32 | repeat
