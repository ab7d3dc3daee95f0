import os
from unittest import mock

import pytest

from tests.end_to_end.github.api import Api
from tests.end_to_end.github.runner import github_env


@pytest.fixture
def api():
    with Api() as serving:
        yield serving


@pytest.fixture
def step_env(tmp_path, api, monkeypatch):
    """For a step that runs in this process, and may change its environment and its folder."""
    monkeypatch.chdir(tmp_path)
    with mock.patch.dict(os.environ, github_env(tmp_path, api, api.head) | {"no_proxy": "127.0.0.1"}):
        yield os.environ
