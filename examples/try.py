"""Record an example agent, pin its traffic, and replay a harmless refactor and then a bug. It needs no key."""

import argparse
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import threading
import tomllib
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

from simulated import AGENT_MODELS

from tracepin_console.demo.provider import SimulatedProvider

EXAMPLES = Path(__file__).parent
CONFIG = """\
judge: {model: judge}
policy: {signals: {latency: "off"}}  # a simulated model's time says nothing
"""
NO_TELEMETRY = {
    "PYDANTIC_AI_NO_VERSION_CHECK": "1",
    "PYDANTIC_AI_NO_BANNER": "1",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "LANGSMITH_TRACING_V2": "false",
    "DO_NOT_TRACK": "1",
}
INHERITED = ("PATH", "LANG", "TERM", "TMPDIR", "COLUMNS", "PYTHONPATH", "RAILWAY_REDIS_URL")
PROGRAMS = {
    "python": [sys.executable],
    "tracepin": [sys.executable, "-m", "tracepin_console"],
    "git": ["git", "--no-pager", "-c", "user.name=example", "-c", "user.email=example@example.invalid"],
}


class Passengers(BaseHTTPRequestHandler):
    """Stands in for the service that notifies passengers."""

    notified = 0

    def do_POST(self):
        Passengers.notified += 1
        self.send_response(204)
        self.end_headers()

    def log_message(self, *_):
        pass


def show(example: str, folder: Path, base_url: str, is_quick: bool, stack: ExitStack) -> None:
    changes = tomllib.loads((EXAMPLES / "changes" / f"{example}.toml").read_text())
    (app := folder / "app").mkdir()
    (ledger := folder / "refunds.log").touch()
    passengers = stack.enter_context(HTTPServer(("127.0.0.1", 0), Passengers))
    threading.Thread(target=passengers.serve_forever, daemon=True).start()
    # Your own keys, tracepin settings and git hooks have no business here.
    env = {name: os.environ[name] for name in INHERITED if name in os.environ} | NO_TELEMETRY
    env |= {"OPENAI_BASE_URL": base_url, "OPENAI_API_KEY": "simulated"}
    env |= {"RAILWAY_LEDGER": str(ledger), "RAILWAY_NOTIFY_URL": f"http://127.0.0.1:{passengers.server_port}/"}

    def run(command: str, expect: int = 0) -> None:
        print(f"$ {command}", flush=True)
        program, *words = shlex.split(command)
        if (code := subprocess.run([*PROGRAMS[program], *words], cwd=app, env=env).returncode) != expect:
            sys.exit(f"That ended with {code}, and {expect} was expected.")

    def effects() -> int:
        return len(ledger.read_text().splitlines()) + Passengers.notified

    source, agent = app / f"{example}_desk.py", f"{example}_desk:answer"
    for name in (source.name, "railway.py", "traffic.py", *changes.get("files", ())):
        shutil.copy(EXAMPLES / name, app)
    (app / "tracepin.yaml").write_text(CONFIG)
    if "server" in changes:  # It runs as long as the example does, and prints its address when it is ready.
        command = [sys.executable, *shlex.split(changes["server"])]
        server = stack.enter_context(subprocess.Popen(command, cwd=app, env=env, stdout=subprocess.PIPE, text=True))
        stack.callback(server.terminate)
        env["RAILWAY_SERVER_URL"] = server.stdout.readline().strip()

    print("\n# Commit the agent, record its traffic, and pin that as a suite")
    run("git init -q -b main")
    run("git add .")
    run("git commit -q -m 'Add the rail desk'")
    run(f"python traffic.py {agent}")
    run("tracepin import traces")
    run("tracepin pin desk --all --by topic")
    in_production, committed = effects(), source.read_text()

    for kind, exit_code, subset in (("refactor", 0, "--smoke"), ("bug", 1, "--stratum refund")):
        print(f"\n# Replay a {kind} beside the committed code: {changes[kind]['what']}")
        if changes[kind]["before"] not in committed:
            sys.exit(f"{source.name} no longer has the lines that the {kind} changes.")
        source.write_text(committed.replace(changes[kind]["before"], changes[kind]["after"]))
        run("git diff -U1")
        command = f"tracepin run desk --agent {agent} --baseline-ref HEAD --json ../{kind}.json"
        run(f"{command} {subset}" if is_quick else command, expect=exit_code)

    print("\nThe refactor passed, and the bug was caught.")
    print(f"Payments and notifications in production: {in_production}. In replays: {effects() - in_production}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("example", choices=sorted(path.stem for path in EXAMPLES.glob("changes/*.toml")))
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="work in this new folder, and leave it there")
    parser.add_argument("--quick", action="store_true", help="replay a few cases, in place of the whole gate")
    options = parser.parse_args()
    if options.keep and options.keep.exists():
        parser.error(f"{options.keep} exists; name a new folder")

    print("SIMULATED: the model and the judge are scripted, and served on this machine. The rest is real.")
    with ExitStack() as stack:
        folder = options.keep or Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="tracepin-example-")))
        folder.mkdir(parents=True, exist_ok=True)
        provider = stack.enter_context(SimulatedProvider(AGENT_MODELS))
        show(options.example, folder.resolve(), provider.base_url, options.quick, stack)


if __name__ == "__main__":
    main()
