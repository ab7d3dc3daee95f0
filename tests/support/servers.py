"""Real Redis, Postgres and PgBouncer servers on loopback, each in a folder of its own."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import textwrap
import time
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from urllib.parse import urlsplit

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
    found = str(in_debian[-1]) if in_debian else shutil.which(name) or shutil.which(name, path="/usr/sbin")
    assert found, f"{name} is not installed; scripts/test installs it"
    return found


def issue_certificates(folder):
    """Make a private CA in `ca.pem`, and its certificate for 127.0.0.1 alone in `server.pem`."""

    def issue(name, *extensions, signer=()):
        key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes", "-keyout", f"{name}.key"]
        added = [word for each in extensions for word in ("-addext", each)]
        command = [program("openssl"), "req", "-x509", *key, "-subj", f"/CN={name}", *added, *signer]
        subprocess.run([*command, "-out", f"{name}.pem"], cwd=folder, check=True, capture_output=True)

    issue("ca", "keyUsage=keyCertSign")
    issue("server", "subjectAltName=IP:127.0.0.1", signer=["-CA", "ca.pem", "-CAkey", "ca.key"])


class RedisServer:
    def __init__(self, tls_folder=None):
        """With a folder for its certificates, it speaks only TLS."""
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self._options = ["--port", str(self.port), "--dir", tempfile.gettempdir()]
        if tls_folder:
            issue_certificates(tls_folder)
            self.ca = tls_folder / "ca.pem"
            self.url = f"rediss://127.0.0.1:{self.port}/0?ssl_ca_certs={self.ca}"
            self._options = ["--port", "0", "--tls-port", str(self.port), "--tls-auth-clients", "no"]
            self._options += ["--tls-cert-file", tls_folder / "server.pem", "--tls-key-file", tls_folder / "server.key"]
            self._options += ["--tls-ca-cert-file", self.ca, "--dir", tls_folder]
        self.client = redis.Redis.from_url(self.url)

    def start(self):
        options = [*self._options, "--bind", "127.0.0.1", "--save", ""]
        self.process = subprocess.Popen([program("redis-server"), *options], stdout=subprocess.DEVNULL)
        wait_for(self.client.ping, "Redis")

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.client.close()


class PostgresServer:
    def __init__(self, *, durable=False):
        self._options = [] if durable else ["-F"]
        self._numbers, self._migrated = count(), None
        self._folder = Path(tempfile.mkdtemp(prefix="tracepin-postgres-"))
        self._user = "nobody" if os.geteuid() == 0 else None  # Postgres refuses to run as root
        if self._user:
            shutil.chown(self._folder, self._user)
        initdb = [program("initdb"), "--no-sync", "-U", "tracepin", "-A", "trust", "-E", "UTF8", self._folder]
        subprocess.run(initdb, user=self._user, cwd=self._folder, check=True, capture_output=True)
        self.port = free_port()  # only now, since another test could have taken it while initdb ran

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


@contextmanager
def behind_pgbouncer(url):
    """Give a database's address through PgBouncer, which hands each transaction the next of a few connections."""
    direct, port = urlsplit(url), free_port()
    settings = f"""
        [databases]
        * = host=127.0.0.1 port={direct.port} user={direct.username}
        [pgbouncer]
        listen_addr = 127.0.0.1
        listen_port = {port}
        unix_socket_dir =
        auth_type = any
        pool_mode = transaction
        default_pool_size = 5
        server_round_robin = 1
    """
    with tempfile.NamedTemporaryFile("w", suffix=".ini") as file:
        print(textwrap.dedent(settings), file=file, flush=True)
        Path(file.name).chmod(0o644)
        user = "nobody" if os.geteuid() == 0 else None  # It refuses to run as root.
        process = subprocess.Popen([program("pgbouncer"), file.name], user=user, stderr=subprocess.DEVNULL)
        try:
            pooled = url.replace(f":{direct.port}/", f":{port}/")
            wait_for(lambda: psycopg.connect(pooled).close() or True, "PgBouncer")
            yield pooled
        finally:
            process.kill()
            process.wait()
