"""`tracepin demo`: import, pin, two runs and a blame, through the same code as real ones."""

import json
import tempfile
from pathlib import Path

from tracepin.config.project import Config
from tracepin.model.money import Budget
from tracepin.model.run import RunRequest
from tracepin.services.import_traces import import_files
from tracepin.services.pin import pin
from tracepin.store.database import Database
from tracepin_console.demo import rail_desk
from tracepin_console.demo.provider import Model, SimulatedProvider
from tracepin_console.reports.edits import show_blame
from tracepin_console.reports.output import Output
from tracepin_console.reports.suites import import_summary, show_pinned
from tracepin_console.runs import runner
from tracepin_console.runs.blame import blame_run

TRACES, CASES = 1000, 200
DESK = rail_desk.Desk(misread_share=0.08)
NEW_PROMPT = (
    rail_desk.SYSTEM_PROMPT,
    "Greet each passenger warmly.",
    "Give times in the 24-hour clock.",
    "Say which platform a train leaves from.",
    rail_desk.HASTY_INSTRUCTION,
    "Offer help with heavy luggage.",
    "End by wishing them a good journey.",
)


def show() -> None:
    output = Output(None)

    def step(title: str, command: str) -> None:
        output.console.print(f"\n{title}", style="bold")
        output.console.print(f"$ tracepin {command}", style="cyan")

    output.console.print(
        "SIMULATED: the agent, its traces and the judge are scripted, and served on this machine. "
        "Everything else is the code of a real run.",
        style="yellow",
    )
    models = {"desk": Model(DESK, 0.03), "judge": Model(rail_desk.judge, 0.01)}
    with tempfile.TemporaryDirectory(prefix="tracepin-demo-") as folder, SimulatedProvider(models) as provider:
        log = Path(folder, "rail-desk.jsonl")
        log.write_text("".join(json.dumps(each) + "\n" for each in rail_desk.conversations(TRACES, desk=DESK)))
        config = Config.model_validate(
            {
                "providers": {"simulated": {"base_url": provider.base_url, "max_in_flight": 64}},
                "judge": {"model": "judge"},
            }
        )
        with Database(f"sqlite:///{folder}/demo.db") as database:
            step("Production traces of a railway help desk", f"import {log.name}")
            output.console.print(import_summary(import_files(database, [log], output.console.print)))
            step("Sample a test suite, giving rare topics extra cases", f"pin desk --size {CASES} --by topic")
            show_pinned(pin(database, "desk", size=CASES, axes=["topic"]))

            def run(request: RunRequest) -> int:
                run_id = runner.start_run(config, database, request)
                output.report(runner.run_to_end(config, database, run_id))
                return run_id

            careful = rail_desk.CAREFUL_INSTRUCTION
            step("A change to the prompt that fixes more than it breaks", f'run desk --append-prompt "{careful}"')
            run(RunRequest(suite="desk", append_prompt=careful))
            step("Six new lines that look just as harmless", "run desk --system-prompt new-prompt.txt")
            run_id = run(RunRequest(suite="desk", system_prompt="\n".join(NEW_PROMPT)))
            step("Which of those lines caused the regression?", f"blame {run_id}")
            blamed = blame_run(config, database, run_id, None, Budget())
            show_blame(output.console, blamed.blame, blamed.report)
    output.console.print(
        "\nThe demo's data is now deleted. Start on your own with `tracepin import FILE`.", style="bold"
    )
