"""The guard that Linux enforces, on the agent's native code and subprocesses too. It needs no privileges."""

import ctypes
import fcntl
import os
import socket
import struct
import sys
from contextlib import suppress
from itertools import chain
from pathlib import Path

from tracepin_workers.sandbox.launch import Address, Allowed

LOOPBACK = "127.0.0.1"

# These are the kernel's own constants, which Python 3.11 does not have.
CLONE_NEWNS, CLONE_NEWUSER, CLONE_NEWNET = 0x20000, 0x10000000, 0x40000000
MS_BIND, MS_REC, MS_PRIVATE = 0x1000, 0x4000, 0x40000
SYS_MOUNT_SETATTR, AT_FDCWD, AT_RECURSIVE, MOUNT_ATTR_RDONLY = 442, -100, 0x8000, 1
SIOCSIFFLAGS, SIOCSIFADDR, IFF_UP = 0x8914, 0x8916, 1

_libc = ctypes.CDLL(None, use_errno=True)


def are_available(scratch: Path) -> bool:
    """Try every step in a process of its own, since containers and some distributions refuse one or another."""
    if sys.platform != "linux":
        return False
    if (trial := os.fork()) == 0:
        status = 1
        try:
            enter(scratch, Allowed())
            enter_for_replay(scratch, Allowed())
            status = 0
        finally:
            os._exit(status)
    return os.waitpid(trial, 0)[1] == 0


def enter(scratch: Path, allowed: Allowed) -> None:
    """Take this process off the network, and make every file read-only but the scratch folder and allowed paths."""
    user, group = os.getuid(), os.getgid()
    _call("unshare", CLONE_NEWUSER | CLONE_NEWNS)
    for name, text in {"setgroups": "deny", "uid_map": f"{user} {user} 1", "gid_map": f"{group} {group} 1"}.items():
        Path("/proc/self", name).write_text(text)
    _mount("", "/", flags=MS_REC | MS_PRIVATE)

    names = [(LOOPBACK, "localhost"), (LOOPBACK, socket.gethostname())]
    names += [(inner, host) for (inner, _), (host, _) in zip(inner_addresses(allowed), allowed.addresses, strict=True)]
    (hosts := scratch.with_name("hosts")).write_text("".join(f"{address} {name}\n" for address, name in names))
    _mount(hosts, "/etc/hosts", flags=MS_BIND)

    writable = [scratch, *map(Path, allowed.paths)]
    for path in _socket_files():
        if not any(map(path.is_relative_to, writable)):
            with suppress(FileNotFoundError):  # Its server has just ended.
                _mount(os.devnull, path, flags=MS_BIND)
    for path in writable:
        _mount(path, path, flags=MS_BIND | MS_REC)
    _set_read_only(Path("/"), True)
    for path in writable:
        _set_read_only(path, False)
    _mount("tmpfs", "/dev/shm", "tmpfs")
    os.chdir(Path.cwd())  # The working directory is still on the mount that was covered.

    _leave_the_network(allowed)


def enter_for_replay(scratch: Path, allowed: Allowed) -> None:
    """Give one replay a network of its own, and a layer over the scratch folder that ends with the replay."""
    _call("unshare", CLONE_NEWNS)
    _mount("tmpfs", layer := scratch.with_name("layer"), "tmpfs")
    for name in ("upper", "work"):
        (layer / name).mkdir()
    _mount("overlay", scratch, "overlay", options=f"lowerdir={scratch},upperdir={layer}/upper,workdir={layer}/work")
    _mount("tmpfs", "/dev/shm", "tmpfs")
    _leave_the_network(allowed)


def inner_addresses(allowed: Allowed) -> list[Address]:
    """Give the address at which each allowed one is served inside. The worker passes those connections on."""
    hosts = {"localhost": LOOPBACK}
    for host, _ in allowed.addresses:
        is_numeric = host.replace(".", "").isdigit()
        hosts.setdefault(host, host if is_numeric else f"127.77.0.{len(hosts)}")
    return [(hosts[host], port) for host, port in allowed.addresses]


def has_refused_traffic() -> bool:
    """Say whether this network has refused a connection, which shows an attempt that Python did not see."""
    rows = [line.split() for line in Path("/proc/self/net/snmp").read_text().splitlines()]
    counters = zip(chain(*rows[::2]), chain(*rows[1::2]), strict=True)  # Rows of names and of values alternate.
    return any(name in ("OutNoRoutes", "AttemptFails", "NoPorts") and value != "0" for name, value in counters)


def _leave_the_network(allowed: Allowed) -> None:
    _call("unshare", CLONE_NEWNET)
    with socket.socket() as handle:
        fcntl.ioctl(handle, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
        for number, host in enumerate({host for host, _ in inner_addresses(allowed) if not host.startswith("127.")}):
            alias = struct.pack("16sH2x4s16x", f"lo:{number}".encode(), socket.AF_INET, socket.inet_aton(host))
            fcntl.ioctl(handle, SIOCSIFADDR, alias)


def _socket_files() -> set[Path]:
    """Find the sockets that are files, such as a local database's, since any network namespace can reach them."""
    rows = (line.split(maxsplit=7) for line in Path("/proc/self/net/unix").read_text(errors="replace").splitlines())
    listed = (row[-1] for row in rows if row[-1].startswith("/"))
    # A container is often handed one from another network, which that list lacks.
    handed = (f"{folder}/{name}" for folder, _, names in os.walk("/run") for name in names)
    found = set()
    for path in map(Path, (*listed, *handed)):
        with suppress(OSError):
            if path.is_socket():
                found.add(path.resolve())
    return found


def _set_read_only(path: Path, is_read_only: bool) -> None:
    to_set, to_clear = (MOUNT_ATTR_RDONLY, 0) if is_read_only else (0, MOUNT_ATTR_RDONLY)
    attributes = struct.pack("4Q", to_set, to_clear, 0, 0)
    flags = AT_RECURSIVE if is_read_only else 0
    _call("syscall", SYS_MOUNT_SETATTR, AT_FDCWD, bytes(path), flags, attributes, len(attributes))


def _mount(source: str | Path, target: str | Path, kind: str = "", flags: int = 0, options: str = "") -> None:
    _call("mount", os.fsencode(source), os.fsencode(target), kind.encode(), flags, options.encode())


def _call(name: str, *arguments: int | bytes) -> None:
    if getattr(_libc, name)(*(ctypes.c_long(each) if isinstance(each, int) else each for each in arguments)):
        raise OSError(ctypes.get_errno(), f"{name} failed: {os.strerror(ctypes.get_errno())}")
