"""A replay's process touches nothing real, under either guard. The outside world is servers and files of the test's."""

import asyncio
import socket
import sqlite3
import sys
import tempfile
import textwrap
import threading
from contextlib import closing, suppress
from pathlib import Path

import aiohttp
import pytest

from tracepin.config.project import ReplaySettings
from tracepin.model.arm import Agent
from tracepin_workers.agents.host import Host
from tracepin_workers.providers.faults import Misconfigured
from tracepin_workers.sandbox import scratch

HEADER = "import asyncio, os, pathlib, socket, sqlite3, subprocess, sys, tempfile, threading, urllib.request\n"


class Outside:
    """A server that counts its connections, and answers each with an HTTP 200."""

    def __init__(self, address=("127.0.0.1", 0), family=socket.AF_INET):
        self.connections, self._listener = 0, socket.create_server(address, family=family)
        self.port = family == socket.AF_INET and self._listener.getsockname()[1]
        threading.Thread(target=self._serve, daemon=True).start()

    def _serve(self):
        with suppress(OSError):
            while True:
                with self._listener.accept()[0] as connection:
                    self.connections += 1
                    connection.recv(1000)
                    connection.sendall(b"HTTP/1.0 200 OK\r\n\r\nreal")

    def close(self):
        self._listener.close()


class Sandbox:
    def __init__(self, folder, guard):
        self.project, self.guard, self.elsewhere = folder / "project", guard, folder / "elsewhere"
        self.agent = Agent("app:answer", str(self.project))
        self.project.mkdir()
        self.elsewhere.mkdir()

    def replay(self, source, *cases, at_once=False, **settings):
        """Serve `answer` from this source, and give its reply to each case."""
        (self.project / "app.py").write_text(HEADER + textwrap.dedent(source))
        settings = ReplaySettings(guard=self.guard, **settings)
        return asyncio.run(self._replay(settings, cases or [{"input": "hi"}], at_once))

    def run(self, statement, **settings):
        """Run one statement, on line 4, in an agent that would hide any error."""
        source = f"def answer(question):\n    try:\n        {statement}\n    except Exception: pass\n    return 'ok'"
        return self.replay(source, **settings)[0]

    async def _replay(self, settings, cases, at_once):
        host = Host(self.agent, settings, ["DESK_KEY"], None)
        try:
            url = await host.start()
            async with aiohttp.ClientSession() as client:

                async def ask(case):
                    return await (await client.post(url, json=case)).json()

                return await asyncio.gather(*map(ask, cases)) if at_once else [await ask(case) for case in cases]
        except Misconfigured as error:
            if "does not allow Linux namespaces" in str(error):
                pytest.skip("this machine does not allow Linux namespaces")
            raise
        finally:
            await host.close()


@pytest.fixture(params=["namespace", "hooks"])
def sandbox(request, tmp_path):
    return Sandbox(tmp_path, request.param)


@pytest.fixture
def namespaced(tmp_path):
    return Sandbox(tmp_path, "namespace")


@pytest.fixture
def outside():
    with closing(Outside()) as server:
        yield server


def test_a_connection_is_blocked_and_named_with_its_line_and_both_remedies(sandbox, outside):
    said = sandbox.run(f"urllib.request.urlopen('http://127.0.0.1:{outside.port}/notify')")["unfit"]
    assert f"a connection to 127.0.0.1:{outside.port} at app.py:4, in answer" in said
    assert "@tracepin.tool" in said
    assert f"list 127.0.0.1:{outside.port} under replay.allow" in said
    assert outside.connections == 0


def test_a_connection_from_a_clients_own_task_names_the_line_that_awaits_it(sandbox, outside):
    source = f"""\
        async def notify():
            await asyncio.create_task(asyncio.open_connection("localhost", {outside.port}))
        async def answer(question):
            await notify()
        """
    assert f":{outside.port} at app.py:3, in notify" in sandbox.replay(source)[0]["unfit"]
    assert outside.connections == 0


def test_a_connection_on_import_refuses_the_agent(sandbox, outside):
    with pytest.raises(Misconfigured, match=r"on import: a replay blocked a connection .* at app\.py:2"):
        sandbox.replay(f"socket.create_connection(('127.0.0.1', {outside.port}))\ndef answer(question): ...")
    assert outside.connections == 0


