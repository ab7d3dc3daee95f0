"""Ask the judge outside a run, with the same providers, limits and retries that a run uses."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from typing import Self

from tracepin.checks.rubric import Pair
from tracepin.config.project import Config
from tracepin.errors import OperationalError, UsageError
from tracepin.model.judge import Judge, Judgement, Side
from tracepin_workers.budget import Unlimited
from tracepin_workers.caller import Caller, ShardContext
from tracepin_workers.judge.client import JudgeClient
from tracepin_workers.loop_thread import LoopThread, cancel_other_tasks
from tracepin_workers.providers.faults import CallFault, Misconfigured, Refused
from tracepin_workers.providers.provider import Provider
from tracepin_workers.ratelimit.schedule import MemorySchedule, RedisSchedule, Schedule

Ask = Callable[[JudgeClient, Pair, str, Side], Awaitable[Judgement]]


class StandaloneJudge:
    """Asks the judge, as a context manager. Its event loop has a thread of its own, so async code can use it too."""

    def __init__(self, config: Config, judge: Judge) -> None:
        if (settings := config.provider(judge.provider)) is None:
            raise UsageError(f"the judge's provider {judge.provider} is not configured; add it under providers")
        if config.broker:
            from tracepin.cluster import queues

            queues.connect(config.broker).close()  # The limiter would wait for an unusable broker without end.
        self._judge, self._settings = judge, settings
        self._schedule: Schedule = RedisSchedule(config.broker) if config.broker else MemorySchedule()
        self._provider: Provider | None = None
        self._context = ShardContext(
            self._provider_named,
            Unlimited(),
            prices={},
            caps_cost=False,
            priority=0,
            is_probe=True,
            uses_flex=judge.flex is True,
        )
        self.served_model: str | None = None

    def __enter__(self) -> Self:
        self._loop = LoopThread("judge")
        return self

    def __exit__(self, *_: object) -> None:
        self._loop.stop_after(self._close())

    def confirm(self, pairs: Sequence[Pair]) -> list[Judgement]:
        """Rule on each pair as a run does, in both orders where that is needed."""
        judgements = self._run(JudgeClient.confirm, [(pair, "A") for pair in pairs], most_unjudged=0)
        return [judgement for judgement in judgements if judgement]

    def compare(self, questions: Sequence[tuple[Pair, Side]], most_unjudged: int = 0) -> list[Judgement | None]:
        """Ask about each pair in one order. Up to `most_unjudged` may be refused or unreadable, and give None."""
        return self._run(JudgeClient.compare, questions, most_unjudged)

    def _run(self, ask: Ask, questions: Sequence[tuple[Pair, Side]], most_unjudged: int) -> list[Judgement | None]:
        try:
            return self._loop.submit(self._ask_all(ask, questions, most_unjudged)).result()
        except CallFault as fault:
            is_set_up_wrongly = isinstance(fault, Misconfigured) or (type(fault) is Refused and self._context.is_probe)
            raise (UsageError if is_set_up_wrongly else OperationalError)(str(fault)) from None

    async def _ask_all(
        self, ask: Ask, questions: Sequence[tuple[Pair, Side]], most_unjudged: int
    ) -> list[Judgement | None]:
        judgements: list[Judgement | None] = [None] * len(questions)
        waiting, refusals = deque(enumerate(questions)), []

        async def work() -> None:
            while waiting:
                number, (pair, shown_as) = waiting.popleft()
                client = JudgeClient(self._judge, Caller(self._context, {}))
                try:
                    judgements[number] = await ask(client, pair, "pair", shown_as)
                except Refused as fault:
                    refusals.append(fault)
                    if len(refusals) > most_unjudged:
                        raise
                else:
                    # Until the judge has answered once, a fault is taken for a wrong setting, and is not waited out.
                    self._context.is_probe, self.served_model = False, client.served_model

        try:
            async with asyncio.TaskGroup() as group:
                for _ in range(min(len(questions), self._settings.max_in_flight)):
                    group.create_task(work())
        except ExceptionGroup as faults:
            raise faults.exceptions[0] from None
        return judgements

    def _provider_named(self, name: str) -> Provider:
        self._provider = self._provider or Provider(name, self._settings, self._schedule)
        return self._provider

    async def _close(self) -> None:
        await cancel_other_tasks()
        await self._schedule.close()
        if self._provider:
            await self._provider.close()
