"""The cluster beside one process: its CPU, its timing, and a run of 100,000 cases with its pages and reports."""

import gc
import json
import os
import re
import statistics
import time
import urllib.request

import numpy as np

from benchmarks.bench import ONE_PASS, header, new_bench, peak_mb_of, row
from tests.support.servers import wait_for
from tracepin_console.demo.rail_desk import SYSTEM_PROMPT

CASES, LARGE = 20_000, 100_000
PLACES = {0: "One process", 1: "One worker", 2: "Two workers"}
ROLES = ("workers", "scheduler", "Redis", "Postgres")
VISITS = 5


def _run(bench, *words):
    """The command's cost, and the CPU seconds of each role in the meantime."""
    before, cost = bench.cpu_s(), bench.cost(*words)
    return cost, {role: after - before[role] for role, after in bench.cpu_s().items()}


def _own_s(command, spent):
    return command.cpu_s + spent.get("workers", 0) + spent.get("scheduler", 0)


def cost():
    """The middle one of three runs."""
    header(
        "Where", "Cases a second", "CPU ms a case", "Against one process", "Of it, the scheduler", "Redis", "Postgres"
    )
    for workers, place in PLACES.items():
        with new_bench(workers=workers) as bench:
            bench.load(CASES, topic="luggage")
            command, spent = sorted((_run(bench, *ONE_PASS) for _ in range(3)), key=lambda run: _own_s(*run))[1]
        own_s = _own_s(command, spent)
        if not workers:
            alone_s = own_s
        others = (f"{1000 * spent[role] / CASES:.3f}" if spent else "" for role in ROLES[1:])
        row(place, f"{CASES / command.wall_s:,.0f}", f"{1000 * own_s / CASES:.2f}", f"{own_s / alone_s:.2f}", *others)


def latency():
    """Against the provider's own clock. It has a core to itself, so that tracepin is the one to be overloaded."""
    header("Where", "Calls in flight", "Calls a second", "True p50 ms", "Measured", "True p95 ms", "Measured")
    own, *others = cores = sorted(os.sched_getaffinity(0))
    for latency_s, in_flight in ((0.05, 256), (0.2, 512), (1, 2048)):
        for workers in (0, 2):
            gc.collect()
            gc.disable()  # a pause of the provider's, before it reads a request, would be missing from its own clock
            os.sched_setaffinity(0, others[:1] or cores)  # of this thread, and of whatever it starts
            with new_bench(workers=workers, latency_s=latency_s, max_in_flight=in_flight) as bench:
                bench.load(10_000, topic="luggage")
                bench.provider.intercept = lambda _: os.sched_setaffinity(0, [own])
                wall_s = bench.cost(*ONE_PASS, "--json", "report.json").wall_s
                arm = json.loads((bench.folder / "report.json").read_text())["candidates"][0]["arm"]
            rates = f"{in_flight * (workers or 1):,}", f"{bench.provider.served.total() / wall_s:,.0f}"
            row(PLACES[workers], *rates, *(cell for share in (50, 95) for cell in _compared(bench, arm, share)))
    os.sched_setaffinity(0, cores)
    gc.enable()


def _compared(bench, arm, share):
    true_ms, measured_ms = 1000 * np.percentile(bench.provider.times_s["twin"], share), arm[f"latency_p{share}_ms"]
    return f"{true_ms:,.0f}", f"{measured_ms:,.0f} ({measured_ms / true_ms - 1:+.1%})"


def large_run():
    with new_bench(workers=2) as bench:
        bench.load(LARGE, prompt=SYSTEM_PROMPT)
        command, spent = _run(bench, "run", "desk", "--model", "hasty", "--max-calls", 10**7)
        calls, [(stored,)] = bench.provider.served.total(), bench.query("SELECT pg_total_relation_size('replays')")
        print(f"{calls:,} calls in {command.wall_s:.0f} s; its replays take {stored / 2**20:.0f} MB in Postgres.\n")
        header("Process", "Peak MB", "CPU ms a case", "CPU ms a call")
        for role, cpu_s in (spent | {"`tracepin run`": command.cpu_s}).items():
            peak_mb = max(map(peak_mb_of, bench.processes[role])) if role in spent else command.peak_mb
            peak = "" if role == "Postgres" else f"{peak_mb:.0f}"  # its memory is shared among many processes
            row(role[0].upper() + role[1:], peak, f"{1000 * cpu_s / LARGE:.3f}", f"{1000 * cpu_s / calls:.3f}")
        print()
        pages(bench)
        print()
        header("Report", "Seconds", "KB")
        for kind in ("json", "junit", "markdown", "html"):
            wall_s = bench.cost("runs", "show", 1, f"--{kind}", "out").wall_s
            row(f"`runs show --{kind}`", f"{wall_s:.2f}", f"{(bench.folder / 'out').stat().st_size / 1000:,.0f}")
        row("`accept --case`", f"{bench.cost('accept', 1, '--case', 'chat-1', '--reason', 'intended').wall_s:.2f}", "")


def pages(bench):
    server = bench.start("view", "--no-browser")
    address = wait_for(lambda: re.search(r"http://127[\d.:]+", server.output), "the app")[0]
    [(worst,)], [(last,)] = (
        bench.query(f"SELECT position FROM case_results ORDER BY place {order} LIMIT 1") for order in ("ASC", "DESC")
    )
    header("Page", "First ms", "Median ms")
    for label, path in {
        "Runs": "/",
        "The verdict": "/runs/1",
        "Cases": "/runs/1/cases",
        "Its last page": f"/runs/1/cases?after={LARGE - 50}",
        "A search that finds nothing": "/runs/1/cases?name=absent&signal=tools&stratum=refund",
        "The clearest case": f"/runs/1/cases/{worst}",
        "The last case, under a filter": f"/runs/1/cases/{last}?show=regression",
        "Review": "/review",
        "The queue": "/runs/1/cases?show=waiting",
        "Suites": "/suites",
        "A suite": "/suites/desk",
    }.items():
        times_ms = [_visit_ms(address + path) for _ in range(VISITS)]
        row(label, f"{times_ms[0]:.0f}", f"{statistics.median(times_ms):.0f}")


def _visit_ms(address):
    began = time.perf_counter()
    with urllib.request.urlopen(address) as response:
        response.read()
    return 1000 * (time.perf_counter() - began)
