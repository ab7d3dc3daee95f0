import json
import signal
from pathlib import Path

import pytest
from click.testing import CliRunner

from tests.support.servers import free_port
from tracepin.errors import Exit, UsageError
from tracepin.model.report import RunResult
from tracepin_console.cli import main
from tracepin_console.demo.provider import Model
from tracepin_console.reports.output import Output, ReportFiles

FILES = {kind: Path("out", "new", f"report.{kind}") for kind in ("json", "junit", "markdown", "html")}
ALL = [word for kind, path in FILES.items() for word in (f"--{kind}", str(path))]
QUOTED = "said by the model"
CASES = "cases:\n  - name: greets\n    input: Hello\n    must: {contains: Welcome}\n"
RUN = ("run", "cases.yaml", "--model", "rude")


@pytest.fixture(autouse=True)
def folder(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    monkeypatch.setenv("DESK_KEY", project.env["DESK_KEY"])
    monkeypatch.setattr("tracepin_console.runs.runner.stop_gently_on_signals", lambda: None)  # pytest keeps its own
    monkeypatch.setattr("tracepin_console.runs.trigger.stop_gently_on_signals", lambda: None)
    project.provider.models["rude"] = Model(lambda *_: {"role": "assistant", "content": QUOTED}, latency_s=0.001)
    Path("cases.yaml").write_text(CASES)


def tracepin(*words, expect):
    result = CliRunner().invoke(main, words)
    assert result.exit_code == expect, result.output
    return result


def written():
    return {kind: path.read_text("utf-8") for kind, path in FILES.items() if path.exists()}


def leave_earlier_reports():
    FILES["json"].parent.mkdir(parents=True)
    for path in FILES.values():
        path.write_text("an earlier pass")


def assert_no_verdict(cause):
    reports = written()
    assert set(reports) == {"junit", "markdown", "html"}
    assert all(cause in text and "an earlier pass" not in text for text in reports.values())
    assert "<error" in reports["junit"]
    assert "<failure" not in reports["junit"]


@pytest.mark.parametrize(
    ("switch", "in_config", "quoting"),
    [
        ((), False, {"terminal", "json", "html"}),
        ((), True, {"terminal", "json", "html", "webhook"}),
        (("--trace-text",), False, {"terminal", *FILES, "webhook"}),
        (("--no-trace-text",), True, set()),
    ],
)
def test_trace_text_goes_only_where_it_is_allowed(project, channel, switch, in_config, quoting):
    project.configure(webhook={"trace_text": in_config})
    output = tracepin(*RUN, *ALL, *switch, expect=1).output
    [posted] = channel.posts
    places = written() | {"terminal": output, "webhook": json.dumps(posted)}
    assert {place for place, text in places.items() if QUOTED in text} == quoting
    assert all("greets" in text for text in places.values())


def test_a_providers_words_count_as_trace_text(channel):
    words = ("run", "cases.yaml", "--model", "lost", *ALL)
    assert "“" in tracepin(*words, expect=2).output
    assert_no_verdict("HTTP 404")
    assert "“" not in written()["junit"] + written()["markdown"] + channel.posts[0]["message"]
    assert "“" not in tracepin(*words, "--no-trace-text", expect=2).output
    assert "“" not in tracepin("runs", "show", "1", *ALL, "--no-trace-text", expect=0).output
    assert_no_verdict("HTTP 404")


@pytest.mark.parametrize(
    ("words", "code", "cause"),
    [
        ((*RUN, "--system-prompt", "lost.md"), 2, "lost.md"),
        ((*RUN, "--max-calls", "0"), 2, "--max-calls"),
        ((*RUN, "--modle", "x"), 2, "--modle"),
        ((*RUN, "--dry-run"), 2, "a dry run has no verdict"),
        (("resume",), 2, "no unfinished run"),
        (("runs", "show", "9"), 2, "runs list"),
        (("trigger", "desk"), 2, "needs a broker"),
    ],
)
def test_wrong_usage_replaces_earlier_reports_and_posts_nothing(project, channel, words, code, cause):
    leave_earlier_reports()
    tracepin(*words, *ALL, expect=code)
    assert_no_verdict(cause)
    assert not project.provider.served
    assert not channel.posts


def test_a_bad_config_is_reported_without_its_secret(project):
    project.configure(webhook={"url": "https://example.com/s3cret"})
    output = tracepin(*RUN, *ALL, expect=2).output
    assert_no_verdict("webhook.url")
    assert "s3cret" not in output + "".join(written().values())


def test_a_broker_that_is_down_is_reported_and_posted(project, channel):
    project.configure(broker=f"redis://127.0.0.1:{free_port()}/0")
    tracepin("trigger", "desk", *ALL, expect=4)
    assert_no_verdict("broker")
    assert [each["outcome"] for each in channel.posts] == ["error"]


def test_ctrl_c_is_reported(project):
    def interrupt(*_):
        command.signal(signal.SIGINT)
        return {"role": "assistant", "content": "Welcome"}

    project.provider.models["rude"] = Model(interrupt, latency_s=0.3)
    command = project.start(*RUN, *ALL)
    assert command.wait().code == 4
    assert_no_verdict("interrupted")


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (("--json", "a", "--junit", "./b/../a"), "both write to"),
        (("--json", "-", "--junit", "-"), "both write to standard output"),
        (("--markdown", "cases.yaml"), "would overwrite"),
        (("--markdown", "tracepin.yaml"), "would overwrite"),
        (("--markdown", "link.md", "--system-prompt", "prompt.md"), "would overwrite"),
        (("--markdown", "configured.md"), "would overwrite"),
        (("--json", ".tracepin/tracepin.db"), "would overwrite"),
        (("--junit", "prompt.md/report.xml"), "cannot write"),
    ],
)
def test_a_wrong_path_costs_and_loses_nothing(project, words, said):
    project.configure(candidates={"new": {"system_prompt": "configured.md"}})
    for name in ("prompt.md", "configured.md"):
        Path(name).write_text("Be kind.")
    Path("link.md").symlink_to("prompt.md")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert said in tracepin(*RUN, *words, expect=2).stderr
    assert {path: path.read_bytes() for path in before} == before
    assert not project.provider.served


