"""A scratch home, a real adb server and a real adbd for each test. tests/e2e/adb_gate.rs starts these, and names GATECTL."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import phone
import pytest

SERIAL = "emulator-5554"
GATECTL = os.environ["GATECTL"]


def eventually(look):
    """Only a test that is failing waits this long."""
    end = time.monotonic() + 60
    while not (found := look()):
        assert time.monotonic() < end, "gave up waiting"
        time.sleep(0.02)
    return found


def listens(port):
    return f":{port:04X} " in "".join(
        line for name in ["tcp", "tcp6"] for line in Path(f"/proc/net/{name}").read_text().splitlines() if " 0A " in line
    )


def frame(text):
    return b"%04x%s" % (len(text.encode()), text.encode())


def exactly(connection, count):
    """Fewer bytes only if it closes. A socket with a timeout does not wait for all of them by itself."""
    received = b""
    while len(received) < count and (more := connection.recv(count - len(received))):
        received += more
    return received


def rest(connection):
    with connection:
        return b"".join(iter(lambda: connection.recv(1 << 16), b""))


def connect(*requests, port=5037):
    """Sends each request once the one before it has been taken."""
    connection = socket.create_connection(("127.0.0.1", port), timeout=60)
    for at, request in enumerate(requests):
        if at > 0:
            wanted = 12 if ":tport:" in requests[at - 1] else 4
            assert exactly(connection, wanted).startswith(b"OKAY"), requests
        connection.sendall(frame(request))
    return connection


class Lab:
    def __init__(self, root):
        self.root = root
        self.project = root / "home/project"
        self.project.mkdir(parents=True)
        self.variables = {"HOME": str(root / "home"), "TMPDIR": str(root), "PATH": "/usr/local/bin:/usr/bin:/bin"}
        self.device = self.add_phone(5555)
        self.run("adb", "wait-for-device").check_returncode()

    def add_phone(self, port):
        root = self.root / str(port)
        phone.start(root, port)
        eventually(lambda: listens(port))
        return root

    def run(self, *argv, input="", **options):
        return subprocess.run(argv, cwd=self.project, env=self.variables, input=input, capture_output=True, text=True, timeout=60, **options)

    def start(self, *argv, **options):
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
        return subprocess.Popen(argv, cwd=self.project, env=self.variables, text=True, **streams)

    def gate(self, *options):
        gate = self.start(GATECTL, "adb-gate", *options)
        line = gate.stderr.readline()
        assert "gating adb on" in line, line
        return gate

    def in_run(self, *argv, **options):
        return self.run(GATECTL, "run", "-q", "--adb-gate", "--", *argv, **options)

    def policy(self, text):
        path = self.root / "home/.config/shimgate/policy.toml"
        path.parent.mkdir(parents=True)
        path.write_text(text)

    def listed(self, command):
        return [json.loads(line) for line in self.run(GATECTL, command, "--json").stdout.splitlines()]

    def events(self, kind):
        return [record for record in self.listed("log") if record["event"] == kind]

    def stopped(self):
        return [call for call in self.events("call") if call["outcome"] != "exec"]

    def approve(self, request):
        self.run("sh", "-c", f"echo y | script -qec '{GATECTL} approve {request}' /dev/null").check_returncode()

    def approve_the_one(self):
        (request,) = self.listed("pending")
        self.approve(request["id"])
        return request["id"]

    def watch(self):
        """An operator who looks on, and answers nothing."""
        _, terminal = os.openpty()
        self.start("setsid", "--ctty", GATECTL, "watch", stdin=terminal, stdout=terminal, stderr=terminal)
        assert b"Watching" in os.read(_, 4096)

    def calls(self, device=None):
        """What has reached the stand-ins on the device."""
        return ((device or self.device) / "data/calls").read_text().splitlines()


@pytest.fixture
def lab(tmp_path_factory):
    if os.getppid() != 1:
        sys.exit("this only runs with processes of its own; use tests/adb/isolated")
    lab = Lab(tmp_path_factory.mktemp("lab"))
    yield lab
    has_log = (lab.root / "home/.local/state/shimgate/log/audit.jsonl").exists()
    verified = lab.run(GATECTL, "verify")
    # Every other process of this namespace was started by the test.
    for pid in [int(entry) for entry in os.listdir("/proc") if entry.isdigit() and int(entry) not in (1, os.getpid())]:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    eventually(lambda: not listens(5037) and not listens(5555))
    assert verified.returncode == 0 or not has_log, verified
