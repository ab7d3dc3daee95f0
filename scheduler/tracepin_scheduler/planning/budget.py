"""`--budget`: choose the cases that some dollars pay for, and keep enough back to confirm what they show."""

import math
import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain, zip_longest

from msgspec.structs import replace

from tracepin import codec
from tracepin.checks.free_text import WORD
from tracepin.checks.quoting import instruction_changes
from tracepin.config.project import Config
from tracepin.errors import UsageError
from tracepin.model.case import Case
from tracepin.model.run import BASELINE, Mode, RunSpec, Subset
from tracepin.model.suite import Suite
from tracepin.store import suites
from tracepin.store.database import Connection
from tracepin.store.suites import Member
from tracepin_scheduler.forecast import Forecast, total
from tracepin_scheduler.planning.subsets import recent_reports

# Confirming three broken cases takes about so many replays, and flaky cases take more.
KEPT_REPLAYS, KEPT_REPLAYS_A_CASE, MAX_KEPT_SHARE = 90, 0.6, 0.65
KEPT_REPLAYS_A_FLIP, MAX_FLIPS_FOLLOWED = 6, 30  # A case that flipped before may well do so again.
MARGIN = 0.9  # Only this much of the budget is planned, since replays may be longer than their recordings.
TOUCHED_SHARE = 1 / 3  # of the highest score. Below it, a case shares only common words with the change.
MIN_CASES, MAX_CASES_RANKED = 10, 5000


def fit_to_budget(connection: Connection, config: Config, suite: Suite, spec: RunSpec, dollars: float) -> RunSpec:
    """Give the spec of the largest run that fits, with a note on what it leaves out."""
    includes = spec.includes()
    members = [member for member in suites.members(connection, suite.id) if includes(member.position)]
    failed = _failed_before(connection, suite)

    def fitted(chosen: Sequence[Member] | None) -> tuple[RunSpec, float]:
        """Give the spec for one replay of some cases, or for the run as it was asked for, and the budget it needs."""
        label = f"{spec.subset.label}, " if spec.subset else ""
        positions = sorted(each.position for each in chosen or members)
        subset = Subset(f"{label}what fits ${dollars:g}", positions, spec.is_gate)
        planned = replace(spec, subset=subset) if chosen else spec
        forecast = Forecast(connection, config, suite, planned)
        required = total(forecast.required()).cost
        a_replay = total(forecast.spare(2)).cost / 2 if spec.mode is Mode.PAIRED else 0
        if not a_replay:
            return planned, required / MARGIN
        flipped = min(MAX_FLIPS_FOLLOWED, sum(member.name in failed for member in chosen or members))
        kept = (KEPT_REPLAYS + KEPT_REPLAYS_A_CASE * len(positions) + KEPT_REPLAYS_A_FLIP * flipped) * a_replay
        spare = min(forecast.case_index.rules().spare_replays, int((MARGIN * dollars - required) / a_replay))
        return replace(planned, spare_replays=spare), min(required + kept, required / (1 - MAX_KEPT_SHARE)) / MARGIN

    whole, needed = fitted(None)
    if needed <= dollars:
        return whole
    essential = {*spec.with_own_must, *spec.incidents}
    touched = _touched(connection, suite, spec, members)
    ranked = _ranked(members, essential, failed, touched, random.Random(spec.seed))
    # What was not checked never passes, so no stratum is left out, and no case that can block alone.
    required = {member.position for member in members} & essential
    fewest, most = (
        min(max(MIN_CASES, len(required) + len({each.stratum for each in members})), len(members)),
        len(members),
    )
    if (least := fitted(ranked[:fewest])[1]) > dollars:
        raise UsageError(
            f"${dollars:g} is too little for a verdict; raise --budget to {math.ceil(100 * least) / 100:g} or more"
        )
    while most - fewest > fewest // 50:  # It bisects, to within 2%.
        middle = (fewest + most + 1) // 2
        fewest, most = (middle, most) if fitted(ranked[:middle])[1] <= dollars else (fewest, middle - 1)
    chosen, left_out = ranked[:fewest], ranked[fewest:]
    planned, _ = fitted(chosen)
    planned.notes = [*spec.notes, *([_note(dollars, chosen, left_out, failed, touched)] if left_out else [])]
    return planned


