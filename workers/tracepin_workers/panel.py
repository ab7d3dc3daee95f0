"""The judge outside a run, through a run's own providers, limits and retries."""

import asyncio
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple, Self

from tracepin.checks.rubric import Judge, Judgement, Side
from tracepin.config import Config
from tracepin.errors import Trouble, UsageError
from tracepin.suites.cases import Case
from tracepin_workers.allowance import Unlimited
from tracepin_workers.caller import Account, Caller
from tracepin_workers.judging import ask_judge
from tracepin_workers.limits.schedule import MemorySchedule, RedisSchedule, Schedule
from tracepin_workers.loop_thread import LoopThread, cancel_other_tasks
from tracepin_workers.providers.faults import CallFault, Misconfigured, Refused
from tracepin_workers.providers.provider import Provider


class Pair(NamedTuple):
    case: Case
    answer: str
    reference: str
    shown_as: Side = "A"  # the place of `answer`


class Panel:
    """A context manager. Its event loop has a thread of its own, so async code can use it too."""

    def __init__(self, config: Config, judge: Judge) -> None:
        if (settings := config.provider(judge.provider)) is None:
            raise UsageError(f"the judge's provider {judge.provider} is not configured; add it under providers")
        self._judge, self._settings = judge, settings
        self._schedule: Schedule = RedisSchedule(config.broker) if config.broker else MemorySchedule()
        self._provider: Provider | None = None
        self._account = Account(
            self._provider_named, Unlimited(), prices={}, caps_cost=False, priority=0, is_probe=True
        )
        self.served_model: str | None = None

    def __enter__(self) -> Self:
        self._loop = LoopThread("judge")
        return self

    def __exit__(self, *_: object) -> None:
        self._loop.stop_after(self._close())

    def compare(self, pairs: Sequence[Pair]) -> list[Judgement]:
        """Each pair's answer against its reference, in order."""
        return [judgement for judgement in self.compare_most(pairs, most_unjudged=0) if judgement]

    def compare_most(self, pairs: Sequence[Pair], most_unjudged: int) -> list[Judgement | None]:
        """As `compare`, but so many pairs may be refused or get no readable reply. They are None."""
        try:
            return self._loop.submit(self._compare(pairs, most_unjudged)).result()
        except CallFault as fault:
            is_set_up_wrongly = isinstance(fault, Misconfigured) or (type(fault) is Refused and self._account.is_probe)
            raise (UsageError if is_set_up_wrongly else Trouble)(str(fault)) from None

    async def _compare(self, pairs: Sequence[Pair], most_unjudged: int) -> list[Judgement | None]:
        judgements: list[Judgement | None] = [None] * len(pairs)
        waiting, refusals = deque(enumerate(pairs)), []

        async def work() -> None:
            while waiting:
                number, pair = waiting.popleft()
                try:
                    judgements[number] = await self._ask(pair)
                except Refused as fault:
                    refusals.append(fault)
                    if len(refusals) > most_unjudged:
                        raise

        try:
            async with asyncio.TaskGroup() as group:
                for _ in range(min(len(pairs), self._settings.max_in_flight)):
                    group.create_task(work())
        except ExceptionGroup as faults:
            raise faults.exceptions[0] from None
        return judgements

    async def _ask(self, pair: Pair) -> Judgement:
        caller = Caller(self._account, {})
        judgement = await ask_judge(caller, self._judge, pair.case, pair.answer, pair.reference, "pair", pair.shown_as)
        # Until the judge has answered once, a fault is taken for a wrong setting, and is not waited out.
        self._account.is_probe, self.served_model = False, caller.served_model
        return judgement

    def _provider_named(self, name: str) -> Provider:
        self._provider = self._provider or Provider(name, self._settings, self._schedule)
        return self._provider

    async def _close(self) -> None:
        await cancel_other_tasks()
        await self._schedule.close()
        if self._provider:
            await self._provider.close()
