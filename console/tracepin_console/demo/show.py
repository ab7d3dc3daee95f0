"""`tracepin demo`: import, pin and two runs, through the same code as real ones."""

import json
import tempfile
from pathlib import Path

from tracepin.config.project import Config
from tracepin.model.run import RunRequest
from tracepin.services.import_traces import import_files
from tracepin.services.pin import pin
from tracepin.store.database import Database
from tracepin_console.demo import rail_desk
from tracepin_console.demo.provider import Model, SimulatedProvider
from tracepin_console.reports.output import Output
from tracepin_console.reports.suites import import_summary, show_pinned
from tracepin_console.runs import runner

TRACES, CASES = 1000, 200
DESK = rail_desk.Desk(misread_share=0.08)
CHANGES = {
    "A change to the prompt that fixes more than it breaks": rail_desk.CAREFUL_INSTRUCTION,
    "A change that looks just as harmless": rail_desk.HASTY_INSTRUCTION,
}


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
    models = {"desk": Model(DESK, 0.05), "judge": Model(rail_desk.judge, 0.05)}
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
            step("A suite in which rare topics get more than their share", f"pin desk --size {CASES} --by topic")
            show_pinned(pin(database, "desk", size=CASES, axes=["topic"]))
            for title, sentence in CHANGES.items():
                step(title, f'run desk --append-prompt "{sentence}"')
                run_id = runner.start_run(config, database, RunRequest(suite="desk", append_prompt=sentence))
                output.report(runner.run_to_end(config, database, run_id))
    output.console.print(
        "\nThe demo's data is now deleted. Start on your own with `tracepin import FILE`.", style="bold"
    )
