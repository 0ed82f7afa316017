"""The real clients, through `gatectl adb-gate` and through `gatectl run --adb-gate`."""

import json
import os
import random
import select
import shutil
import struct
import sys
from pathlib import Path

import pytest
from conftest import GATECTL, SERIAL, connect, eventually, rest

HERE = Path(__file__).parent
EVERYDAY = """set -e
test "$(adb shell echo hello)" = hello; adb shell input tap 1 2; adb devices -l; adb logcat -d; adb exec-out screencap -p
adb push sent /sdcard/sent; adb pull /sdcard/sent back; adb ls /sdcard
cp sent app.apk; adb install --no-streaming app.apk; adb forward tcp:6100 tcp:6101; adb reverse tcp:6102 tcp:6103"""
CLIENTS = {
    "adb": {"everyday": ["sh", "-c", EVERYDAY], "erase": ["adb", "shell", "pm", "clear", "org.bank.app"]},
    "adbkit": {task: [shutil.which("node"), HERE / "adbkit.js", task] for task in ["everyday", "erase"]},
} | {
    library: {task: [sys.executable, "-B", HERE / "libraries.py", library, task] for task in ["everyday", "erase"]}
    for library in ["adbutils", "ppadb"]
}


@pytest.fixture(params=["by itself", "in a run"])
def gated(request, lab):
    """Runs a client behind the gate."""
    if request.param == "in a run":
        return lab.in_run
    lab.gate()
    return lab.run


@pytest.mark.parametrize("client", CLIENTS)
def test_everyday_work_passes_and_erasing_waits_for_approval(lab, gated, client):
    sent = random.Random(1).randbytes(3_000_001)
    (lab.project / "sent").write_bytes(sent)
    ran = gated(*CLIENTS[client]["everyday"])
    assert ran.returncode == 0 and not lab.stopped(), ran
    assert (lab.device / "sdcard/sent").read_bytes() == sent == (lab.project / "back").read_bytes()
    assert "input tap 1 2" in lab.calls() and any("input tap 1 2" in str(call) for call in lab.events("call"))

    refused = gated(*CLIENTS[client]["erase"])
    assert refused.returncode != 0 and "deletes all of an app's data" in refused.stderr
    assert "pm clear org.bank.app" not in lab.calls()
    assert f"gatectl approve {lab.approve_the_one()}" in refused.stderr
    assert gated(*CLIENTS[client]["erase"]).returncode == 0
    assert lab.calls().count("pm clear org.bank.app") == 1
    assert len(lab.events("request")) == 1


def test_no_everyday_request_of_the_recorded_clients_is_stopped(lab):
    erasing = "clear exec-clear uninstall pushsys root reboot tcpip".split()
    lab.add_phone(7001)
    lab.run("adb", "connect", "127.0.0.1:7001")
    lab.gate()
    rows = [json.loads(line) for line in (HERE.parent / "data/adb-services.jsonl").read_text().splitlines()]
    for is_erasing in (False, True):
        connections = {tuple(requests) for row in rows if (row["action"] in erasing) == is_erasing for requests in row["services"]}
        for requests in sorted(connections - {("host:kill",)}):
            # The recording's transport is not this one.
            replay([request.replace("transport-id:2", "transport:127.0.0.1:7001") for request in requests if "wait-for" not in request])
        assert is_erasing or not lab.stopped(), [(call["argv"], call["message"]) for call in lab.stopped()]
    assert not [call for call in lab.calls(lab.root / "7001") if "org.bank.app" in call and "force-stop" not in call]
    assert {call["rule"].split(":")[1] for call in lab.stopped()} == {"device.erase", "device.admin"}
    assert not [call["argv"] for call in lab.events("call") if "unknown" in [effect["effect"] for effect in call["effects"]]]


def replay(requests):
    if not requests:
        return
    with connect(*[request for request in requests if not request.startswith("sync ")]) as connection:
        connection.recv(4)
        for _, name, path, *_ in [request.split(" ") for request in requests if request.startswith("sync ")]:
            setup = {"SND2": b"SND2" + struct.pack("<II", 0o100644, 0), "RCV2": b"RCV2" + bytes(4)}.get(name, b"")
            end = b"DONE" + bytes(4) if name in ("SEND", "SND2") else b""
            connection.sendall(name.encode() + struct.pack("<I", len(path)) + path.encode() + setup + end)
            connection.recv(1 << 16)


