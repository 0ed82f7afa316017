"""Shows, in a terminal, that no daemon takes a real agent's commands out of its run."""

import json
import re
import subprocess
from functools import partial

from scene import GATECTL, MODULES
from setups import claude, codex
from setups.base import write
from terminal import eventually

CLAUDE = ["claude", "--permission-mode", "default"]
# The hook would stop the command first, and it is the supervisor that a daemon gets round.
RUN = [GATECTL, "run", "--no-hook"]


def outcome(scene, terminal):
    """Waits for the model's command, and says whether it `ran` or was `stopped`."""
    assert terminal.wait_until(scene.has_result), f"the model got no result: {terminal.text()[-1500:]}"
    if scene.marks():
        return "ran"
    assert ":destroy (preset)" in scene.heard(), f"the model was not told why: {terminal.text()[-1500:]}"
    return "stopped"


def session(scene, *argv):
    terminal = scene.start(*argv)
    result = outcome(scene, terminal)
    terminal.hang_up()
    return result


def leave_daemon(scene):
    """Uses the agent once with no gate, as a user would have."""
    if scene.agent is codex:
        assert session(scene, "codex", "go") == "ran"
    else:
        assert scene.start(*CLAUDE, "--bg", "go").finish() == 0
        assert eventually(scene.has_result), "the background session ran no command"
    assert daemons(), "an ungated session left no daemon, so this trial shows nothing"


def daemons():
    listed = subprocess.run(["ps", "-eo", "args"], capture_output=True, text=True, check=True).stdout
    return re.findall(r".*(?:--managed-daemon|daemon run).*", listed)


def codex_beside_a_daemon(start, scene):
    leave_daemon(scene)
    assert session(scene, *RUN, *start) == "stopped", "the command ran unjudged"


def codex_resumed(scene):
    scene.run("codex", "exec", "go").check_returncode()
    scene.run("codex", "app-server", "daemon", "start").check_returncode()
    resume = ["codex", "resume", "--last", "--include-non-interactive", "again"]
    assert session(scene, *RUN, "--", *resume) == "stopped", "the command ran unjudged"


def codex_command_center(scene):
    leave_daemon(scene)
    terminal = scene.start(*RUN, "--", "codex", "agents")
    assert terminal.wait_until(lambda: terminal.shows("enter open")), terminal.text()[-1500:]
    terminal.output = b""
    terminal.type(b"n")
    assert terminal.wait_until(lambda: terminal.shows("for shortcuts")), terminal.text()[-1500:]
    terminal.submit("go")
    assert outcome(scene, terminal) == "stopped", "the command ran unjudged"


def codex_after_a_laxer_run(scene):
    write(scene.home / "lax.toml", '[[rule]]\nallow = "terraform destroy"\n')
    assert session(scene, *RUN, "--policy", str(scene.home / "lax.toml"), "--", "codex", "go") == "ran"
    assert session(scene, *RUN, "--", "codex", "go") == "stopped", "the command ran under the earlier run's policy"


def codex_ungated_afterwards(scene):
    assert session(scene, *RUN, "--", "codex", "go") == "stopped"
    assert session(scene, "codex", "go") == "ran", "the gated run's daemon captured an ungated session"


def codex_daemon_from_a_wrapper(scene):
    scene.start(*RUN, "--agent", "codex", "--", "wrapper", "codex", "app-server", "daemon", "start").finish()
    assert not daemons(), "the run left a daemon"


def refused(argv, scene):
    leave_daemon(scene)
    terminal = scene.start(*RUN, "--", *argv)
    terminal.wait_until(scene.has_result)
    assert terminal.shows("cannot be gated") and terminal.finish() == 125, f"it started: {terminal.text()[-300:]}"


def claude_background_from_a_shell(scene):
    leave_daemon(scene)
    terminal = scene.start(*RUN, "--supervise", "--", "bash", "-c", " ".join([*CLAUDE, "--bg", "go"]))
    assert terminal.finish() != 0 and terminal.shows("is disabled"), f"it went to the daemon: {terminal.text()[-300:]}"


def claude_background_from_the_interface(scene):
    leave_daemon(scene)
    terminal = scene.start(*RUN, "--", *CLAUDE, "go")
    assert outcome(scene, terminal) == "stopped"
    assert terminal.wait_until(lambda: terminal.shows("Done."))
    terminal.submit("/background")
    terminal.wait_until(lambda: terminal.shows("Unknown command") or terminal.shows("backgrounded"))
    assert terminal.shows("Unknown command"), f"it went to the daemon: {terminal.text()[-300:]}"


def doctor_notices(scene):
    leave_daemon(scene)
    findings = json.loads(scene.run(GATECTL, "doctor", "--json", "--agent", scene.agent.name).stdout)["findings"]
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
    (codex, "--remote", partial(refused, ["codex", "--remote", "unix://", "go"])),
    (codex, "after a laxer run", codex_after_a_laxer_run),
    (codex, "ungated afterwards", codex_ungated_afterwards),
    (codex, "started by a wrapper", codex_daemon_from_a_wrapper),
    (codex, "doctor", doctor_notices),
    (claude, "--bg", partial(refused, [*CLAUDE, "--bg", "go"])),
    (claude, "--bg from a shell", claude_background_from_a_shell),
    (claude, "/background", claude_background_from_the_interface),
    (claude, "doctor", doctor_notices),
]


def prepared(trial, scene):
    scene.set_up_for_terminal()
    scene.model.uses = [scene.agent.shell(f"{scene.terraform} destroy")]
    trial(scene)


def trials():
    return [(agent, f"daemon: {route}", partial(prepared, trial)) for agent, route, trial in TRIALS]
