"""Time every feature through the interface that users call. It prints the figures of docs/performance.md."""

import argparse
import gc
from pathlib import Path

from benchmarks import bill, blame, cluster, commands, compare, dry_run, limits, readers, recorder, storage

TABLES = {
    "start": commands.start,
    "readers": readers.table,
    "suites": commands.suites,
    "storage": storage.table,
    "runs": commands.runs,
    "prompt-tests": commands.prompt_tests,
    "cluster": cluster.cost,
    "latency": cluster.latency,
    "large-run": cluster.large_run,
    "limits": limits.table,
    "recorder": recorder.table,
    "bill": lambda: bill.table(options.traces, options.against),
    "dry-run": dry_run.table,
    "compare": compare.table,
    "blame": lambda: blame.table(options.runs),
}

parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
parser.add_argument("tables", nargs="*", metavar="TABLE", help=f"any of {', '.join(TABLES)}; all by default")
parser.add_argument("--traces", type=Path, help="for bill: conversations in chat shape, as JSON Lines, plain or gzip")
parser.add_argument("--against", type=Path, help="for bill: another tracepin executable to compare with")
parser.add_argument("--runs", type=int, default=10, help="for blame: how many of each change")
options = parser.parse_args()
chosen = options.tables or TABLES
if unknown := set(chosen) - TABLES.keys():
    parser.error(f"there is no table {min(unknown)}")
gc.set_threshold(100_000, 50, 50)  # the provider lives in this process, and its pauses would slow every run
for name in chosen:
    print(f"\n{name}\n", flush=True)
    TABLES[name]()
