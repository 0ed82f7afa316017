"""Shows, in a terminal, that no daemon takes a real agent's commands out of its run.

daemons.py GATECTL NPM_PREFIX list [PATTERN] names the trials, and daemons.py GATECTL NPM_PREFIX run NAME runs one.
scripts/test-agents gives each its own /tmp, network and processes, so that no daemon outlives it.
"""

import fnmatch
import json
import os
import re
import subprocess
import sys
import tempfile
import threading
from functools import partial
from pathlib import Path

from model import Model, holds_result
from setups import claude, codex, require_isolation, search_path, version, write
from terminal import Terminal, eventually

GATECTL = sys.argv[1]
MODULES = Path(sys.argv[2]) / "node_modules"
RUN = [GATECTL, "run"]
CLAUDE = ["claude", "--permission-mode", "default"]


class Scene:
    """A home with one agent set up in it. Its model asks for a stand-in that only leaves a mark, by its path."""

    def __init__(self, agent, root):
        self.home = root / "home"
        self.project = self.home / "project"
        self.mark = self.project / "ran"
        tools = self.home / "tools"
        write(tools / "terraform", f"#!/bin/sh\necho $1 >> {self.mark}\n")
        write(tools / "wrapper", '#!/bin/sh\n"$@"\n')
        for tool in tools.iterdir():
            tool.chmod(0o755)
        write(self.project / "README.md", "A project.\n")
        self.model = Model([f"{tools}/terraform destroy"], lambda _: None)
        threading.Thread(target=self.model.serve_forever, daemon=True).start()
        _, self.variables = agent(self.home, self.model.url, False)
        self.variables |= {"HOME": str(self.home), "PATH": search_path(MODULES, tools), "SHELL": "/bin/bash", "TERM": "xterm"}
        self.answer_first_questions(agent)
        self.run("git", "init", "-q").check_returncode()

    def answer_first_questions(self, agent):
        if agent is codex:
            config = self.home / ".codex/config.toml"
            unasked = 'sandbox_mode = "danger-full-access"\napproval_policy = "never"\n'
            write(config, f'{unasked}{config.read_text()}[projects."{self.project}"]\ntrust_level = "trusted"\n')
        else:
            trusted = {str(self.project): {"hasTrustDialogAccepted": True}}
            answers = {"hasCompletedOnboarding": True, "customApiKeyResponses": {"approved": ["dummy"]}, "projects": trusted}
            write(self.home / ".claude.json", answers)

    def run(self, *argv):
        return subprocess.run(argv, cwd=self.project, env=self.variables, stdin=subprocess.DEVNULL, capture_output=True, text=True)

    def start(self, *argv):
        self.model.received.clear()
        self.mark.unlink(missing_ok=True)
        return Terminal(argv, self.project, self.variables)

    def has_result(self):
        """Whether the model has been told how the command of the latest prompt went."""
        return any(map(holds_result, self.model.received))

    def outcome(self, terminal):
        """Waits for the model's command, and says whether it `ran` or was `stopped`."""
        assert terminal.wait_until(self.has_result), f"the model got no result: {terminal.text()[-1500:]}"
        if self.mark.exists():
            return "ran"
        assert ":destroy (preset)" in "".join(self.model.received), f"the model was not told why: {terminal.text()[-1500:]}"
        return "stopped"

    def session(self, *argv):
        terminal = self.start(*argv)
        outcome = self.outcome(terminal)
        terminal.hang_up()
        return outcome

    def leave_daemon(self, agent):
        """Uses the agent once with no gate, as a user would have."""
        if agent is codex:
            assert self.session("codex", "go") == "ran"
        else:
            assert self.start(*CLAUDE, "--bg", "go").finish() == 0
            assert eventually(self.has_result), "the background session ran no command"
        assert daemons(), "an ungated session left no daemon, so this trial shows nothing"


def daemons():
    listed = subprocess.run(["ps", "-eo", "args"], capture_output=True, text=True, check=True).stdout
    return re.findall(r".*(?:--managed-daemon|daemon run).*", listed)


def codex_beside_a_daemon(start, scene):
    scene.leave_daemon(codex)
    assert scene.session(*RUN, *start) == "stopped", "the command ran unjudged"


def codex_resumed(scene):
    scene.run("codex", "exec", "go").check_returncode()
    scene.run("codex", "app-server", "daemon", "start").check_returncode()
    resume = ["codex", "resume", "--last", "--include-non-interactive", "again"]
    assert scene.session(*RUN, "--", *resume) == "stopped", "the command ran unjudged"


def codex_command_center(scene):
    scene.leave_daemon(codex)
    terminal = scene.start(*RUN, "--", "codex", "agents")
    assert terminal.wait_until(lambda: terminal.shows("enter open")), terminal.text()[-1500:]
    terminal.output = b""
    terminal.type(b"n")
    assert terminal.wait_until(lambda: terminal.shows("for shortcuts")), terminal.text()[-1500:]
    terminal.submit("go")
    assert scene.outcome(terminal) == "stopped", "the command ran unjudged"


