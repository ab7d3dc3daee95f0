"""A user's tests, run by a real pytest against a simulated judge."""

import json
import re
import subprocess
import sys

import pytest
import yaml

from tests.support.project import KEY
from tracepin_console.demo.provider import Model, SimulatedProvider, error_response
from tracepin_console.pytest_plugin import snapshots

UPDATE, PRUNE = "--tracepin-update", "--tracepin-prune"
SENT, REWORDED, DENIED = "Your refund has been sent.", "We have sent your refund.", "Your refund has been denied."
ONE_CHECK = "def test_it(snapshot):\n    snapshot.check({})\n"


class Folder:
    def __init__(self, path, capsys):
        self.path, self._capsys = path, capsys
        self.file = path / "__tracepin_snapshots__/test_app/test_it.json"
        self.asked, self.verdicts = [], []
        (path / "pytest.ini").write_text("[pytest]\n")

    def judge(self, request, _):
        self.asked.append(question := json.loads(request["messages"][-1]["content"]))
        usual = "different" if "denied" in question["answer_a"] + question["answer_b"] else "equivalent"
        verdict = self.verdicts.pop(0) if self.verdicts else usual
        return {"role": "assistant", "content": json.dumps({"verdict": verdict, "reason": "One denies it."})}

    def write(self, source):
        (self.path / "test_app.py").write_text(source, encoding="utf-8")

    def run(self, *words, expect=0):
        plugins = ["-p", "tracepin_console.pytest_plugin.snapshots", "-p", "no:cacheprovider"]
        plugins += ["-p", "no:unraisableexception"]  # It would collect all of this process's garbage after each run.
        code = pytest.main([*plugins, "--import-mode=importlib", "--assert=plain", "--capture=no", *words])
        sys.modules.pop("test_app", None)
        output = self._capsys.readouterr().out
        assert code == expect, output
        return output

    def check(self, arguments, *words, expect=0):
        self.write(ONE_CHECK.format(arguments))
        return self.run(*words, expect=expect)

    def snapshots(self):
        return sorted(self.path.glob("__tracepin_snapshots__/*/*"))


