"""A program in a pseudo-terminal, as a person would start it."""

import fcntl
import os
import re
import select
import struct
import subprocess
import termios
import time

# This only keeps a broken trial from hanging.
PATIENCE = 90
ESCAPES = re.compile(r"\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(\x07|\x1b\\)|.)")
DRAWINGS = re.compile("[\u2500-\u28ff]")
# The agents ask where the cursor is and what kind of terminal this is, and wait for the answers.
ANSWERS = {b"\x1b[6n": b"\x1b[1;1R", b"\x1b[c": b"\x1b[?62c"}


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.1)
    return bool(condition())


class Terminal:
    def __init__(self, argv, cwd, variables):
        self.master, slave = os.openpty()
        fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("HHHH", 50, 200, 0, 0))
        session = ["setsid", "--ctty", "--wait", *argv]
        self.process = subprocess.Popen(session, cwd=cwd, env=variables, stdin=slave, stdout=slave, stderr=slave)
        os.close(slave)
        self.output = b""

    def text(self):
        return DRAWINGS.sub("", ESCAPES.sub(" ", self.output.decode(errors="replace")))

    def shows(self, words):
        """Blanks do not count, since an interface may move the cursor instead of printing them."""
        return "".join(words.split()) in "".join(self.text().split())

    def read(self):
        """Takes what the program has printed. It gives False once the program has closed the terminal."""
        if not select.select([self.master], [], [], 0.1)[0]:
            return True
        try:
            chunk = os.read(self.master, 1 << 16)
        except OSError:
            return False
        self.output += chunk
        for question, answer in ANSWERS.items():
            self.type(answer * chunk.count(question))
        return True

    def wait_until(self, condition):
        """Says whether the condition came to hold while the program ran."""
        deadline = time.monotonic() + PATIENCE
        while not condition() and time.monotonic() < deadline and self.read():
            pass
        return bool(condition())

    def type(self, keys):
        os.write(self.master, keys)

    def submit(self, line):
        """Enter comes after a pause, since an interface takes keys that arrive together for pasted text."""
        self.type(line.encode())
        pause = time.monotonic() + 1
        self.wait_until(lambda: time.monotonic() > pause)
        self.type(b"\r")

    def finish(self):
        """Waits for the program to end by itself, and gives its status."""
        self.wait_until(lambda: False)
        return self.process.wait(PATIENCE)

    def hang_up(self):
        os.close(self.master)
        self.process.wait(PATIENCE)
