"""A provider's lanes. Limits come from the config, else from the provider's headers, else from its 429s."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from tracepin import codec
from tracepin.apis.limits import TokenAccounting
from tracepin.config.providers import ProviderSettings
from tracepin.model.chat import Usage
from tracepin_workers.ratelimit.lane import Lane
from tracepin_workers.ratelimit.other_traffic import OwnUse
from tracepin_workers.ratelimit.pace import Pace
from tracepin_workers.ratelimit.priority_queue import Urgency
from tracepin_workers.ratelimit.schedule import LearntLimits, Schedule

NOTHING_LEARNT: LearntLimits = (0, 0)
USAGE_WEIGHT = 0.1  # of the latest call, in a model's running estimates


@dataclass(slots=True)
class _Model:
    name: str
    lane: Lane
    learnt: LearntLimits
    token_accounting: TokenAccounting
    input_scale: float = 1  # counted input tokens to those estimated from the request's length
    output_tokens: float = 0


class Permit(NamedTuple):
    model: _Model
    lane: Lane
    tokens: int
    input_estimate: int
    output_cap: int
    own_use: tuple[OwnUse, OwnUse]


class Limiter:
    def __init__(self, provider: str, settings: ProviderSettings, schedule: Schedule) -> None:
        self._provider, self._settings, self._schedule = provider, settings, schedule
        self._lanes: dict[str, Lane] = {}
        self._models: dict[str, _Model] = {}
        self._meeting_a_model = asyncio.Lock()
        self._sharing: set[asyncio.Task[None]] = set()

    async def admit(self, model_name: str, input_estimate: int, output_cap: int, urgency: Urgency) -> Permit:
        """Wait until a call may start, and reserve its estimated tokens."""
        model = self._models.get(model_name) or await self._meet(model_name)
        tokens = model.token_accounting.expected(input_estimate * model.input_scale, model.output_tokens, output_cap)
        lane = model.lane
        await lane.admit(tokens, urgency)
        return Permit(model, lane, tokens, input_estimate, output_cap, lane.pace.own_use(tokens))

    def settle(self, permit: Permit, usage: Usage | None, headers: Mapping[str, str]) -> None:
        model = permit.model
        if usage:
            permit.lane.settle(model.token_accounting.charged(usage, permit.output_cap) - permit.tokens)
            scale = model.token_accounting.counted_input(usage) / max(1, permit.input_estimate)
            model.input_scale += USAGE_WEIGHT * (scale - model.input_scale)
            model.output_tokens += USAGE_WEIGHT * (usage.output_tokens - model.output_tokens)
        requests, tokens = model.token_accounting.headroom(headers)
        if not (requests or tokens):
            return
        permit.lane.pace.see_headroom((requests, tokens), permit.own_use)
        learnt = (requests.per_minute if requests else 0, tokens.per_minute if tokens else 0)
        if learnt != model.learnt:
            model.learnt, model.lane = learnt, self._lane(model.name, learnt)
            task = asyncio.create_task(self._schedule.remember(self._key(model.name), learnt))
            self._sharing.add(task)
            task.add_done_callback(self._sharing.discard)

    async def _meet(self, name: str) -> _Model:
        async with self._meeting_a_model:
            if name not in self._models:
                learnt = await self._schedule.recall(self._key(name)) or NOTHING_LEARNT
                token_accounting = self._settings.adapter.token_accounting()
                self._models[name] = _Model(name, self._lane(name, learnt), learnt, token_accounting)
        return self._models[name]

    def _key(self, model: str) -> str:
        return f"{self._provider}/{codec.as_name(model)}"

    def _lane(self, model: str, learnt: LearntLimits) -> Lane:
        """Models whose headers give the same limits share a lane, since they may share the provider's bucket."""
        shared = self._settings
        own = shared.models.get(model, shared)
        rpm, tpm = own.rpm or shared.rpm, own.tpm or shared.tpm
        if own is not shared:
            name = self._key(model)
        elif rpm or tpm or learnt == NOTHING_LEARNT:
            name = self._provider
        else:
            name = f"{self._provider}/{learnt[0]:.0f}rpm-{learnt[1]:.0f}tpm"
        if name not in self._lanes:
            self._lanes[name] = Lane(name, Pace(0, 0, shared.share), self._schedule)
        pace = self._lanes[name].pace
        pace.rpm, pace.tpm = rpm or _lowest_known(pace.rpm, learnt[0]), tpm or _lowest_known(pace.tpm, learnt[1])
        return self._lanes[name]


def _lowest_known(*limits: float) -> float:
    return min((limit for limit in limits if limit), default=0)
