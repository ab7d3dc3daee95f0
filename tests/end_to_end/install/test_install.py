"""tracepin as a user installs it: in a clean environment, with no checkout in reach."""

import os
import re
import subprocess
import sys
from pathlib import Path
from zipfile import ZipFile

import pytest

from tests.end_to_end.docs.pages import blocks
from tests.end_to_end.docs.reader import unseen_lines
from tests.support.project import INHERITED
from tests.support.servers import program

CHECKOUT = Path(__file__).parents[3]


def run(*argv, folder=CHECKOUT, env=None):
    ended = subprocess.run(argv, cwd=folder, env=env, stdin=subprocess.DEVNULL, capture_output=True, timeout=600)
    assert ended.returncode == 0, (ended.stdout + ended.stderr).decode()
    return ended.stdout.decode()


def bare_environment():
    return {name: os.environ[name] for name in INHERITED if name in os.environ}


def install_and_run(source, folder, *words):
    venv, elsewhere = folder / "venv", folder / "elsewhere"
    run(program("uv"), "venv", "--no-project", "--python", sys.executable, venv)
    run(program("uv"), "pip", "install", "--python", venv, "-c", "constraints.txt", source)
    elsewhere.mkdir()
    return run(venv / "bin/tracepin", *words, folder=elsewhere, env=bare_environment())


@pytest.fixture
def wheel(tmp_path):
    run(program("uv"), "build", "--python", sys.executable, "--out-dir", tmp_path / "dist")
    [built] = tmp_path.glob("dist/*.whl")
    return built


@pytest.fixture
def git_url(tmp_path):
    """The working tree as it would be committed: with uncommitted changes, without ignored files."""
    repository = tmp_path / "tracepin.git"
    env = bare_environment() | {"HOME": str(tmp_path)}  # keeps the user's hooks and signing out of it
    git = ["git", "--git-dir", repository, "--work-tree", CHECKOUT, "-c", "user.name=test", "-c", "user.email=test"]
    run("git", "init", "--bare", repository, env=env)
    run(*git, "add", "--all", env=env)
    run(*git, "commit", "--message", "Snapshot", env=env)
    return f"git+{repository.as_uri()}"


def test_the_wheel_holds_its_data_files_and_runs_the_demo(wheel, tmp_path):
    with ZipFile(wheel) as archive:
        assert "tracepin/store/migrations/versions/0001_first_schema.py" in archive.namelist()
        assert "tracepin_workers/ratelimit/book.lua" in archive.namelist()
    shown = install_and_run(wheel, tmp_path, "demo")
    assert "SIMULATED" in shown
    assert re.search(r"^PASS: (.*\n)+REGRESSION: .* in refund", shown, re.MULTILINE), shown
    [in_readme] = [block.text for block in blocks("README.md") if block.language == "console"]
    # Its commands, its cause and its blamed line. Which case the demo quotes is left to chance.
    steady = re.findall(r"^(?:\$ |\d+ cases|    \+ ).*", in_readme, re.MULTILINE)
    assert len(steady) == 4
    assert unseen_lines("\n".join(steady), shown) == [], shown


def test_an_install_from_a_git_url_starts_a_project_and_the_sdk_outlives_it(git_url, tmp_path):
    assert "tracepin.yaml" in install_and_run(git_url, tmp_path, "init")
    venv = tmp_path / "venv"

    def package_in_use():
        script = "import tracepin; tracepin.record; print(tracepin.__file__)"
        return Path(run(venv / "bin/python", "-c", script, folder=venv, env=bare_environment()).strip()).parent

    run(program("uv"), "pip", "install", "--python", venv, f"{git_url}#subdirectory=sdk")
    assert package_in_use().parent.name == "site-packages"
    run(program("uv"), "pip", "uninstall", "--python", venv, "tracepin")
    assert package_in_use().parent.name == "tracepin_sdk"
