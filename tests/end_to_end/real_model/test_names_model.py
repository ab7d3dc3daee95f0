"""The ready detector of names, on its real model. It needs the extra `names`, and downloads 260 MB once."""

import json
import re

import pytest

pytest.importorskip("safetensors", reason="the extra `names` is not installed; run scripts/test-real-model")


def test_one_line_of_config_redacts_names_and_addresses(project):
    project.configure(redact={"detector": "names"})
    question = "We can wait. " * 60 + "This is Noah Okafor, of 1234 Elm Street. Is my flight to Paris on time?"
    messages = [{"role": "user", "content": question}, {"role": "assistant", "content": "It is, Noah."}]
    project.write_traces([{"messages": messages}], "chats.jsonl")
    project.tracepin("import", "chats.jsonl")
    exported = json.dumps(json.loads(project.tracepin("traces", "export").output))
    assert not re.search("Noah|Okafor|Elm", exported)
    [first_name] = set(re.findall(r"This is (\w+)", exported))
    assert f"It is, {first_name}." in exported
    assert "Is my flight to Paris on time?" in exported