def test_a_subprocess_reaches_nothing(sandbox, outside):
    program = f"import urllib.request; urllib.request.urlopen('http://127.0.0.1:{outside.port}/')"
    said = sandbox.run(f"subprocess.run([sys.executable, '-c', {program!r}])")["unfit"]
    assert f"subprocess {Path(sys.executable).name}" in said
    assert "at app.py:4" in said
    assert sandbox.guard == "hooks" or f"127.0.0.1:{outside.port}" in said
    assert outside.connections == 0


def test_under_hooks_multiprocessing_starts_no_program_either(tmp_path):
    statement = "__import__('multiprocessing').get_context('spawn').Process(target=print).start()"
    assert "blocked the subprocess" in Sandbox(tmp_path, "hooks").run(statement)["unfit"]


def test_under_namespaces_a_native_driver_reaches_nothing(namespaced, outside):
    source = f"import psycopg\ndef answer(question): psycopg.connect('host=127.0.0.1 port={outside.port}')"
    [said] = namespaced.replay(source)
    assert "native code" in said["unfit"]
    assert "app.py:3" in said["error"]
    assert f"port {outside.port}" in said["error"]
    assert outside.connections == 0


def test_under_hooks_a_known_native_driver_reaches_only_what_is_allowed(tmp_path, outside):
    sandbox, statement = (
        Sandbox(tmp_path, "hooks"),
        f"__import__('psycopg').connect('host=localhost port={outside.port}')",
    )
    assert "a connection by psycopg at app.py:4" in sandbox.run(statement)["unfit"]
    assert "a connection by psycopg" in sandbox.run(statement, allow=["localhost:5432"])["unfit"]
    assert outside.connections == 0
    sandbox.run(statement, allow=[f"localhost:{outside.port}"])
    assert outside.connections > 0


def test_a_baseline_has_the_working_trees_settings_and_folders_and_no_real_credential(sandbox):
    tree = sandbox.project
    (tree / "logs").mkdir()
    (tree / ".env").write_text("PAY_SECRET=abc123\nSENTRY_DSN=https://a@b/1\n")
    (tree.parent / ".env").write_text("TOP_SECRET=abc123")
    (tree / "new_code.py").touch()
    (checkout := tree / ".tracepin/checkouts/abc").mkdir(parents=True)
    sandbox.project, sandbox.agent = checkout, Agent("app:answer", str(checkout), "abc", (str(checkout), str(tree)))
    source = """\
        def answer(question):
            files = (folder / ".env" for folder in pathlib.Path(__file__).parents)
            return [sorted(os.listdir()), [file.read_text().strip() for file in files if file.exists()][:2]]
        """
    expected = '[[".env",".tracepin","app.py","logs"],["PAY_SECRET=xxx000","TOP_SECRET=xxx000"]]'
    assert sandbox.replay(source)[0]["answer"] == expected


@pytest.mark.parametrize(
    "start",
    ["asyncio.create_task(later())", "threading.Thread(target=asyncio.run, args=[later()], daemon=True).start()"],
)
def test_work_that_is_left_in_the_background_is_waited_for(tmp_path, start):
    source = f"""\
        async def later():
            await asyncio.sleep(0.5)
            open("../elsewhere/ledger", "w")
        async def answer(question):
            {start}
        """
    [reply] = Sandbox(tmp_path, None).replay(source, {"input": "hi", "recorded_calls": 1})
    assert "at app.py:4, in later" in reply["unfit"]


def test_a_socket_file_is_blocked_also_for_a_subprocess(sandbox):
    with tempfile.TemporaryDirectory() as folder, closing(Outside(path := f"{folder}/s", socket.AF_UNIX)) as server:
        connect = f"__import__('socket').socket({int(socket.AF_UNIX)}).connect({path!r})"
        assert f"a connection to {path} at app.py:4" in sandbox.run(connect)["unfit"]
        sandbox.run(f"subprocess.run([sys.executable, '-c', {connect!r}])")
        assert server.connections == 0
        assert sandbox.run(connect, allow=[path])["answer"] == "ok"
        assert server.connections == 1


@pytest.mark.parametrize(
    "statement",
    [
        "open({file!r}, 'a').write('x')",
        "os.remove({file!r})",
        "os.rename({file!r}, 'here')",
        "sqlite3.connect({file!r}).execute('create table t (a)')",
        "open('../elsewhere/ledger', 'w')",
    ],
)
def test_a_write_outside_the_copy_is_blocked_and_named(sandbox, statement):
    (file := sandbox.elsewhere / "ledger").write_text("")
    assert f"a write to {file} at app.py:4" in sandbox.run(statement.format(file=str(file)))["unfit"]
    assert file.read_text() == ""


