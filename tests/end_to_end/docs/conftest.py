import json
import random

import pytest

from tests.support.project import Project
from tracepin.model.chat import text_of
from tracepin_console.demo import rail_desk
from tracepin_console.demo.provider import Model, SimulatedProvider

PASSENGERS, PASSENGERS_A_WEEK = 70, 40  # fewer than the pages show, to save time
CONFIRM_FIRST, CONFIRMATION = "Ask for confirmation before you refund.", "Shall I refund it?"


class Steady(random.Random):
    """With these dice nothing slips by chance, so that a page's verdict is the same every time."""

    def random(self):
        return 0.5


def shop(request):
    """The assistant of the cases that `tracepin init` writes."""
    last = request["messages"][-1]
    if last["role"] == "user" and "A-1042" in last["content"]:
        function = {"name": "look_up_order", "arguments": '{"order_id": "A-1042"}'}
        return {"role": "assistant", "tool_calls": [{"id": "call_1", "type": "function", "function": function}]}
    return {"role": "assistant", "content": "It has shipped." if last["role"] == "tool" else "You have 30 days."}


def judge(request):
    """The desk's judge, which also knows the intended change of the CI guide."""
    asked = json.loads(text_of(request["messages"][-1]))
    if "confirmation" in asked.get("criterion", ""):
        applies = any("refund" in entry["text"] for entry in asked["conversation"] if entry["role"] == "user")
        ruling = {"applies": applies, "holds": CONFIRMATION in (asked["answer"] or "")}
    elif "intended_changes" in asked and CONFIRMATION in str(asked):
        ruling = {"verdict": "equivalent", "aspect": "intended"}
    else:
        return rail_desk.judge(request, Steady())
    return {"role": "assistant", "content": json.dumps({"reason": "A refund needs confirmation.", **ruling})}


def model(answer, latency_s):
    """Any model may be asked to judge."""

    def reply(request, _):
        return judge(request) if "response_format" in request else answer(request)

    return Model(reply, latency_s, latency_spread=0)


def desk(**slips):
    def answer(request):
        reply = rail_desk.Desk(**slips)(request, Steady())
        asks_first = CONFIRM_FIRST in text_of(request["messages"][0]) and "issue_refund" in str(reply)
        return {"role": "assistant", "content": CONFIRMATION} if asks_first else reply

    return answer


def traffic(earlier, this_week):
    """The desk's log, and a later week of it in which a new topic has come up."""
    log = list(rail_desk.conversations(earlier + this_week, model="gpt-6.2-sol"))
    for number, conversation in enumerate(log):
        conversation["timestamp"] = "2026-12-01T09:00:00Z" if number < earlier else "2026-12-09T09:00:00Z"
        if number >= earlier and conversation["metadata"]["topic"] == "luggage" and number % 2:
            conversation["metadata"]["topic"] = "bicycles"
    return log[:earlier], log[earlier:]


@pytest.fixture
def newcomer(tmp_path):
    """A folder with only what the pages take for granted: logs, and a repository that has the prompt."""
    models = {
        "gpt-6.2-sol": model(desk(), 0.03),
        "gpt-6.1-sol": model(desk(), 0.001),
        "gpt-6.1-terra": model(desk(), 0.005),
        "gpt-5.6-luna": model(desk(skipped_check=0.9), 0.005),
        "gpt-6-luna": model(shop, 0.001),
    }
    with SimulatedProvider(models) as provider:
        project = Project(tmp_path, provider)
        project.fork_in_scripts()
        (tmp_path / "tracepin.yaml").unlink()
        project.env |= {"OPENAI_BASE_URL": provider.base_url, "HOME": str(tmp_path), "COLUMNS": "200"}
        earlier, this_week = traffic(PASSENGERS, PASSENGERS_A_WEEK)
        project.write_traces(earlier, "conversations.jsonl")
        project.write_traces(this_week, "this-week.jsonl")
        (tmp_path / "prompts").mkdir()
        (tmp_path / "prompts/support.txt").write_text(rail_desk.SYSTEM_PROMPT + "\n")
        (tmp_path / ".gitconfig").write_text("[user]\nname = test\nemail = test@example.com\n")
        repository = "git init -b main && git add prompts && git commit -m Prompt && git remote add origin ."
        assert project.spawn(["bash", "-c", repository]).wait().code == 0
        yield project
        project.close()
