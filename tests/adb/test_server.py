"""The gate's place before the server, and what it does when either side misbehaves."""

import os
import signal
import socket
import struct
import sys
from pathlib import Path

from conftest import GATECTL, SERIAL, connect, eventually, exactly, frame, listens, rest

DIRECT = "import socket, sys; socket.create_connection((sys.argv[1], int(sys.argv[2])))"
SELECT = f"host:transport:{SERIAL}"


def server_id():
    commands = {int(path.parent.name): path.read_bytes() for path in Path("/proc").glob("[0-9]*/cmdline")}
    (pid,) = [pid for pid, words in commands.items() if b"\0server\0" in words]
    return pid


def test_the_server_is_moved_and_put_back_with_its_devices_and_forwards(lab):
    lab.add_phone(7001)
    lab.run("sh", "-c", "adb connect 127.0.0.1:7001 && adb -s 127.0.0.1:7001 wait-for-device forward tcp:6100 tcp:6101").check_returncode()

    def state():
        return sorted(lab.run("sh", "-c", "adb devices; adb forward --list").stdout.splitlines())

    before = state()
    gate = lab.gate()
    assert state() == before and lab.events("call")
    assert "already running" in lab.run(GATECTL, "adb-gate").stderr
    gate.terminate()
    assert gate.wait() == 0 and gate.stderr.read() == "gatectl: the adb server is back on its own port, and is not gated\n"
    count = len(lab.events("call"))
    assert state() == before and len(lab.events("call")) == count


def test_a_killed_server_comes_back_behind_the_gate(lab):
    lab.gate()
    first = server_id()
    assert b"OKAY" in rest(connect("host:kill"))
    eventually(lambda: not Path(f"/proc/{first}").exists())
    assert lab.run("adb", "wait-for-device", "shell", "pm", "clear", "a.b").returncode == 75


def test_a_gate_that_is_killed_takes_its_server_with_it(lab):
    gate = lab.gate()
    server = Path(f"/proc/{server_id()}/cmdline")
    gate.kill()
    eventually(lambda: not server.exists() or not server.read_bytes())
    lab.gate()
    assert lab.run("adb", "wait-for-device", "shell", "true").returncode == 0


def test_an_adb_of_another_version_does_not_end_the_server(lab):
    asked = []
    with socket.create_server(("127.0.0.1", 6000)) as old_server:
        lab.gate("--listen", "127.0.0.1:6001", "--upstream", "127.0.0.1:6000")
        adb = lab.start("adb", "-P", "6001", "devices")
        with old_server.accept()[0] as connection:
            asked.append(connection.recv(100))
            connection.sendall(b"OKAY" + frame("0028"))
        assert adb.wait() != 0
    assert asked == [frame("host:version")] and [call["rule"] for call in lab.stopped()] == ["adb-version"]


def test_it_listens_on_loopback_only(lab):
    for options in (["--listen", "0.0.0.0:6001"], ["--listen", "[::]:6001"], ["--upstream", "localhost:5037"], ["--listen", "x"]):
        assert lab.run(GATECTL, "adb-gate", *options).returncode == 5
    assert not listens(6001)


def test_what_is_not_understood_is_refused_and_logged(lab):
    lab.gate()
    unknown = [["host:new"], [f"host-serial:x:transport:{SERIAL}"], ["shell:id"], [SELECT, "dev:/dev/null"], [SELECT, "shell:ls\0;pm clear a"]]
    for requests in unknown:
        assert rest(connect(*requests)).startswith(b"FAIL")
    assert [call["rule"] for call in lab.stopped()] == ["unknown-adb-request"] * len(unknown)
    # What follows a request to the server itself goes nowhere.
    smuggler = connect()
    smuggler.sendall(frame("host:version") + frame(SELECT) + frame("shell:pm clear a"))
    assert exactly(smuggler, 12) == b"OKAY00040029" and not lab.calls()


