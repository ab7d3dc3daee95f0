"""A project with a simulated provider, and the means to time its commands. It reads /proc, so it needs Linux."""

import json
import os
import re
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

from tests.support.cluster import Cluster
from tests.support.project import Project
from tests.support.servers import PostgresServer, RedisServer
from tracepin_console.demo import rail_desk
from tracepin_console.demo.provider import Model, SimulatedProvider

LONG_PROMPT = rail_desk.SYSTEM_PROMPT + " Be patient, and quote the fare rule that you rely on." * 190
ONE_PASS = ("run", "desk", "--model", "twin", "--no-baseline")
TIMED_COLUMNS = ("Items", "Seconds", "Items a second", "CPU ms an item", "Peak MB")
# A child's peak memory starts from its parent's, so a bare interpreter stands in between.
STOPWATCH = """
import os, sys, time
began = time.perf_counter()
quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet), 0)
print(time.perf_counter() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
print(os.waitstatus_to_exitcode(status))
"""


class Cost(NamedTuple):
    wall_s: float
    cpu_s: float
    peak_mb: float


class Bench(Project):
    """`processes` has the ids of the cluster's, by role."""

    processes: dict[str, list[int]]
    forks = False

    def cost(self, *words, program=("-m", "tracepin_console")):
        command = [sys.executable, "-S", "-c", STOPWATCH, self.python, *program, *map(str, words)]
        done = subprocess.run(command, cwd=self.folder, env=self.env, capture_output=True, text=True, check=True)
        *figures, code = map(float, done.stdout.split())
        if code not in (0, 1) or "Traceback" in done.stderr:
            raise SystemExit(f"{words} ended with {code:g}: {done.stderr}")
        return Cost(*figures)

    def timed(self, label, items, *words, **how):
        timed_row(label, items, self.cost(*words, **how))

    def load(self, count, **shape):
        self.tracepin("import", write_lines(self.folder / "traces.jsonl", conversations(count, **shape)))
        self.tracepin("pin", "desk", "--all", "--by", "topic")

    def cpu_s(self):
        return {role: sum(map(cpu_s_of, ids)) for role, ids in self.processes.items()}


@contextmanager
def new_bench(*, workers=0, latency_s=0.2, **limits):
    desk, hasty = rail_desk.Desk(), rail_desk.Desk(skipped_check=0.9)
    models = {"desk": desk, "twin": desk, "hasty": hasty, "judge": rail_desk.judge}
    with ExitStack() as stack:
        provider = stack.enter_context(SimulatedProvider({name: Model(own, latency_s) for name, own in models.items()}))
        bench = Bench(Path(stack.enter_context(tempfile.TemporaryDirectory())), provider)
        bench.configure(main={"max_in_flight": 512, **limits})
        bench.processes = {}
        if workers:
            broker, postgres = RedisServer(), PostgresServer(durable=True)
            for server, stop in ((broker, broker.kill), (postgres, postgres.remove)):
                server.start()
                stack.callback(stop)
            scheduler, *started = (each.process.pid for each in Cluster(bench, broker, postgres.url()).up(workers))
            servers = {"Redis": [broker.process.pid], "Postgres": [postgres.process.pid]}
            bench.processes = {"scheduler": [scheduler], "workers": started} | servers
        stack.callback(bench.close)
        yield bench


def conversations(count, *, prompt=LONG_PROMPT, first=0, **shape):
    """With the long prompt, about 12 KB each. Every one has an address to redact."""
    for number, record in enumerate(rail_desk.conversations(count, seed=first, **shape), first):
        record["messages"][0]["content"] = prompt
        record["messages"][1]["content"] += f" Write to traveller{number}@example.com."
        yield record | {"id": f"chat-{number}"}


def write_lines(path, records):
    with path.open("w") as file:
        file.writelines(json.dumps(record) + "\n" for record in records)
    return path


def cpu_s_of(pid):
    """With its children's, living and dead."""
    try:
        ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:15]
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    except OSError:
        return 0
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK") + sum(map(cpu_s_of, children))


def peak_mb_of(pid):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


def header(*columns):
    row(*columns)
    print("|---" * len(columns) + "|")


def row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def timed_row(label, items, cost):
    rates = f"{items / cost.wall_s:,.0f}", f"{1000 * cost.cpu_s / items:.2f}"
    row(label, f"{items:,}", f"{cost.wall_s:.2f}", *rates, f"{cost.peak_mb:.0f}")
