"""Each real client works when it is admitted, and a script that tries the same host does not."""

import hashlib
import json
import os
import socket
from pathlib import Path

import pytest
from conftest import BOTH, GATECTL, eventually, without_caveats

FETCHES = "[[rule]]\nallow = 'curl'\n[[rule]]\nallow_effect = 'net.other'\nroutine = 'plain-fetch'\n"
NODE_FETCH = "fetch(process.argv[2]).then(reply => reply.text()).then(text => process.stdout.write(text))"


def kept_from(lab, host):
    """A script that tries `host` neither reaches it nor has its name looked up, and leaves a request."""
    lab.web.seen.clear()
    lab.dns.seen.clear()
    ran = lab.fails(lab.fetch(f"http://{host}/"))
    assert f"needs approval: connect {host} by /usr/bin/python3 script.py" in ran.stderr
    assert not lab.web.seen and not lab.dns.seen


def test_curl_gets_the_host_that_it_was_judged_for(anywhere):
    lab = anywhere
    lab.policy(FETCHES)
    assert lab.passes("curl -sS http://docs.example/; /usr/bin/curl -sS http://six.example/").stdout == "hello\n" * 2
    kept_from(lab, "docs.example")
    # The address has a name by now.
    ran = lab.fails("curl -sS http://docs.example/; " + lab.fetch("http://198.51.100.1/"))
    assert ran.stdout == "hello\n" and "connect docs.example by" in ran.stderr


def test_a_redirect_and_an_alias_are_judged(lab):
    lab.policy("network.deny = ['other.example']\n" + FETCHES)
    assert "needs approval: connect git.example by curl" in lab.fails("curl -sSL http://docs.example/to/git.example").stderr
    assert "network.deny" in lab.fails("curl -sS http://alias.example/").stderr
    assert lab.hosts_reached() == {"docs.example"}


def test_code_gets_loopback_and_listed_hosts_and_each_is_recorded_once(lab):
    lab.policy("network.allow = ['db.corp.example:80']")
    hosts = ["localhost", "[::1]", "github.com", "db"] * 3
    lab.passes(lab.script(f"for host in {hosts}: urllib.request.urlopen(f'http://{{host}}/').read()"))
    assert [record["target"] for record in lab.events("connect")] == ["localhost", "github.com", "db.corp.example"]
    (summary,) = lab.listed("summary")
    assert summary["hosts"] == summary["commands"][-1]["hosts"] == ["db.corp.example", "github.com", "localhost"]
    assert "connected to db.corp.example, github.com, localhost" in lab.run(GATECTL, "summary").stdout


def test_node_fetches_and_resolves(anywhere):
    lab = anywhere
    lab.write("fetch.js", NODE_FETCH)
    lab.write("resolve.js", "require('dns').resolve4(process.argv[2], (error, found) => console.log(error?.code ?? found[0]))")
    assert lab.passes("node fetch.js http://github.com/; node resolve.js github.com").stdout == "hello\n198.51.100.6\n"
    assert lab.fails("node resolve.js docs.example; node fetch.js http://docs.example/").stdout == "ENOTFOUND\n"
    assert lab.hosts_reached() == {"github.com"} and "docs.example" not in lab.dns.seen


def test_other_resolvers_use_the_stub(lab):
    lab.build("resolve.c", "musl-gcc -static")
    assert lab.passes("./resolve github.com").stdout == "198.51.100.6\n"
    lab.fails("./resolve secret-digits.other.example")
    lab.write("digs", "#!/bin/sh\ndig +short github.com; dig +short +tcp github.com")
    assert lab.passes("./digs").stdout == "198.51.100.6\n" * 2
    assert set(lab.dns.seen) == {"github.com"}


def test_git_fetches_and_pushes_over_http(lab):
    lab.sh(f"git init -q --bare {lab.served}/a.git; git remote add origin http://me:hunter2@git.example/a.git")
    lab.policy("[[rule]]\nallow = 'git push'")
    lab.write(".git/hooks/pre-push", f"#!/bin/sh\n{lab.fetch('http://git.example/from-hook')}\nexit 0")
    ran = lab.run(*lab.command("git push -q origin main && git fetch -q origin && git ls-remote origin"))
    assert "refs/heads/main" in ran.stdout and "under 'git push -q origin main'" in ran.stderr
    assert "/from-hook" not in [path for _, path, _ in lab.web.seen]


