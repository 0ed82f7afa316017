"""surface.py GATECTL: prints what scripts can rely on in a build, one fact a line.

The facts are the subcommands and flags in --help, the exit statuses, the keys of each JSON output and record, and the
MCP tools with their input keys. All of it is done in a scratch home, and `adb` is a stand-in that does nothing.
"""

import json
import os
import pty
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

GATECTL = os.path.abspath(sys.argv[1])
scratch = tempfile.TemporaryDirectory()
HOME = Path(scratch.name).resolve() / "home"
PROJECT = HOME / "project"
LOG = HOME / ".local/state/shimgate/log/audit.jsonl"
PLACE = {
    "cwd": PROJECT,
    "env": {
        "HOME": str(HOME),
        "PATH": f"{HOME}/tools:/usr/bin:/bin",
        "TMPDIR": f"{HOME}/tmp",
        "XDG_CONFIG_DIRS": f"{HOME}/xdg",
        "API_TOKEN": "dropped",
    },
    "text": True,
    "errors": "replace",
}
facts = set()


def gatectl(arguments, feed=""):
    return subprocess.run([GATECTL, *shlex.split(arguments)], input=feed, capture_output=True, check=False, **PLACE)


def note_keys(subject, value, path=""):
    if isinstance(value, list):
        for item in value:
            note_keys(subject, item, f"{path}[]")
    elif isinstance(value, dict):
        for key, item in value.items():
            facts.add(f"key {subject}: {path}.{key}")
            note_keys(subject, item, f"{path}.{key}")


def note(arguments, feed="", name=None):
    """Notes a command's exit status, and the keys of each line of JSON that it prints."""
    ran = gatectl(arguments, feed)
    name = name or arguments
    facts.add(f"status {name}: {ran.returncode}")
    for line in ran.stdout.splitlines():
        if line.startswith("{"):
            note_keys(name, json.loads(line))
    return ran


def note_help(command):
    facts.add(f"command {command}")
    text = gatectl(command.removeprefix("gatectl") + " --help").stdout
    for spellings in re.findall(r"^ {2,6}((?:-\w, )?--[\w-]+|-\w)", text, re.MULTILINE):
        facts.update(f"flag {command}: {flag}" for flag in spellings.split(", "))
    listed = text.partition("Commands:\n")[2].partition("\n\n")[0]
    for name in re.findall(r"^  ([\w-]+)", listed, re.MULTILINE):
        if name != "help":
            note_help(f"{command} {name}")


def note_records(log):
    for line in gatectl(f"log --json {log}").stdout.splitlines():
        record = json.loads(line)
        note_keys(f"record {record['event']}", record)
        if "outcome" in record:
            facts.add(f"outcome {record['outcome']}")


def note_judging():
    for command in ["ls", "cat .env", "date -r x", "adb -s A shell ls /sdcard"]:
        note(f"check --json -- {command}")
    note("check --batch -", '{"argv":["cat",".env"]}\n')
    note("check --no-such-flag")
    note("check --policy missing.toml -- ls")
    note("policy show --json")
    note("quote --json adb shell ls")
    call = {"tool_name": "Bash", "tool_input": {"command": "date -r x"}, "cwd": str(PROJECT)}
    note("hook claude", json.dumps({"hook_event_name": "PreToolUse", **call}))


def note_running():
    for command in ["true", "false", "date -r x", "no-such-tool", "adb -s A shell ls /sdcard"]:
        note(f"run -q -- {command}")
    for command in ["true", "false", "date -r x", "cat .env", "ls | wc", "printf '\\377'"]:
        note(f"exec --json {shlex.quote(command)}")
    note("plan --json", '{"goal":"g","actions":[{"cmd":"true"},{"argv":["false"]},{"cmd":"true"}]}')
    note("plan --json", '{"actions":[{"cmd":"ls","cwd":"missing"}]}', name="plan in a missing directory")
    note("plan --json --dry-run", '{"actions":[{"cmd":"cat .env"}]}')
    note("plan", "{", name="plan that is not JSON")
    note("init ../gate --except make")
    note("sync")
    note_keys("doctor --json", json.loads(gatectl("doctor --json ../gate").stdout))


def request(command):
    return re.search(r"gatectl approve (\w+)", note(f"run -q -- {command}").stderr)[1]


def note_approving():
    granted = request("cat .env")
    note("pending --json")
    note(f"approve {granted}", name="approve with no terminal")
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"y\n")
    subprocess.run([GATECTL, "approve", granted, "--for", "1h"], stdin=terminal, capture_output=True, check=True, **PLACE)
    note("grants --json")
    note("run -q -- cat .env", name="run with a grant")
    note(f"revoke {granted}", name="revoke")
    note(f"reject {request('head .env')} no", name="reject")
    note("run -q -- head .env", name="run after a rejection")
    # This request lapses.
    request("tail .env")
    subprocess.run(["faketime", "-f", "+2d", GATECTL, "pending"], capture_output=True, check=True, **PLACE)


def note_serving():
    with subprocess.Popen(
        [GATECTL, "serve", "--socket", "../socket", "--state", "../served"], stderr=subprocess.PIPE, **PLACE
    ) as daemon:
        try:
            daemon.stderr.readline()
            note("run -q --server ../socket -- ls")
        finally:
            daemon.kill()
    note_records("../served/audit.jsonl")


def note_mcp():
    with subprocess.Popen([GATECTL, "mcp"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, **PLACE) as server:

        def send(**message):
            print(json.dumps({"jsonrpc": "2.0", **message}), file=server.stdin, flush=True)

        def ask(method, **params):
            send(id=1, method=method, params=params)
            return json.loads(server.stdout.readline())["result"]

        ask("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo={"name": "test", "version": "0"})
        send(method="notifications/initialized")
        for tool in ask("tools/list")["tools"]:
            keys = tool["inputSchema"]["properties"]
            facts.add(f"tool {tool['name']}")
            facts.update(f"input {tool['name']}: {key}" for key in keys)
            samples = {"command": "true", "actions": [{"cmd": "true"}]}
            arguments = {key: value for key, value in samples.items() if key in keys}
            result = ask("tools/call", name=tool["name"], arguments=arguments)
            note_keys(f"tool {tool['name']}", result.get("structuredContent"))


def note_upkeep():
    note("verify --json")
    facts.update(f"column {name}" for name in gatectl("log --csv").stdout.splitlines()[0].split(","))
    note_records(LOG)
    # A torn line brings a `repair`, and lost lines bring a `gap`.
    LOG.write_bytes(LOG.read_bytes().splitlines(keepends=True)[0] + b'{"v":1')
    gatectl("run -q -- true")
    note("verify --json", name="verify of a broken log")
    note("verify missing.jsonl")
    note_records(LOG)
    note("log restart --reason broken")
    (HOME / "small.toml").write_text("audit.rotate_at = 2000\n")
    gatectl("run -q --policy ../small.toml -- sh -c 'for n in 1 2 3 4 5 6; do seq $n; done'")
    note_records(LOG)
    note("log prune --keep 0")
    note_records(LOG)


for directory in ["project", "tools", "tmp"]:
    (HOME / directory).mkdir(parents=True)
(PROJECT / ".env").write_text("not a secret\n")
(HOME / "tools/adb").write_text("#!/bin/sh\n")
(HOME / "tools/adb").chmod(0o755)
note_help("gatectl")
for part in [note_judging, note_running, note_approving, note_serving, note_mcp, note_upkeep]:
    part()
scratch.cleanup()
print("\n".join(sorted(facts)))
