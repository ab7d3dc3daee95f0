import gc
import shutil

import pytest
from hypothesis import settings

from tests.support.databases import new_store
from tests.support.folder import Folder
from tests.support.project import KEY, Project
from tests.support.servers import PostgresServer, RedisServer
from tracepin.store.database import Database
from tracepin_console.demo import rail_desk
from tracepin_console.demo.provider import Model, SimulatedProvider

settings.register_profile("seeded", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("seeded")
gc.set_threshold(50_000, 20, 20)


def pytest_collection_finish():
    gc.freeze()  # The frameworks that the tests import are millions of objects, which no collection need walk.


def pytest_unconfigure():
    gc.freeze()


@pytest.fixture(scope="session")
def postgres():
    server = PostgresServer()
    server.start()
    yield server
    server.remove()


@pytest.fixture
def broker():
    server = RedisServer()
    server.start()
    yield server
    server.kill()


@pytest.fixture
def tls_broker(tmp_path_factory):
    server = RedisServer(tmp_path_factory.mktemp("tls"))
    server.start()
    yield server
    server.kill()


@pytest.fixture(params=["sqlite", "postgres"])
def database_kind(request):
    return request.param


@pytest.fixture
def empty_database_url(database_kind, request, tmp_path):
    if database_kind == "sqlite":
        return f"sqlite:///{tmp_path}/tracepin.db"
    return request.getfixturevalue("postgres").new_database()


@pytest.fixture
def database_url(database_kind, request, tmp_path):
    """It has its tables already."""
    if database_kind == "sqlite":
        shutil.copy(new_store() / "tracepin.db", tmp_path)
        return f"sqlite:///{tmp_path}/tracepin.db"
    return request.getfixturevalue("postgres").migrated_database()


@pytest.fixture
def database(database_url):
    """Each test that takes this runs on both databases."""
    with Database(database_url) as opened:
        yield opened


@pytest.fixture
def provider():
    """The rail desk as recorded, its twin, one that skips a check in refunds, and their judge."""
    models = {
        "desk": Model(rail_desk.Desk()),
        "twin": Model(rail_desk.Desk()),
        "hasty": Model(rail_desk.Desk(skipped_check=0.9)),
        "judge": Model(rail_desk.judge),
    }
    with SimulatedProvider(models, key=KEY) as serving:
        yield serving


@pytest.fixture
def project(tmp_path, provider):
    made = Project(tmp_path, provider)
    # On a busy test machine the time that a call takes says little; the tests of latency switch it on.
    made.configure(policy={"signals": {"latency": "off"}})
    yield made
    made.close()


@pytest.fixture
def folder(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    monkeypatch.setenv("DESK_KEY", project.env["DESK_KEY"])
    monkeypatch.setattr("tracepin_console.runs.runner.stop_gently_on_signals", lambda: None)  # pytest keeps its own
    project.skip_ramp()
    made = Folder(project)
    made.model("echo", lambda request, _: " / ".join(message["content"] or "" for message in request["messages"]))
    return made