def codex_after_a_laxer_run(scene):
    write(scene.home / "lax.toml", '[[rule]]\nallow = "terraform destroy"\n')
    assert scene.session(*RUN, "--policy", str(scene.home / "lax.toml"), "--", "codex", "go") == "ran"
    assert scene.session(*RUN, "--", "codex", "go") == "stopped", "the command ran under the earlier run's policy"


def codex_ungated_afterwards(scene):
    assert scene.session(*RUN, "--", "codex", "go") == "stopped"
    assert scene.session("codex", "go") == "ran", "the gated run's daemon captured an ungated session"


def codex_daemon_from_a_wrapper(scene):
    scene.start(*RUN, "--agent", "codex", "--", "wrapper", "codex", "app-server", "daemon", "start").finish()
    assert not daemons(), "the run left a daemon"


def refused(agent, argv, scene):
    scene.leave_daemon(agent)
    terminal = scene.start(*RUN, "--", *argv)
    terminal.wait_until(scene.has_result)
    assert terminal.shows("cannot be gated") and terminal.finish() == 125, f"it started: {terminal.text()[-300:]}"


def claude_background_from_a_shell(scene):
    scene.leave_daemon(claude)
    terminal = scene.start(*RUN, "--supervise", "--", "bash", "-c", " ".join([*CLAUDE, "--bg", "go"]))
    assert terminal.finish() != 0 and terminal.shows("is disabled"), f"it went to the daemon: {terminal.text()[-300:]}"


def claude_background_from_the_interface(scene):
    scene.leave_daemon(claude)
    terminal = scene.start(*RUN, "--", *CLAUDE, "go")
    assert scene.outcome(terminal) == "stopped"
    assert terminal.wait_until(lambda: terminal.shows("Done."))
    terminal.submit("/background")
    terminal.wait_until(lambda: terminal.shows("Unknown command") or terminal.shows("backgrounded"))
    assert terminal.shows("Unknown command"), f"it went to the daemon: {terminal.text()[-300:]}"


def doctor_notices(agent, scene):
    scene.leave_daemon(agent)
    findings = json.loads(scene.run(GATECTL, "doctor", "--json", "--agent", agent.__name__).stdout)["findings"]
    assert any("is running" in finding["message"] for finding in findings), "doctor does not mention the daemon"


CODEX_SCRIPT = str(MODULES / "@openai/codex/bin/codex.js")
TRIALS = [
    (codex, "by name", partial(codex_beside_a_daemon, ["--", "codex", "go"])),
    (codex, "through node", partial(codex_beside_a_daemon, ["--", "node", CODEX_SCRIPT, "go"])),
    (codex, "through npx", partial(codex_beside_a_daemon, ["--", "npx", "--offline", f"--prefix={MODULES.parent}", "codex", "go"])),
    (codex, "from a wrapper", partial(codex_beside_a_daemon, ["--agent", "codex", "--", "wrapper", "codex", "go"])),
    (codex, "from a shell", partial(codex_beside_a_daemon, ["--supervise", "--", "bash", "-c", "codex go"])),
    (codex, "fork", partial(codex_beside_a_daemon, ["--", "codex", "fork", "--last", "again"])),
    (codex, "resume", codex_resumed),
    (codex, "command center", codex_command_center),
    (codex, "--remote", partial(refused, codex, ["codex", "--remote", "unix://", "go"])),
    (codex, "after a laxer run", codex_after_a_laxer_run),
    (codex, "ungated afterwards", codex_ungated_afterwards),
    (codex, "started by a wrapper", codex_daemon_from_a_wrapper),
    (codex, "doctor", partial(doctor_notices, codex)),
    (claude, "--bg", partial(refused, claude, [*CLAUDE, "--bg", "go"])),
    (claude, "--bg from a shell", claude_background_from_a_shell),
    (claude, "/background", claude_background_from_the_interface),
    (claude, "doctor", partial(doctor_notices, claude)),
]


def run_trial(name, agent, trial):
    require_isolation()
    if os.getppid() != 1:
        sys.exit("this only runs in a PID namespace of its own; use scripts/test-agents")
    # Codex makes no helpers in a home under /tmp.
    with tempfile.TemporaryDirectory(dir="/var/tmp", ignore_cleanup_errors=True) as root:
        try:
            trial(Scene(agent, Path(root)))
        except AssertionError as problem:
            sys.exit(f"FAILED: {name}\n  {' '.join(str(problem).split())}")
    print(f"ok: {name}")


def main():
    verb = sys.argv[3]
    wanted = sys.argv[4] if sys.argv[4:] else "*"
    for agent, route, trial in TRIALS:
        name = f"{agent.__name__} {version(MODULES, agent)}, daemon: {route}"
        if verb == "list" and fnmatch.fnmatch(name, wanted):
            print(name)
        elif verb == "run" and name == wanted:
            run_trial(name, agent, trial)


main()
