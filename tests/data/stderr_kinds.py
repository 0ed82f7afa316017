"""Runs its arguments once with each kind of standard error, and prints the status and what arrived there."""

import json
import os
import socket
import subprocess
import sys
import tempfile


def drain(descriptor):
    os.set_blocking(descriptor, False)
    return os.read(descriptor, 1 << 16).decode()


def in_file(flags):
    with tempfile.NamedTemporaryFile() as file:
        return os.open(file.name, os.O_RDONLY), os.open(file.name, os.O_WRONLY | flags)


KINDS = {
    "pipe": os.pipe,
    "socket": lambda: [end.detach() for end in socket.socketpair()],
    "terminal": os.openpty,
    "file": lambda: in_file(0),
    "appended file": lambda: in_file(os.O_APPEND),
}
for kind, make in KINDS.items():
    ours, theirs = make()
    status = subprocess.run(sys.argv[1:], stderr=theirs).returncode
    print(json.dumps({"kind": kind, "status": status, "said": drain(ours)}))
