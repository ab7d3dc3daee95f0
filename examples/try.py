"""Record an example agent, pin its traffic, plant a bug in its code, and see tracepin catch it. It needs no key."""

import argparse
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tracepin_console.demo.provider import Model, SimulatedProvider
from tracepin_console.demo.rail_desk import Desk, judge

# Each agent's bug: what it is, the code before, and the code after.
BUGS = {
    "openai": (
        "a retry with its condition reversed pays every refund twice",
        '            messages.append({"role": "tool"',
        '            if "refunded" in result:\n'
        "                result = issue_refund(**json.loads(call.function.arguments))\n"
        '            messages.append({"role": "tool"',
    ),
    "pydantic_ai": (
        "a cap on requests is too low for the longest conversations",
        "request_limit=10",
        "request_limit=3",
    ),
    "langgraph": (
        "the search query is cut short, so the longest questions lose their end",
        '["messages"][-1].content)}',
        '["messages"][-1].content[:36])}',
    ),
}
CONFIG = """\
judge: {model: judge}
replay: {processes: 1}  # each must import the framework, which takes longer than these few cases
policy: {signals: {latency: "off"}}  # a simulated model's time says nothing
"""
NO_TELEMETRY = {
    "PYDANTIC_AI_NO_VERSION_CHECK": "1",
    "PYDANTIC_AI_NO_BANNER": "1",
    "LANGSMITH_TRACING_V2": "false",
    "DO_NOT_TRACK": "1",
}
PROGRAMS = {
    "python": [sys.executable],
    "tracepin": [sys.executable, "-m", "tracepin_console"],
    "git": ["git", "--no-pager", "-c", "user.name=example", "-c", "user.email=example@example.invalid"],
}


def show(example: str, folder: Path, base_url: str) -> None:
    # Your own keys, tracepin settings and git hooks have no business here.
    env = {name: os.environ[name] for name in ("PATH", "LANG", "TERM", "TMPDIR", "COLUMNS") if name in os.environ}
    env |= NO_TELEMETRY | {"OPENAI_BASE_URL": base_url, "OPENAI_API_KEY": "simulated"}

    def run(command: str, expect: int = 0) -> None:
        print(f"$ {command}", flush=True)
        program, *words = shlex.split(command)
        if (code := subprocess.run([*PROGRAMS[program], *words], cwd=folder, env=env).returncode) != expect:
            sys.exit(f"That ended with {code}, and {expect} was expected.")

    source, agent = folder / f"{example}_desk.py", f"{example}_desk:answer"
    for name in (source.name, "railway.py", "traffic.py"):
        shutil.copy(Path(__file__).with_name(name), folder)
    (folder / "tracepin.yaml").write_text(CONFIG)

    print("\n# Commit the agent, and record its traffic")
    run("git init -q -b main")
    run("git add .")
    run("git commit -q -m 'Add the rail desk'")
    run(f"python traffic.py {agent}")
    paid = refunds(folder)

    print("\n# Pin that traffic as a suite")
    run("tracepin import traces")
    run("tracepin pin desk --all --by topic")

    bug, before, after = BUGS[example]
    print(f"\n# Plant a bug: {bug}")
    source.write_text(source.read_text().replace(before, after))
    run("git diff -U1")

    print("\n# Replay the edited code beside the committed code")
    run(f"tracepin run desk --agent {agent} --baseline-ref HEAD --json report.json", expect=1)
    print(f"\nCaught, with exit code 1. Refunds paid in production: {paid}. In replays: {refunds(folder) - paid}.")


def refunds(folder: Path) -> int:
    """From every ledger, since the baseline runs in a checkout of its own."""
    return sum(len(ledger.read_text().splitlines()) for ledger in folder.rglob("refunds.log"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("example", choices=BUGS)
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="work in this new folder, and leave it there")
    options = parser.parse_args()
    if options.keep and options.keep.exists():
        parser.error(f"{options.keep} exists; name a new folder")

    print("SIMULATED: the model and the judge are scripted, and served on this machine. The rest is real.")
    models = {"desk": Model(Desk(wrong_figure=0, extra_lookup=0), 0.001), "judge": Model(judge, 0.001)}
    with tempfile.TemporaryDirectory(prefix="tracepin-example-") as temporary, SimulatedProvider(models) as provider:
        folder = options.keep or Path(temporary)
        folder.mkdir(parents=True, exist_ok=True)
        show(options.example, folder, provider.base_url)


if __name__ == "__main__":
    main()
