"""How storage and memory grow with long conversations and with images."""

import base64
import random
import sqlite3
import subprocess
from contextlib import closing

from benchmarks.bench import header, new_bench, row, write_lines
from tracepin_console.demo.provider import Model

WORDS = ("fare", "seat", "train", "ticket", "refund", "platform", "luggage", "return", "single", "morning")


def long_conversations(count, turns=300):
    chance = random.Random(0)
    for number in range(count):
        messages = [{"role": "system", "content": "You help railway passengers."}]
        for role in ("user", "assistant") * turns:
            messages.append({"role": role, "content": " ".join(chance.choices(WORDS, k=110))})
        yield {"id": f"long-{number}", "model": "brief", "messages": messages}


def image_cases(count, size=10**6):
    chance = random.Random(0)
    for number in range(count):
        url = "data:image/png;base64," + base64.b64encode(chance.randbytes(size * 3 // 4)).decode()
        asked = [{"type": "text", "text": f"Is {number} valid?"}, {"type": "image_url", "image_url": {"url": url}}]
        messages = [{"role": "user", "content": asked}, {"role": "assistant", "content": "Yes."}]
        yield {"id": f"image-{number}", "model": "brief", "messages": messages}


def table():
    sizes = ("Input MB", "Database", "After accept", "Export", "Suite file")
    header("Input", *sizes, *(f"`{command}`" for command in ("import", "pin", "run", "accept")))
    for count in (2, 20):
        _measure(f"{count} conversations of 300 turns", long_conversations(count))
    for count in (50, 500):
        _measure(f"{count} cases with a 1 MB image", image_cases(count))


def _measure(label, records):
    with new_bench(latency_s=0) as bench:
        bench.provider.models |= {name: Model(_brief, 0) for name in ("brief", "briefer")}
        bench.configure(main={"max_in_flight": 64})
        given = write_lines(bench.folder / "traces.jsonl", records)
        costs = [bench.cost("import", given), bench.cost("pin", "all", "--all", "--by", "model")]
        sizes = [_database_bytes(bench)]
        costs += [bench.cost("run", "all", "--model", "briefer", "--no-baseline")]
        before = _database_bytes(bench)
        costs += [bench.cost("accept", 1, "--reason", "It is cheaper.", "--yes")]
        sizes += [sizes[0] + _database_bytes(bench) - before]
        with (bench.folder / "export.jsonl").open("w") as export:
            command = [bench.python, "-m", "tracepin_console", "traces", "export"]
            subprocess.run(command, cwd=bench.folder, env=bench.env, stdout=export, check=True)
        bench.cost("suite", "export", "all", "suite.json")
        sizes += [(bench.folder / name).stat().st_size for name in ("export.jsonl", "suite.json")]
        size = given.stat().st_size
        timed = (f"{cost.wall_s:.1f} s, {cost.peak_mb:.0f} MB" for cost in costs)
        row(label, f"{size / 1e6:.1f}", *(f"{each / size:.1f}x" for each in sizes), *timed)


def _brief(request, chance):
    return {"role": "assistant", "content": "Yes."}


def _database_bytes(bench):
    with closing(sqlite3.connect(next(bench.folder.glob(".tracepin/*.db")))) as database:
        [(size,)] = database.execute("SELECT page_count * page_size FROM pragma_page_count(), pragma_page_size()")
    return size
