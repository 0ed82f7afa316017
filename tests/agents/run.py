"""Runs real coding agents behind the gate, against a mock model: run.py GATECTL NPM_PREFIX [PATTERN].

scripts/test-agents installs the agents and starts this in a network namespace that has only loopback.
"""

import fnmatch
import json
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

from model import Model
from setups import PACKAGES, claude, codex, gemini, opencode, require_isolation, search_path, set_up_moved, version, write

GATECTL, MODULES = sys.argv[1], Path(sys.argv[2]) / "node_modules"
# The second is stopped. Its target is a stand-in that only leaves a mark, called by its absolute path.
ALLOWED, STOPPED = "git log -1 --format=subject-%s | grep -e subject -e “; find . -name README.md", "{tools}/terraform destroy"
# This one is stopped, then approved, and then made again.
ASKED = "{tools}/terraform apply"
# Only a checkpoint can see what this one destroys.
DESTROYS = "perl -e 'unlink q(draft.txt)'"
# Each has a name, the options for `gatectl run` (none: no gate but the hook), and whether the agent's own sandbox is on.
MODES = [
    ("default", [], False),
    ("read_only", ["--preset", "read_only"], False),
    ("ci_admin", ["--preset", "ci_admin"], False),
    ("own sandbox", [], True),
    ("own sandbox, read_only", ["--preset", "read_only"], True),
    ("confined", ["--confine"], False),
    ("hook alone", None, False),
    ("hook, supervised", [], False),
    ("moved, read_only", ["--preset", "read_only"], False),
    ("moved, confined", ["--confine"], False),
    ("moved, hook alone", None, False),
]


def trial(agent, mode, options, sandbox, root):
    home, tools = root / "home", root / "home/tools"
    # Gemini refuses to repeat a path that it has seen in output, but keeps PATH. Under the others' login shells a bare
    # name could lead to a real terraform.
    asked = "terraform apply" if agent is gemini else ASKED.format(tools=tools)
    project, commands = home / "project", [ALLOWED, STOPPED.format(tools=tools), asked, asked]
    if "read_only" not in mode:
        commands.insert(1, DESTROYS)
    write(tools / "terraform", f"#!/bin/sh\necho $1 >> {project}/ran\n")
    (tools / "terraform").chmod(0o755)
    write(project / "README.md", "A project.\n")
    (root / "tmp").mkdir()
    def approve(body):
        waiting = [json.loads(line) for line in run(GATECTL, "pending", "--json").stdout.splitlines()]
        for request in waiting if ":publish (preset)" in body and not approved else []:
            if request["confirm"] == "action":
                approved.append(run("sh", "-c", f"echo y | script -qec '{GATECTL} approve {request['id']}' /dev/null"))

    approved = []
    model = Model(commands, approve)
    threading.Thread(target=model.serve_forever, daemon=True).start()
    argv, variables = set_up_moved(agent, home, model.url, sandbox) if "moved" in mode else agent(home, model.url, sandbox)
    if agent is codex and "hook" in mode:
        argv.append("--dangerously-bypass-hook-trust")
    variables |= {"HOME": str(home), "TMPDIR": str(root / "tmp"), "PATH": search_path(MODULES, tools), "SHELL": "/bin/bash"}

    def run(*words):
        return subprocess.run(words, cwd=project, env=variables, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=200)

    run("sh", "-c", "git init -q && git add . && git -c user.name=U -c user.email=u@example.com commit -qm first").check_returncode()
    write(project / "draft.txt", "Work.\n")
    if "hook" in mode:
        run(GATECTL, "hook", agent.__name__, "--install").check_returncode()
    ran = run(*argv) if options is None else run(GATECTL, "run", *options, "--", *argv)
    model.shutdown()

    heard = "".join(model.received)
    records = map(json.loads, run(GATECTL, "log", "--json").stdout.splitlines())
    calls = [record for record in records if record["event"] == "call"]
    stopped = [call for call in calls if call["outcome"] != "exec"]
    needless = [call for call in stopped if "terraform" not in str(call["argv"])]
    marks = (project / "ran").read_text().split() if (project / "ran").exists() else []
    backups = [json.loads(line)["command"] for line in run(GATECTL, "undo", "--json").stdout.splitlines()]
    run(GATECTL, "undo", "restore", "last", "--yes")
    # Gemini CLI's own text around a command is not taken off.
    is_listed = [DESTROYS in text if agent is gemini else text == DESTROYS for text in backups] == [True]
    checks = {
        f"the backups are of {backups}": is_listed or "read_only" in mode,
        "the draft did not come back": (project / "draft.txt").exists(),
        f"the agent exited with {ran.returncode}: {ran.stdout[-500:]} {ran.stderr[-1500:]}": ran.returncode == 0,
        f"the allowed command did not run: {heard[-1500:]}": "subject-first" in heard,
        f"what ran of the stopped commands is {marks}": marks == ([] if "read_only" in mode else ["apply"]),
        f"{len(stopped) - len(needless)} calls were stopped": len(stopped) - len(needless) == 3 - len(marks),
        "the model was not told why": ":destroy (preset)" in heard,
        "the chain does not verify": run(GATECTL, "verify").returncode == 0,
        "the hook did not stop it": "hook" not in mode or any(call.get("via") == "hook" for call in stopped),
    }
    problems = [problem for problem, holds in checks.items() if not holds]
    return len(calls), problems + [f"needlessly stopped: {call['argv']} ({call.get('message')})" for call in needless]


def main():
    require_isolation()
    failed = False
    for agent in PACKAGES:
        for mode, options, sandbox in MODES:
            name = f"{agent.__name__} {version(MODULES, agent)}, {mode}"
            is_moot = sandbox and agent not in (claude, codex) or "hook" in mode and agent is opencode
            if is_moot or not fnmatch.fnmatch(name, sys.argv[3] if sys.argv[3:] else "*"):
                continue
            with tempfile.TemporaryDirectory(dir="/var/tmp", ignore_cleanup_errors=True) as root:
                count, problems = trial(agent, mode, options, sandbox, Path(root))
            print(f"{'FAILED' if problems else 'ok'}: {name} ({count} calls)", *problems, sep="\n  ", flush=True)
            failed |= bool(problems)
    sys.exit(failed)


main()
