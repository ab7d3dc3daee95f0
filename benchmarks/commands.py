"""Commands that run in one process."""

import shutil
import statistics
from pathlib import Path

import yaml

from benchmarks.bench import ONE_PASS, TIMED_COLUMNS, conversations, header, new_bench, row, timed_row, write_lines
from tests.support.project import KEY

AGENT = Path(__file__).parents[1] / "tests" / "end_to_end" / "agents" / "desk_agent.py"
PYTEST = ("-m", "pytest", "-q", "-p", "no:cacheprovider")
STARTS = 15


def start():
    header("Command", "Median ms")
    with new_bench() as bench:
        (bench.folder / "test_it.py").write_text("def test_it(): pass")
        bench.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
        plugins = [word for name in ("cases", "snapshots") for word in ("-p", f"tracepin_console.pytest_plugin.{name}")]
        for label, program in {
            "Python alone": ("-c", "pass"),
            "`import tracepin`": ("-c", "import tracepin"),
            "`from tracepin import record, tool`": ("-c", "from tracepin import record, tool"),
            "`tracepin --help`": ("-m", "tracepin_console", "--help"),
            "`tracepin runs list`": ("-m", "tracepin_console", "runs", "list"),
            "pytest, on one empty test": PYTEST,
            "The same with tracepin's plugins": (*PYTEST, *plugins),
        }.items():
            row(label, f"{1000 * statistics.median(bench.cost(program=program).wall_s for _ in range(STARTS)):.0f}")


def suites():
    header("Command", *TIMED_COLUMNS)
    for count in (1000, 100_000):
        with new_bench() as bench:
            path = bench.folder / "traces.jsonl"
            bench.timed("`import`, traces", count, "import", write_lines(path, conversations(count)))
            bench.timed("`pin --size 500`, from traces", count, "pin", "small", "--size", 500)
            bench.timed("`pin --all`, cases", count, "pin", "desk", "--all")
            bench.tracepin("import", write_lines(path, conversations(count // 5, first=count)))
            bench.timed("`refresh`, cases", count, "refresh", "desk")
            bench.timed("`suite export`, cases", count, "suite", "export", "desk", "desk.json")


def runs():
    header("Run", *TIMED_COLUMNS)
    for count in (200, 20_000):
        with new_bench() as bench:
            bench.load(count, topic="luggage")
            bench.timed("One replay and one judgement a case", count, *ONE_PASS)
    for count in (200, 5000):
        with new_bench() as bench:
            bench.load(count)
            _timed_by_calls(bench, f"A gate on {count:,} cases with tools", "run", "desk", "--model", "twin")
    with new_bench() as bench:
        bench.load(50, turns=40)
        _timed_by_calls(bench, "One pass over 2,000 turns, from chats of 40", *ONE_PASS)
    with new_bench() as bench:
        _record_agent(bench)
        bench.provider.models["desk"].latency_s = 0.2
        for guard in ("namespace", "hooks"):
            bench.configure(replay={"guard": guard})
            label = f"One pass over 600 cases of a Python agent, under the {guard} guard"
            _timed_by_calls(bench, label, "run", "desk", "--agent", "desk_agent:answer", "--no-baseline")


def _timed_by_calls(bench, label, *words):
    bench.provider.served.clear()
    cost = bench.cost(*words)
    timed_row(f"{label}; an item is a call", bench.provider.served.total(), cost)


def _record_agent(bench):
    shutil.copy(AGENT, bench.folder)
    bench.env["REAL_CALLS"] = str(bench.folder / "real-calls.log")
    bench.env["WITH_SDK"] = "1"
    production = bench.env | {"OPENAI_BASE_URL": bench.provider.base_url, "OPENAI_API_KEY": KEY}
    bench.provider.models["desk"].latency_s = 0.001
    traffic = f"import runpy\nfor _ in range(50): runpy.run_path({AGENT.name!r}, run_name='__main__')"
    bench.spawn([bench.python, "-c", traffic], env=production).wait()
    bench.tracepin("import", "traces")
    bench.tracepin("pin", "desk", "--all", "--by", "topic")


def prompt_tests():
    header("Command", *TIMED_COLUMNS)
    rules = ["no_leaks", "valid_markdown", {"matches": r"\d+ kg"}]
    for count in (10, 5000):
        with new_bench() as bench:
            cases = [
                {
                    "name": f"c{n}",
                    "input": f"How much can I bring on booking R{n}?",
                    "should": [{"criterion": "Gives a weight."}],
                }
                for n in range(count)
            ]
            (bench.folder / "a.cases.yaml").write_text(yaml.safe_dump({"model": "desk", "must": rules, "cases": cases}))
            bench.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
            bench.timed("`lint`, cases", count, "lint")
            bench.timed("`run`, cases with four assertions", count, "run", "a.cases.yaml")
            bench.timed("pytest, the same", count, program=(*PYTEST, "-p", "tracepin_console.pytest_plugin.cases"))
    with new_bench() as bench:
        test = "import pytest\n@pytest.mark.parametrize('n', range(1000))\ndef test_it(snapshot, n):\n"
        test += "    snapshot.check({'id': n, 'items': [{'text': 'You may bring up to 20 kg on this train.'}] * 20})"
        (bench.folder / "test_it.py").write_text(test)
        bench.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
        program = (*PYTEST, "-p", "tracepin_console.pytest_plugin.snapshots")
        bench.cost("--tracepin-update", program=program)
        bench.timed("pytest, snapshots that are equal", 1000, program=program)