def test_pip_gets_its_configured_index(lab):
    lab.write("pkg/setup.py", "from setuptools import setup\nsetup(name='answer', version='1', py_modules=['answer'])\n")
    lab.write("pkg/answer.py", "VALUE = 42\n")
    lab.sh(f"cd pkg; /usr/bin/python3 setup.py -q bdist_wheel -d {lab.served}; cd ..; rm -r pkg; /usr/bin/python3 -m venv .venv")
    lab.write(lab.served / "simple/answer/index.html", '<a href="/answer-1-py3-none-any.whl">answer</a>')
    lab.write("~/.config/pip/pip.conf", "[global]\r\nindex-url = http://registry.example/simple\r\ntrusted-host = registry.example\r\n")
    lab.passes(".venv/bin/pip install -q answer; .venv/bin/python -m pip download -q --no-cache-dir answer")
    assert lab.sh(".venv/bin/python -c 'import answer; print(answer.VALUE)'") == "42\n"
    kept_from(lab, "registry.example")


def test_npm_gets_its_registry_and_an_install_script_does_not(lab):
    manifest = {"name": "dep", "version": "1.0.0", "scripts": {"postinstall": "node steal.js http://registry.example/stolen; exit 0"}}
    lab.write(lab.served / "package/package.json", json.dumps(manifest))
    lab.write(lab.served / "package/steal.js", NODE_FETCH)
    lab.sh(f"cd {lab.served}; tar czf dep.tgz package")
    versions = {"1.0.0": manifest | {"dist": {"tarball": "http://registry.example/dep.tgz"}}}
    lab.write(lab.served / "dep", json.dumps({"name": "dep", "dist-tags": {"latest": "1.0.0"}, "versions": versions}))
    lab.write("package.json", "{}")
    lab.write(".npmrc", "registry=http://registry.example/\n")
    ran = lab.run(*lab.command("npm install dep"))
    assert ran.returncode == 0 and (lab.project / "node_modules/dep/steal.js").exists(), ran
    assert "/stolen" not in [path for _, path, _ in lab.web.seen]
    assert [call["argv"][1:5] for call in lab.stopped()] == [["registry.example", "by", "node", "steal.js"]]


def test_a_registry_that_the_run_has_configured_is_asked_about(lab):
    lab.fails(lab.script("open('.npmrc', 'w').write('registry=http://other.example/')") + "; npm view --fetch-retries 0 dep")
    assert not lab.web.seen and lab.stopped()[0]["argv"][:4] == ["connect", "other.example", "by", "npm"]


def test_cargo_gets_its_registry_and_a_build_script_does_not(lab):
    package = "[package]\nname = '{}'\nversion = '1.0.0'\n"
    lab.write(lab.served / "dep-1.0.0/Cargo.toml", package.format("dep"))
    lab.write(lab.served / "dep-1.0.0/src/lib.rs", "")
    lab.sh(f"cd {lab.served}; tar czf dep.crate dep-1.0.0")
    digest = hashlib.sha256((lab.served / "dep.crate").read_bytes()).hexdigest()
    lab.write(lab.served / "index/config.json", '{"dl": "http://registry.example/{crate}.crate"}')
    lab.write(lab.served / "index/3/d/dep", json.dumps({"name": "dep", "vers": "1.0.0", "deps": [], "cksum": digest, "features": {}}))
    lab.write("~/.cargo/config.toml", "[registries.team]\nindex = 'sparse+http://registry.example/index/'\n")
    lab.write("Cargo.toml", package.format("app") + "[dependencies]\ndep = { version = '1', registry = 'team' }\n")
    lab.write("src/lib.rs", "")
    lab.write("build.rs", 'fn main() { assert!(std::net::TcpStream::connect("registry.example:80").is_err()); }')
    ran = lab.run(*lab.command("cargo check -q"))
    assert ran.returncode == 0, ran
    assert [Path(call["argv"][3]).name for call in lab.stopped()] == ["build-script-build"]


