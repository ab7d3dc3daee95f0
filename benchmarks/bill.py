"""What a pass costs on long tool-using conversations, by the ledger of a provider that bills as Anthropic does."""

import gzip
import json
import random
import tempfile
from dataclasses import asdict
from pathlib import Path

from benchmarks.bench import LONG_PROMPT, header, row, write_lines
from tests.support.project import TRACEPIN, Project
from tracepin.model.chat import text_of
from tracepin_console.demo import rail_desk
from tracepin_console.demo.provider import Model, SimulatedProvider

CASES, TURNS, SEEDS = 200, 6, (1, 2, 3)
SLIP, STRAY_CALL, WRONG = 0.03, 0.02, "I could not find that."
RUN = ("run", "desk", "--model", "twin")


def table(traces=None, against=None):
    records = _read(traces) if traces else list(_long_conversations())
    model = Model(Reworder(records), latency_s=0.02)
    header("Run", "Calls", "Dollars", "Reported", "Input read from the cache", "Of one uncached pass")
    with SimulatedProvider({"desk": model, "twin": model, "judge": Model(_judge, latency_s=0.02)}) as provider:
        floor = None
        for label, program in {"This version": TRACEPIN, "The other": against and (against.absolute(),)}.items():
            if not program:
                continue
            with tempfile.TemporaryDirectory() as folder:
                account = Account(Path(folder), provider, program, records)
                floor = floor or account.uncached_pass()
                account.show(f"{label}: the first pass", [account.spend(*RUN, "--seed", 0)], floor)
                later = [account.spend(*RUN, "--seed", seed) for seed in SEEDS]
                account.show(f"{label}: a warm pass, the mean of {len(SEEDS)}", later, floor)


class Account(Project):
    """A project whose runs each begin with the provider's cache empty, as on a later day."""

    def __init__(self, folder, provider, program, records):
        super().__init__(folder, provider)
        self.forks, self._program = False, program
        tariff = asdict(provider.models["desk"].tariff)
        price = {name: tariff[name] for name in ("input", "output", "cached_input")}
        self.configure(main={"api": "anthropic"}, prices=dict.fromkeys(provider.models, price), redact=False)
        self._command("import", write_lines(folder / "traces.jsonl", records))
        self._command("pin", "desk", "--size", CASES)

    def _command(self, *words, report=None):
        ended = self.spawn([*self._program, *words], report=report).wait(600)
        if ended.code not in (0, 1, 3):
            raise SystemExit(ended.output)
        return ended

    def spend(self, *words):
        """Give a run's calls, its dollars by the ledger and by its report, and the share of input that was read."""
        ledger, report = self.provider.ledger, self.folder / "report.json"
        ledger.clear()
        ended = self._command(*words, "--json", report, report=report)
        if ended.code and "--no-baseline" not in words:
            print(f"A run of an unchanged candidate ended with {ended.code}.")
        read = ledger.tokens["read"] / (ledger.tokens.total() - ledger.tokens["output"])
        return ledger.bills, ledger.total, ended.report["cost"], read

    def uncached_pass(self):
        self.configure(main={"prompt_caching": False})
        spent = self.spend(*RUN, "--no-baseline")
        del self.config["providers"]["main"]["prompt_caching"]
        self.configure()
        self.show("One uncached replay and judgement a case", [spent], spent[1])
        return spent[1]

    def show(self, label, runs, floor):
        calls, dollars, reported, read = (sum(column) / len(runs) for column in zip(*runs, strict=True))
        row(label, f"{calls:,.0f}", f"{dollars:.2f}", f"{reported:.2f}", f"{read:.0%}", f"{dollars / floor:.2f}")


class Reworder:
    """A model that does what the recordings did, in other words, and now and then slips."""

    def __init__(self, records):
        self._turns = {}
        for record in records:
            messages = record["messages"]
            for place, message in enumerate(messages):
                if message["role"] == "assistant":
                    self._turns.setdefault(_place_of(messages[:place]), message)

    def __call__(self, request, rng):
        recorded = self._turns.get(_place_of(request["messages"]), {"content": WRONG})
        if (calls := recorded.get("tool_calls")) and request.get("tool_choice") != "none":
            calls = [call | {"id": f"call_{rng.getrandbits(40):x}"} for call in calls]
            if rng.random() < STRAY_CALL:
                calls[0]["function"] = calls[0]["function"] | {"arguments": "{}"}
            return {"role": "assistant", "content": None, "tool_calls": calls}
        said = WRONG if rng.random() < SLIP else text_of(recorded)
        return {"role": "assistant", "content": f"{rng.choice(rail_desk.OPENINGS)} {said}"}


def _place_of(messages):
    """Identify a point in a conversation by what the user has said, and the steps that were taken since."""
    asked = [place for place, message in enumerate(messages) if message["role"] == "user"]
    steps = sum(message["role"] == "assistant" for message in messages[max(asked, default=0) :])
    return (*(text_of(messages[place]) for place in asked), steps)


def _judge(request, rng):
    question = json.loads(text_of(request["messages"][-1]))
    if "calls_a" in question:
        a_right, b_right = (all(call["arguments"] for call in question[key]) for key in ("calls_a", "calls_b"))
    else:
        a_right, b_right = (WRONG not in question[key] for key in ("answer_a", "answer_b"))
    verdict = "equivalent" if a_right == b_right else "a_better" if a_right else "b_better"
    comparison = {"reason": "I compared each side's facts with the results.", "aspect": "facts", "verdict": verdict}
    return {"role": "assistant", "content": json.dumps(comparison)}


def _read(path):
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt") as lines:
        return [json.loads(line) | {"model": "desk"} for line in lines]


def _long_conversations():
    """Give chats with a prompt of about 2,600 tokens, and tool results of about 250."""
    rng = random.Random(0)
    for record in rail_desk.conversations(CASES, turns=TURNS):
        record["messages"][0]["content"] = LONG_PROMPT
        for message in record["messages"]:
            if message["role"] == "tool":
                trains = [
                    {"train": f"IC{rng.randrange(9000)}", "from": "Aldgate", "to": "Brook", "fare": rng.randrange(200)}
                    for _ in range(14)
                ]
                message["content"] = json.dumps(json.loads(message["content"]) | {"trains": trains})
        yield record
