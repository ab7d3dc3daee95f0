"""The messages between CI and the scheduler. They are JSON, on Redis streams."""

from typing import Self

from msgspec import Struct, field
from pydantic import model_validator

from tracepin.model.chat import DECODING_PARAMETERS
from tracepin.model.report import RunResult
from tracepin.model.run import Name, Progress, RunRequest

REQUESTS = "tracepin:requests"
KEY_PATTERN = r"[A-Za-z0-9_.:/#@+=-]{1,200}"
MAX_REQUEST_BYTES = 2**20


def replies(key: str) -> str:
    return f"tracepin:replies:{key}"


class TriggerRequest(RunRequest):
    pull_request: Name | None = None

    @model_validator(mode="after")
    def _reaches_nothing_unconfigured(self) -> Self:
        """Refuse what could reach past the config: gateway parameters and some tools name addresses or keys."""
        if unknown := sorted(self.parameters.keys() - set(DECODING_PARAMETERS)):
            raise ValueError(f"a trigger cannot set {unknown[0][:40]!r}; it can set {', '.join(DECODING_PARAMETERS)}")
        if any(tool.get("type") != "function" or tool.keys() - {"type", "function"} for tool in self.tools or ()):
            raise ValueError("a trigger can define only function tools")
        if self.live or self.baseline_ref or self.baseline_folder:
            raise ValueError(
                "a trigger cannot allow live tools or name code to run; set those in the scheduler's config"
            )
        if self.pull_request and not self.commit:
            raise ValueError("pull_request needs a commit, to tell the newer run from the older; give --commit")
        return self


class TriggerReply(Struct, omit_defaults=True):
    """One of the scheduler's replies to a trigger. The last one has a `result`."""

    run: int | None = None
    progress: Progress | None = None
    waiting: str | None = None
    notice: str | None = None
    result: RunResult | None = field(default=None, name="ending")
