"""Starts `tracepin` as a process of its own, forked from one that has its modules loaded, so that it starts at once."""

import json
import multiprocessing
import os
import runpy
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # as the command sets it, before numpy loads
_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(["tests.support.preloaded"])


class Forked:
    """The part of `Popen` that tests use."""

    def __init__(self, words, folder, env, log):
        self._process = _context.Process(target=_be_tracepin, args=(words, str(folder), env, str(log)))
        self._process.start()
        self.pid = self._process.pid
        while self.poll() is None and _group_of(self.pid) != self.pid:  # so that a signal to its group reaches it
            time.sleep(0.002)

    def poll(self):
        return self._process.exitcode

    returncode = property(poll)

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.returncode is None:
            raise subprocess.TimeoutExpired("tracepin", timeout)
        return self.returncode

    def send_signal(self, number):
        os.kill(self.pid, number)

    def kill(self):
        self._process.kill()


class ForkServer:
    """Forks the `tracepin` that a shell or a script starts, if `folder` is its PYTHONPATH. See `hand_over.py`."""

    def __init__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="forks-"))  # A test's own folder is too long for a socket.
        shutil.copy(Path(__file__).with_name("hand_over.py"), self.folder / "sitecustomize.py")
        with socket.create_server(str(self.folder / "socket"), family=socket.AF_UNIX) as listener:
            self._process = _context.Process(target=_serve, args=(listener,))
            self._process.start()

    def close(self):
        self._process.kill()
        self._process.join()
        shutil.rmtree(self.folder)


def _serve(listener):
    while True:
        with listener.accept()[0] as caller:
            if not os.fork():
                try:
                    _stand_in_for(caller)
                finally:
                    os._exit(0)
        with suppress(ChildProcessError):
            os.waitpid(-1, os.WNOHANG)


def _stand_in_for(caller):
    def end_with_caller():
        caller.recv(1)
        os.killpg(0, signal.SIGKILL)

    os.setsid()
    for stream, theirs in enumerate(socket.recv_fds(caller, 1, 3)[1]):
        os.dup2(theirs, stream)
    sys.stdin = os.fdopen(0)
    command = json.loads(caller.makefile("rb").readline())
    threading.Thread(target=end_with_caller, daemon=True).start()
    try:
        _run(*command)
    except SystemExit as end:  # Click always ends so.
        sys.stdout.flush()
        caller.sendall(b"%d" % (end.code or 0))


def _group_of(pid):
    try:
        return os.getpgid(pid)
    except ProcessLookupError:
        return pid


def _be_tracepin(words, folder, env, log):
    os.setsid()
    for stream in (1, 2):
        os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND), stream)
    _run(words, folder, env, [folder])


def _run(words, folder, env, path):
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(env)
    sys.argv[1:], sys.dont_write_bytecode = words, False
    sys.path[:0] = path
    runpy.run_module("tracepin_console", run_name="__main__", alter_sys=True)
