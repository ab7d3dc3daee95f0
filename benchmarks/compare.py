"""How often `compare --pair-by` fails two sets of recordings of a simulated agent, changed or not."""

import contextlib
import io
import json
import random
import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path

from benchmarks.bench import header, row, write_lines
from benchmarks.blame import FLAKY
from tracepin_console.api import Project
from tracepin_console.demo import rail_desk
from tracepin_console.demo.provider import Model, SimulatedProvider

PAIRS = 200
STEADY = rail_desk.Desk()
# The old agent, the new one, and the number of comparisons.
CHANGES = {
    "Unchanged, wrong in 3% of answers": (STEADY, STEADY, 200),
    "Unchanged, wrong in 15% of answers": (FLAKY, FLAKY, 200),
    "Wrong in 13%, up from 3%": (STEADY, replace(STEADY, wrong_figure=0.13), 50),
    "Wrong in 25%, up from 15%": (FLAKY, replace(FLAKY, wrong_figure=0.25), 50),
}


def table():
    header("Agent", "Runs", "% regression", "% inconclusive")
    with SimulatedProvider({"judge": Model(rail_desk.judge, 0)}) as provider:
        for label, (old, new, runs) in CHANGES.items():
            verdicts = Counter(_verdict(provider, {"old": old, "new": new}, seed) for seed in range(runs))
            row(label, str(runs), *(f"{100 * verdicts[each] / runs:.3g}" for each in ("regression", "inconclusive")))


def _verdict(provider, desks, seed):
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stderr(io.StringIO()):
        config = Path(folder, "tracepin.yaml")
        providers = {"main": {"base_url": provider.base_url, "max_in_flight": 64}}
        database = f"sqlite:///{folder}/compare.db"
        config.write_text(json.dumps({"database": database, "providers": providers, "judge": {"model": "judge"}}))
        project = Project(config)
        project.import_traces(write_lines(Path(folder, "log.jsonl"), _recordings(desks, seed)))
        return project.compare("release", "old", "new", pair_by="request").verdict


def _recordings(desks, seed):
    """Give each agent's conversations about the same requests."""
    rng = random.Random(seed)
    topics = Counter(rng.choices(list(rail_desk.TOPICS), [each.share for each in rail_desk.TOPICS.values()], k=PAIRS))
    for release, desk in desks.items():
        for topic, count in topics.items():
            for record in rail_desk.conversations(count, topic=topic, desk=desk, seed=rng.getrandbits(32)):
                request = f"{topic}-{record['id']}"
                metadata = {"topic": topic, "release": release, "request": request}
                yield record | {"id": f"{release}-{request}", "metadata": metadata}