def _ranked(
    members: list[Member], essential: set[int], failed: Counter[str], touched: dict[int, float], rng: random.Random
) -> list[Member]:
    """Order the cases: those that alone can block, one of each stratum, and then favoured and random ones in turn."""
    by_stratum = defaultdict(list)
    for member in rng.sample(members, len(members)):
        by_stratum[member.stratum].append(member)
    # Any first part of this order has the strata in proportion.
    places = {each: (place + 0.5) / len(cases) for cases in by_stratum.values() for place, each in enumerate(cases)}
    at_random = sorted(places, key=places.__getitem__)

    def favour(member: Member) -> tuple[int, float]:
        return failed[member.name], touched.get(member.position, 0)

    favoured = sorted((member for member in at_random if any(favour(member))), key=favour, reverse=True)
    first = [
        *(each for each in at_random if each.position in essential),
        *(max(cases, key=favour) for cases in by_stratum.values()),
    ]
    in_turn = (member for member in chain.from_iterable(zip_longest(favoured, at_random)) if member)
    return list(dict.fromkeys([*first, *in_turn]))


def _failed_before(connection: Connection, suite: Suite) -> Counter[str]:
    """Count how often each case failed or was fixed in the suite's latest runs.

    Broken cases are weighed against fixed ones, so to favour only the broken ones would fail a neutral change.
    """
    failed: Counter[str] = Counter()
    for candidate in (candidate for report in recent_reports(connection, suite) for candidate in report.candidates):
        balance = candidate.balance
        failed.update({*candidate.blamed_cases, *(balance.broken_cases + balance.fixed_cases if balance else ())})
    return failed


def _touched(connection: Connection, suite: Suite, spec: RunSpec, members: list[Member]) -> dict[int, float]:
    """Score the cases by the rare words that they share with the edited instructions and tools (TF-IDF)."""
    if not any(text for arm in spec.candidates for text in spec.arms[arm].change.texts):
        return {}
    positions = [member.position for member in members[:: math.ceil(len(members) / MAX_CASES_RANKED)]]
    shared = {
        position: _words_of(case) & _edited_words(spec, case)
        for position, case in suites.load_cases(connection, suite.id, positions)
    }
    having = Counter(word for words in shared.values() for word in words)
    weights = {word: math.log(len(shared) / cases) ** 2 for word, cases in having.items() if 2 * cases <= len(shared)}
    scores = {position: sum(weights.get(word, 0) for word in words) for position, words in shared.items()}
    least = TOUCHED_SHARE * max(scores.values())
    return {position: score for position, score in scores.items() if score > least}


def _edited_words(spec: RunSpec, case: Case) -> set[str]:
    _, old = spec.arms[BASELINE].render(case)
    words: set[str] = set()
    for _, new in (spec.arms[arm].render(case) for arm in spec.candidates):
        edit = instruction_changes(old["messages"], new["messages"]).get("instruction_changes", {})
        words |= _words([edit.get("removed", "")]) ^ _words([edit.get("added", "")])
        before, after = ({codec.encode_text(tool) for tool in each.get("tools", ())} for each in (old, new))
        words |= {codec.decode(tool).get("function", {}).get("name", "").casefold() for tool in before ^ after}
    return words


def _words_of(case: Case) -> set[str]:
    tools = [call.name for batch in case.reference.tool_sequence() for call in batch]
    parts = (name.replace("_", " ") for name in tools)
    return _words([case.question, case.reference.answer or "", *parts]) | {name.casefold() for name in tools}


def _words(texts: Iterable[str]) -> set[str]:
    return {word for text in texts for word in WORD.findall(text.casefold())}


def _note(
    dollars: float, chosen: list[Member], left_out: list[Member], failed: Counter[str], touched: dict[int, float]
) -> str:
    reasons = {
        "failed or were fixed before": sum(member.name in failed for member in chosen),
        "share words with the change": sum(bool(touched.get(member.position)) for member in chosen),
    }
    among = " and ".join(f"{count:,} that {reason}" for reason, count in reasons.items() if count)
    at_random = sum(member.name not in failed and member.position not in touched for member in chosen)
    missed = 1 - 0.05 ** (1 / max(at_random, len(chosen) / 2))
    return (
        f"To fit ${dollars:g}, this run has {len(chosen):,} of {len(chosen) + len(left_out):,} cases"
        f"{f', with {among}' if among else ''}. It says nothing about the other {len(left_out):,}: "
        f"a fault that affects under {missed:.1%} of the suite could be missed."
    )
