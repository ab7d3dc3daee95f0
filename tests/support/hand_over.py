"""Each Python of a project runs this first, as `sitecustomize`. One that would be `tracepin` has a fork do the work."""

import atexit
import gc
import json
import os
import socket
import sys
from pathlib import Path


def hand_over(words, path):
    with socket.socket(socket.AF_UNIX) as server:
        server.connect(str(Path(__file__).with_name("socket")))
        socket.send_fds(server, [b"."], [0, 1, 2])
        server.sendall(json.dumps([words, str(Path.cwd()), dict(os.environ), path]).encode() + b"\n")
        code = server.makefile("rb").read()
    os._exit(int(code or 255))


match sys.orig_argv[1:]:
    case ["-m", "tracepin_console", *words]:
        hand_over(words, [str(Path.cwd())])
    case ["-P", "-m", "tracepin_console", *words]:
        hand_over(words, [])
    case [script, *words] if script.endswith("/bin/tracepin"):
        hand_over(words, [])
gc.set_threshold(50_000, 20, 20)  # A framework's import is many objects and no garbage.
atexit.register(gc.freeze)  # With a framework loaded, the last collections take as long as a short script.