@pytest.mark.parametrize("more", [(), ("--modle", "x")])
def test_a_suite_taken_for_a_reports_path_is_kept(more):
    tracepin("run", "--json", "cases.yaml", *more, expect=2)
    assert Path("cases.yaml").read_text() == CASES


def test_a_finished_run_gives_the_same_report_again_and_only_resume_posts(channel):
    first = tracepin(*RUN, "--markdown", "-", expect=1)
    assert first.stdout.startswith("### ")
    assert "REGRESSION" in first.stderr
    assert tracepin("runs", "show", "1", "--markdown", "-", expect=0).stdout == first.stdout
    assert len(channel.posts) == 1
    assert tracepin("resume", "1", "--markdown", "-", expect=1).stdout == first.stdout
    assert len(channel.posts) == 2


def test_what_is_no_gate_is_not_posted(channel):
    tracepin(*RUN, "--dry-run", expect=0)
    tracepin(*RUN, "--smoke", expect=1)
    tracepin("resume", "1", expect=1)
    tracepin("run", "cases.yaml", "--model", "lost", "--smoke", expect=2)
    assert not channel.posts


def test_a_failed_post_warns_and_changes_nothing(channel):
    channel.statuses = [403]
    result = tracepin(*RUN, expect=1)
    assert "Nothing was posted to the webhook: it answered HTTP 403" in result.stderr
    assert "s3cret" not in result.output


def test_a_report_that_cannot_be_written_turns_the_others_into_errors():
    files = ReportFiles()
    files.claim({"junit": FILES["junit"], "markdown": FILES["markdown"]})
    FILES["markdown"].mkdir()
    output = Output(files)
    with pytest.raises(UsageError, match="give --markdown another path") as raised:
        output.report(RunResult(Exit.PASS, "stored"))
    output.failed(raised.value)
    assert "<error" in FILES["junit"].read_text()
