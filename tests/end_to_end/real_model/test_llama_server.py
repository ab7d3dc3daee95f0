"""Replay and judging on a real llama.cpp server. The model may be tiny, so nothing here depends on its wits."""

import os
import re
from pathlib import Path
from types import SimpleNamespace
from urllib.request import urlopen

import pytest

from tests.support.project import Command, Project
from tests.support.servers import free_port, program, wait_for

GGUF = os.environ.get("TRACEPIN_TEST_GGUF")
pytestmark = pytest.mark.skipif(not GGUF, reason="TRACEPIN_TEST_GGUF names no model; run scripts/test-real-model")

ANSWERS = {
    "What is the capital of France?": "Paris, on the Seine, is the capital.",
    "What colour is a ripe banana?": "Once it is ripe, it turns yellow.",
    "How many days are in a week?": "Seven, from Monday to Sunday.",
}


def conversation(question, answer):
    messages = [
        {"role": "system", "content": "Answer in one short sentence."},
        {"role": "user", "content": question},
        {"role": "assistant", "content": answer},
    ]
    return {"model": "local", "temperature": 0, "max_tokens": 64, "messages": messages}


@pytest.fixture
def llama(tmp_path):
    port = free_port()
    model = ["--model", Path(GGUF).resolve(), "--alias", "local", "--jinja", "--ctx-size", "4096", "--parallel", "1"]
    argv = [program("llama-server"), *model, "--host", "127.0.0.1", "--port", str(port), "--metrics"]
    server = Command(argv, tmp_path, os.environ, tmp_path / "llama-server.log")

    def get(path):
        assert server.process.poll() is None, server.output
        with urlopen(f"http://127.0.0.1:{port}{path}", timeout=30) as response:
            return response.read().decode()

    def tokens_generated():
        return int(re.search(r"^llamacpp:tokens_predicted_total (\d+)", get("/metrics"), re.MULTILINE)[1])

    try:
        wait_for(lambda: get("/health"), "llama-server")
        yield SimpleNamespace(base_url=f"http://127.0.0.1:{port}/v1", tokens_generated=tokens_generated)
    finally:
        server.kill()


@pytest.fixture
def project(tmp_path, llama):
    made = Project(tmp_path, llama)
    # The seed makes a failure repeatable, and the cap ends a weak judge that rambles.
    judge = {"model": "local", "parameters": {"seed": 1, "max_tokens": 300}}
    made.configure(main={"max_in_flight": 1}, judge=judge, policy={"signals": {"latency": "off"}})
    yield made
    made.close()


def test_both_arms_and_the_judge_run_on_a_real_server(project, llama):
    project.tracepin("import", project.write_traces(conversation(*pair) for pair in ANSWERS.items()))
    project.tracepin("pin", "quiz", "--all")

    # This change alters no answer. One that did would draw minutes of further rounds from a judge that guesses.
    ended = project.start("run", "quiz", "--smoke", "--param", "max_tokens=96", "--seed", 1).wait(900)

    assert ended.code in (0, 1, 3), ended.output  # any verdict will do
    report = ended.report
    assert report["cases_replayed"] == len(ANSWERS)
    assert min(report["calls"][role] for role in ("candidate", "baseline", "judge")) > 0
    assert report["signals"]["answer"]["measures"]["answer"]["cases"] > 0
    spent = [role["spent"] for role in (report["candidates"][0]["arm"], report["baseline"], report["judge"])]
    assert all(each["input_tokens"] > 0 for each in spent)
    assert sum(each["output_tokens"] for each in spent) == llama.tokens_generated()