@pytest.mark.parametrize(
    ("words", "status"), [("uninstall org.bank.app", 75), ("exec-out pm clear org.bank.app", 255), ("root", 1), ("push sent /system/sent", 1)]
)
def test_adb_is_told_why_and_does_not_try_again(lab, words, status):
    (lab.project / "sent").write_bytes(bytes(5_000_000))
    lab.gate()
    ran = lab.run("adb", *words.split())
    (stopped,) = lab.stopped()
    assert ran.returncode == status and f"gatectl approve {stopped['request']}" in ran.stdout + ran.stderr
    assert not lab.calls() and not (lab.device / "system/sent").exists()


def test_the_files_before_a_refused_one_arrive(lab):
    (lab.device / "sdcard/DCIM/z.jpg").write_text("A wedding.")
    for name in "abz":
        (lab.project / f"{name}.jpg").write_text(name)
    lab.gate()
    ran = lab.run("adb", "push", "a.jpg", "b.jpg", "z.jpg", "/sdcard/DCIM/")
    assert ran.returncode != 0 and "overwrites a user's file" in ran.stdout + ran.stderr
    assert [path.read_text() for path in sorted((lab.device / "sdcard/DCIM").iterdir())] == ["a", "b", "A wedding."]


def test_only_a_file_that_is_there_is_overwritten(lab, gated):
    (lab.device / "sdcard/DCIM/old.jpg").write_text("A wedding.")
    (lab.project / "fixture").write_text("x")
    twice = "adb push fixture /sdcard/DCIM/new.jpg && adb push fixture /sdcard/DCIM/new.jpg && adb shell 'echo > /sdcard/DCIM/b.txt'"
    assert gated("sh", "-c", twice).returncode == 0
    for words in (["push", "fixture", "/sdcard/DCIM/old.jpg"], ["shell", "echo > /sdcard/DCIM/old.jpg"]):
        assert gated("adb", *words).returncode != 0
    assert (lab.device / "sdcard/DCIM/old.jpg").read_text() == "A wedding." and len(lab.events("request")) == 2


def test_a_shell_that_is_fed_is_judged_statement_by_statement(lab, gated):
    script = """cd /data/local/tmp
mkdir junk # a comment
if true; then
  rm -rf junk
fi
cat > note <<END
it's pm clear org.bank.app
END
read word
'
echo "$word" \\
  done
cd /sdcard
rm -rf DCIM
input tap 1 2
"""
    for words in (["shell"], ["shell", "sh"]):
        ran = gated("adb", *words, input=script)
        assert (ran.returncode, ran.stdout) == (75, "' done\n") and "/sdcard/DCIM" in ran.stderr, ran
    assert (lab.device / "sdcard/DCIM").exists() and not lab.calls()
    assert (lab.device / "data/local/tmp/note").read_text() == "it's pm clear org.bank.app\n"
    lab.approve_the_one()
    assert gated("adb", "shell", input=script.rstrip()).returncode == 0
    assert not (lab.device / "sdcard/DCIM").exists() and lab.calls() == ["input tap 1 2"]


@pytest.mark.parametrize("script", ["p\0m clear org.bank.app\n", "true && read a\necho '\npm clear org.bank.app\n'\n", "echo '\n" * 3, "echo " + "a" * (65_536 - 4)])
def test_input_that_cannot_be_followed_is_stopped(lab, script):
    lab.gate()
    assert lab.run("adb", "shell", input=script).returncode in (75, 126) and not lab.calls()


def test_a_shell_on_a_pty_asks_once(lab, gated):
    script = "pm clear a.b\npm clear c.d\nexit\n"
    assert gated("adb", "shell", "-tt", input=script).returncode == 75
    lab.approve_the_one()
    assert gated("adb", "shell", "-tt", input=script).returncode == 0
    assert lab.calls() == ["pm clear a.b", "pm clear c.d"] and len(lab.events("request")) == 1


