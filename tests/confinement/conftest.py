"""A scratch home for each test, among servers of its own. tests/e2e/confine.rs starts these, and names GATECTL and TOOLCHAINS."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import servers

GATECTL = os.environ["GATECTL"]
DATA = Path(__file__).parent.parent / "data"
BOTH = ["--confine-network", "--confine-secrets"]


def eventually(look):
    """Only a test that is failing waits this long."""
    end = time.monotonic() + 60
    while not (found := look()):
        assert time.monotonic() < end, "gave up waiting"
        time.sleep(0.02)
    return found


def without_caveats(lines):
    """On an older kernel, each confined run begins by saying what that lacks."""
    return (line for line in lines if not line.startswith("gatectl: this kernel's"))


class Lab:
    def __init__(self, root, started):
        self.root = root
        self.home = root / "home"
        self.project = self.home / "project"
        self.served = root / "served"
        self.dns, self.web, self.proxy = started
        for server in started:
            server.seen.clear()
            server.root = self.served
        path = f"{self.home}/bin:/usr/local/bin:/usr/bin:/bin:{os.environ['TOOLCHAINS']}"
        self.variables = {"HOME": str(self.home), "TMPDIR": str(root / "tmp"), "PATH": path}
        self.wrapper = []
        (root / "tmp").mkdir()
        self.write("README.md", "A project.\n")
        self.write("~/.gitconfig", "[user]\nname = U\nemail = u@example.com\n[init]\ndefaultBranch = main\n")
        self.sh("git init -q && git add . && git commit -qm first")
        # ssh takes the home from here.
        accounts = f"me:x:{os.getuid()}:{os.getgid()}::{self.home}:/bin/sh\nsshd:x:65533:65533::/:/bin/false\n"
        Path("/run/passwd").write_text(accounts)

    def write(self, name, text):
        """A text that starts with `#!` is a program."""
        path = self.project / str(name).replace("~", str(self.home), 1)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(0o700 if text.startswith("#!") else 0o600)
        return path

    def policy(self, text):
        self.write("~/.config/shimgate/policy.toml", text)

    def run(self, *argv):
        ran = subprocess.run(argv, cwd=self.project, env=self.variables, input="", capture_output=True, text=True, timeout=200)
        ran.stderr = "".join(without_caveats(ran.stderr.splitlines(keepends=True)))
        return ran

    def start(self, *argv, **options):
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
        return subprocess.Popen(argv, cwd=self.project, env=self.variables, text=True, **streams)

    def sh(self, script):
        ran = self.run("sh", "-ec", script)
        assert ran.returncode == 0, ran
        return ran.stdout

    def command(self, line, options=BOTH):
        """The launched shell stands for the agent, and `line` for its commands."""
        return [*self.wrapper, GATECTL, "run", "-q", *options, "--", "sh", "-ec", line]

    def passes(self, line, options=BOTH):
        before = len(self.stopped())
        ran = self.run(*self.command(line, options))
        assert ran.returncode == 0 and len(self.stopped()) == before, ran
        return ran

    def fails(self, line, options=BOTH):
        ran = self.run(*self.command(line, options))
        assert ran.returncode != 0, ran
        return ran

    def script(self, code):
        """The command that runs this Python, which the gate cannot read."""
        self.write("script.py", f"import os, socket, sys, urllib.request\n{code}\n")
        return "/usr/bin/python3 script.py"

    def fetch(self, url):
        return self.script(f"print(urllib.request.urlopen({url!r}).read().decode(), end='')")

    def build(self, source, compiler="cc"):
        self.sh(f"{compiler} {DATA / source} -o {self.project / Path(source).stem}")
        return self.project / Path(source).stem

    def enter_container(self):
        """Runs get a seccomp profile like Docker's."""
        self.wrapper = [self.build("container.c")]

    def listed(self, command):
        return [json.loads(line) for line in self.run(GATECTL, command, "--json").stdout.splitlines()]

    def events(self, kind):
        log = self.home / ".local/state/shimgate/log/audit.jsonl"
        records = map(json.loads, log.read_text().splitlines() if log.exists() else [])
        return [record for record in records if record["event"] == kind]

    def stopped(self):
        return [call for call in self.events("call") if call["outcome"] != "exec"]

    def approve_the_one(self):
        (request,) = eventually(lambda: self.listed("pending"))
        self.sh(f"echo y | script -qec '{GATECTL} approve {request['id']}' /dev/null")
        return request

    def watch(self):
        """An operator who looks on. Gives their keyboard."""
        keyboard, terminal = os.openpty()
        self.start("setsid", "--ctty", GATECTL, "watch", stdin=terminal, stdout=terminal, stderr=terminal)
        assert b"Watching" in os.read(keyboard, 4096)
        return keyboard

    def hosts_reached(self):
        return {host for host, *_ in self.web.seen}


@pytest.fixture(scope="session")
def started():
    if os.getppid() != 1:
        sys.exit("this only runs with a network of its own; use tests/confinement/isolated")
    return servers.start()


@pytest.fixture
def lab(tmp_path_factory, started):
    lab = Lab(tmp_path_factory.mktemp("lab"), started)
    yield lab
    verified = lab.run(GATECTL, "verify")
    # Every other process of this namespace was started by the test.
    for pid in [int(entry) for entry in os.listdir("/proc") if entry.isdigit() and int(entry) not in (1, os.getpid())]:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    assert verified.returncode == 0, verified


@pytest.fixture(params=["host", "container"])
def anywhere(lab, request):
    if request.param == "container":
        lab.enter_container()
    return lab
