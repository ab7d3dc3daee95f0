"""Real Redis and Postgres servers on loopback, each in a folder of its own."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from itertools import count
from pathlib import Path

import psycopg
import redis

from tracepin.store.database import Database


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for(condition, what, seconds=60):
    """The condition's first true value. A refused connection counts as false."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        try:
            if value := condition():
                return value
        except (OSError, redis.ConnectionError, psycopg.OperationalError):
            pass
        time.sleep(0.05)
    raise AssertionError(f"waited {seconds} s for {what}")


def program(name):
    in_debian = sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"), key=lambda path: float(path.parts[4]))
    found = str(in_debian[-1]) if in_debian else shutil.which(name)
    assert found, f"{name} is not installed; scripts/test installs it"
    return found


class RedisServer:
    def __init__(self):
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self.client = redis.Redis.from_url(self.url)

    def start(self):
        options = ["--port", str(self.port), "--bind", "127.0.0.1", "--save", "", "--dir", tempfile.gettempdir()]
        self.process = subprocess.Popen([program("redis-server"), *options], stdout=subprocess.DEVNULL)
        wait_for(self.client.ping, "Redis")

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.client.close()


class PostgresServer:
    def __init__(self, *, durable=False):
        self._options = [] if durable else ["-F"]
        self.port, self._numbers, self._migrated = free_port(), count(), None
        self._folder = Path(tempfile.mkdtemp(prefix="tracepin-postgres-"))
        self._user = "nobody" if os.geteuid() == 0 else None  # Postgres refuses to run as root
        if self._user:
            shutil.chown(self._folder, self._user)
        initdb = [program("initdb"), "--no-sync", "-U", "tracepin", "-A", "trust", "-E", "UTF8", self._folder]
        subprocess.run(initdb, user=self._user, cwd=self._folder, check=True, capture_output=True)

    def url(self, database="postgres"):
        return f"postgresql://tracepin@127.0.0.1:{self.port}/{database}"

    def start(self):
        options = ["-p", str(self.port), "-h", "127.0.0.1", "-k", self._folder, *self._options]
        command = [program("postgres"), "-D", self._folder, *options, "-c", "dynamic_shared_memory_type=mmap"]
        self.process = subprocess.Popen(command, user=self._user, cwd=self._folder, stderr=subprocess.DEVNULL)
        wait_for(lambda: psycopg.connect(self.url()).close() or True, "Postgres")

    def stop(self):
        self.process.send_signal(signal.SIGINT)  # the fast shutdown, which cuts every connection
        self.process.wait()

    def remove(self):
        self.stop()
        shutil.rmtree(self._folder)

    def new_database(self, template="template1"):
        name = f"test_{next(self._numbers)}"
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} TEMPLATE {template}")
        return self.url(name)

    def migrated_database(self):
        """A copy of one that has tracepin's tables, which is quicker than making them."""
        if not self._migrated:
            with Database(url := self.new_database()):
                self._migrated = url.rpartition("/")[2]
        return self.new_database(self._migrated)
