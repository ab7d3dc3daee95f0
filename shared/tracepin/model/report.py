"""A run's result, as `--json` writes it and every other report renders it."""

import re
from collections.abc import Iterable
from datetime import datetime
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from tracepin.errors import Exit
from tracepin.model.blame import Blame
from tracepin.model.cause import Cause, Confusion
from tracepin.model.intents import IntentResult
from tracepin.model.metrics import Signal

PERCENTILES = (1, *range(5, 100, 5), 99)
NOT_SHOWN_WORSE = "changed, and not shown to be worse"
BASELINE_IMPROVED = "the baseline improves on the recording, and the candidate does not"

Verdict = Literal["pass", "inconclusive", "regression"]
EXIT_CODES: dict[Verdict, Exit] = {"pass": Exit.PASS, "inconclusive": Exit.INCONCLUSIVE, "regression": Exit.REGRESSION}


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    return max(verdicts, key=list(EXIT_CODES).index, default="pass")


def were_fixed(cases: int) -> str:
    return {0: "none was fixed", 1: "1 was fixed"}.get(cases, f"{cases:,} were fixed")


class CaseBalance(Struct):
    """What the change did to single cases. The lists of names may be cut short, and the counts are whole."""

    summary: str
    broken: int
    fixed: int
    changed: int
    broken_cases: list[str]
    fixed_cases: list[str]
    changed_cases: list[str]
    suspected: int = 0  # These look worse or changed, and the run ended before they were confirmed or cleared.
    suspected_cases: list[str] = []

    def without(self, names: set[str]) -> "CaseBalance":
        lists = ("broken_cases", "fixed_cases", "changed_cases", "suspected_cases")
        return replace(self, **{key: [name for name in getattr(self, key) if name not in names] for key in lists})


class Cell(Struct, omit_defaults=True):
    """One measure in one group.

    The arms' figures are from the screen: the share of bad replays for quality, else milliseconds or tokens a case.
    """

    verdict: Verdict
    cases: int
    baseline: float | None
    candidate: float | None
    improved: bool = False
    coarse: bool = False
    not_ruled_out: float | None = None  # of a coarse pass: a share of cases, or for p50 and tokens a growth
    cases_needed: int | None = None
    effect: tuple[float, float, float] | None = None  # in the same terms: the harm, and its 95% interval


class GroupResult(Struct):
    verdict: Verdict
    measures: dict[str, Cell]


class SignalResult(GroupResult):
    action: Literal["block", "warn"]
    strata: dict[str, GroupResult]


class Finding(Struct, omit_defaults=True):
    """A regression, a warning or an improvement, with its grounds in words."""

    signal: Signal
    measure: str
    stratum: str | None
    summary: str
    # In place of a stratum, it may be about the cases whose recordings call a tool, or have a label in a field.
    tool: str | None = None
    field: str | None = None  # this and the label are trace text
    label: str | None = None

    @property
    def place(self) -> str | None:
        """Where the finding lies, in words, or None for the whole suite."""
        if self.tool:
            return f"cases that call {self.tool}"
        if self.field is None:
            return self.stratum
        return f"cases whose {self.field or 'answer'} was {self.label}" if self.label else "cases that share a label"

    def without_label(self) -> "Finding":
        return replace(self, field=None if self.field is None else "", label=None)


class Example(Struct, omit_defaults=True):
    """A case that failed, broke or changed. Everything below `counts` is trace text, or quotes it."""

    case: str
    stratum: str
    signal: Signal
    worse: int
    pairs: int
    is_change: bool = False  # neither side is better, and `worse` counts the pairs in which the candidate moved
    counts: bool = True  # false for a case that is no part of a regression or a warning
    question: str | None = None
    problem: str | None = None
    expected: str | None = None
    found: str | None = None
    on_baseline: str | None = None
    ruling: str | None = None  # the judge's, where the `problem` names a call or a field
    against_baseline: bool = False  # The candidate was compared with the baseline's replay, and not the recording.

    def __post_init__(self) -> None:
        if self.problem == BASELINE_IMPROVED:  # Version 0.1.0 then stored the baseline's answer as the recorded one.
            self.expected, self.on_baseline = None, self.on_baseline or self.expected


class Failure(Struct, omit_defaults=True):
    """An assertion that a case failed. `rule` is what was expected; `found` and `answer` are trace text."""

    case: str
    stratum: str
    rule: str
    counts: bool  # false for a `should` that was missed too seldom to be a regression
    failed: int
    replays: int
    baseline_failed: int
    baseline_replays: int
    found: str | None = None
    answer: str | None = None


class Changed(Struct):
    parts: list[str]  # of prompt, model, parameters and code
    since_run: int | None = None  # the last that passed; none when this is against the baseline


class Hold(Struct):
    """The reviews in some strata that a verdict waits for."""

    strata: list[str]
    unheld: Verdict  # what it would be with no hold
    waiting: int
    worse: list[str] = []  # the cases that a reviewer found worse
    cleared: list[str] = []  # those that a reviewer found worse, and a later review did not
    by_stratum: dict[str, Verdict] = {}  # what the reviews alone say of each

    @property
    def verdict(self) -> Verdict:
        if self.worse:
            return "regression"
        return worst([self.unheld, "inconclusive"]) if self.waiting else self.unheld


class Spending(Struct):
    """The calls, tokens and money that were spent. `cost` is in US dollars, and null when a price is unknown."""

    calls: int
    input_tokens: int
    output_tokens: int
    cost: float | None


