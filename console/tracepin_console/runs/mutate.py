"""`suite show --mutate`: remove each paragraph of the prompt in turn, and see whether any case notices."""

import random
from collections import defaultdict

from tracepin.config.project import Config
from tracepin.model.metrics import Kind, metrics_of
from tracepin.model.run import BASELINE, RunRequest
from tracepin.store import suites
from tracepin.store.database import Database
from tracepin_console.runs.experiments import Experiments
from tracepin_scheduler import estimate
from tracepin_scheduler.blame.edits import paragraph_removals
from tracepin_scheduler.blame.evidence import CutShort
from tracepin_scheduler.blame.failures import in_turn
from tracepin_scheduler.blame.mutation import Mutated, Mutation, Paragraph
from tracepin_scheduler.planning.spec import plan_run


def mutate(config: Config, database: Database, suite_name: str, budget: float | None) -> Mutated:
    """Try a suite on production's prompt less each paragraph. With no budget, the caps are those of one run."""
    request = RunRequest(suite=suite_name, max_cost=budget)
    with database.write() as connection:
        suite, spec = plan_run(connection, config, request)
        includes = spec.includes()
        loaded = [each for each in suites.members_with_cases(connection, suite.id) if includes(each[0].position)]
        edits = paragraph_removals(spec.arms[BASELINE], [spec.as_replayed(case) for _, case in loaded])
        max_calls, max_cost = estimate.caps(connection, config, suite, spec, request.caps)
    names = {member.position: member.name for member, _ in loaded}
    strata: dict[str, list[int]] = defaultdict(list)
    for member, _ in random.Random(spec.seed).sample(loaded, len(loaded)):
        strata[member.stratum].append(member.position)
    of_quality = metrics_of(Kind.QUALITY, Kind.CHANGE, Kind.MUST)
    metrics = [metric for metric in of_quality if spec.policy.action(metric.signal) != "off"]
    if budget:  # It alone says how far to go, and not the size of one run.
        max_calls = config.budget.max_calls or estimate.MAX_CALLS
    caps, cut = (max_calls, max_cost), None
    with Experiments(config, database, suite.id, spec, edits, lambda _: metrics, caps) as experiments:
        mutation = Mutation(len(edits.all), in_turn(strata.values()), experiments.replay)
        try:
            mutation.run()
        except CutShort as error:
            cut = error
    paragraphs = [
        Paragraph(edit, None if each.noticed_by is None else names[each.noticed_by], len(each.cleared))
        for edit, each in zip(edits.all, mutation.removals, strict=True)
    ]
    return Mutated(paragraphs, len(names), experiments.calls, experiments.cost, cut)
