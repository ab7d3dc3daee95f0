"""Interpreter settings for a process whose whole job is to make calls."""

import gc
import resource
import sys

MAX_OPEN_FILES = 10_240


def tune_interpreter() -> None:
    gc.freeze()  # what was imported lives for good, so the collector need not walk it
    if sys.platform != "linux":  # elsewhere a reply is timed as it is read, which a thread's SQL must not hold up
        sys.setswitchinterval(0.001)
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = MAX_OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, MAX_OPEN_FILES)
    if 0 <= soft < wanted:  # each call in flight holds a socket, and macOS allows 256 by default
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
