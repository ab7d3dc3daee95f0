"""What one replay and one judgement of a run are likely to take, worked out from a sample of the recordings."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import astuple, dataclass
from typing import NamedTuple

from tracepin import codec
from tracepin.apis.caching.forecast import InputSplit, judgement_input, replay_input
from tracepin.apis.caching.styles import cache_style
from tracepin.checks.rubric import Pair, comparison_question
from tracepin.config.project import Config
from tracepin.model.assertions import needs_of
from tracepin.model.case import Case
from tracepin.model.chat import CHARACTERS_A_TOKEN, Request, instructions_of
from tracepin.model.run import JUDGE, RunSpec

JUDGEMENT_TOKENS, WRITTEN_ANSWER_TOKENS, ASSUMED_CALL_S = 50, 200, 2.0
LONG_REPLY_TOKENS, LONG_WRITTEN_REPLY_TOKENS = 500, 3000  # Nothing is known of a written case's replies.
QUESTIONS_AN_INTENT = 1.5  # It takes one where it does not apply, and three where it does.


@dataclass(frozen=True)
class Work:
    """An amount of work at a provider. Its costs are NaN where a price is unknown."""

    calls: float = 0
    input_tokens: float = 0
    output_tokens: float = 0
    seconds: float = 0
    cost: float = 0
    cost_uncached: float = 0  # if the provider's cache were never hit
    cost_of_long_replies: float = 0  # what it would add if each reply were much longer, as with reasoning

    def __add__(self, other: "Work") -> "Work":
        return Work(*(mine + theirs for mine, theirs in zip(astuple(self), astuple(other), strict=True)))

    def __mul__(self, times: float) -> "Work":
        return Work(*(amount * times for amount in astuple(self))) if times else Work()


class Call(NamedTuple):
    arm: int
    provider: str
    is_paired: bool = False  # A job with both arms warms the cache for each, so that neither is timed cold.


class Workload:
    """The mean work of a case: one replay on each arm, and one question to the judge."""

    def __init__(self, config: Config, spec: RunSpec, cases: Iterable[tuple[Case, str]]) -> None:
        """Work it out from some cases, each with its stratum's name."""
        self._config, self._spec = config, spec
        self.longest_s = 0.0
        totals: dict[Call, Work] = defaultdict(Work)
        seen: set[bytes] = set()
        count = answers = with_tools = 0
        criteria = 0.0
        for case, stratum in cases:
            # Instructions that differ from case to case, as a filled-in template does, are not read from the cache.
            opening = codec.encode(instructions_of(case.request["messages"]))
            is_shared = opening in seen
            seen.add(opening)
            for arm in range(len(spec.arms)):
                provider, request = spec.arms[arm].render(case)
                for is_paired in (False, True):
                    work = self._replay(case, provider, request, is_shared=is_shared, is_paired=is_paired)
                    totals[Call(arm, provider, is_paired)] += work
                    self.longest_s = max(self.longest_s, work.seconds)
            if spec.judge:
                totals[Call(JUDGE, spec.judge.provider)] += self._question(case, is_shared=is_shared)
            count += 1
            answers += case.reference.answer is not None
            with_tools += bool(case.reference.steps)
            criteria += needs_of(spec.assertions_of(case, stratum)).count("judge") + QUESTIONS_AN_INTENT * len(
                spec.intents
            )
        self.of_call = {call: work * (1 / count) for call, work in totals.items()}
        # These are the shares of cases with an answer and with tool calls, and the mean number of judged assertions.
        self.answers, self.with_tools, self.criteria = answers / count, with_tools / count, criteria / count

    def _replay(self, case: Case, provider: str, request: Request, *, is_shared: bool, is_paired: bool) -> Work:
        reference, first = case.reference, _tokens(request)
        steps = [_tokens([step.message, step.results]) for step in reference.steps]
        calls = [first + sum(steps[:call]) for call in range(case.expected_calls)]
        shared = _tokens(request.get("tools")) + is_shared * _tokens(instructions_of(request["messages"]))
        output_tokens = _tokens([[step.message for step in reference.steps], reference.answer])
        output_tokens += WRITTEN_ANSWER_TOKENS if case.written else 0
        if reference.usage:
            as_recorded = sum(calls) - len(calls) * (first - _tokens(case.request))
            scale, output_tokens = reference.usage.input_tokens / as_recorded, reference.usage.output_tokens
            calls, shared = [scale * tokens for tokens in calls], scale * shared
        seconds = reference.latency_ms / 1000 if reference.latency_ms else len(calls) * ASSUMED_CALL_S
        work = Work(len(calls), sum(calls), output_tokens, seconds)
        # An agent's requests are its own, and are sent as they are.
        split = None if self._spec.arms[0].agent else replay_input(shared, calls, is_paired=is_paired)
        long_reply = LONG_WRITTEN_REPLY_TOKENS if case.written else LONG_REPLY_TOKENS
        return self._priced(work, provider, request.get("model", ""), split, long_reply)

    def _question(self, case: Case, *, is_shared: bool) -> Work:
        judge, answer = self._spec.judge, case.reference.answer or ""
        assert judge
        request = comparison_question(judge, Pair(case, answer, answer), "A", judge.room_bytes).request
        whole = _tokens(request)
        shared = _tokens(request["messages"][0]) + is_shared * _tokens(instructions_of(case.request["messages"]))
        split = judgement_input(min(shared, whole), whole - 2 * _tokens(answer), whole)
        work = Work(1, whole, JUDGEMENT_TOKENS, ASSUMED_CALL_S)
        return self._priced(work, judge.provider, judge.model, split, LONG_REPLY_TOKENS, "flex" if judge.flex else None)

    def _priced(
        self, work: Work, provider: str, model: str, split: InputSplit | None, long_reply: int, tier: str | None = None
    ) -> Work:
        price, settings = self._spec.prices.get(f"{provider}:{model}"), self._config.provider(provider)
        if not (split and settings and cache_style(settings.api, settings.base_url, model, settings.prompt_caching)):
            split = InputSplit(work.input_tokens, 0, 0)
        input_tokens, calls = split.uncached + split.written + split.read, work.calls + split.warm_up_calls
        costs = [float("nan")] * 3
        if price:
            rates = price.rates_at(work.input_tokens / work.calls)
            costs = [
                rates.of(input_tokens, work.output_tokens, split.read, split.written) * price.factor_of(tier),
                rates.of(work.input_tokens, work.output_tokens),
                rates.of(0, work.calls * long_reply),
            ]
        return Work(calls, input_tokens, work.output_tokens, work.seconds, *costs)


def _tokens(value: object) -> float:
    return len(codec.encode(value)) / CHARACTERS_A_TOKEN if value else 0
