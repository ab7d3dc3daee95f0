"""Draw two sets of recordings from the store, and keep them as the suite of a comparison."""

import statistics
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tracepin import codec
from tracepin.errors import UsageError
from tracepin.model.case import Case, as_text
from tracepin.model.chat import text_of
from tracepin.model.comparison import SUITE_PREFIX, CompareRequest
from tracepin.model.replay import Outcome
from tracepin.model.strata import MAX_STRATA, MAX_VALUE_LENGTH, MISSING, TOPIC_WORDS, flattened
from tracepin.model.suite import Plan, Stratum, Suite
from tracepin.services.erase import Filter
from tracepin.store import suites, traces
from tracepin.store.database import Connection, Database
from tracepin.text import counted
from tracepin.traces.observed import observed_cases
from tracepin.traces.redaction import Redactor
from tracepin.verdict.rows import tokenizers_differ

# Past these shares, what could not be compared makes the run inconclusive.
MAX_LEFT_OUT_SHARE, MAX_ONE_SIDED_SHARE = 0.1, 0.05
MIN_CONVERSATIONS = 20  # With no pairs, fewer could hardly show any harm.
MAX_TOPICS, MIN_TOPIC_COVERAGE = 30, 0.8
MAX_NAMED = 5


class Member(NamedTuple):
    stratum: str
    case: Case


@dataclass
class RecordedSets:
    """The two sets as they are drawn, with what the report must say of whatever is left out."""

    request: CompareRequest
    old: list[Member] = field(default_factory=list)
    new: list[Member] = field(default_factory=list)
    axes: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)

    def draw(self, database: Database, redactor: Redactor | None) -> None:
        request = self.request
        with database.read() as connection:
            old, new = (self._load(database, connection, redactor, value) for value in (request.old, request.new))
        if {case.name for case in old} & {case.name for case in new}:
            raise UsageError(f"some traces have both values of {request.key}; give a key that tells the sets apart")
        self.axes = _axes(request, old, new)
        self.old, self.new = ([Member(_stratum(case, self.axes), case) for case in cases] for cases in (old, new))
        if len({member.stratum for member in (*self.old, *self.new)}) > MAX_STRATA:
            raise UsageError(f"these axes give over {MAX_STRATA} strata; give --by keys that have fewer values")
        self._use_one_unit([*old, *new])
        self._check_strata()
        if not request.pair_by:
            self._mark_low_scores(old, new)
        if request.pair_by:
            self._pair(request.pair_by)
        elif (fewest := min(len({case.trace_id for case in cases}) for cases in (old, new))) < MIN_CONVERSATIONS:
            self.doubts.append(f"a set has only {counted(fewest, 'conversation')}; it needs {MIN_CONVERSATIONS}")

    def store(self, connection: Connection) -> Suite:
        """Store the sets as a suite, whose name no pinned suite can have. A pair is one case."""
        members = [*self.old, *self.new]
        strata = [Stratum(name, 0, turns) for name, turns in Counter(each.stratum for each in members).items()]
        name = SUITE_PREFIX + codec.as_name(self.request.key).replace("@", "")[:MAX_VALUE_LENGTH]
        return suites.add(connection, name, Plan(self.axes, 0, strata), members)

    def _load(self, database: Database, connection: Connection, redactor: Redactor | None, value: str) -> list[Case]:
        """Load the turns of a set's newest conversations."""
        request, by_model = self.request, self.request.key == "model"
        metadata = (*request.metadata.items(), *([] if by_model else [(request.key, value)]))
        chosen = Filter(metadata=metadata, since=request.since).with_pseudonyms(redactor)
        cases: list[Case] = []
        conversations = with_gaps = 0
        for found in _conversations(connection, list(chosen.trace_ids(database, connection)), by_model and value):
            if (conversations := conversations + 1) > request.size:
                self.notes.append(f"Only the newest {request.size:,} conversations of {value} count; see --size.")
                break
            cases += filter(None, found)
            with_gaps += found.count(None)
        if with_gaps and not cases:
            raise UsageError(f"every turn of {value} has a gap; `tracepin traces audit` says what they lack")
        if not cases:
            raise UsageError(f"no stored turn has {request.key} {value!r}; `tracepin traces list` shows what they have")
        self._leave_out(with_gaps, with_gaps + len(cases), f"of {value} have gaps, which `tracepin traces audit` names")
        return cases

    def _leave_out(self, count: int, total: int, why: str, most: float = MAX_LEFT_OUT_SHARE) -> None:
        if count > most * total:
            self.doubts.append(f"{count:,} of {counted(total, 'turn')} {why}")
        elif count:
            self.notes.append(f"Not compared: {count:,} of {counted(total, 'turn')} {why}.")

    def _use_one_unit(self, cases: list[Case]) -> None:
        """Drop the counts of tokens if the models count differently. Lengths then stand in for them."""
        by_model: dict[str | None, Outcome] = {}
        for case in cases:
            if case.observed and (usage := case.reference.usage):
                total = by_model.setdefault(model := case.observed.served_model, Outcome(served_model=model))
                total.input_tokens = (total.input_tokens or 0) + usage.input_tokens
                total.input_length = (total.input_length or 0) + case.observed.input_length
        if self.request.key == "model" and tokenizers_differ(list(by_model.values())):
            for case in cases:
                case.reference.usage = None

    def _mark_low_scores(self, old: list[Case], new: list[Case]) -> None:
        """Count a score below the mean of both sets as bad feedback, if nearly all of both have one."""
        scores = [(case, score) for case in (*old, *new) if (score := _score(case)) is not None]
        if any(sum(_score(case) is None for case in cases) > MAX_LEFT_OUT_SHARE * len(cases) for cases in (old, new)):
            if scores:
                self.notes.append("Over a tenth of a set has no score, so scores were not compared.")
            return
        mean = statistics.mean(score for _, score in scores)
        for case, score in scores:
            assert case.observed
            case.observed.has_bad_feedback |= score < mean

    def _check_strata(self) -> None:
        for value, own, other in ((self.request.old, self.old, self.new), (self.request.new, self.new, self.old)):
            shared = {member.stratum for member in other}
            alone = Counter(member.stratum for member in own if member.stratum not in shared)
            names = ", ".join(name for name, _ in alone.most_common(MAX_NAMED))
            why = f"of {value} are in strata that the other set lacks ({names})"
            self._leave_out(alone.total(), len(own), why, MAX_ONE_SIDED_SHARE)

    def _pair(self, key: str) -> None:
        """Pair the turns that share the key's value and all that the user has said. Of repeats, the newest counts."""
        old, new = _by_question(self.old, key), _by_question(self.new, key)
        if not (matched := [question for question in old if question in new]):
            raise UsageError(f"no two turns have the same {key} and the same user messages; check or drop --pair-by")
        for question in matched:
            observed = old[question].case.observed
            assert observed
            observed.counterpart = new[question].case
        # The old set may well be the larger. Its turns are missed only if their conversation has a new one.
        values = {value for value, _ in new}
        wanted = new.keys() | {question for question in old if question[0] in values}
        without_key = sum(_value(member.case, key) is None for member in self.new)
        why = f"have no match with the same {key} and user messages; without --pair-by they would count"
        self._leave_out(len(wanted) - len(matched) + without_key, len(wanted) + without_key, why)
        repeats = len(self.new) - len(new) - without_key
        if spare := repeats + len(self.old) - len(wanted & old.keys()):
            self.notes.append(f"Not compared: {counted(spare, 'turn')} whose {key} is repeated or only in the old set.")
        self.old, self.new = [old[question] for question in matched], []