class ArmSummary(Struct):
    """One arm's overall figures. Those of quality, latency and cost per case come from the screen."""

    label: str
    fingerprint: str
    prompt: str  # a fingerprint of the prompt alone
    served_models: list[str]
    quality: float | None  # the share of answers judged equivalent or better
    quality_in_traffic: float | None  # the same with strata weighed as in production
    tool_accuracy: float | None
    rejoined_share: float | None
    latency_p50_ms: float | None
    latency_p95_ms: float | None
    latency_ms: list[float]  # at each of PERCENTILES; like p50 and p95, over the pairs where there is a baseline
    cost_per_case: float | None
    spent: Spending


class CandidateResult(Struct):
    arm: ArmSummary
    verdict: Verdict
    cases_replayed: int
    signals: dict[str, SignalResult]
    regressions: list[Finding]
    warnings: list[Finding]
    improvements: list[Finding]
    examples: list[Example]
    failed_cases: list[str]
    doubts: list[str]  # why it is inconclusive, if it is
    failures: list[Failure]
    unasserted: dict[str, str | None]  # the cases whose assertions could not be checked; why is trace text
    changed: Changed | None
    hold: Hold | None
    balance: CaseBalance | None = None  # Reports of version 0.1.0 have none.
    similar_cases: list[str] = []  # unpinned turns that broke as a pinned case did
    blame: Blame | None = None
    intended_changes: list[IntentResult] = []
    can_be_blamed: bool = False  # It changes more than the model, in edits that `tracepin blame` can revert.
    causes: list[Cause] = []
    fixes: list[Cause] = []
    confusion: Confusion | None = None

    def without_labels(self) -> "CandidateResult":
        regressions = [finding.without_label() for finding in self.regressions]
        warnings = [finding.without_label() for finding in self.warnings]
        blame = self.blame.without_trace_text() if self.blame else None
        return replace(self, regressions=regressions, warnings=warnings, confusion=None, blame=blame)

    def without_trace_text(self) -> "CandidateResult":
        return replace(
            self.without_labels(),
            examples=[
                Example(e.case, e.stratum, e.signal, e.worse, e.pairs, e.is_change, e.counts) for e in self.examples
            ],
            failures=[replace(failure, found=None, answer=None) for failure in self.failures],
            unasserted=dict.fromkeys(self.unasserted),
            causes=[cause.without_trace_text() for cause in self.causes],
            fixes=[cause.without_trace_text() for cause in self.fixes],
        )

    @property
    def awaits_review(self) -> bool:
        """Whether reviews that are still to come are all that keeps it from passing."""
        return bool(self.hold and self.hold.waiting and self.hold.unheld == "pass" and not self.hold.worse)

    @property
    def blamed_cases(self) -> list[str]:
        return list(dict.fromkeys([*self.failed_cases, *(self.hold.worse if self.hold else ())]))


class StratumSummary(Struct):
    name: str
    cases: int
    traffic_share: float


class JudgeSummary(Struct):
    model: str
    rubric: str
    spent: Spending


class Report(Struct, kw_only=True):
    """A run's result. With several candidates, `verdict`, `balance`, `causes` and `signals` are the worst's."""

    verdict: Verdict
    drift: str | None = None
    balance: CaseBalance | None = None
    causes: list[Cause] = []
    run: int
    suite: str
    suite_version: int
    cases: int
    cases_replayed: int
    cases_over_budget: int = 0  # The suite has these too, but the budget did not pay for them.
    calls: dict[str, int]
    cost: float | None
    signals: dict[str, SignalResult]
    strata: list[StratumSummary]
    candidates: list[CandidateResult]
    baseline: ArmSummary | None
    judge: JudgeSummary | None
    notes: list[str]
    is_gate: bool
    guaranteed: bool
    can_be_accepted: bool
    is_partial: bool = False  # The run ended before its verdict, and can be resumed.
    is_pruned: bool = False  # The run's replays are gone, but for those of reviewed cases.
    rounds: int
    policy: dict[str, Any]
    seed: int
    commit: str | None
    started_at: datetime
    command: str | None  # that makes this run again
    url: str | None  # of its page in the web app

    @property
    def is_held(self) -> bool:
        return any(candidate.hold and candidate.hold.waiting for candidate in self.candidates)

    def as_pruned(self) -> "Report":
        candidates = [replace(candidate, can_be_blamed=False) for candidate in self.candidates]
        return replace(self, is_pruned=True, can_be_accepted=False, candidates=candidates)

    def apply_holds(self) -> None:
        for candidate in self.candidates:
            candidate.verdict = candidate.hold.verdict if candidate.hold else candidate.verdict
        self.verdict = worst(candidate.verdict for candidate in self.candidates)

    def without_trace_text(self) -> "Report":
        causes = [cause.without_trace_text() for cause in self.causes]
        return replace(self, causes=causes, candidates=[each.without_trace_text() for each in self.candidates])


class ProviderText(Struct, frozen=True):
    """A provider's own words in an error, which may quote a trace.

    They travel inside longer messages, through exceptions and a run's stored `reason`. So this type writes them between
    two delimiters, and is the only one that reads those. The delimiters are a stored format, the same since 0.1.0.
    """

    text: str

    def __str__(self) -> str:
        return "“" + self.text.replace("”", '"') + "”"

    @staticmethod
    def removed_from(message: str) -> str:
        return re.sub(" ?“[^”]*”", "", message)


class RunResult(Struct):
    """How a run ended: with a report, or with a message and its exit code."""

    exit_code: Exit
    message: str = ""
    report: Report | None = None
    evidence: Report | None = None  # What a stopped run had found. It is no verdict.

    def without_trace_text(self) -> "RunResult":
        """Give a copy with no trace text. A provider's error may quote a trace, so its words go too."""
        reports = (report and report.without_trace_text() for report in (self.report, self.evidence))
        return RunResult(self.exit_code, ProviderText.removed_from(self.message), *reports)
