"""The SDK as an app installs it: alone, and small."""

import subprocess
import sys
import tomllib
from pathlib import Path
from zipfile import ZipFile

import grimp
import pytest

from tests.support.servers import program
from tests.support.stored_traces import all_traces
from tracepin.services.import_traces import import_files
from tracepin.store.database import Database

CHECKOUT = Path(__file__).parents[3]
SETTINGS = tomllib.loads((CHECKOUT / "sdk/pyproject.toml").read_text())
# These import other packages, but only for an app that uses those: object storage, a framework, or the name detector.
MAY_NEED_MORE = ("tracepin.sdk.destinations", "tracepin.sdk.frameworks.", "tracepin.redaction.name_model")

# It stands in for a provider's client too, so that the recorder has nothing to lean on but its own packages.
APP = """
import json, sys
from types import SimpleNamespace as Object
sys.path.insert(0, sys.argv[1])
from tracepin import *
from tracepin.errors import UsageError
from tracepin.traces.redaction import Redactor

def send(request):
    reply = {"choices": [{"message": {"role": "assistant", "content": "Sent."}}]}
    return Object(status_code=200, is_closed=True, content=json.dumps(reply).encode())

def create(**body):
    url = Object(path="/v1/chat/completions")
    client._client.send(Object(method="POST", url=url, headers={}, content=json.dumps(body).encode()))

client = Object(_client=Object(send=send), chat=Object(completions=Object(create=create)))
record(client, "traces", redact=Redactor(b"secret"))

@tool
def look_up(address):
    return 12

@agent
def answer(question):
    create(model="desk", messages=[{"role": "user", "content": question}])
    return f"Order {look_up(question)} was sent."

with session("chat"):
    answer("someone@example.org")
feedback("chat", "good")
score("chat", 1)
assert flush(60)
"""


def test_the_sdks_sdist_gives_two_small_packages_that_record_what_the_full_install_imports(tmp_path):
    uv, python, packages = program("uv"), ["--python", sys.executable], tmp_path / "packages"
    # It builds the wheel from the sdist.
    subprocess.run([uv, "build", "-q", *python, "--out-dir", tmp_path, CHECKOUT / "sdk"], check=True)
    [wheel] = tmp_path.glob("*.whl")
    constraints = CHECKOUT / "constraints.txt"
    subprocess.run([uv, "pip", "install", "-q", *python, "-c", constraints, "--target", packages, wheel], check=True)

    assert sorted(path.name.partition("-")[0] for path in packages.glob("*.dist-info")) == ["msgspec", "tracepin_sdk"]
    assert sum(path.stat().st_size for path in packages.rglob("*")) < 5_000_000
    with ZipFile(wheel) as archive:  # Uninstalling one of the two distributions must not take the other's files.
        assert not [name for name in archive.namelist() if name.startswith("tracepin/")]

    ended = subprocess.run([sys.executable, "-IS", "-c", APP, packages], cwd=tmp_path, capture_output=True, text=True)

    assert (ended.returncode, ended.stderr) == (0, "")
    with Database(f"sqlite:///{tmp_path}/tracepin.db") as database:
        import_files(database, [tmp_path / "traces"], pytest.fail)
        with database.write() as connection:
            [trace] = all_traces(connection)
    run = trace.calls[0].agent_run
    assert (run.answer, run.tools[0].name, trace.metadata["feedback"]) == ("Order 12 was sent.", "look_up", "good")
    assert "someone" not in repr(trace)


def imports_of_the_sdk():
    """Map each of tracepin's modules that the SDK can come to load to what that module imports."""
    graph = grimp.build_graph(
        "tracepin", include_external_packages=True, exclude_type_checking_imports=True, cache_dir=None
    )
    imports = {}
    waiting = ["tracepin.model.answer", "tracepin.redaction", "tracepin.sdk"]
    waiting += graph.find_descendants("tracepin.sdk") | graph.find_descendants("tracepin.redaction")
    while waiting:
        if (module := waiting.pop()).startswith("tracepin") and module not in imports:
            imports[module] = graph.find_modules_directly_imported_by(module)
            waiting += [*imports[module], module.rpartition(".")[0]]  # Its package's __init__.py runs too.
    return imports


def test_the_sdk_imports_only_what_is_installed_with_it():
    parts = [f"tracepin/{part}" for part in SETTINGS["tool"]["hatch"]["build"]["hooks"]["custom"]["parts"]]
    installed = {"tracepin", "msgspec", *sys.stdlib_module_names}
    for module, imported in imports_of_the_sdk().items():
        path = Path(module.replace(".", "/"))
        file = path / "__init__.py" if (CHECKOUT / "shared" / path).is_dir() else path.with_suffix(".py")
        assert any(map(file.is_relative_to, parts)), f"do without {module}, or add it to sdk/pyproject.toml"
        if not module.startswith(MAY_NEED_MORE):
            assert {name.partition(".")[0] for name in imported} <= installed, module


def test_the_sdk_has_the_full_installs_version_and_requirements():
    full, sdk = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"], SETTINGS["project"]
    assert (sdk["version"], sdk["requires-python"]) == (full["version"], full["requires-python"])
    assert set(sdk["dependencies"]) <= set(full["dependencies"])
