"""Arguments that the agent's own code makes: of other types than JSON's, varying by themselves, or pseudonymised."""

from tests.end_to_end.agents.conftest import App
from tests.end_to_end.agents.test_agents import AGAINST_HEAD, REFUNDS

PAYMENT = """
import uuid
import numpy


class Currency(str):
    pass


@tracepin.tool
def pay(amount, currency, key, receipt_url, notify):
    for_real("pay")
    return "paid"


def refund(outcome):
    amount, key = numpy.float64(outcome.figure), uuid.uuid4()
    url = f"https://pay.invalid/receipt?key={key}&cents={outcome.figure * 100}"
    pay(amount, Currency("EUR"), key=str(key), receipt_url=url, notify="refunds@railway.example")


@tracepin.agent"""
APPEND = '            messages.append({"role": "tool"'


def test_what_the_code_makes_is_compared_but_for_what_varies_by_itself(project):
    app = App(
        project,
        ("\n@tracepin.agent", PAYMENT),
        (APPEND, f'            name == "issue_refund" and refund(outcome)\n{APPEND}'),
    )
    assert "refunds@railway.example" not in project.tracepin("traces", "export").output
    committed = app.source.read_text()

    app.edit("    while True:", "    while 1:")
    ended = project.tracepin(*AGAINST_HEAD, *REFUNDS)
    assert "were not compared: pay.key, pay.receipt_url." in " ".join(ended.report["notes"])
    assert project.query(
        "SELECT count(*) FROM replays WHERE outcome LIKE '%stopped%' OR outcome LIKE '%departure%'"
    ) == [(0,)]

    # Each refund gets one bug, so that one run shows all three.
    app.source.write_text(committed)
    app.edit("    amount, key =", "    bug = int(outcome.booking[1:]) // len(TOPICS)\n    amount, key =")
    app.edit("import SYSTEM_PROMPT, TOOLS,", "import SYSTEM_PROMPT, TOOLS, TOPICS,")
    app.edit("float64(outcome.figure)", "float64(outcome.figure * (100 if bug == 0 else 1))")
    app.edit("figure * 100}", "figure * (10_000 if bug == 1 else 100)}")
    app.edit('"refunds@railway.example"', '"payroll@railway.example" if bug == 2 else "refunds@railway.example"')
    ended = project.tracepin(*AGAINST_HEAD, *REFUNDS, expect=1)
    assert ended.report["balance"]["broken"] == 3
    differences = "".join(each for [each] in project.query("SELECT evidence FROM replays"))
    assert all(f'"field":"pay.{name}"' in differences for name in ("amount", "receipt_url", "notify"))
    assert app.real_calls() == []
