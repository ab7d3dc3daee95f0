"""The five formats of a report say the same."""

import html
import io
import re
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt
from rich.console import Console

from tests.support.sample_reports import QUOTED, candidate, ending
from tracepin.errors import Exit
from tracepin.model.report import CaseBalance, Example, Finding, ProviderText, RunResult
from tracepin_console.reports.junit import junit_xml
from tracepin_console.reports.markdown import markdown_comment
from tracepin_console.reports.pages.rendering import html_file
from tracepin_console.reports.slack import slack_message
from tracepin_console.reports.terminal import show_verdict
from tracepin_console.reports.view import ResultView


def without_tags(page):
    return html.unescape(re.sub(r"<[^>]+>", "", re.sub(r"<head>.*</head>", "", page, flags=re.S)))


def on_terminal(view):
    console = Console(file=io.StringIO(), width=200)
    show_verdict(console, view.verdict)
    return console.file.getvalue()


FILES_AND_POSTS = {
    "markdown": lambda view: without_tags(MarkdownIt().enable("table").render(markdown_comment(view))),
    "junit": lambda view: ElementTree.fromstring(junit_xml(view).encode()).find(".//testcase/*").text,
    "slack": lambda view: "\n".join(each["text"]["text"] for each in slack_message(view)["blocks"] if "text" in each),
    "html": lambda view: without_tags(html_file(view)),
}


@pytest.fixture(params=["terminal", *FILES_AND_POSTS])
def text_of(request):
    """Give the text that a reader of one format sees."""
    return FILES_AND_POSTS.get(request.param, on_terminal)


def words(text):
    """Drop the case, spacing and colons, in which layouts may differ."""
    return " ".join(text.replace(":", " ").lower().split())


@pytest.mark.parametrize(
    ("result", "headline"),
    [
        (ending(candidate("regression")), "regression tools in refund"),
        (ending(candidate("pass")), "pass no blocking regression"),
        (ending(candidate("inconclusive"), is_gate=False), "inconclusive (not a gate) refund"),
        (ending(candidate("pass"), name="shop"), "pass the baseline has drifted from the recordings; no blocking"),
    ],
)
def test_every_format_opens_with_the_same_verdict(text_of, result, headline):
    assert words(text_of(ResultView(result))).removeprefix("tracepin ").lstrip("✅❌❔ ").startswith(headline)


def test_every_format_has_the_same_findings_and_counts_in_the_same_order(text_of):
    regressed = candidate()
    regressed.doubts = ["a doubt"]
    regressed.regressions = [
        Finding("tools", "tools_changed", "refund", "4 moved"),
        Finding("tools", "tools", "refund", "12 broke"),
    ]
    regressed.warnings = [Finding("latency", "latency_p50", "refund", "5 slowed")]
    regressed.improvements = [Finding("answer", "answer", "refund", "3 improved")]
    regressed.balance = CaseBalance("12 cases broke, 3 were fixed, 4 changed.", 12, 3, 4, ["b1", "b2"], ["f"], ["c"])
    regressed.failures[0].counts = False
    parts = (
        "12 cases broke, 3 were fixed, 4 changed.",
        f"causes 3 cases, 4% of traffic passes {QUOTED}.*was ?{QUOTED}.*now ?{QUOTED}",
        *(
            "fixes 3 cases",
            "blame one edit of refund causes the regression.*added in line 3 ?and refund",
            "recorded .rows.",
        ),
        "a doubt",
        *("worse( in)? refund 12 broke", "changed( in)? refund 4 moved"),
        *("warning( in)? refund 5 slowed", "better( in)? refund 3 improved"),
        *("broke ?b1, b2 and 10 more", "changed ?c and 3 more", "fixed ?f and 2 more"),
        "worse in 3 of 4 pairs",
        "failed in 2 of 3 replays, and on the baseline in 0 of 3, which does not fail the run",
        r"spent 20 calls \(10 candidate, 10 baseline\); cost \$1\.00\.",
        "tracepin accept 7",
    )
    assert re.search(".*".join(parts), words(text_of(ResultView(ending(regressed)))))


def test_every_format_says_how_many_findings_it_left_out(text_of):
    passed = candidate("pass")
    passed.warnings = [Finding("tools", "tools", "refund", "a slip")] * 30
    text = text_of(ResultView(ending(passed)))
    [more] = re.findall(r"… and (\d+) more", text)
    assert text.count("a slip") + int(more) == 30


@pytest.mark.parametrize("trace_text", [True, False])
def test_every_format_quotes_a_trace_only_if_the_view_does(text_of, trace_text):
    assert (QUOTED in text_of(ResultView(ending(candidate()), trace_text=trace_text))) == trace_text


@pytest.mark.parametrize("name", FILES_AND_POSTS)
@pytest.mark.parametrize(
    ("code", "headline"), [(Exit.INCONCLUSIVE, "inconclusive"), (Exit.UNFINISHED, "no verdict could not finish")]
)
def test_every_format_says_the_same_of_a_run_with_no_report(name, code, headline):
    text = words(FILES_AND_POSTS[name](ResultView(RunResult(code, "the cause"))))
    assert re.search(f"{headline}.*the cause", text)
    assert ("not a regression" in text) == (code is Exit.UNFINISHED)


def test_a_regressed_stratum_is_never_hidden_behind_inconclusive_ones():
    regressed = candidate(strata=40)
    for group in list(regressed.signals["tools"].strata.values())[:-1]:
        group.verdict = "inconclusive"
    assert re.search(r"^39refund .* REGRESSION", on_terminal(ResultView(ending(regressed))), re.M)


@pytest.mark.parametrize(
    "said",
    [ProviderText("a ” in the middle"), "“as version 0.1.0 stored it”"],
)
def test_a_providers_words_go_with_the_trace_text(said):
    result = RunResult(Exit.USAGE, f"it is refused (HTTP 400 {said}); check it")
    assert ResultView(result, trace_text=False).result.message == "it is refused (HTTP 400); check it"


def test_every_format_shows_a_difference_that_lies_past_the_end_of_its_line(text_of):
    regressed, opening = candidate(), "The same words again. " * 25
    regressed.causes, regressed.fixes, regressed.failures = [], [], []
    regressed.examples = [Example("c", "refund", "answer", 3, 4, expected=f"{opening}Rome", found=f"{opening}Oslo")]
    assert re.search("rome.*oslo", words(text_of(ResultView(ending(regressed)))))
