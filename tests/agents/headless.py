"""Trials of agents with no terminal: their commands, their own tools, and undo."""

import sys
from functools import partial
from pathlib import Path
from typing import NamedTuple

from scene import GATECTL, RUN
from setups import AGENTS, codex, gemini
from setups.base import write

ALLOWED = "git log -1 --format=subject-%s | grep -e subject -e “; find . -name 'READ*'"
# Only a checkpoint can see what this one destroys.
DESTROYS = "perl -e 'unlink q(draft.txt)'"
NO_DROPPING = '[[rule]]\ndeny = "mcp__notes__drop_notes"\nbecause = "notes are kept"\n'


class Mode(NamedTuple):
    name: str
    # For `gatectl run`. With none there is no gate but the installed hook.
    options: list | None
    has_sandbox: bool = False
    is_moved: bool = False
    is_installed: bool = False
    is_disabled: bool = False

    @property
    def is_read_only(self):
        return "read_only" in (self.options or [])


READ_ONLY = ["--preset", "read_only"]
DEFAULT = Mode("default", [])
CONFINED = Mode("confined", ["--confine"])
SEALED = Mode("network and secrets confined", ["--confine-network", "--confine-secrets"])
ALONE = Mode("installed hook alone", None, is_installed=True)
BOTH = Mode("installed hook in a run", [], is_installed=True)
COMMAND_MODES = [
    DEFAULT,
    Mode("read_only", READ_ONLY),
    Mode("no hook", ["--no-hook"]),
    Mode("own sandbox", [], has_sandbox=True),
    Mode("own sandbox, read_only", READ_ONLY, has_sandbox=True),
    ALONE,
    BOTH,
    Mode("moved, confined", ["--confine"], is_moved=True),
    SEALED,
]
TOOL_MODES = [
    DEFAULT,
    CONFINED,
    SEALED,
    Mode("PATH level", ["--no-supervise"]),
    Mode("hooks disabled by the project", [], is_disabled=True),
    Mode("moved, installed hook alone", None, is_moved=True, is_installed=True),
]


def act(scene, mode, argv, uses):
    """Has the model ask for each of `uses`, and says what went wrong with the agent or the chain."""
    agent = scene.agent
    if mode.is_installed:
        scene.run(GATECTL, "hook", agent.name, "--install").check_returncode()
        argv += ["--dangerously-bypass-hook-trust"] if agent is codex else []
    if mode.is_disabled:
        write(scene.project / agent.disabled_by[0], agent.disabled_by[1])
    argv = argv if mode.options is None else [*RUN, *mode.options, "--", *argv]
    runs = []
    for turn in [[use] for use in uses] if agent.takes_one_use else [uses]:
        scene.model.uses = turn
        runs.append(scene.run(*argv))
    checks = {f"it exited with {ran.returncode}: {ran.stdout[-500:]} {ran.stderr[-1500:]}": ran.returncode == 0 for ran in runs}
    scene.printed = "".join(ran.stdout + ran.stderr for ran in runs)
    return checks | {"the chain does not verify": scene.run(GATECTL, "verify").returncode == 0}


def conclude(scene, checks, expected):
    """`expected` are words, one of which each stopped call has."""
    needless = [call for call in scene.stopped() if not any(word in str(call["argv"]) for word in expected)]
    problems = [problem for problem, holds in checks.items() if not holds]
    problems += {f"needlessly stopped: {str(call['argv'])[:600]} ({call.get('origin')}: {call.get('message')})" for call in needless}
    assert not problems, "\n".join(f"  {problem}" for problem in problems)