def test_under_namespaces_a_subprocess_writes_only_in_the_copy(namespaced):
    command = f"echo x > {namespaced.elsewhere}/a; echo x > {namespaced.project}/b; echo mine > c; cat c"
    source = (
        f"def answer(question): return subprocess.run({command!r}, shell=True, capture_output=True).stdout.decode()"
    )
    assert namespaced.replay(source)[0]["answer"] == "mine\n"
    assert [path.name for path in (*namespaced.elsewhere.iterdir(), *namespaced.project.iterdir())] == ["app.py"]


def test_what_is_allowed_by_name_is_reached_and_nothing_else(sandbox, outside, monkeypatch):
    monkeypatch.setenv("SEARCH_TOKEN", "real-token")
    (sandbox.project / "logs").mkdir()
    source = f"""\
        def answer(port):
            pathlib.Path({str(sandbox.elsewhere)!r}, "log").write_text("real")
            pathlib.Path("logs/log").write_text("real")
            return urllib.request.urlopen(f"http://localhost:{{port}}/").read().decode() + os.environ["SEARCH_TOKEN"]
        """
    allow = [f"localhost:{outside.port}", str(sandbox.elsewhere), str(sandbox.project / "logs"), "SEARCH_TOKEN"]
    with closing(Outside()) as other:
        reached, blocked = sandbox.replay(source, {"input": outside.port}, {"input": other.port}, allow=allow)
        assert (outside.connections, other.connections) == (1, 0)
    assert reached["answer"] == "realreal-token"
    assert f":{other.port} at app.py:5" in blocked["unfit"]
    assert (sandbox.elsewhere / "log").read_text() == (sandbox.project / "logs/log").read_text() == "real"


def test_an_allowed_host_is_reached_by_its_name(sandbox, outside, monkeypatch):
    if sandbox.guard == "hooks":
        pytest.skip("under hooks the child asks the real resolver")
    look_up = socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda _, *more: look_up("127.0.0.1", *more))
    source = f"def answer(question): return urllib.request.urlopen('http://search.test:{outside.port}').read().decode()"
    assert sandbox.replay(source, allow=[f"search.test:{outside.port}"])[0]["answer"] == "real"
    assert f"search.test:{outside.port} at app.py:2" in sandbox.replay(source)[0]["unfit"]


@pytest.mark.parametrize("opens_on_import", [False, True])
def test_no_replay_sees_anothers_memory_or_files_and_the_project_is_unchanged(sandbox, opens_on_import):
    with closing(sqlite3.connect(sandbox.project / "threads.db")) as database:
        database.executescript("create table turns (text); insert into turns values ('recorded')")
    before = (sandbox.project / "threads.db").read_bytes()
    source = f"""\
        seen, shared = [], {opens_on_import} and sqlite3.connect("threads.db")
        def answer(question):
            seen.append(question)
            with shared or sqlite3.connect("threads.db") as database:
                database.execute("insert into turns values (?)", [question])
            notes = [pathlib.Path(__file__).with_name("notes"), pathlib.Path(tempfile.gettempdir(), "notes")]
            for path in notes:
                with path.open("a") as file:
                    file.write(question)
            turns = [text for text, in database.execute("select * from turns")]
            return [seen, turns, *map(pathlib.Path.read_text, notes)]
        """
    cases = [{"input": letter} for letter in "abc"]
    expected = [f'[["{each}"],["recorded","{each}"],"{each}","{each}"]' for each in "abc"]
    for at_once in (False, True):
        assert [reply.get("answer", reply) for reply in sandbox.replay(source, *cases, at_once=at_once)] == expected
    assert sorted(path.name for path in sandbox.project.iterdir()) == ["app.py", "threads.db"]
    assert (sandbox.project / "threads.db").read_bytes() == before


def test_a_thread_that_the_import_starts_runs_in_every_replay(sandbox):
    source = """\
        loop = asyncio.new_event_loop()
        threading.Thread(target=loop.run_forever, daemon=True).start()
        def answer(question):
            return asyncio.run_coroutine_threadsafe(asyncio.sleep(0, question), loop).result(5)
        """
    assert [reply["answer"] for reply in sandbox.replay(source, {"input": "a"}, {"input": "b"})] == ["a", "b"]


