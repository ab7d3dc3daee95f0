"""The timetable of a lane: when the next call may start. In memory for one process, in Redis for a cluster."""

import time
from importlib.resources import files
from typing import Protocol

import msgspec
from msgspec import Struct

from tracepin.cluster.address import read_address
from tracepin.cluster.broker_faults import diagnose
from tracepin.cluster.lanes import LANE_PREFIX, LaneState

LIMITS_PREFIX = "tracepin:limits:"
FORGOTTEN_AFTER_S = 600
REDIS_TIMEOUT_S = 3

LearntLimits = tuple[float, float]  # requests and tokens a minute; 0 where unknown


class Booking(Struct):
    """A request for start times, with what changed since the last one. It carries the rates, so none is ever lost."""

    tokens: list[int] = []  # one entry a call
    ahead_s: float = 0  # no call is booked further ahead
    request_s: float = 0  # the time that one request takes up
    token_s: float = 0
    burst_s: float = 0  # the unused time that may be made up for
    rpm: float = 0
    tpm: float = 0
    owed_tokens: float = 0  # real usage beyond the estimates
    throttled: int = 0
    pause_s: float = 0
    guess_per_s: float = 0


class ScheduleDown(Exception):
    pass


class Schedule(Protocol):
    async def book(self, lane: str, booking: Booking) -> tuple[list[float], LaneState]:
        """Book calls, and give the first ones' waits in seconds and the lane's state. The rest have no place yet."""

    async def recall(self, model: str) -> LearntLimits | None: ...

    async def remember(self, model: str, limits: LearntLimits) -> None: ...

    async def close(self) -> None: ...


class MemorySchedule:
    def __init__(self) -> None:
        self._lanes: dict[str, LaneState] = {}
        self._limits: dict[str, LearntLimits] = {}

    async def book(self, lane: str, booking: Booking) -> tuple[list[float], LaneState]:
        state, now = self._lanes.setdefault(lane, LaneState()), time.time()
        state.now, state.rpm, state.tpm = now, booking.rpm, booking.tpm
        state.sent -= booking.throttled
        state.sent_tokens += booking.owed_tokens
        state.tokens_free_at += booking.owed_tokens * booking.token_s
        if booking.pause_s:
            state.paused_until = max(state.paused_until, now + booking.pause_s)
        if booking.guess_per_s:
            state.guess_per_s, state.guessed_at, state.sent_at_guess = booking.guess_per_s, now, state.sent

        waits = []
        for tokens in booking.tokens:
            start = max(now, state.requests_free_at, state.tokens_free_at, state.paused_until)
            if start - now > booking.ahead_s:
                break
            earliest = max(start - booking.burst_s, state.paused_until)
            state.requests_free_at = max(state.requests_free_at, earliest) + booking.request_s
            state.tokens_free_at = max(state.tokens_free_at, earliest) + tokens * booking.token_s
            state.sent, state.sent_tokens = state.sent + 1, state.sent_tokens + tokens
            waits.append(start - now)
        return waits, msgspec.structs.replace(state)

    async def recall(self, model: str) -> LearntLimits | None:
        return self._limits.get(model)

    async def remember(self, model: str, limits: LearntLimits) -> None:
        self._limits[model] = limits

    async def close(self) -> None:
        pass


class RedisSchedule:
    def __init__(self, broker: str) -> None:
        from redis import RedisError, asyncio  # a run in one process never pays for this import

        url, tls = read_address(broker)
        timeouts = {"socket_timeout": REDIS_TIMEOUT_S, "socket_connect_timeout": REDIS_TIMEOUT_S}
        self._redis = asyncio.Redis.from_pool(asyncio.BlockingConnectionPool.from_url(url, **timeouts, **tls))
        self._book = self._redis.register_script(files(__package__).joinpath("book.lua").read_text())
        self._new_lane = msgspec.msgpack.encode(LaneState())
        self._faults = (RedisError, OSError)

    async def book(self, lane: str, booking: Booking) -> tuple[list[float], LaneState]:
        arguments = msgspec.msgpack.encode(booking), self._new_lane, FORGOTTEN_AFTER_S
        try:
            reply = await self._book([LANE_PREFIX + lane], arguments)
        except self._faults as error:
            raise ScheduleDown(diagnose(error)) from None
        return msgspec.msgpack.decode(reply, type=tuple[list[float], LaneState])

    async def recall(self, model: str) -> LearntLimits | None:
        try:
            stored = await self._redis.get(LIMITS_PREFIX + model)
        except self._faults:
            return None
        return msgspec.json.decode(stored, type=LearntLimits) if stored else None

    async def remember(self, model: str, limits: LearntLimits) -> None:
        try:
            await self._redis.set(LIMITS_PREFIX + model, msgspec.json.encode(limits))
        except self._faults:
            return  # every worker also learns them from its own first reply

    async def close(self) -> None:
        await self._redis.aclose()
