"""Starts `tracepin` as a process of its own, forked from one that has its modules loaded, so that it starts at once."""

import multiprocessing
import os
import runpy
import subprocess
import sys
import time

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


def _group_of(pid):
    try:
        return os.getpgid(pid)
    except ProcessLookupError:
        return pid


def _be_tracepin(words, folder, env, log):
    os.setsid()
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(env)
    for stream in (1, 2):
        os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND), stream)
    sys.argv[1:], sys.dont_write_bytecode = words, False
    sys.path.insert(0, folder)
    runpy.run_module("tracepin_console", run_name="__main__", alter_sys=True)
