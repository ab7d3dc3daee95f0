"""An encoded call that is ready to be sent to a provider."""

from dataclasses import dataclass

from tracepin import codec
from tracepin.apis.adapter import Api
from tracepin.apis.openai_chat.adapter import CHAT
from tracepin.model.chat import Request
from tracepin_workers.ratelimit.priority_queue import Urgency

BYTES_A_TOKEN = 4


@dataclass(slots=True)
class Outgoing:
    model: str
    body: bytes
    output_cap: int
    urgency: Urgency
    api: Api
    in_flight: bool = False
    is_relayed: bool = False

    @classmethod
    def of(cls, body: Request, urgency: Urgency, api: Api = CHAT) -> "Outgoing":
        cap = body.get("max_completion_tokens") or body.get("max_tokens") or body.get("max_output_tokens")
        return cls(body["model"], codec.encode(body), cap if isinstance(cap, int) else 0, urgency, api)

    @property
    def input_tokens(self) -> int:
        return len(self.body) // BYTES_A_TOKEN
