"""Debian's real adbd in a box of its own, with mksh, toybox, and stand-ins for Android's tools that only leave a mark.

`phone.py DIRECTORY PORT` runs one. On port 5555 an adb server takes it for `emulator-5554`.
"""

import errno
import os
import platform
import socket
import struct
import subprocess
import sys
from pathlib import Path

UNPACKED = Path(__file__).resolve().parents[2] / "target/adbd"
TOYBOX = "cat chmod cp dd echo ls mkdir mv rm sleep stat touch"
STAND_INS = "am cmd getprop input logcat pm screencap settings wm"
STAND_IN = '#!/usr/bin/dash\necho "${0##*/} $*" >> /data/calls\necho Success\n'


def without_vsock():
    """A seccomp filter. adbd asks for no key, and a network namespace does not hold vsock."""
    number = {"x86_64": 41, "aarch64": 198}[platform.machine()]
    load, equals, give = 0x20, 0x15, 0x06
    steps = [
        (load, 0, 0, 0),
        (equals, 0, 3, number),
        (load, 0, 0, 16),
        (equals, 0, 1, socket.AF_VSOCK),
        (give, 0, 0, 0x50000 | errno.EAFNOSUPPORT),
        (give, 0, 0, 0x7FFF0000),
    ]
    descriptor = os.memfd_create("filter", 0)
    os.pwrite(descriptor, b"".join(struct.pack("HBBI", *step) for step in steps), 0)
    return descriptor


def furnish(root):
    for name in ["bin", "system/bin", "sdcard/DCIM", "data/local/tmp"]:
        (root / name).mkdir(parents=True)
    programs = {"bin/sh": '#!/usr/bin/dash\nPATH=/system/bin TMPDIR=/data/local/tmp exec /usr/bin/mksh "$@"\n'}
    programs |= {f"system/bin/{name}": STAND_IN for name in STAND_INS.split()}
    for name, text in programs.items():
        (root / name).write_text(text)
        (root / name).chmod(0o755)
    for name in TOYBOX.split():
        (root / "system/bin" / name).symlink_to(f"/unpacked/{next(UNPACKED.glob('**/bin/toybox')).relative_to(UNPACKED)}")
    (root / "system/bin/sh").symlink_to("/bin/sh")
    (root / "data/calls").touch()


def start(root, port):
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("adbd only runs in a network of its own; use tests/adb/isolated")
    assert UNPACKED.exists(), "scripts/unpack-adbd makes target/adbd"
    furnish(root)
    libraries = f"/unpacked/usr/lib/{platform.machine()}-linux-gnu"
    rules = without_vsock()
    box = ["bwrap", "--unshare-user", "--uid", "2000", "--unshare-pid", "--cap-drop", "ALL", "--die-with-parent", "--clearenv"]
    box += ["--seccomp", str(rules), "--ro-bind", "/usr", "/usr", "--ro-bind", UNPACKED, "/unpacked", "--dev", "/dev", "--proc", "/proc"]
    box += ["--symlink", "usr/lib", "/lib", "--symlink", "usr/lib64", "/lib64", "--chdir", "/"]
    for name in ["bin", "system", "sdcard", "data"]:
        box += ["--bind", root / name, f"/{name}"]
    box += ["--setenv", "LD_LIBRARY_PATH", f"{libraries}/android:{libraries}", "--setenv", "ADBD_PORT", str(port)]
    with open(root / "output", "w") as output:
        return subprocess.Popen([*box, "/unpacked/usr/lib/android-sdk/platform-tools/adbd"], pass_fds=[rules], stdout=output, stderr=output)


if __name__ == "__main__":
    start(Path(sys.argv[1]), int(sys.argv[2])).wait()
