"""What can be known of the image without a container engine."""

import re
import shutil
import subprocess
import sys
import tomllib
from fnmatch import fnmatchcase
from pathlib import PurePosixPath
from zipfile import ZipFile

import pytest

from tests.end_to_end.deploy.containers import CHECKOUT, instructions
from tests.support.servers import program


def is_ignored(path):
    """Docker's rule: the last pattern that matches the path, or a folder above it, decides."""
    parts, ignored = PurePosixPath(path).parts, False
    for line in (CHECKOUT / ".dockerignore").read_text().splitlines():
        if line and not line.startswith("#"):
            anywhere, name = re.fullmatch(r"!?(\*\*/)?([^/]+)", line).groups()  # the only forms understood here
            if any(fnmatchcase(part, name) for part in (parts if anywhere else parts[:1])):
                ignored = not line.startswith("!")
    return ignored


@pytest.mark.parametrize(
    "path",
    [".env", ".tracepin/tracepin.db", ".git/config", "traces.jsonl", "keys.txt", "workers/.env", "shared/tls.key"],
)
def test_keys_and_traces_stay_out_of_the_build_context(path):
    assert is_ignored(path)


def test_the_image_runs_as_a_numeric_user_that_is_not_root():
    assert re.fullmatch(r"[1-9]\d*:[1-9]\d*", instructions("USER")[-1])


def test_the_files_that_the_dockerfile_copies_build_the_whole_package(tmp_path):
    def ignored(folder, names):
        return [name for name in names if is_ignored(PurePosixPath(folder, name).relative_to(CHECKOUT))]

    for *sources, target in (line.split() for line in instructions("COPY") if not line.startswith("--from")):
        for source in sources:
            assert not is_ignored(source)
            if (CHECKOUT / source).is_dir():
                shutil.copytree(CHECKOUT / source, tmp_path / target, ignore=ignored)
            else:
                shutil.copy(CHECKOUT / source, tmp_path / target)
    [install] = [line for line in instructions("RUN") if "pip install" in line]
    assert (tmp_path / re.search(r"--constraint (\S+) \.$", install)[1]).is_file()

    subprocess.run([program("uv"), "build", "-q", "--wheel", "--python", sys.executable], cwd=tmp_path, check=True)

    [wheel] = tmp_path.glob("dist/*.whl")
    with ZipFile(wheel) as archive:
        built = set(archive.namelist())
    settings = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())
    for package in (CHECKOUT / path for path in settings["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]):
        files = [path for path in package.rglob("*") if path.suffix in (".py", ".lua")]
        assert {path.relative_to(package.parent).as_posix() for path in files} <= built
