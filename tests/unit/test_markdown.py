import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from tests.support.sample_reports import MARKUP, candidate, ending, everywhere, huge
from tracepin.errors import Exit
from tracepin.model.report import Hold, RunResult
from tracepin_console.reports.markdown import code, markdown_comment, prose, table
from tracepin_console.reports.view import ResultView

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
# What GitHub looks for in rendered text outside code.
LIVE_ON_GITHUB = re.compile(r"@\w|#\d|GH-\d|://|www\.|:[\w+-]+:|\$.*\$|\b[0-9a-f]{7,40}\b|\[\^|\[ \]")
PIECES = [*"`|\\*_~[]()<>!#@$:&;.,-+=1a \n退", "``", "www.", "http://", "GH-"]


def comment_on(result):
    return markdown_comment(ResultView(result))


def inline(markdown):
    return [child for token in PARSER.parse(markdown) for child in token.children or ()]


def structure(markdown):
    marks = [child.type for child in inline(markdown) if child.type not in ("text", "code_inline")]
    return [token.type for token in PARSER.parse(markdown)], marks


def live_text(markdown):
    return [
        child.content for child in inline(markdown) if child.type == "text" and LIVE_ON_GITHUB.search(child.content)
    ]


@pytest.mark.parametrize("text", MARKUP, ids=range(len(MARKUP)))
def test_users_text_adds_no_markup_and_nothing_that_github_links(text):
    for marked, plain in zip(everywhere(text), everywhere("plain"), strict=True):
        comment = comment_on(marked)
        assert structure(comment) == structure(comment_on(plain))
        assert not live_text(comment)


@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_any_text_stays_text_in_a_sentence_and_whole_in_a_cell(text):
    sentence = f"- {prose(text + 'x', 100)}"
    assert structure(sentence) == structure("- x")
    assert not live_text(sentence)
    *_, name, neighbour = inline(table(["a", "b"], [[code(text, 100), "next"]]))
    assert (name.type, name.content.strip(), neighbour.content) == ("code_inline", " ".join(text.split()), "next")


def test_ordinary_sentences_and_our_own_commands_read_as_they_are():
    sentence = "gpt-4.1 (退款/改签) went 0% → 12.5%, in 1,200 cases; go on with `tracepin resume 3`."
    assert prose(sentence, 200) == sentence


def test_it_goes_from_the_verdict_to_the_commands():
    comment = comment_on(ending(candidate(), url="http://localhost:8600/runs/7"))
    assert comment.startswith("### ❌ REGRESSION: tools in refund\n")
    parts = (
        "(<http://localhost:8600/runs/7>)",
        "| stratum",
        "**Worse**",
        "**Better**",
        "contains refund",
        "3 of 4 pairs",
    )
    places = [comment.index(part) for part in (*parts, "Spent 20 calls", "tracepin run desk", "tracepin accept 7")]
    assert places == sorted(places)


@pytest.mark.parametrize("text", ["退款与改签" * 400, "😀" * 2000, "`" * 2000, "@ " * 400], ids=range(4))
def test_the_largest_report_fits_a_comment_with_every_candidate_and_failing_strata_first(text):
    comment = comment_on(huge(text))
    assert len(comment.encode()) <= 50_000
    first_rows = re.findall(r"\| stratum .*\n.*\n(.*)", comment)
    assert len(first_rows) == 8
    assert all("**regression**" in row for row in first_rows)
    assert "with a regression" in comment
    assert "tracepin view 7" in comment


def test_the_worst_candidate_comes_first():
    comment = comment_on(ending(candidate("pass", name="good"), candidate(name="bad"), is_gate=False))
    assert comment.startswith("### ❌ REGRESSION (not a gate): 1 of 2 candidates\n")
    assert re.findall(r"#### . `(\w+)`", comment) == ["bad", "good"]


def test_a_hold_says_what_it_waits_for():
    held = candidate("inconclusive", signal_verdict="pass")
    held.hold = Hold(["refund"], "pass", waiting=3)
    comment = comment_on(ending(held))
    assert "INCONCLUSIVE: held for the review of 3 cases in refund" in comment
    assert "tracepin resume 7" in comment


def test_an_outage_does_not_look_like_a_regression():
    comment = comment_on(RunResult(Exit.UNFINISHED, "the broker is down"))
    assert comment.startswith("### 🔌 NO VERDICT: could not finish\n\n> tracepin: the broker is down")


def test_a_quotation_of_plain_words_stays_one_quotation():
    assert prose('The change "asks before restarting" applied.', 100) == 'The change "asks before restarting" applied.'