def test_rules_get_the_true_serial(lab):
    lab.policy('[[rule]]\nallow_effect = "device.erase"\ndevice = "emulator-*"\n')
    lab.gate()
    assert lab.run("adb", "shell", "pm", "clear", "a.b").returncode == 0
    phone = lab.add_phone(7001)
    lab.run("adb", "connect", "127.0.0.1:7001")
    lab.run("adb", "-s", "127.0.0.1:7001", "wait-for-device")
    assert b"needs approval" in rest(connect("host:transport:127.0.0.1", "shell:pm clear a.b"))
    assert b"more than one device" in rest(connect("host:transport-any"))
    assert [call["serial"] for call in lab.events("call") if "pm clear" in str(call["argv"])] == [SERIAL, "127.0.0.1:7001"]
    assert (lab.calls(), lab.calls(phone)) == (["pm clear a.b"], [])


@pytest.mark.parametrize("options", [[], ["--supervise"], ["--adb-gate"], ["--adb-gate", "--confine"], ["--adb-gate", "alone"]])
def test_a_call_that_passed_the_link_is_asked_about_and_logged_once(lab, options):
    if "alone" not in options:
        lab.gate()
    (lab.project / "sent").write_text("x")
    script = "adb push sent /sdcard/sent && adb logcat -d && adb uninstall org.bank.app"
    run = [GATECTL, "run", "-q", *[option for option in options if option != "alone"], "--", "sh", "-c", "sh < script"]
    (lab.project / "script").write_text(script)
    assert lab.run(*run).returncode == 75
    lab.approve_the_one()
    assert lab.run(*run).returncode == 0 and lab.calls()[-1] == "cmd package uninstall org.bank.app"
    of_adb = [call["argv"][1] for call in lab.events("call") if os.path.basename(call["argv"][0]) == "adb"]
    assert of_adb == ["push", "logcat", "uninstall"] * 2 and len(lab.events("request")) == 1


def test_a_client_waits_for_an_operator_unless_it_has_gone(lab):
    lab.gate()
    lab.watch()
    gone = connect(f"host:transport:{SERIAL}", "shell:pm clear gone.app")
    eventually(lambda: lab.listed("pending"))
    assert lab.run("adb", "shell", "echo", "meanwhile").stdout == "meanwhile\n"
    gone.close()
    eventually(lambda: not lab.listed("pending"))
    patient = connect(f"host:transport:{SERIAL}", "shell:pm clear patient.app")
    eventually(lambda: lab.listed("pending"))
    lab.approve_the_one()
    assert rest(patient) == b"OKAYSuccess\n" and lab.calls() == ["pm clear patient.app"]


def test_a_file_that_was_pushed_is_the_users_once_it_has_changed(lab):
    lab.gate()
    (lab.project / "fixture").write_text("x")
    for name in ["s.jpg", "photo[1].jpg", "what?.jpg"]:
        assert lab.run("adb", "push", "fixture", f"/sdcard/DCIM/{name}").returncode == 0
    (lab.device / "sdcard/DCIM/s.jpg").write_text("A wedding.")
    assert lab.run("adb", "push", "fixture", "/sdcard/DCIM/s.jpg").returncode != 0
    assert (lab.device / "sdcard/DCIM/s.jpg").read_text() == "A wedding."


@pytest.mark.parametrize("script, after", [("cd /sdcard/DCIM\nrm -rf *\n", "cd /sdcard/DCIM"), ("true\ncat > /data/local/tmp/f\nx\n", "will not be judged")])
def test_no_rule_is_made_of_a_statement_that_depends_on_its_shell(lab, script, after):
    lab.gate()
    ran = lab.run("adb", "shell", input=script)
    assert ran.returncode == 75 and "the statements before it did" in ran.stderr and "Nothing ran" not in ran.stderr
    operator, terminal = os.openpty()
    lab.start("setsid", "--ctty", GATECTL, "watch", stdin=terminal, stdout=terminal, stderr=terminal)

    def read_until(text):
        seen = ""
        while text not in seen:
            assert select.select([operator], [], [], 20)[0], seen
            seen += os.read(operator, 4096).decode()
        return seen

    assert after in read_until("[s]kip")
    os.write(operator, b"a\n")
    read_until("no rule fits")
    assert not (lab.root / "home/.config/shimgate/policy.toml").exists()
