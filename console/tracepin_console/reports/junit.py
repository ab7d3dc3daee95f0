"""The verdict as JUnit XML: a test for the verdict, and one for each signal in the suite and in each stratum."""

from collections.abc import Iterable, Iterator
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from tracepin.codec import as_name
from tracepin.errors import Exit
from tracepin.model.report import CandidateResult, GroupResult, Report, RunResult
from tracepin.text import truncate
from tracepin_console.reports import outline, wording
from tracepin_console.reports.outline import ClearCase, clipped

MAX_MESSAGE_LENGTH, MAX_LINE_LENGTH, MAX_LISTED = 300, 2000, 20
COUNTS = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}


def junit_xml(ending: RunResult) -> str:
    root = Element("testsuites", name="tracepin")
    if report := ending.report:
        root.extend(_suite(report, candidate, number) for number, candidate in enumerate(report.candidates, 1))
    else:
        root.append(_no_verdict(ending))
    for group in (root, *root):
        group.attrib |= {count: str(len(group.findall(f".//{tag}"))) for count, tag in COUNTS.items()} | {"time": "0"}
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}'


def _no_verdict(ending: RunResult) -> Element:
    suite = Element("testsuite", name="tracepin")
    test, lines = _test(suite, "tracepin", "verdict"), [outline.title(ending), ending.message]
    if outline.is_error(ending):
        _say(test, "error", [*lines, outline.NO_REGRESSION], ": ".join(lines), ending.exit_code.name.lower())
    elif ending.exit_code is Exit.INCONCLUSIVE:
        _say(test, "failure", lines, ": ".join(lines), "inconclusive")
    else:
        _say(test, "system-out", lines)
    return suite


def _suite(report: Report, candidate: CandidateResult, number: int) -> Element:
    # Reporters follow a test from job to job by its names, and drop a second test with the same ones.
    name = f"tracepin.{report.suite}"
    if len(report.candidates) > 1:
        name += f".{number} {candidate.arm.label}"
    suite = Element("testsuite", name=as_name(name), timestamp=f"{report.started_at:%Y-%m-%dT%H:%M:%S}")
    properties = SubElement(suite, "properties")
    facts = {"run": report.run, "suite_version": report.suite_version, "commit": report.commit, "url": report.url}
    for key, value in facts.items():
        if value:
            SubElement(properties, "property", name=key, value=as_name(str(value)))

    cases = outline.clear_cases(report, candidate)
    test, lines = _test(suite, name, "verdict"), _summary(report, candidate, cases)
    if candidate.verdict == "pass":
        _say(test, "system-out", lines)
    else:
        _say(test, "failure", lines, outline.headline(report, candidate), candidate.verdict)
    for signal, result in candidate.signals.items():
        for stratum, group in ((None, result), *result.strata.items()):
            test = _test(
                suite, f"{name}.{signal}", f"{signal} in stratum {stratum}" if stratum else f"{signal} in the suite"
            )
            grounds = list(_grounds(candidate, signal, stratum, group, cases))
            message = grounds[0] if grounds else f"{group.verdict}: {test.get('name')}"
            if result.action == "block" and group.verdict == candidate.verdict != "pass":
                _say(test, "failure", grounds or [message], message, group.verdict)
            elif group.verdict == "inconclusive":
                _say(test, "skipped", grounds, message)
            elif grounds:
                _say(test, "system-out", grounds)
    return suite


def _summary(report: Report, candidate: CandidateResult, cases: list[ClearCase]) -> Iterator[str]:
    yield from (
        outline.headline(report, candidate),
        *wording.lead(report, candidate),
        wording.context(report, candidate),
        "",
    )
    yield from (f"Doubt: {doubt}" for doubt in outline.further_doubts(candidate))
    for word, own in outline.findings(candidate).items():
        yield from _listed([[outline.finding_line(word, finding)] for finding in own])
    yield from (truncate(line, MAX_LINE_LENGTH) for line in outline.case_lines(candidate))
    yield from _listed([case.lines() for case in cases])
    yield from ("", wording.spending(report), *filter(None, [wording.what_changed(candidate)]), *report.notes)
    yield from (f"{purpose}: {command}" for purpose, command in wording.commands(report))


def _grounds(
    candidate: CandidateResult, signal: str, stratum: str | None, group: GroupResult, cases: list[ClearCase]
) -> Iterator[str]:
    for word, own in outline.findings(candidate).items():
        here = [each for each in own if each.signal == signal and stratum in (None, each.stratum)]
        yield from _listed([[outline.finding_line(word, each)] for each in here])
    yield from _listed([case.lines() for case in cases if (case.signal, case.stratum) == (signal, stratum)])
    if group.verdict == "pass":
        coarse = ((measure, cell) for measure, cell in group.measures.items() if cell.coarse)
        yield from (f"A coarse pass: {wording.left_open(measure, cell)}" for measure, cell in coarse)


def _listed(items: list[Iterable[str]]) -> Iterator[str]:
    for lines in items[:MAX_LISTED]:
        yield from (truncate(line, MAX_LINE_LENGTH) for line in lines)
    if len(items) > MAX_LISTED:
        yield f"… and {len(items) - MAX_LISTED:,} more"


def _test(suite: Element, classname: str, name: str) -> Element:
    return SubElement(suite, "testcase", classname=as_name(classname), name=as_name(name), time="0")


def _say(test: Element, tag: str, lines: Iterable[str], message: str = "", kind: str = "") -> None:
    attributes = {"message": clipped(message, MAX_MESSAGE_LENGTH), "type": kind}
    said = SubElement(test, tag, {key: value for key, value in attributes.items() if value})
    # Jenkins and GitLab would publish a file that is named after this mark.
    said.text = "\n".join(map(as_name, lines)).replace("[[ATTACHMENT|", "[[ATTACHMENT |")