@pytest.fixture
def folder(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    for name in ("TRACEPIN_CONFIG", "TRACEPIN_BROKER"):
        monkeypatch.delenv(name, raising=False)
    return Folder(tmp_path, capsys)


@pytest.fixture
def judge(folder, monkeypatch):
    monkeypatch.setenv("DESK_KEY", KEY)
    with SimulatedProvider({"judge": Model(folder.judge, latency_s=0.001)}, key=KEY) as provider:
        main = {"base_url": provider.base_url, "api_key_env": "DESK_KEY", "outage_s": 0.1}
        config = {"providers": {"main": main}, "judge": {"model": "judge"}}
        (folder.path / "tracepin.yaml").write_text(yaml.safe_dump(config))
        yield provider


def test_a_missing_snapshot_fails_until_the_flag_writes_it_and_then_needs_no_config(folder):
    assert UPDATE in folder.check("{'text': '退款已经发出。'}", expect=1)
    assert folder.snapshots() == []
    assert "created __tracepin_snapshots__/test_app/test_it.json" in folder.run(UPDATE)
    assert '"text": "退款已经发出。"' in folder.file.read_text(encoding="utf-8")
    folder.run()


def test_rewording_passes_on_one_call_and_is_not_rewritten(folder, judge):
    folder.check([SENT, SENT], UPDATE)
    before = folder.file.read_bytes()
    assert "0 written" in folder.check(f"{[REWORDED, REWORDED]}, question='Refund?', context='A desk.'", UPDATE)
    assert folder.file.read_bytes() == before
    [question] = folder.asked
    assert [entry["text"] for entry in question["conversation"]] == ["A desk.", "Refund?"]


def test_a_changed_meaning_fails_with_both_texts_and_the_reason_until_updated(folder, judge):
    folder.check({"reply": SENT}, UPDATE)
    output = folder.check({"reply": DENIED}, expect=1)
    for part in ("Snapshot differs at reply", f'stored: "{SENT}"', f'found:  "{DENIED}"', "One denies it."):
        assert part in output
    assert [question["answer_a"] for question in folder.asked] == [DENIED, SENT]
    assert SENT in folder.file.read_text()
    assert "updated " in folder.run(UPDATE)
    assert DENIED in folder.file.read_text()


@pytest.mark.parametrize(("verdicts", "code"), [(["different", "equivalent"], 0), (["a_better", "b_better"], 1)])
def test_a_text_fails_only_if_both_orders_say_so_even_when_it_is_better(folder, judge, verdicts, code):
    folder.check([SENT], UPDATE)
    folder.verdicts = list(verdicts)
    folder.check([REWORDED], expect=code)
    assert len(folder.asked) == 2


def test_no_call_is_paid_for_when_the_structure_differs(folder, judge):
    folder.check({"ok": True, "reply": SENT}, UPDATE)
    output = folder.check({"ok": 1, "reply": DENIED}, expect=1)
    assert "ok\n  stored: true\n  found:  1" in output
    assert "Not judged" in output
    assert folder.asked == []


def test_a_long_text_is_shown_where_it_starts_to_differ(folder):
    folder.check(["x" * 5000 + "old"], UPDATE)
    output = folder.check(["x" * 5000 + "new"], expect=1)
    assert f'stored: …{"x" * 100}old"' in output


@pytest.mark.parametrize("config", ["", "judge: false"])
def test_no_judge_is_an_error_and_updates_nothing(folder, config):
    (folder.path / "tracepin.yaml").write_text(config)
    folder.check([SENT], UPDATE)
    output = folder.check([REWORDED], UPDATE, expect=1)
    assert "SnapshotError" in output
    assert "set judge.model" in output
    assert SENT in folder.file.read_text()


def test_an_outage_or_a_wrong_key_is_an_error_and_no_mismatch(folder, judge):
    folder.check([SENT], UPDATE)
    judge.intercept = lambda _: error_response(503, "down", "Down.")
    outage = folder.check([DENIED], expect=1)
    judge.key = "another"
    for output in outage, folder.run(expect=1):
        assert "Could not check" in output
        assert "Snapshot differs" not in output
        assert KEY not in output


def test_it_judges_inside_an_event_loop_with_the_rootdirs_config_and_rubric(folder, judge, monkeypatch):
    folder.check([SENT], UPDATE)
    folder.write(
        "import asyncio\n"
        f"def test_it(snapshot):\n    async def main(): snapshot.check({[REWORDED]})\n    asyncio.run(main())\n"
    )
    config = yaml.safe_load((folder.path / "tracepin.yaml").read_text())
    config["judge"]["rubric"] = "rubric.yaml"
    (folder.path / "tracepin.yaml").write_text(yaml.safe_dump(config))
    (folder.path / "rubric.yaml").write_text("{name: desk, version: 1, criteria: Compare the amounts.}")
    (folder.path / "below").mkdir()
    monkeypatch.chdir("below")
    folder.run("../test_app.py")
    assert len(folder.asked) == 1


def test_keys_reach_no_file_failure_or_judge(folder, judge, monkeypatch):
    monkeypatch.setenv("ODD_KEY", odd := "0f3c9a7e55d14b2c88aa")
    result = {"model": KEY, KEY: 1, "arguments": json.dumps({"password": "hunter2222"}), "reply": f"{SENT} Use {odd}"}
    seen = folder.check(result, UPDATE) + folder.file.read_text()
    seen += folder.check(f"{result | {'reply': f'{DENIED} Use {odd}'}}, context={KEY!r}", "--showlocals", expect=1)
    seen += json.dumps(folder.asked)
    assert len(folder.asked) == 2
    assert [secret for secret in (KEY, odd, "hunter2222") if secret in seen] == []


def test_each_check_of_each_test_has_a_portable_file_of_its_own(folder):
    folder.write(r"""
import pytest
@pytest.mark.parametrize("word", ["a", "A", "é", "退款", "../x", "a:b", "a/b", "x" * 400, "x" * 401, "\ud83d"])
def test_it(snapshot, word):
    for number, name in enumerate([None, None, "2", "Reply", "reply", "../" * 99]):
        snapshot.check([word, number], name=name)
class TestOther:
    def test_it(self, snapshot):
        snapshot.check(1)
""")
    folder.run(UPDATE)
    folder.run()
    names = {path.name.lower() for path in folder.snapshots()}
    assert len(names) == 61
    assert all(name.isascii() and len(name) < 160 for name in names)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("snapshot.check(1, name='a'); snapshot.check(2, name='a')", "already has a check named"),
        ("assert 1 != snapshot", "call snapshot.check"),
        ("snapshot.check({'id': 1}, ignore='id')", "nothing would be checked"),
    ],
)
def test_misuse_never_passes(folder, body, message):
    folder.write(f"def test_it(snapshot):\n    {body}\n")
    assert message in folder.run(UPDATE, expect=1)


@pytest.mark.parametrize(
    ("content", "message", "code_of_update"),
    [
        (b"", "not JSON", 0),
        (b"\xff\xfe{", "not UTF-8", 0),
        (b"[1]", "lacks", 0),
        (b"{\r\n<<<<<<< HEAD\r\n", "merge conflict", 0),
        (b'{"tracepin_snapshot": 2}', "upgrade tracepin", 1),
    ],
)
def test_an_unreadable_snapshot_says_why_and_a_newer_one_is_never_replaced(folder, content, message, code_of_update):
    folder.file.parent.mkdir(parents=True)
    folder.file.write_bytes(content)
    assert message in folder.check([1], expect=1)
    folder.run(UPDATE, expect=code_of_update)
    assert (folder.file.read_bytes() == content) == bool(code_of_update)


