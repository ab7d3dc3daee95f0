"""What a step and GitHub's runner say to each other: inputs, the event, outputs and annotations."""

import os
import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, NamedTuple

from tracepin import codec
from tracepin.errors import UsageError

Level = Literal["notice", "warning", "error"]
IN_MESSAGE = {"%": "%25", "\r": "%0D", "\n": "%0A"}
IN_TITLE = IN_MESSAGE | {":": "%3A", ",": "%2C"}


class PullRequest(NamedTuple):
    number: int
    head: str
    base_branch: str
    is_from_fork: bool


def text_input(name: str) -> str:
    return os.environ.get("INPUT_" + name.upper().replace("-", "_"), "").strip()


def switch_input(name: str) -> bool:
    if (value := text_input(name).lower()) not in ("true", "false"):
        raise UsageError(f"the input {name} is {value!r}; set it to true or false")
    return value == "true"


def pull_request() -> PullRequest | None:
    pull = codec.decode(Path(os.environ["GITHUB_EVENT_PATH"]).read_bytes()).get("pull_request")
    if not pull:
        return None
    source = (pull["head"]["repo"] or {}).get("full_name")  # null once a fork is deleted
    return PullRequest(
        pull["number"], pull["head"]["sha"], pull["base"]["ref"], source != os.environ["GITHUB_REPOSITORY"]
    )


def set_outputs(outputs: Mapping[str, object]) -> None:
    end = secrets.token_hex(16)
    _append("GITHUB_OUTPUT", "".join(f"{name}<<{end}\n{value}\n{end}\n" for name, value in outputs.items()))


def add_to_summary(markdown: str) -> None:
    _append("GITHUB_STEP_SUMMARY", markdown + "\n")


def _append(variable: str, text: str) -> None:
    with Path(os.environ[variable]).open("a", encoding="utf-8") as file:
        file.write(text)


def annotate(level: Level, title: str, message: str) -> None:
    title, message = title.translate(str.maketrans(IN_TITLE)), message.translate(str.maketrans(IN_MESSAGE))
    print(f"::{level} title={title}::{message}", flush=True)


@contextmanager
def commands_ignored() -> Iterator[None]:
    """Make the runner ignore lines such as `::add-mask::` meanwhile, since a case's name or answer could hold one."""
    token = secrets.token_hex(16)
    print(f"::stop-commands::{token}", flush=True)
    try:
        yield
    finally:
        print(f"\n::{token}::", flush=True)
