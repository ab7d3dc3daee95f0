"""`--dry-run`: what a run would take, worked out from the recordings with no call made."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from msgspec import Struct

from tracepin import codec
from tracepin.checks.rubric import Pair, comparison_question
from tracepin.config.project import Config
from tracepin.model.assertions import needs_of
from tracepin.model.case import Case
from tracepin.model.chat import CHARACTERS_A_TOKEN
from tracepin.model.run import BASELINE, JUDGE, Mode, RunSpec
from tracepin.model.suite import Suite
from tracepin.store import baselines, suites
from tracepin.store.database import Connection
from tracepin.verdict.gate import CACHE_DEPTH, Cases, Side
from tracepin.verdict.paired import PairedGate
from tracepin.verdict.rows import Floats, no_replays
from tracepin_scheduler.run_state import CaseIndex

JUDGEMENT_TOKENS, WRITTEN_ANSWER_TOKENS, ASSUMED_CALL_S = 60, 200, 2.0
MAX_CASES_READ = 2000
# The retries and trials of a harmless change on a fairly noisy agent, as the calibration benchmark has them.
FOLLOW_UP_PAIRS, FOLLOW_UP_PAIRS_A_CASE, MAX_FOLLOW_UP_A_CASE = 140, 0.35, 3
FOLLOW_UP_JUDGED, USUAL_ROUNDS = 0.45, 4


class Line(Struct):
    label: str
    calls: float = 0
    input_tokens: float = 0
    output_tokens: float = 0
    cost: float | None = 0


class Estimate(Struct):
    cases: int
    lines: list[Line]
    total: Line
    first_round_calls: int
    seconds: float
    timed_by: str
    max_calls: int


@dataclass
class _Work:
    calls: float
    input_tokens: float
    output_tokens: float
    seconds: float


class _Ledger:
    """Adds up the estimated work by arm, to get the cost, and by provider, to get the time."""

    def __init__(self, spec: RunSpec) -> None:
        self._spec = spec
        self.lines: dict[int, Line] = {}
        self.total = Line("total")
        self.by_provider: dict[str, _Work] = defaultdict(lambda: _Work(0, 0, 0, 0))

    def add(self, arm: int, provider: str, model: str, work: _Work, times: float) -> None:
        label = {BASELINE: "baseline", JUDGE: "judge"}.get(arm) or self._spec.arms[arm].label
        price = self._spec.prices.get(f"{provider}:{model}")
        lines = self.lines.setdefault(arm, Line(label)), self.total
        for sums in (*lines, self.by_provider[provider]):
            sums.calls += times * work.calls
            sums.input_tokens += times * work.input_tokens
            sums.output_tokens += times * work.output_tokens
        self.by_provider[provider].seconds += times * work.seconds
        for line in lines:
            if price is None or line.cost is None:
                line.cost = None
            else:
                line.cost += times * price.of(work.input_tokens, work.output_tokens)

    def seconds_by_limit(self, config: Config) -> dict[str, float]:
        """Give the time that the work takes under each of the providers' limits."""
        times = {}
        for name, work in self.by_provider.items():
            if (settings := config.provider(name)) is None:
                continue
            times[f"{name}'s max_in_flight"] = work.seconds / settings.max_in_flight
            tokens = work.input_tokens + work.output_tokens
            for unit, amount, limit in (("rpm", work.calls, settings.rpm), ("tpm", tokens, settings.tpm)):
                if limit:
                    times[f"{name}'s {unit}"] = amount / (limit * settings.share) * 60
        return times


