"""What a trial has to know of an agent. Each module beside this one has a subclass."""

import json
from typing import ClassVar


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))


class Agent:
    # Its profile's name, and the package in `node_modules` that has its version.
    name: str
    package: str
    # The variables that move its files, each with the directory that it stands for in the home.
    moved_by: ClassVar[dict[str, str]] = {}
    has_sandbox = False
    has_hook = True
    takes_one_use = False
    # A part of what its model hears of a stopped `terraform destroy`.
    refusal = ":destroy (preset)"
    # A file of a project, and the text by which it switches the user's hooks off.
    disabled_by: tuple[str, str] | None = None
    # That switches the run's hook off too, so all that a run can do is to say so.
    loses_hook = False

    def set_up(self, home, url, sandbox=False, mcp=None):
        """Points it at the mock model, with none of its own questions. Gives its headless command and its variables.

        `mcp` is the argv of an MCP server that it is to know as `notes`.
        """
        raise NotImplementedError

    def set_up_terminal(self, home, project):
        """Answers the questions of its first start in a terminal, and gives its command there."""
        raise NotImplementedError

    # Each of these gives the `Use` by which the model asks for that, or None if the agent has no such tool. Paths are absolute.

    def shell(self, command):
        return None

    def read(self, path):
        return None

    def write(self, path, text):
        return None

    def edit(self, path, old, new):
        return None

    def search(self, pattern, path):
        return None

    def mcp(self, tool, arguments):
        return None