def _conversations(connection: Connection, ids: list[str], model: str | bool) -> Iterator[list[Case | None]]:
    """Give each trace's turns, in the order of the ids. With a model, give only those that it was asked or served."""
    for trace in traces.load(connection, ids):
        if model and all(model not in (call.request.get("model"), call.served_model) for call in trace.calls):
            continue
        cases = [case for case in observed_cases(trace) if not (model and case) or model in _models(case)]
        if cases:
            yield cases


def _models(case: Case) -> tuple[Any, ...]:
    return case.request.get("model"), case.observed and case.observed.served_model


def _value(case: Case, key: str) -> str | None:
    value = dict(flattened(case.metadata)).get(key)
    return None if value in (None, "") else as_text(value)


def _score(case: Case) -> float | None:
    score = case.metadata.get("score")
    return score if isinstance(score, int | float) else None


def _by_question(members: list[Member], key: str) -> dict[tuple[str, str], Member]:
    found: dict[tuple[str, str], Member] = {}
    for member in members:
        if (value := _value(member.case, key)) is not None:
            said = [text_of(each).split() for each in member.case.request["messages"] if each["role"] == "user"]
            found.setdefault((value, codec.fingerprint(said)), member)
    return found


def _axes(request: CompareRequest, old: list[Case], new: list[Case]) -> list[str]:
    """Give the metadata keys to stratify by. An axis such as `error` is a result, and would hide harm to itself."""
    values: dict[str, Counter[str]] = {}
    for case in (*old, *new):
        for key, value in flattened(case.metadata):
            values.setdefault(key, Counter())[as_text(value)] += 1
    values.pop(request.key, None)
    axes = [axis if axis in values else axis.removeprefix("metadata.") for axis in request.axes]
    for option, name in (*(("--by", axis) for axis in axes), ("--pair-by", request.pair_by)):
        if name and name not in values:
            known = ", ".join(map(codec.as_name, list(values)[:20])) or "none"
            raise UsageError(f"{option} cannot use the metadata key {name!r}; these traces have {known}")
    if axes:
        return list(dict.fromkeys(axes))
    least = MIN_TOPIC_COVERAGE * (len(old) + len(new))
    topics = (key for word in TOPIC_WORDS for key in sorted(values) if word in key.lower())
    usable = (key for key in topics if 1 < len(values[key]) <= MAX_TOPICS and values[key].total() >= least)
    return [key for key in usable if {_value(case, key) for case in old} & {_value(case, key) for case in new}][:1]


def _stratum(case: Case, axes: Sequence[str]) -> str:
    return "/".join(codec.as_name((_value(case, axis) or MISSING)[:MAX_VALUE_LENGTH]) for axis in axes) or "all"
