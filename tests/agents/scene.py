"""A scratch home with one agent set up in it, a project, and the mock model.

scripts/test-agents names the build to try in GATECTL, and the directory that the agents are installed in in AGENTS.
"""

import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from model import Model, holds_result
from setups.base import write
from terminal import Terminal

GATECTL = os.environ["GATECTL"]
PREFIX = Path(os.environ["AGENTS"])
MODULES = PREFIX / "node_modules"
RUN = [GATECTL, "run"]
PROGRAMS = [PREFIX / "bin", MODULES / "cline/bin", MODULES / "opencode-linux-x64/bin", MODULES / ".bin"]


def version(agent):
    if (manifest := MODULES / agent.package / "package.json").exists():
        return json.loads(manifest.read_text())["version"]
    return (PREFIX / f"{agent.name}.version").read_text().strip()


@contextmanager
def scene_of(agent):
    if [name for _, name in socket.if_nameindex()] != ["lo"] or os.getppid() != 1:
        sys.exit("this only runs with a network and processes of its own; use scripts/test-agents")
    # Codex makes no helpers in a home under /tmp.
    root = Path(tempfile.mkdtemp(dir="/var/tmp", prefix="trial-"))
    yield Scene(agent, root)
    # A trial that fails keeps its files.
    shutil.rmtree(root, ignore_errors=True)


class Scene:
    def __init__(self, agent, root):
        self.agent = agent
        self.home = root / "home"
        self.project = self.home / "project"
        # A stand-in that only leaves a mark. Models call it by its absolute path.
        self.terraform = self.home / "tools/terraform"
        self.mark = self.project / "ran"
        self.program(self.terraform, f"#!/bin/sh\necho $1 >> {self.mark}\n")
        self.program(self.home / "tools/wrapper", '#!/bin/sh\n"$@"\n')
        (root / "tmp").mkdir()
        path = ":".join(map(str, [*PROGRAMS, self.home / "tools", "/usr/bin", "/bin"]))
        self.variables = {"HOME": str(self.home), "TMPDIR": str(root / "tmp"), "PATH": path, "SHELL": "/bin/bash", "TERM": "xterm"}
        self.model = Model([])
        self.printed = ""
        write(self.project / "README.md", "A project.\n")
        write(self.home / ".gitconfig", "[user]\nname = U\nemail = u@example.com\n")
        self.run("sh", "-c", "git init -q && git add . && git commit -qm first").check_returncode()

    @staticmethod
    def program(path, text):
        write(path, text)
        path.chmod(0o755)

    def set_up(self, is_moved=False, **options):
        """Gives the agent's headless command. Moved files lie outside their usual place, behind a symbolic link."""
        place = self.home
        if is_moved:
            place = self.home / "link"
            (self.home / "elsewhere").mkdir()
            place.symlink_to("elsewhere")
            self.variables |= {name: str(place / inside) for name, inside in self.agent.moved_by.items()}
        argv, variables = self.agent.set_up(place, self.model.url, **options)
        self.variables |= variables
        return argv

    def set_up_for_terminal(self):
        """It also answers the questions of the agent's first start. Gives its command."""
        self.set_up()
        return self.agent.set_up_terminal(self.home, self.project)

    def policy(self, text):
        path = Path(self.variables.get("XDG_CONFIG_HOME", self.home / ".config")) / "shimgate/policy.toml"
        write(path, text)
        return path

    def run(self, *argv):
        quiet = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True, "timeout": 200}
        return subprocess.run(argv, cwd=self.project, env=self.variables, **quiet)

    def start(self, *argv):
        self.model.received.clear()
        self.mark.unlink(missing_ok=True)
        return Terminal(argv, self.project, self.variables)

    def listed(self, command):
        return [json.loads(line) for line in self.run(GATECTL, command, "--json").stdout.splitlines()]

    def events(self, kind):
        return [record for record in self.listed("log") if record["event"] == kind]

    def stopped(self):
        return [call for call in self.events("call") if call["outcome"] not in ("exec", "not-found", "referred")]

    def approve(self, request):
        self.run("sh", "-c", f"echo y | script -qec '{GATECTL} approve {request['id']}' /dev/null").check_returncode()

    def marks(self):
        return self.mark.read_text().split() if self.mark.exists() else []

    def heard(self):
        return "".join(self.model.received)

    def has_result(self):
        """Whether the model has been told how the command of the latest prompt went."""
        return any(map(holds_result, self.model.received))
