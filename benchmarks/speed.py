"""Times the command line against the simulated provider: prints the tables of docs/performance.md."""

import argparse
import json
import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.support.cluster import Cluster
from tests.support.project import Project
from tests.support.servers import PostgresServer, RedisServer
from tracepin_console.demo import rail_desk
from tracepin_console.demo.provider import Bucket, Model, SimulatedProvider

LONG_PROMPT = rail_desk.SYSTEM_PROMPT + " Be patient, and quote the fare rule that you rely on." * 190
ONE_PASS = ("run", "desk", "--model", "twin", "--no-baseline")


@contextmanager
def new_project(*, workers: int = 0, **limits: float) -> Iterator[Project]:
    models = {"desk": rail_desk.Desk(), "twin": rail_desk.Desk(), "judge": rail_desk.judge}
    with ExitStack() as stack:
        provider = stack.enter_context(SimulatedProvider({name: Model(reply, 0.2) for name, reply in models.items()}))
        project = Project(Path(stack.enter_context(tempfile.TemporaryDirectory())), provider)
        project.configure(main={"max_in_flight": 512, **limits})
        if workers:
            broker, postgres = RedisServer(), PostgresServer()
            for server, stop in ((broker, broker.kill), (postgres, postgres.remove)):
                server.start()
                stack.callback(stop)
            stack.callback(project.close)
            Cluster(project, broker, postgres.url()).up(workers)
        yield project


def write_traces(project: Project, count: int, topic: str | None = None) -> Path:
    """Conversations of about 12 KB, written one by one: a child's peak memory starts from its parent's."""
    with (path := project.folder / "traces.jsonl").open("w") as file:
        for record in rail_desk.conversations(count, topic=topic):
            record["messages"][0]["content"] = LONG_PROMPT
            record["messages"][1]["content"] += f" Write to traveller{count}.{record['id']}@example.com."
            print(json.dumps(record), file=file)
    return path


def timed(project: Project, label: str, items: int, *words: object) -> None:
    began = time.perf_counter()
    command = [project.python, "-m", "tracepin_console", *map(str, words)]
    child = subprocess.Popen(
        command, cwd=project.folder, env=project.env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(child.pid, 0)
    wall_s, cpu_s = time.perf_counter() - began, usage.ru_utime + usage.ru_stime
    if os.waitstatus_to_exitcode(status) not in (0, 1):
        raise SystemExit(f"{label} failed")
    rate = f"{items / wall_s:,.0f} | {1000 * cpu_s / items:.2f}" if items > 1 else " | "
    print(f"| {label} | {wall_s:.2f} | {rate} | {usage.ru_maxrss / 1024:.0f} |", flush=True)


def commands() -> None:
    print("| Command | Seconds | Items a second | CPU ms an item | Peak MB |\n|---|---|---|---|---|")
    for count in (1000, 100_000):
        with new_project() as project:
            timed(project, f"`import`, {count:,} traces", count, "import", write_traces(project, count))
            timed(project, f"`pin --size 500`, from {count:,}", count, "pin", "desk", "--size", 500)
    for count in (1000, 20_000):
        with new_project() as project:
            project.tracepin("import", write_traces(project, count, "luggage"))
            timed(project, f"`pin --all`, {count:,} cases", count, "pin", "desk", "--all")
            timed(project, f"`run --no-baseline`, {count:,} cases", count, *ONE_PASS)


def limits() -> None:
    print("| Limit, known from | Limit used | Answered 429 |\n|---|---|---|")
    scenarios = {
        "6,000 requests a minute, from the config": ("requests", 6000, {"rpm": 6000}, False),
        "18 million tokens a minute, from the config": ("tokens", 18e6, {"tpm": 18e6}, False),
        "6,000 requests a minute, from headers": ("requests", 6000, {}, True),
        "6,000 requests a minute, from 429s alone": ("requests", 6000, {}, False),
    }
    for label, (unit, limit, settings, sends_headers) in scenarios.items():
        print(f"| {label} | {_under_limit(unit, limit, settings, sends_headers)} |", flush=True)


def _under_limit(unit: str, limit: float, settings: dict[str, float], sends_headers: bool) -> str:
    with new_project(workers=2, **settings) as project:
        provider, arrivals = project.provider, []
        project.tracepin("import", write_traces(project, 1500, "luggage"))
        project.tracepin("pin", "desk", "--all")
        provider.limits, provider.sends_limit_headers = {unit: Bucket(limit)}, sends_headers
        provider.intercept = lambda _: arrivals.append(time.monotonic())
        project.start(*ONE_PASS).wait()
    served = provider.served.total()
    used = (served if unit == "requests" else provider.served_tokens) / (limit / 60 * (arrivals[-1] - arrivals[0]))
    return f"{used:.0%} | {provider.throttled / (provider.throttled + served):.1%}"


TABLES: dict[str, Callable[[], None]] = {"commands": commands, "limits": limits}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=TABLES)
    only = parser.parse_args().only
    for name in [only] if only else TABLES:
        TABLES[name]()
        print()