def test_broken_and_stalled_requests_get_errors_and_hold_nobody_up(lab):
    lab.gate()

    def sending(data, *requests):
        connection = connect(*requests)
        assert not requests or connection.recv(4) == b"OKAY"
        connection.sendall(data)
        return connection

    push = b"SEND" + struct.pack("<I", 14) + b"/sdcard/a,0644"
    stalled = [sending(data) for data in (b"", b"00", b"0010host") * 20]
    stalled += [sending(data, SELECT, "sync:") for data in (b"SEN", push + b"DATA\x10\0\0\0abc")]
    assert lab.run("adb", "shell", "echo", "meanwhile").stdout == "meanwhile\n"
    cut = sending(b"0010host")
    cut.shutdown(socket.SHUT_WR)
    for connection, expected in [
        (cut, b"cut short"),
        (sending(b"GET / HTTP/1.1\r\n\r\n"), b"four hex digits"),
        (sending(b"RECV\xff\xff\xff\xff", SELECT, "sync:"), b"more than a device takes"),
        (sending(push + b"DATA\xff\xff\xff\xff", SELECT, "sync:"), b"more than a device takes"),
        (sending(b"\0\xff\xff\xff\xff", SELECT, "shell,v2,raw:"), b"more than a shell takes"),
        *((connection, b"stalled") for connection in stalled),
    ]:
        assert expected in connection.recv(1000)


def test_a_server_that_stalls_or_dies_gives_an_error(lab):
    lab.gate("--listen", "6001")
    busy = connect(SELECT, "shell:sleep 100", port=6001)
    assert busy.recv(4) == b"OKAY"
    os.kill(server_id(), signal.SIGSTOP)
    for waiting in [connect(request, port=6001) for request in ("host:version", SELECT)]:
        assert b"no answer from the adb server" in rest(waiting)
    os.kill(server_id(), signal.SIGKILL)
    assert rest(busy) == b""
    assert b"no answer from the adb server" in rest(connect("host:devices", port=6001))


def test_a_run_refuses_a_direct_connection_to_adbd_and_no_other(lab):
    lab.add_phone(7001)
    lab.run("sh", "-c", "adb connect 127.0.0.1:7001 && adb -s 127.0.0.1:7001 wait-for-device")
    with socket.create_server(("127.0.0.1", 5557)):
        for host, port, is_refused in [("127.0.0.1", 5555, True), ("::1", 5555, True), ("127.0.0.1", 7001, True), ("127.0.0.1", 5557, False)]:
            ran = lab.in_run(sys.executable, "-c", DIRECT, host, str(port))
            assert ("direct-adbd (floor)" in ran.stderr, ran.returncode) == (is_refused, int(is_refused)), ran
    lab.run("adb", "kill-server")
    assert "direct-adbd" in lab.in_run(sys.executable, "-c", DIRECT, "127.0.0.1", "5555").stderr


def test_a_server_that_a_run_starts_is_gated_too(lab):
    lab.run("adb", "kill-server")
    erase = f"import adbutils; adbutils.AdbClient(port=6000).device('{SERIAL}').app_clear('a.b')"
    ran = lab.in_run("sh", "-c", f'adb -P 6000 wait-for-device shell echo up && {sys.executable} -c "{erase}"')
    assert ran.stdout == "up\n" and "needs approval" in ran.stderr and not lab.calls()


def test_run_and_doctor_name_the_flag_when_they_see_android(lab):
    def said(*options):
        ran = [lab.run(GATECTL, "run", *options, "--", "true").stderr, lab.run(GATECTL, "doctor", *options).stdout]
        assert ("--adb-gate" in ran[0]) == ("--adb-gate" in ran[1])
        return ran[0] if "--adb-gate" in ran[0] else ""

    assert "an adb server is running" in said() and not said("--adb-gate")
    lab.run("adb", "kill-server")
    eventually(lambda: not listens(5037))
    assert not said()
    (lab.root / "home/Android/Sdk").mkdir(parents=True)
    assert "there is an Android SDK" in said()
    lab.variables["ANDROID_HOME"] = str(lab.root)
    assert "ANDROID_HOME names an ungated" in said()
    lab.gate()
    assert not said()


def test_one_client_too_many_is_told_so(lab):
    lab.gate("--listen", "6001")
    tracking = []
    while len(tracking) < 512:
        # A client that has just left may still hold a place.
        connection = connect("host:track-devices", port=6001)
        if connection.recv(4) == b"OKAY":
            tracking.append(connection)
    assert b"already has 512 clients" in connect(port=6001).recv(1000)
