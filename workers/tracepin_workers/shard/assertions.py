"""Check one replay against its case's assertions."""

from dataclasses import replace
from typing import get_args

from tracepin.apis.embeddings import cosine
from tracepin.checks.assertions.evaluate import find_fault
from tracepin.checks.assertions.excerpts import excerpt
from tracepin.model.answer import Answer, Uncheckable
from tracepin.model.assertions import Assertion, AssertionResult, Criterion, Function, PureCheck, Similar
from tracepin.model.case import Case
from tracepin.model.chat import Message
from tracepin.model.replay import Replay
from tracepin.model.run import JUDGE, RunSpec
from tracepin_workers.caller import Caller
from tracepin_workers.judge.client import JudgeClient
from tracepin_workers.providers.faults import Refused
from tracepin_workers.shard.user_functions import function_fault, load_function

MAX_FAULT_LENGTH = 600


class Asserter:
    def __init__(self, spec: RunSpec, case: Case, caller: Caller, *, pays: bool) -> None:
        """Assertions that cost a call are left out unless `pays` is true."""
        self._spec, self._case, self._caller, self._pays = spec, case, caller, pays

    async def probe(self) -> None:
        for location in self._spec.functions:
            load_function(location)
        if self._spec.embedder:
            await self._similarity("probe embeddings", "OK.", "Okay.")

    async def check_replay(self, replay: Replay, messages: list[Message], model: str | None) -> None:
        """Fill in the outcome and evidence. Prohibitions also apply to what was said beside tool calls."""
        outcome, evidence, written = replay.outcome, replay.evidence, self._case.written
        answer = Answer(
            evidence.answer or "",
            evidence.tools,
            messages,
            written.defaults | written.variables if written else {},
            self._case.reference.answer,
            model,
            outcome.latency_ms,
            outcome.input_tokens,
            outcome.output_tokens,
        )
        interim_text = [text for text in evidence.interim_text if text]
        with_interim_text = replace(answer, text="\n".join([*interim_text, answer.text]))
        for number, assertion in enumerate(self._case.assertions):
            if not assertion.binds(model):
                outcome.for_other_model = True
            elif self._applies(assertion, replay) or (interim_text and assertion.check.forbids):
                try:
                    seen = with_interim_text if assertion.check.forbids else answer
                    found = await self._fault(assertion, seen, f"arm {replay.arm} assertion {number}")
                    evidence.assertions.append(
                        AssertionResult(assertion.rule, assertion.must, found and found[:MAX_FAULT_LENGTH])
                    )
                except (Uncheckable, Refused) as error:
                    outcome.unasserted = f"`{assertion.rule}` could not be checked: {error}"[:MAX_FAULT_LENGTH]
            else:
                outcome.skipped_assertions |= outcome.erred or outcome.stopped
        outcome.failed_must, outcome.failed_should = (_failed(evidence.assertions, must) for must in (True, False))
        if written and not (outcome.failed_must or outcome.unasserted):
            outcome.unasserted = _why_nothing_shows(replay, model)

    def _applies(self, assertion: Assertion, replay: Replay) -> bool:
        """Say whether an assertion applies to a replay.

        A pinned case that broke off counts under other signals, and one that ends on a tool call has no text.
        """
        check, is_written = assertion.check, self._case.written is not None
        if isinstance(check, Similar | Criterion) and not self._pays:
            return False
        if isinstance(check, Similar) and not (check.to or self._case.reference.answer):
            return False
        broke_off = replay.outcome.erred or replay.outcome.stopped
        if not is_written and broke_off and not check.forbids:
            return False
        return is_written or replay.evidence.answer is not None or not check.reads_text

    async def _fault(self, assertion: Assertion, answer: Answer, topic: str) -> str | None:
        match check := assertion.check:
            case Function():
                return await function_fault(check.location, answer)
            case Criterion():
                assert self._spec.judge
                judge = JudgeClient(self._spec.judge, self._caller)
                asked = self._case, check.text, answer.steps, answer.text or None
                ruling = await judge.criterion(*asked, topic)
                if not ruling.holds and assertion.must:  # one slip of the judge must not block a release
                    ruling = await judge.criterion(*asked, f"{topic} again")
                return None if ruling.holds else f"{excerpt(answer.text)}; the judge says: {ruling.reason}"
            case Similar():
                similarity = await self._similarity(topic, answer.text, check.to or answer.recorded or "")
                return None if similarity >= check.at_least else f"{similarity:.3f}, for {excerpt(answer.text)}"
        assert isinstance(check, get_args(PureCheck))
        return find_fault(assertion, check, answer)

    async def _similarity(self, topic: str, text: str, other: str) -> float:
        if text == other or not text.strip():
            return float(text == other)
        assert self._spec.embedder
        return cosine(*await self._caller.embed(topic, JUDGE, *self._spec.embedder, [text, other]))


def _failed(assessed: list[AssertionResult], must: bool) -> list[str] | None:
    own = [each for each in assessed if each.must == must]
    return [each.rule for each in own if each.found is not None] if own else None


def _why_nothing_shows(replay: Replay, model: str | None) -> str | None:
    if replay.evidence.error:
        return f"the replay ended with an error: {replay.evidence.error}"
    if replay.evidence.assertions:
        return None
    return (
        f"none of its assertions applies to {model}" if replay.outcome.for_other_model else "no assertion applies to it"
    )
