from xml.etree import ElementTree

import pytest

from tests.support.sample_reports import MARKUP, candidate, ending, everywhere
from tracepin.errors import Exit
from tracepin.model.report import RunResult
from tracepin_console.reports.junit import junit_xml
from tracepin_console.reports.view import ResultView


def parsed(ended):
    return ElementTree.fromstring(junit_xml(ResultView(ended)).encode())


def having(root, tag):
    return [test.get("name") for test in root.iter("testcase") if test.find(tag) is not None]


BLAMED = ["verdict", "tools in the suite", "tools in stratum refund"]


@pytest.mark.parametrize(
    ("ended", "failures", "errors"),
    [
        (ending(candidate("pass")), [], []),
        (ending(candidate("pass", signal_verdict="regression", action="warn")), [], []),
        (ending(candidate("pass", signal_verdict="inconclusive", action="warn")), [], []),
        (ending(candidate("regression")), BLAMED, []),
        (ending(candidate("inconclusive")), BLAMED, []),
        (ending(candidate("inconclusive", signal_verdict="pass")), ["verdict"], []),
        (ending(candidate("regression", signal_verdict="pass")), ["verdict"], []),
        (ending(candidate("pass"), candidate("regression")), BLAMED, []),
        (RunResult(Exit.PASS, "stored"), [], []),
        (RunResult(Exit.INCONCLUSIVE, "the budget is spent"), ["verdict"], []),
        (RunResult(Exit.USAGE, "no such suite"), [], ["verdict"]),
        (RunResult(Exit.UNFINISHED, "the broker is down"), [], ["verdict"]),
    ],
)
def test_it_fails_exactly_when_the_exit_code_is_not_0(ended, failures, errors):
    root = parsed(ended)
    assert (having(root, "failure"), having(root, "error")) == (failures, errors)
    assert bool(failures or errors) == bool(ended.exit_code)
    assert (root.get("failures"), root.get("errors")) == (str(len(failures)), str(len(errors)))


def test_names_are_unique_even_among_candidates_with_one_label():
    root = parsed(ending(candidate(name="suite", strata=3), candidate(name="suite", strata=3)))
    names = [(test.get("classname"), test.get("name")) for test in root.iter("testcase")]
    assert len(set(names)) == len(names) == int(root.get("tests")) == 18


def test_a_failures_body_stands_alone_since_gitlab_shows_no_more():
    verdict, _, stratum = (failure.text for failure in parsed(ending(candidate())).iter("failure"))
    assert verdict.startswith("REGRESSION: tools in refund\n")
    assert all(part in verdict for part in ("Better in refund", "contains refund", "Spent 20", "tracepin accept 7"))
    assert all(part in stratum for part in ("Worse in refund", "worse in 3 of 4 pairs"))


@pytest.mark.parametrize("text", MARKUP, ids=range(len(MARKUP)))
def test_users_text_adds_no_element_attachment_or_illegal_character(text):
    for marked, plain in zip(everywhere(text), everywhere("plain"), strict=True):
        assert [each.tag for each in parsed(marked).iter()] == [each.tag for each in parsed(plain).iter()]
        assert "[[ATTACHMENT|" not in "".join(parsed(marked).itertext())