def estimate(connection: Connection, config: Config, suite: Suite, spec: RunSpec, max_calls: int) -> Estimate:
    case_index, ledger, paired = CaseIndex(connection, suite, spec), _Ledger(spec), spec.mode is Mode.PAIRED
    screens = _screen_replays(connection, suite, spec, case_index)
    follow_up = min(FOLLOW_UP_PAIRS / len(case_index) + FOLLOW_UP_PAIRS_A_CASE, MAX_FOLLOW_UP_A_CASE) if paired else 0
    repeated = set(case_index.cases_at(spec.with_own_must))
    first_calls = longest_s = 0.0

    read = np.unique(np.linspace(0, len(case_index) - 1, min(len(case_index), MAX_CASES_READ)).astype(int))
    scale = len(case_index) / len(read)
    cases = suites.load_cases(connection, suite.id, case_index.positions[read].tolist())
    for number, (_, case) in zip(read, cases, strict=True):
        judging = _judging(spec, case, case_index.stratum_names[case_index.stratum[number]])
        for arm, screen in screens.items():
            provider, request = spec.arms[arm].render(case)
            replaying = _replaying(case, len(codec.encode(request)))
            first, later = scale * float(screen[number]), scale * follow_up * (1 if arm else len(spec.candidates))
            repeats = scale * max(0, spec.policy.repeats - float(screen[number])) if arm and number in repeated else 0
            ledger.add(arm, provider, request.get("model", ""), replaying, first + repeats + later)
            if spec.judge and judging:
                judged = first + repeats + FOLLOW_UP_JUDGED * later
                ledger.add(JUDGE, spec.judge.provider, spec.judge.model, judging, judged)
            first_calls += first * (replaying.calls + (judging.calls if judging else 0))
            longest_s = max(longest_s, replaying.seconds)

    times = {"the slowest replays of each round": longest_s * (2 * USUAL_ROUNDS if paired else 1)}
    times |= ledger.seconds_by_limit(config)
    timed_by = max(times, key=times.__getitem__)
    lines = [ledger.lines[arm] for arm in sorted(ledger.lines, key=lambda arm: arm == JUDGE)]
    return Estimate(len(case_index), lines, ledger.total, round(first_calls), times[timed_by], timed_by, max_calls)


def _screen_replays(connection: Connection, suite: Suite, spec: RunSpec, case_index: CaseIndex) -> dict[int, Floats]:
    """Count how often each arm would replay each case, if the screen did not stop early."""
    if spec.mode is Mode.STORE_BASELINE:
        return {BASELINE: np.full(len(case_index), float(CACHE_DEPTH))}
    if spec.mode is Mode.NO_BASELINE:
        return {arm: np.ones(len(case_index)) for arm in spec.candidates}
    cached = no_replays(len(case_index), CACHE_DEPTH)
    cached[np.isin(case_index.positions, list(baselines.cached_positions(connection, suite.id, spec.cache_key)))] = 0
    rules = case_index.rules()
    rules.early_stop = False  # where it would stop cannot be known, so this is the most that it screens
    batches = PairedGate(Cases(case_index.stratum), cached, rules, np.random.default_rng(spec.seed)).next_round()

    def count(side: Side) -> Floats:
        cases = np.concatenate([batch.cases for batch in batches if side in batch.sides])
        return np.bincount(cases, minlength=len(case_index)).astype(float)

    return {BASELINE: count(Side.BASELINE)} | dict.fromkeys(spec.candidates, count(Side.CANDIDATE))


def _replaying(case: Case, request_bytes: int) -> _Work:
    reference = case.reference
    calls = case.expected_calls
    step_bytes = [len(codec.encode([step.message, step.results])) for step in reference.steps]
    input_tokens = sum(request_bytes + sum(step_bytes[:call]) for call in range(calls)) / CHARACTERS_A_TOKEN
    output_tokens = _tokens([[step.message for step in reference.steps], reference.answer])
    output_tokens += WRITTEN_ANSWER_TOKENS if case.written else 0
    if reference.usage:
        change = calls * (request_bytes - len(codec.encode(case.request))) / CHARACTERS_A_TOKEN
        input_tokens, output_tokens = reference.usage.input_tokens + change, reference.usage.output_tokens
    seconds = reference.latency_ms / 1000 if reference.latency_ms else calls * ASSUMED_CALL_S
    return _Work(calls, input_tokens, output_tokens, seconds)


def _judging(spec: RunSpec, case: Case, stratum: str) -> _Work | None:
    answer = case.reference.answer
    calls = (answer is not None) + needs_of(spec.assertions_of(case, stratum)).count("judge")
    if spec.judge is None or not calls:
        return None
    question = comparison_question(spec.judge, Pair(case, answer or "", answer or ""), "A", spec.judge.room_bytes)
    return _Work(calls, calls * _tokens(question.request), calls * JUDGEMENT_TOKENS, calls * ASSUMED_CALL_S)


def _tokens(value: object) -> float:
    return len(codec.encode(value)) / CHARACTERS_A_TOKEN