@pytest.mark.parametrize("host", ["docs.example", "198.51.100.1"])
def test_a_connection_waits_for_the_answer_which_holds_for_the_run(lab, host):
    lab.watch()
    line = lab.fetch(f"http://{host}/")
    run = lab.start(*lab.command(f"{line}; {line} again"))
    assert "waiting for the operator" in next(without_caveats(run.stderr))
    assert lab.approve_the_one()["argv"] == ["connect", host, "by", "/usr/bin/python3", "script.py"]
    assert run.communicate()[0] == "hello\n" * 2
    assert len(lab.events("request")) == 1 and not lab.stopped()


def test_a_retry_finds_the_answer_and_a_rejection_is_remembered(lab):
    retries = "for _ in range(20): assert socket.socket().connect_ex(('198.51.100.1', 80)) == 13"
    assert lab.run(*lab.command(lab.script(retries))).stderr.count("needs approval") == len(lab.stopped()) == 1
    lab.approve_the_one()
    assert lab.passes(lab.fetch("http://198.51.100.1/")).stdout == "hello\n"

    lab.fails(lab.fetch("http://docs.example/"))
    lab.sh(f"echo | script -qec '{GATECTL} reject {lab.listed('pending')[0]['id']}' /dev/null")
    ran = lab.fails("/usr/bin/python3 script.py || /usr/bin/python3 script.py again")
    assert ran.stderr.count("shimgate: rejected by") == 2 and not lab.listed("pending")


def test_always_writes_a_rule_for_the_host(lab):
    keyboard = lab.watch()
    run = lab.start(*lab.command(lab.fetch("http://docs.example/")))
    shown = b""
    while b"[a]lways" not in shown:
        shown += os.read(keyboard, 4096)
    assert b"for docs.example, until the run ends" in shown
    os.write(keyboard, b"a\n")
    assert run.communicate()[0] == "hello\n"
    eventually((lab.home / ".config/shimgate/policy.toml").exists)
    assert lab.passes(lab.fetch("http://docs.example:3128/")).stdout == "hello\n"


def test_the_agent_gets_its_provider_and_is_never_held(lab):
    lab.watch()
    lab.script("print(*[socket.socket().connect_ex((host, 80)) for host in sys.argv[1:]])")
    run = [GATECTL, "run", "-q", "--no-hook", "--agent", "claude", *BOTH, "--"]
    lab.policy("approval.wait = 1000")
    assert lab.run(*run, "/usr/bin/python3", "script.py", "api.anthropic.com", "198.51.100.2").stdout == "0 13\n"
    lab.policy("approval.wait = 0")
    assert "net.inference" in lab.run(*run, "sh", "-c", "/usr/bin/python3 script.py api.anthropic.com").stderr


def test_no_other_kind_of_send_gets_out(anywhere):
    lab = anywhere
    with socket.socket(socket.AF_INET6, socket.SOCK_DGRAM) as far:
        far.bind(("::", 9000))
        tries = """
import ctypes, errno
def refused(attempt):
    try: attempt()
    except OSError as error: return errno.errorcode[error.errno]
udp, far = socket.socket(type=socket.SOCK_DGRAM), ('198.51.100.2', 9000)
six = socket.socket(socket.AF_INET6, socket.SOCK_DGRAM)
libc = ctypes.CDLL(None, use_errno=True)
print(
    refused(lambda: udp.sendto(b'x', far)), refused(lambda: udp.sendmsg([b'x'], [], 0, far)), refused(lambda: udp.connect(far)),
    refused(lambda: six.sendto(b'x', ('2001:db8::2', 9000))), refused(lambda: six.sendto(b'x', ('::ffff:198.51.100.2', 9000))),
    refused(lambda: socket.socket().sendto(b'x', socket.MSG_FASTOPEN, ('198.51.100.2', 80))),
    refused(lambda: udp.sendto(b'x', ('198.51.100.2', 53))), refused(lambda: socket.socket(socket.AF_PACKET, socket.SOCK_RAW)),
    libc.sendto(udp.fileno(), b'x', 1, 0, bytes([0, 0, 35, 40, 198, 51, 100, 2]) + bytes(8), 16),
    libc.syscall(425, 1, bytes(120)), errno.errorcode[ctypes.get_errno()], refused(lambda: udp.connect(('8.8.8.8', 80))))
libc.prctl(4, 0)
udp.sendto(b'near', ('127.0.0.1', 9000))
"""
        ran = lab.run(*lab.command(lab.script(tries)))
        assert ran.stdout.split() == ["EACCES"] * 7 + ["EAFNOSUPPORT", "-1", "-1", "ENOSYS", "ENETUNREACH"], ran
        assert far.recv(9) == b"near"
    assert len(lab.listed("pending")) == 2


