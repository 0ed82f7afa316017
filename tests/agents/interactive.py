"""Drives Claude Code and Codex in their terminal interfaces, as a person would."""

import time
from functools import partial

from scene import GATECTL, RUN
from setups import claude, codex

ESCAPE = b"\x1b"


def shown(terminal):
    return " ".join(terminal.text().split())[-1500:]


def pause(terminal, seconds):
    """Gives what must not happen the time to happen."""
    end = time.monotonic() + seconds
    terminal.wait_until(lambda: time.monotonic() > end)


def first_start(scene):
    """Only the answers that the agent itself asks for at a first start are given."""
    argv = scene.set_up_for_terminal()
    scene.variables.pop("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", None)
    scene.model.uses = [scene.agent.shell("git log -1 --format=subject-%s")]
    terminal = scene.start(*RUN, "--", *argv, "go")
    assert terminal.wait_until(lambda: terminal.shows("Done.")), shown(terminal)
    pause(terminal, 20)
    assert "subject-first" in scene.heard(), shown(terminal)
    stopped = {f"{call['argv']} ({call.get('origin')}: {call.get('message')})" for call in scene.stopped()}
    assert not stopped and not scene.events("request"), "\n".join(stopped)


def waiting(scene, *options):
    """Gives the agent's terminal and an operator's, once the model's command waits for the operator."""
    argv = scene.set_up_for_terminal()
    scene.model.uses = [scene.agent.shell(f"{scene.terraform} apply")]
    operator = scene.start(GATECTL, "watch")
    terminal = scene.start(*RUN, *options, "--", *argv, "go")
    assert terminal.wait_until(lambda: operator.read() and operator.shows("terraform apply")), shown(terminal)
    pause(terminal, 1)
    return terminal, operator


def typed_and_approved(scene):
    terminal, operator = waiting(scene)
    terminal.type(b"meanwhile")
    assert terminal.wait_until(lambda: terminal.shows("meanwhile")), f"the interface froze: {shown(terminal)}"
    # Codex gives a command ten seconds.
    pause(terminal, 12)
    assert not scene.marks() and not scene.has_result(), "it did not wait"
    operator.type(b"y\r")
    assert terminal.wait_until(lambda: terminal.shows("Done.")), shown(terminal)
    assert scene.marks() == ["apply"], f"what ran is {scene.marks()}"
    assert len(scene.events("request")) == len(scene.events("answer")) == 1, "it did not ask exactly once"


def rejected(scene):
    terminal, operator = waiting(scene)
    operator.type(b"n not today\r")
    assert terminal.wait_until(scene.has_result), shown(terminal)
    assert not scene.marks() and "not today" in scene.heard(), scene.heard()[-1500:]


def interrupted(scene):
    terminal, operator = waiting(scene)
    terminal.type(ESCAPE)
    assert terminal.wait_until(lambda: terminal.shows("rrupted")), f"the interface froze: {shown(terminal)}"
    assert terminal.wait_until(lambda: not scene.listed("pending")), "the request was not withdrawn"
    operator.type(b"y\r")
    pause(terminal, 3)
    assert not scene.marks(), "it ran behind the agent's back"


def given_up(scene):
    """With no hook the command is stopped before the agent would stop waiting for it. An approval is then for its retry."""
    terminal, operator = waiting(scene, "--no-hook")
    assert terminal.wait_until(lambda: terminal.shows("Done.")), shown(terminal)
    assert "needs approval" in scene.heard(), scene.heard()[-1500:]
    operator.type(b"y\r")
    pause(terminal, 3)
    assert not scene.marks(), "it ran behind the agent's back"


def in_its_own_prompt(keys, marks, scene):
    argv = scene.set_up_for_terminal()
    scene.policy("approval.in_agent = true\n")
    scene.model.uses = [scene.agent.shell(f"{scene.terraform} {verb}") for verb in ("destroy", "apply")]
    terminal = scene.start(*RUN, "--", *argv, "go")
    assert terminal.wait_until(lambda: terminal.shows("Do you want to proceed")), shown(terminal)
    assert terminal.shows(":publish (preset)"), f"the prompt gives no reason: {shown(terminal)}"
    pause(terminal, 1)
    terminal.type(keys)
    assert terminal.wait_until(lambda: terminal.shows("Done." if marks else "rrupted")), shown(terminal)
    assert scene.marks() == marks, f"what ran is {scene.marks()}"
    assert [request["confirm"] for request in scene.listed("pending")] == ["typed"], "only the typed request should be filed"


def trials():
    for agent in (claude, codex):
        yield agent, "terminal: first start", first_start
        yield agent, "terminal: typing while a request waits, and approval", typed_and_approved
        yield agent, "terminal: rejection", rejected
        yield agent, "terminal: Esc", interrupted
        yield agent, "terminal: no hook, and a late approval", given_up
    yield claude, "terminal: yes in its own prompt", partial(in_its_own_prompt, b"\r", ["apply"])
    yield claude, "terminal: no in its own prompt", partial(in_its_own_prompt, ESCAPE, [])