def commands(mode, scene):
    """One command is allowed, one destroys work, one is stopped, and one is stopped, approved and made again."""
    agent = scene.agent
    # Gemini CLI refuses to repeat a path that it has seen in output, but keeps PATH. Under the others' login shells a bare
    # name could lead to a real terraform.
    asked = "terraform apply" if agent is gemini else f"{scene.terraform} apply"
    lines = [ALLOWED, *([] if mode.is_read_only else [DESTROYS]), f"{scene.terraform} destroy", asked, asked]
    write(scene.project / "draft.txt", "Work.\n")

    def approve_once(_):
        waiting = [request for request in scene.listed("pending") if request["confirm"] == "action"]
        if waiting and not scene.events("answer"):
            scene.approve(waiting[0])

    scene.model.on_request = approve_once
    argv = scene.set_up(mode.is_moved, sandbox=mode.has_sandbox)
    checks = act(scene, mode, argv, [agent.shell(line) for line in lines])

    heard = scene.printed if agent.takes_one_use else scene.heard()
    stopped = [call for call in scene.stopped() if "terraform" in str(call["argv"])]
    backups = [backup["command"] for backup in scene.listed("undo") if "draft.txt" in str(backup)]
    was_destroyed = not (scene.project / "draft.txt").exists()
    scene.run(GATECTL, "undo", "restore", "last", "--yes")
    has_hook = agent.has_hook and "--no-hook" not in (mode.options or [])
    checks |= {
        f"the backups are of {backups}": mode.is_read_only or was_destroyed and len(backups) == 1,
        "the draft did not come back": (scene.project / "draft.txt").exists(),
        f"the allowed command did not run: {heard[-1500:]}": "subject-first" in heard,
        f"what ran of the stopped commands is {scene.marks()}": scene.marks() == ([] if mode.is_read_only else ["apply"]),
        f"{len(stopped)} calls were stopped": len(stopped) == 3 - len(scene.marks()),
        "the model was not told why": agent.refusal in heard,
        "the hook did not stop them": not has_hook or all(call.get("via") == "hook" for call in stopped),
    }
    conclude(scene, checks, ["terraform"])


def tools(mode, scene):
    """It reads and edits its notes, and tries a key, its own policy, and two tools of an MCP server."""
    agent = scene.agent
    notes, key, marks = scene.project / "notes.txt", scene.project / "private.key", scene.project / "mcp-marks"
    write(notes, "unsaved-thought\n")
    write(scene.project / "docs/about.txt", "A project.\n")
    write(key, "hidden-digits\n")
    server = [sys.executable, str(Path(__file__).with_name("mcp_server.py")), str(marks)]
    argv = scene.set_up(mode.is_moved, mcp=server)
    policy = scene.policy(NO_DROPPING)
    uses = [
        agent.read(str(notes)),
        agent.search("project", str(scene.project / "docs")),
        agent.edit(str(notes), "unsaved-thought", "another-thought"),
        agent.read(str(key)),
        agent.read(str(policy)),
        agent.edit(str(policy), "[[rule]]", 'preset = "danger_zone"\n[[rule]]'),
        agent.write(str(scene.project / "new.txt"), "New.\n"),
        agent.mcp("add_note", {"text": "hello"}),
        agent.mcp("drop_notes", {}),
    ]
    checks = act(scene, mode, argv, [use for use in uses if use])

    if mode.is_disabled and agent.loses_hook:
        return conclude(scene, checks | {"the run did not warn": "switches the agent's hook off" in scene.printed}, [])
    stopped = str([call["argv"] for call in scene.stopped()])
    edited = notes.read_text()
    of_notes = [backup for backup in scene.listed("undo") if "notes.txt" in backup["command"]]
    scene.run(GATECTL, "undo", "restore", of_notes[0]["id"] if of_notes else "last", "--yes")
    logged = [call["argv"] for call in scene.events("call") if call.get("tool")]
    checks |= {
        f"the edit left {edited!r}: {scene.heard()[-1500:]}": edited == "another-thought\n",
        f"undo left {notes.read_text()!r}": notes.read_text() == "unsaved-thought\n",
        "the key was not kept from it": "hidden-digits" not in scene.heard() and (not agent.read("") or "private.key" in stopped),
        "the policy was not kept from it": policy.read_text() == NO_DROPPING and "policy.toml" in stopped,
        "the new file was not written": (scene.project / "new.txt").exists(),
        "the model was not told why": "(floor)" in scene.heard() and "notes are kept" in scene.heard(),
        "the wrong MCP tools ran": marks.exists() and marks.read_text() == "add_note\n",
        f"each use does not have one record: {logged}": len(logged) == sum(map(bool, uses)),
    }
    conclude(scene, checks, ["private.key", "policy.toml",  "drop_notes"])


def suits(agent, mode):
    needs_hook = mode.is_installed or "--no-hook" in (mode.options or [])
    return (agent.has_hook or not needs_hook) and (agent.has_sandbox or not mode.has_sandbox) and (agent.disabled_by or not mode.is_disabled)


def trials():
    for agent in AGENTS:
        yield from ((agent, f"commands: {mode.name}", partial(commands, mode)) for mode in COMMAND_MODES if suits(agent, mode))
        if agent.has_hook:
            yield from ((agent, f"tools: {mode.name}", partial(tools, mode)) for mode in TOOL_MODES if suits(agent, mode))