def test_credentials_are_dummies_in_the_environment_and_in_dotenv_files(sandbox, monkeypatch):
    real = {
        "STRIPE_API_KEY": "sk_live_" + "4eC39HqLyjWDarjtT1zd",
        "DATABASE_URL": "postgres://app:hunter22@db/app",
        "SLACK_WEBHOOK": "https://hooks.example.test/T01/abc9",
        "DB_PASSWORD": "4821",
        "DESK_KEY": "the-providers",
        "MAX_TOKENS": "500",
        "AUTH_MODE": "jwt",
    }
    for name, value in real.items():
        monkeypatch.setenv(name, value)
    (sandbox.project / ".env").write_text('export PAY_SECRET="abc123" # live\nREGION=north\n')
    source = "def answer(names): return ' '.join([*map(os.environ.get, names), open('.env').read()])"
    assert sandbox.replay(source, {"input": list(real)})[0]["answer"].split(" ", 7) == [
        "sk_live_0xx00xxxxxxxxxxxx0xx",
        "postgres://app:xxxxxx00@db/app",
        "https://hooks.example.test/x00/xxx0",
        "0000",
        "replay",
        "500",
        "jwt",
        'export PAY_SECRET="xxx000" # live\nREGION=north\n',
    ]


def test_linked_folders_and_the_projects_neighbours_can_be_read_and_are_not_counted(sandbox, monkeypatch):
    monkeypatch.setattr(scratch, "MAX_BYTES", 10_000)
    (sandbox.project / "index").mkdir()
    (sandbox.project / "index/vectors").write_text("v" * 20_000)
    (sandbox.elsewhere / "prompt").write_text("Be brief.")
    source = "def answer(question): return open('index/vectors').read(1) + open('../elsewhere/prompt').read()"
    with pytest.raises(Misconfigured, match=r"under replay\.link, such as index"):
        sandbox.replay(source)
    assert sandbox.replay(source, link=["index"])[0]["answer"] == "vBe brief."


def test_the_copy_is_removed_afterwards(sandbox):
    assert not Path(sandbox.replay("def answer(question): return os.getcwd()")[0]["answer"]).exists()


@pytest.mark.parametrize(
    ("signature", "case", "expected"),
    [
        ("question, thread_id", {"arguments": {"thread_id": "t1"}}, '{"question":"hi","thread_id":"t1"}'),
        ("question, thread_id", {"context": {"session_id": "s1"}}, '{"question":"hi","thread_id":"s1"}'),
        ("text, /, *, plan, deep=1", {"context": {"plan": "pro"}}, '{"text":"hi","plan":"pro","deep":1}'),
        ("*, text, **more", {"arguments": {"user": 7}}, '{"text":"hi","more":{"user":7}}'),
        ("*words", {"arguments": {"words": ["a", "b"]}}, '{"words":["a","b"]}'),
        ("", {}, "{}"),
    ],
)
def test_any_signature_is_filled_from_the_case(tmp_path, signature, case, expected):
    [reply] = Sandbox(tmp_path, None).replay(f"def answer({signature}): return locals()", {"input": "hi"} | case)
    assert reply["answer"] == expected


def test_a_parameter_that_no_case_holds_is_named(tmp_path):
    assert "needs `database`" in Sandbox(tmp_path, None).replay("def answer(question, database): ...")[0]["unfit"]


def test_an_index_can_be_embedded_on_import_and_any_other_call_there_is_named(tmp_path):
    sandbox = Sandbox(tmp_path, None)
    source = """\
        import json
        body = json.dumps({"model": "m", "input": ["a", "b"], "dimensions": 8}).encode()
        index = json.load(urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/embeddings", body))["data"]
        log = open("log", "w")  # so that it is imported anew for each case
        def answer(question): return [len(each["embedding"]) for each in index]
        """
    assert sandbox.replay(source)[0]["answer"] == "[8,8]"
    with pytest.raises(Misconfigured, match="calls a model on import"):
        sandbox.replay(source.replace("/embeddings", "/chat/completions"))
    with pytest.raises(Misconfigured, match="calls the tool load on import"):
        sandbox.replay("import tracepin\n@tracepin.tool\ndef load(): ...\nload()\ndef answer(question): ...")


def test_an_exception_inside_a_task_group_is_named_itself(tmp_path):
    source = """
    import asyncio
    async def answer(question):
        async with asyncio.TaskGroup():
            {}["server_id"]
    """
    [said] = Sandbox(tmp_path, "hooks").replay(source)
    assert said["error"].startswith("KeyError at app.py:")
