"""`libraries.py LIBRARY everyday|erase` uses a device through one of the libraries that never run adb."""

import sys
from pathlib import Path

SERIAL = "emulator-5554"


def adbutils(task):
    from adbutils import adb

    device = adb.device()
    if task == "erase":
        return device.app_clear("org.bank.app")
    assert device.shell("echo hello") == "hello" and device.shell2("exit 3", v2=True).returncode == 3
    device.click(1, 2)
    device.sync.push(Path("sent"), "/sdcard/sent")
    device.sync.pull("/sdcard/sent", "back")
    assert "sent" in [entry.path for entry in device.sync.list("/sdcard")]
    device.forward("tcp:6100", "tcp:6101")
    device.reverse("tcp:6102", "tcp:6103")


def ppadb(task):
    from ppadb.client import Client

    device = Client().device(SERIAL)
    if task == "erase":
        return device.shell("pm clear org.bank.app")
    assert device.shell("echo hello") == "hello\n"
    device.input_tap(1, 2)
    device.push("sent", "/sdcard/sent")
    device.pull("/sdcard/sent", "back")
    device.forward("tcp:6100", "tcp:6101")


{"adbutils": adbutils, "ppadb": ppadb}[sys.argv[1]](sys.argv[2])
