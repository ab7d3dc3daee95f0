"""`tracepin flower`: serve Celery's Flower, read-only, to watch the cluster's tasks."""

import ipaddress
import os

from tracepin.cluster import queues
from tracepin.errors import UsageError

PASSWORD_VARIABLE = "FLOWER_BASIC_AUTH"
OPTIONS = (
    "--read_only=true",
    "--tasks_columns=name,state,kwargs,result,received,runtime,worker",
    "--purge_offline_workers=300",
    "--max_tasks=20000",
)


def serve_flower(broker: str, host: str, port: int) -> None:
    logins = [login.partition(":") for login in os.environ.get(PASSWORD_VARIABLE, "").split(",") if login]
    if not all(user and password for user, _, password in logins):
        raise UsageError(f"{PASSWORD_VARIABLE} must be USER:PASSWORD, with no comma in either")
    if not logins:
        if not _is_loopback(host):
            raise UsageError(f"Flower would be open to the network on {host!r}; set {PASSWORD_VARIABLE}=USER:PASSWORD")
        os.environ.pop(PASSWORD_VARIABLE, None)
        os.environ["FLOWER_UNAUTHENTICATED_API"] = "true"
    queues.connect(broker).close()
    print(f"Flower is starting on http://{host}:{port}", flush=True)
    try:
        queues.celery_app(broker).start(["--quiet", "flower", f"--address={host}", f"--port={port}", *OPTIONS])
    except OSError as error:
        raise UsageError(f"cannot listen on {host}:{port} ({error}); give another --host or --port") from None


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