def test_a_bom_and_crlf_change_nothing(folder):
    folder.check(["two\nlines"], UPDATE)
    folder.file.write_bytes(b"\xef\xbb\xbf" + folder.file.read_bytes().replace(b"\n", b"\r\n"))
    assert "0 written" in folder.run(UPDATE)


@pytest.mark.parametrize("loads_first", [True, False])
def test_another_plugins_snapshot_fixture_is_left_alone(folder, loads_first):
    class Other:
        @pytest.fixture(name="snapshot")
        def theirs(self):
            return "theirs"

    folder.write(
        "def test_it(snapshot, tracepin_snapshot):\n    assert snapshot == 'theirs'\n    tracepin_snapshot.check(1)"
    )
    plugins = [Other(), snapshots] if loads_first else [snapshots, Other()]
    assert pytest.main([UPDATE, "--import-mode=importlib"], plugins=plugins) == 0
    sys.modules.pop("test_app", None)
    assert folder.snapshots() == [folder.file]


THREE_TESTS = """
import pytest
def test_it(snapshot):
    snapshot.check(1)
def test_twice(snapshot):
    snapshot.check(2)
    snapshot.check(3)
class TestOther:
    def test_inner(self, snapshot):
        snapshot.check(4)
"""


def unused_in(output):
    return re.findall(r"^__tracepin_snapshots__/(.+)", output, re.MULTILINE)


def test_a_renamed_tests_file_is_listed_and_deleted_only_on_request(folder):
    folder.write(THREE_TESTS)
    assert "unused" not in folder.run(UPDATE)
    folder.write(THREE_TESTS.replace("test_it", "test_renamed").replace("snapshot.check(3)", ""))
    for output in folder.run(expect=1), folder.run(UPDATE):
        assert unused_in(output) == ["test_app/test_it.json", "test_app/test_twice.2.json"]
        assert PRUNE in output
    (folder.file.parent / "notes.json").write_text("{}")
    before = set(folder.snapshots())
    assert "deleted __tracepin_snapshots__/test_app/test_it.json" in folder.run(PRUNE)
    assert {path.name for path in before - set(folder.snapshots())} == {"test_it.json", "test_twice.2.json"}
    assert "unused" not in folder.run()


def test_the_files_of_a_module_that_is_gone_are_listed(folder):
    folder.check(1, UPDATE)
    (folder.path / "test_app.py").unlink()
    assert unused_in(folder.run(expect=pytest.ExitCode.NO_TESTS_COLLECTED)) == ["test_app/test_it.json"]


@pytest.mark.parametrize(
    ("old", "new", "words", "code"),
    [
        ("", "", ["-k", "twice"], 0),
        ("", "", ["test_app.py::test_it", "test_app.py::test_twice"], 0),
        ("", "", ["--collect-only"], 0),
        ("", "", ["--setup-only"], 0),
        ("snapshot.check(1)", "assert False", ["-x"], 1),
        ("snapshot.check(2)", "assert False", [], 1),
        ("snapshot.check(3)", "pytest.skip()", [], 0),
        ("def test_it(snapshot", "@pytest.mark.parametrize('none', [])\ndef test_it(snapshot, none", [], 0),
        ("import pytest", "import pytest; pytest.importorskip('absent')", [], 5),
        ("    def test_inner", "    @pytest.mark.parametrize('absent', [1])\n    def test_inner", [], 2),
    ],
)
def test_a_test_that_had_no_full_turn_keeps_its_files(folder, old, new, words, code):
    folder.write(THREE_TESTS)
    folder.run(UPDATE)
    folder.write(THREE_TESTS.replace(old, new))
    assert "0 unused" in folder.run(PRUNE, *words, expect=code)
    assert len(folder.snapshots()) == 4


def run_process(*words):
    argv = [sys.executable, "-m", "pytest", "-p", "tracepin-snapshot", *words]
    ended = subprocess.run(argv, capture_output=True, text=True, timeout=120)
    assert ended.returncode == 0, ended.stdout + ended.stderr
    return ended.stdout


def test_xdists_workers_report_what_they_wrote_and_what_none_of_them_used(folder):
    folder.write(THREE_TESTS)
    folder.run(UPDATE)
    folder.write(THREE_TESTS.replace("test_it", "test_renamed"))
    output = run_process("-p", "xdist", "-n2", UPDATE)
    assert "created __tracepin_snapshots__/test_app/test_renamed.json" in output
    assert unused_in(output) == ["test_app/test_it.json"]


def test_a_run_that_does_not_use_the_fixture_imports_nothing_for_it(folder):
    folder.write("import sys\ndef test_it():\n    assert not {'tracepin', 'pydantic', 'msgspec'} & set(sys.modules)\n")
    assert "1 passed" in run_process()
