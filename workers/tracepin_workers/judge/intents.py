"""Ask the judge whether the turns of one case follow the run's intended changes."""

from collections.abc import Sequence

from tracepin.checks.assertions.excerpts import excerpt
from tracepin.model.assertions import AssertionResult
from tracepin.model.case import Case
from tracepin.model.intents import Following, rule_of
from tracepin.model.judge import Ruling
from tracepin.model.replay import Evidence, Outcome
from tracepin_workers.judge.client import JudgeClient
from tracepin_workers.replay.transcript import Transcript

MAX_REASON_LENGTH = 400


class IntentChecker:
    def __init__(self, intents: Sequence[str], case: Case, judge: JudgeClient) -> None:
        self.intents, self._case, self._judge = intents, case, judge
        self._of_reference: dict[str, Ruling] = {}
        self._questions = 0

    async def check(self, turn: Transcript, outcome: Outcome, evidence: Evidence) -> None:
        """Fill in, for each intended change, whether it applies to the case and whether the replay follows it."""
        rulings: list[Following | None] = []
        for intent in self.intents:
            if (ruling := await self._confirmed(intent, turn)) is None:
                rulings.append(None)
                continue
            is_in_reference = not self._case.written and (await self._on_reference(intent)).holds
            rulings.append(Following(ruling.holds, is_in_reference))
            fault = f"{excerpt(turn.answer or '')}; the judge says: {ruling.reason[:MAX_REASON_LENGTH]}"
            evidence.assertions.append(AssertionResult(rule_of(intent), True, None if ruling.holds else fault))
        outcome.intents = rulings

    async def is_followed_by(self, turn: Transcript) -> bool:
        rulings = [await self._ask(intent, turn) for intent in self.intents]
        return any(ruling.applies and ruling.holds for ruling in rulings)

    async def are_in_reference(self) -> bool:
        """Say whether the case's reference already follows every change that applies, as it does after an accept."""
        rulings = [await self._on_reference(intent) for intent in self.intents]
        applying = [ruling for ruling in rulings if ruling.applies]
        return bool(applying) and all(ruling.holds for ruling in applying)

    async def _confirmed(self, intent: str, turn: Transcript) -> Ruling | None:
        """Give the best of three rulings, or None if the change does not apply.

        Most cases do not call for a change, so slips there could outnumber the cases that do. It therefore applies
        only if the judge also says so of the reference, which is another question than the one it may have got wrong.
        """
        first = await self._ask(intent, turn)
        if not first.applies or not (self._case.written or (await self._on_reference(intent)).applies):
            return None
        second = await self._ask(intent, turn)
        ruling = first if (second.applies, second.holds) == (True, first.holds) else await self._ask(intent, turn)
        return ruling if ruling.applies else None

    async def _on_reference(self, intent: str) -> Ruling:
        if intent not in self._of_reference:
            self._of_reference[intent] = await self._ask(intent, Transcript.of_recording(self._case))
        return self._of_reference[intent]

    async def _ask(self, intent: str, turn: Transcript) -> Ruling:
        self._questions += 1
        return await self._judge.intent(self._case, intent, turn.tools, turn.answer, f"intent {self._questions}")
