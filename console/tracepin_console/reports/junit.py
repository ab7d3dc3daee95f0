"""The verdict as JUnit XML: a test for the verdict, and one for each signal in the suite and in each stratum."""

from collections.abc import Iterable, Iterator
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from tracepin.codec import as_name
from tracepin.errors import Exit
from tracepin.text import truncate
from tracepin_console.reports.clear_cases import ClearCase, LeftOut
from tracepin_console.reports.view import (
    CandidateView,
    ReportView,
    ResultView,
    SignalCheck,
    finding_lines,
    left_out,
)
from tracepin_console.reports.wording import clipped

MAX_MESSAGE_LENGTH, MAX_LINE_LENGTH, MAX_LISTED = 300, 2000, 20
COUNTS = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}


def junit_xml(view: ResultView) -> str:
    root = Element("testsuites", name="tracepin")
    if verdict := view.verdict:
        root.extend(_suite(verdict, candidate, number) for number, candidate in enumerate(verdict.candidates, 1))
    else:
        root.append(_no_verdict(view))
    for group in (root, *root):
        group.attrib |= {count: str(len(group.findall(f".//{tag}"))) for count, tag in COUNTS.items()} | {"time": "0"}
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}'


def _no_verdict(view: ResultView) -> Element:
    suite = Element("testsuite", name="tracepin")
    test, lines = _test(suite, "tracepin", "verdict"), [str(view.headline), view.result.message]
    if view.result.exit_code is Exit.PASS:
        _say(test, "system-out", lines)
    else:
        tag = "error" if view.is_error else "failure"
        _say(test, tag, lines + view.caveats, ": ".join(lines), view.result.exit_code.name.lower())
    return suite


def _suite(view: ReportView, candidate: CandidateView, number: int) -> Element:
    # Reporters follow a test from job to job by its names, and drop a second test with the same ones.
    report = view.report
    name = f"tracepin.{report.suite}"
    if view.has_several:
        name += f".{number} {candidate.result.arm.label}"
    suite = Element("testsuite", name=as_name(name), timestamp=f"{report.started_at:%Y-%m-%dT%H:%M:%S}")
    properties = SubElement(suite, "properties")
    facts = {"run": report.run, "suite_version": report.suite_version, "commit": report.commit, "url": report.url}
    for key, value in facts.items():
        if value:
            SubElement(properties, "property", name=key, value=as_name(str(value)))

    test, lines = _test(suite, name, "verdict"), _summary(view, candidate)
    if candidate.verdict == "pass":
        _say(test, "system-out", lines)
    else:
        _say(test, "failure", lines, str(candidate.headline), candidate.verdict)
    for check in candidate.checks.values():
        title = f"{check.signal} in stratum {check.stratum}" if check.stratum else f"{check.signal} in the suite"
        test, verdict = _test(suite, f"{name}.{check.signal}", title), check.result.verdict
        grounds = [truncate(line, MAX_LINE_LENGTH) for line in _grounds(candidate, check)]
        message = grounds[0] if grounds else f"{verdict}: {as_name(title)}"
        if check.blocks and verdict == candidate.verdict != "pass":
            _say(test, "failure", grounds or [message], message, verdict)
        elif verdict == "inconclusive":
            _say(test, "skipped", grounds, message)
        elif grounds:
            _say(test, "system-out", grounds)
    return suite


def _summary(view: ReportView, candidate: CandidateView) -> Iterator[str]:
    yield from (str(candidate.headline), *candidate.lead, candidate.context, "")
    shown = candidate.clear_cases[:MAX_LISTED]
    for line in (
        *candidate.explanation(with_examples=True),
        *candidate.outline(MAX_LISTED),
        *(line for case in shown for line in case.lines()),
        *LeftOut.of(candidate.result, shown, MAX_LISTED).lines(),
    ):
        yield truncate(line, MAX_LINE_LENGTH)
    yield from ("", *view.facts, *filter(None, [candidate.what_changed]), *view.notes, *map(str, view.next_steps))


def _grounds(candidate: CandidateView, check: SignalCheck) -> Iterator[str]:
    for kind, findings in candidate.findings.items():
        here = [each for each in findings if each.signal == check.signal and check.stratum in (None, each.stratum)]
        yield from finding_lines(kind, here, MAX_LISTED)
    place = check.signal, check.stratum
    yield from _cases([case for case in candidate.clear_cases if (case.signal, case.stratum) == place])
    if check.result.verdict == "pass":
        yield from (
            f"Passed, but with too few cases to rule out a small regression: {claim}" for claim in check.coarse_passes
        )


def _cases(cases: list[ClearCase]) -> list[str]:
    return [line for case in cases[:MAX_LISTED] for line in case.lines()] + left_out(cases, MAX_LISTED)


def _test(suite: Element, classname: str, name: str) -> Element:
    return SubElement(suite, "testcase", classname=as_name(classname), name=as_name(name), time="0")


def _say(test: Element, tag: str, lines: Iterable[str], message: str = "", kind: str = "") -> None:
    attributes = {"message": clipped(message, MAX_MESSAGE_LENGTH), "type": kind}
    said = SubElement(test, tag, {key: value for key, value in attributes.items() if value})
    # Jenkins and GitLab would publish a file that is named after this mark.
    said.text = "\n".join(map(as_name, lines)).replace("[[ATTACHMENT|", "[[ATTACHMENT |")