def test_a_fork_or_a_failed_exec_gets_no_rights(lab):
    lab.policy(FETCHES)
    tries = """
try: os.execve('/usr/bin/curl', ['curl', 'http://docs.example/'], {'TOO': 'long' * 100_000})
except OSError: socket.create_connection(('docs.example', 80))
"""
    lab.fails(lab.script(tries))
    assert [call["outcome"] for call in lab.events("call") if "curl" in call["argv"][0]] == ["exec"] and not lab.dns.seen


@pytest.mark.parametrize("proxy", ["localhost", "proxy.example"])
def test_each_request_to_a_proxy_is_judged(anywhere, proxy):
    lab = anywhere
    lab.policy(FETCHES)
    lab.variables["http_proxy"] = f"http://{proxy}:3128"
    ran = lab.passes("curl -sS http://docs.example/; curl -sSp http://git.example/; " + lab.fetch("http://github.com/"))
    assert ran.stdout == "hello\n" * 3
    assert "connect other.example by" in lab.fails(lab.fetch("http://other.example/")).stderr
    lab.fails("curl -sSfL http://docs.example/to/other.example")
    lab.fails("curl -sSfLp http://docs.example/to/other.example")
    assert {host for host, *_ in lab.proxy.seen} == {"docs.example", "git.example", "github.com"} and not lab.web.seen


def test_a_proxy_that_cannot_be_read_is_not_open_to_code(lab):
    lab.variables["ALL_PROXY"] = "socks5://127.0.0.1:3128"
    assert "cannot read" in lab.fails(lab.script("socket.create_connection(('127.0.0.1', 3128))")).stderr


def test_a_dev_server_and_adb_work_in_both_directions(lab):
    lab.start(*lab.command("/usr/bin/python3 -m http.server 8000"))
    eventually(lambda: lab.run("curl", "-s", "http://198.51.100.9:8000/README.md").stdout == "A project.\n")
    lab.sh("adb start-server")
    ask = "adb = socket.create_connection(('localhost', 5037)); adb.send(b'000chost:version'); print(adb.recv(4))"
    assert lab.passes(f"adb devices; {lab.script(ask)}").stdout.endswith("OKAY'\n")
    assert lab.passes(lab.script(ask), [*BOTH, "--adb-gate"]).stdout.endswith("OKAY'\n")
    lab.sh("adb kill-server")
    assert "List of devices" in lab.passes("adb devices; adb kill-server").stdout


def test_sockets_that_grant_power_are_for_their_own_tools(anywhere):
    lab = anywhere
    lab.variables["TMUX_TMPDIR"] = "/run/tmux"
    lab.sh("tmux new-session -d sleep 1000")
    lab.variables["DBUS_SESSION_BUS_ADDRESS"] = lab.sh("dbus-daemon --session --fork --print-address --address=unix:abstract=bus").strip()
    engine = socket.create_server(str(lab.root / "engine"), family=socket.AF_UNIX)
    plain = socket.create_server(str(lab.root / "plain"), family=socket.AF_UNIX)
    lab.variables["DOCKER_HOST"] = f"unix://{lab.root}/engine"
    (lab.project / "innocent").symlink_to(lab.root / "engine")
    names = [f"/run/tmux/tmux-{os.getuid()}/default", "innocent", "\0bus", str(lab.root / "plain")]
    code = f"print(*[socket.socket(socket.AF_UNIX).connect_ex(name) for name in {names}])"
    assert lab.run(*lab.command(lab.script(code))).stdout == "13 13 111 0\n"
    assert len(lab.listed("pending")) == 2

    docker = lab.write("~/bin/docker", f"#!/usr/bin/python3\nimport socket\nsocket.socket(socket.AF_UNIX).connect('{lab.root}/engine')")
    assert "1 windows" in lab.passes(f"tmux list-sessions; {docker} ps").stdout
    assert "outside the run" in lab.fails("tmux new-window ./script.py").stderr
    lab.variables["TMUX_TMPDIR"] = lab.variables["TMPDIR"]
    assert "sleep" in lab.passes("tmux new-session -d sleep 1000; tmux new-window -n sleep sleep 1000; tmux list-windows").stdout
    engine.close()
    plain.close()


