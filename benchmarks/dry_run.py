"""How near runs come to what `--dry-run` expects of them, by the provider's own ledger."""

import tempfile
from collections import defaultdict
from dataclasses import asdict
from itertools import product
from pathlib import Path
from statistics import median

from benchmarks.bench import conversations, header, row
from tests.support.project import Project
from tracepin_console.demo import rail_desk
from tracepin_console.demo.provider import Model, SimulatedProvider
from tracepin_console.demo.rail_desk import Desk

SIZES, APIS, FLAKINESS = (100, 200), ("anthropic", "openai-chat"), (0.01, 0.06)
CHANGES = {
    "twin": {},
    "hasty": {"skipped_check": 0.9},
    "misreading": {"misread_share": 0.08},
    "careless": {"wrong_figure": 0.25},
    "wordy": {"padding_words": 60},
    "broken": {"wrong_figure": 1},
}
REGRESSIONS = list(CHANGES)[1:]


def table():
    """Run each of eight suites 13 times. The first run has no cached baseline, and is a regression in half of them."""
    ratios = defaultdict(list)
    for number, (size, api, flakiness) in enumerate(product(SIZES, APIS, FLAKINESS)):
        usual = {"wrong_figure": flakiness}
        models = {name: Desk(**usual | change) for name, change in ({"desk": {}} | CHANGES).items()}
        models = {name: Model(reply, 0.02) for name, reply in (models | {"judge": rail_desk.judge}).items()}
        with SimulatedProvider(models, seed=number) as provider, tempfile.TemporaryDirectory() as folder:
            project = Project(Path(folder), provider)
            tariff = asdict(models["desk"].tariff)
            price = {name: tariff[name] for name in ("input", "output", "cached_input")}
            project.configure(main={"api": api, "prompt_caching": True}, prices=dict.fromkeys(models, price))
            project.pin(conversations(size, first=1000 * number, desk=Desk(**usual)))
            for turn in range(number, number + 13):
                model = REGRESSIONS[turn // 2 % len(REGRESSIONS)] if turn % 2 else "twin"
                found = _spend(project, "run", "desk", "--model", model, "--seed", turn)
                for group in (model, "unchanged" if model == "twin" else "regressed", "all"):
                    ratios[group].append(found)
    header("Candidate", "Runs", "Pass / fail / inconclusive", "Median of expected", "Range", "Most of the maximum")
    for group in ("all", "unchanged", "regressed", *REGRESSIONS):
        codes, of_expected, of_maximum = zip(*ratios[group], strict=True)
        endings = " / ".join(str(codes.count(code)) for code in (0, 1, 3))
        spread = f"{min(of_expected):.2f} to {max(of_expected):.2f}"
        row(group, str(len(codes)), endings, f"{median(of_expected):.2f}", spread, f"{max(of_maximum):.2f}")


def _spend(project, *words):
    """Give a run's exit code, its dollars over those expected, and the larger share that it used of its two caps."""
    dry, ledger = project.tracepin(*words, "--dry-run").report, project.provider.ledger
    ledger.clear()
    code = project.start(*words).wait(600).code
    used = max(ledger.total / dry["max_cost"], ledger.bills / dry["max_calls"])
    return code, ledger.total / dry["total"]["cost"], used
