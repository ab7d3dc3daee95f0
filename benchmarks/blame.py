"""How often `blame` names the harmful edits among twelve on a flaky agent, and what it spends beside the run."""

import contextlib
import io
import random
import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path

from benchmarks.bench import header, row, write_lines
from tracepin.config.project import Config
from tracepin.model.chat import text_of
from tracepin.model.money import Budget
from tracepin.model.run import RunRequest
from tracepin.services.import_traces import import_files
from tracepin.services.pin import pin
from tracepin.store.database import Database
from tracepin_console.demo import rail_desk
from tracepin_console.demo.provider import Model, SimulatedProvider
from tracepin_console.runs import runner
from tracepin_console.runs.blame import blame_run

TRACES, CASES = 600, 100
LINES = [f"Follow house rule {name}." for name in "ABCDEFGHIJKL"]
FLAKY = rail_desk.Desk(wrong_figure=0.15, extra_lookup=0.1, skipped_check=0.1)
# Each fault has the number of lines that it needs, a topic, and how the desk then behaves in that topic.
SKIPS, MISQUOTES = ("refund", {"skipped_check": 0.9}), ("rebooking", {"wrong_figure": 0.9})
CHANGES = {
    "One harmful edit": [(1, *SKIPS)],
    "One that harms 60% of replays": [(1, "refund", {"skipped_check": 0.6})],
    "Two that harm only together": [(2, *SKIPS)],
    "Two that each harm": [(1, *SKIPS), (1, *MISQUOTES)],
    "None, and the run passes": [],
    "None, but the provider was at fault during the run": [(0, *SKIPS)],
}


class FaultyDesk:
    """A flaky desk that has each of its faults when the prompt holds all of that fault's lines."""

    def __init__(self):
        self.faults = []

    def __call__(self, request, rng):
        prompt = text_of(request["messages"][0])
        topic = rail_desk.topic_of(text_of(request["messages"][1]))
        for lines, harmed, slips in self.faults:
            if topic == harmed and prompt != rail_desk.SYSTEM_PROMPT and all(line in prompt for line in lines):
                return replace(FLAKY, **slips)(request, rng)
        return FLAKY(request, rng)


def table(runs, changes=CHANGES):
    header(
        "Change",
        "Runs",
        "Regressions",
        "Exactly right",
        "A harmless edit blamed",
        "Calls",
        "Of the run's calls",
        "Of its cost",
        "At most",
    )
    desk = FaultyDesk()
    models = {"desk": Model(desk, 0), "judge": Model(rail_desk.judge, 0)}
    with tempfile.TemporaryDirectory() as folder, SimulatedProvider(models) as provider:
        config = Config.model_validate(
            {
                "providers": {"main": {"base_url": provider.base_url, "max_in_flight": 64}},
                "judge": {"model": "judge"},
                "prices": {name: {"input": 3, "output": 15} for name in models},
                "policy": {"signals": {"latency": "off"}},
            }
        )
        with Database(f"sqlite:///{folder}/blame.db") as database:
            import_files(database, [write_lines(Path(folder, "log.jsonl"), rail_desk.conversations(TRACES))], print)
            pin(database, "desk", size=CASES, axes=["topic"])
            for label, faults in changes.items():
                with contextlib.redirect_stderr(io.StringIO()):
                    results = [_once(config, database, desk, faults, seed) for seed in range(runs)]
                _show(label, results)


def _once(config, database, desk, faults, seed):
    """Give the run's report, its blame, and the lines that deserve it."""
    unused = random.Random(seed).sample(LINES, len(LINES))
    desk.faults = [([unused.pop() for _ in range(lines)], topic, slips) for lines, topic, slips in faults]
    request = RunRequest(suite="desk", system_prompt="\n".join([rail_desk.SYSTEM_PROMPT, *LINES]), seed=seed)
    report = runner.run_to_end(config, database, runner.start_run(config, database, request)).report
    desk.faults = [fault for fault in desk.faults if fault[0]]  # One that needs no line has now passed.
    return report, blame_run(config, database, report.run, None, Budget()).blame, set(LINES) - set(unused)


def _show(label, results):
    counts, shares = Counter(), []
    for report, blame, guilty in results:
        blamed = {edit.added for edit in blame.edits if edit.verdict == "harmful"}
        counts.update(regressions=report.verdict == "regression", right=blamed == guilty, wrong=bool(blamed - guilty))
        counts.update(calls=blame.calls, run_calls=sum(report.calls.values()))
        shares.append((blame.cost or 0) / report.cost)
    tallies = (str(int(counts[name])) for name in ("regressions", "right", "wrong"))
    spent = counts["calls"] / counts["run_calls"], sum(shares) / len(shares), max(shares)
    row(
        label, str(len(results)), *tallies, f"{counts['calls'] / len(results):,.0f}", *(f"{each:.0%}" for each in spent)
    )
