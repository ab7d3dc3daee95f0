"""Work out which parts of a job's prompts will be sent again, and so are worth caching."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from tracepin.apis.caching.marks import Automatic, CacheStyle
from tracepin.model.case import Case
from tracepin.model.chat import ANTHROPIC_EXTRAS, NUMERIC_PARAMETERS, Request
from tracepin.model.replay import PAIRED_PURPOSES, ReplayJob
from tracepin.model.run import BASELINE, RunSpec
from tracepin_workers.providers.prompt_cache import CacheUse

REPEATING_PURPOSES = ("recheck", "follow-up", "retry")  # The next round is likely to replay the case again.


class Reuse(NamedTuple):
    shares_instructions: bool = True
    caches_history: bool = True
    expected_calls: int = 1  # of a replay
    is_replayed_again: bool = False
    is_judged_again: bool = False
    warms_up: bool = False  # Each arm's history is cached before its replay is timed.

    def of_replay(self, call_number: int) -> CacheUse:
        is_read_later = call_number < self.expected_calls or (call_number == 1 and self.is_replayed_again)
        return CacheUse(self.shares_instructions, self.caches_history, self.caches_history and is_read_later)

    def of_question(self) -> CacheUse:
        return CacheUse(self.shares_instructions, True, self.is_judged_again, is_question=True)


class ShardReuse:
    def __init__(
        self,
        spec: RunSpec,
        jobs: Sequence[ReplayJob],
        cases: Mapping[int, Case],
        style_of: Callable[[str, str], CacheStyle | None],
    ) -> None:
        """`style_of` gives the cache style of a provider's model."""
        self._spec, self._jobs, self._cases, self._style_of = spec, jobs, cases, style_of

    def of(self, job: ReplayJob) -> Reuse:
        if job.purpose == "probe":
            return Reuse()
        case = self._cases[job.position]
        messages = case.request["messages"]
        others = [(each, self._cases[each.position].request["messages"]) for each in self._jobs if each is not job]
        # A repeat of the case, and a later turn of its conversation, both begin with its messages.
        comes_again = job.purpose in REPEATING_PURPOSES or any(
            other.slot > job.slot
            and theirs[len(messages) - 1 : len(messages)] == messages[-1:]
            and theirs[: len(messages)] == messages
            for other, theirs in others
        )
        reuse = Reuse(
            shares_instructions=not others or any(theirs[:1] == messages[:1] for _, theirs in others),
            expected_calls=case.expected_calls,
            is_replayed_again=comes_again,
            is_judged_again=comes_again or len(job.arms) > 1 + (job.purpose in PAIRED_PURPOSES),
        )
        baseline = self._spec.arms[BASELINE]
        is_pair = BASELINE in job.arms and len(job.arms) > 1 and not (baseline.agent or baseline.recordings)
        return self._alike_for_all_arms(job, case, reuse) if is_pair else reuse

    def _alike_for_all_arms(self, job: ReplayJob, case: Case, reuse: Reuse) -> Reuse:
        """Have every arm of a timed pair read its history from the cache, or none.

        Otherwise the arm that went second, or that an earlier round replayed alone, would look faster than it is.
        """
        rendered = [self._spec.arms[arm].render(case) for arm in job.arms]
        styles = [self._style_of(provider, request.get("model", "")) for provider, request in rendered]
        if None in styles:
            return reuse._replace(caches_history=False)
        automatic = [isinstance(style, Automatic) for style in styles]
        if all(automatic):
            return reuse
        prompts = [(provider, _without_sampling(request)) for provider, request in rendered]
        own_marks = case.request.get(ANTHROPIC_EXTRAS, {}).keys() & {"cache_marks", "cache_control"}
        is_cached_anyway = any(automatic) or bool(own_marks)
        if is_cached_anyway or reuse.is_replayed_again or reuse.expected_calls > 1 or prompts.count(prompts[0]) > 1:
            return reuse._replace(is_replayed_again=True, warms_up=True)
        return reuse._replace(caches_history=False)


def _without_sampling(request: Request) -> Request:
    return {name: value for name, value in request.items() if name not in NUMERIC_PARAMETERS}
