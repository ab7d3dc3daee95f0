"""What the worker tells a child process when it starts one."""

from typing import Literal

from msgspec import Struct

LARGEST_BODY = 64 * 2**20  # of a request or a message between an agent and its worker

Guard = Literal["namespace", "hooks"]
Address = tuple[str, int]


class Allowed(Struct):
    """What the user has let a replay touch for real."""

    addresses: list[Address] = []
    paths: list[str] = []
    variables: list[str] = []


class Launch(Struct):
    function: str
    scratch: str  # the folder that the child may write in
    copy: str  # the copy of the project's top folder, inside it
    sources: list[str]  # the folder that was copied and then, if that is a baseline's, the working tree
    allowed: Allowed
    guard: Guard | None  # None takes the strongest that this machine allows
    secret: str  # the first part of the path in the child's addresses
    libraries: list[str] | None = None  # if set, only these are imported ahead, and each replay imports the agent