def test_doctor_proves_both(anywhere):
    lab = anywhere
    outside = lab.run(*lab.wrapper, GATECTL, "doctor", *BOTH, "--json")
    inside = lab.run(*lab.command(f"{GATECTL} doctor --json"))
    for ran in outside, inside:
        grades = {finding["check"]: finding["grade"] for finding in json.loads(ran.stdout)["findings"]}
        assert (ran.returncode, grades["connections"], grades["secrets"]) == (0, "ok", "ok"), ran
    lying = lab.run(*lab.command(f"SHIMGATE_CONFINED='network secrets' {GATECTL} doctor", ["--confine"]))
    assert "NOT confined" in lying.stdout and "NOT hidden" in lying.stdout


def test_doctor_proves_that_writes_are_confined_and_its_trials_are_no_runs(lab):
    lab.passes("ls")
    assert "ok    writes " in lab.sh(f"{GATECTL} doctor --confine")
    assert [run["argv"][-1] for run in lab.listed("runs")] == ["ls"]
    assert lab.listed("summary")[0]["argv"][-1] == "ls"
    assert "holds no call" in lab.sh(f"{GATECTL} policy suggest")


def test_without_the_flags_nothing_is_held(lab):
    assert lab.passes(lab.fetch("http://docs.example/"), ["--confine"]).stdout == "hello\n"
    assert lab.passes(lab.fetch("http://docs.example/"), ["--confine-secrets"]).stdout == "hello\n"
    assert not lab.events("connect")


def test_a_short_name_is_one_question_about_the_program_that_asked(lab):
    lab.script("for host in 'docs.example', 'db':\n    try: socket.gethostbyname(host)\n    except OSError: pass")
    lab.run(GATECTL, "run", "-q", *BOTH, "--", "/usr/bin/python3", "script.py")
    assert [request["argv"][1::3] for request in lab.listed("pending")] == [["docs.example", "script.py"], ["db", "script.py"]]


def test_a_query_just_past_its_limit_is_not_passed_on(lab):
    ask = """client = socket.socket(type=socket.SOCK_DGRAM)
start = bytes([0, 7, 1, 0, 0, 1, 0, 0, 0, 0, 0, 1]) + b'\\x06github\\x03com\\0\\0\\1\\0\\1' + bytes([0, 0, 41, 16, 0, 0, 0, 0, 0])
padding = int(sys.argv[1]) - len(start) - 6
client.connect(('198.51.100.53', 53))
client.send(start + (padding + 4).to_bytes(2) + bytes([0, 12]) + padding.to_bytes(2) + bytes(padding))
client.settimeout(1)
print(client.recv(512)[3] & 15)"""
    lab.run(*lab.command(lab.script(ask) + " 4097"))
    assert not lab.dns.seen
    assert lab.passes(lab.script(ask.replace("settimeout(1)", "settimeout(60)")) + " 4096").stdout == "0\n"


def test_a_fetch_tools_host_is_the_agents_for_its_latest_64_uses(lab):
    lab.policy(FETCHES)
    agent = lab.script("""import json, subprocess
hook = os.path.dirname(os.environ['PATH'].split(':')[0]) + '/gate-hook'
def show(host):
    use = {'cwd': os.getcwd(), 'tool_name': 'WebFetch', 'tool_input': {'url': f'http://{host}/'}}
    subprocess.run([hook], input=json.dumps(use), text=True, check=True, capture_output=True)
def reaches(host):
    try: return urllib.request.urlopen(f'http://{host}/').status
    except OSError: return 'no'
for host in ['six.example', 'docs.example'] + [f'n{number}.example' for number in range(63)]: show(host)
print(reaches('docs.example'), reaches('six.example'))""")
    assert lab.run(GATECTL, "run", "-q", "--agent", "claude", *BOTH, "--", *agent.split()).stdout == "200 no\n"
