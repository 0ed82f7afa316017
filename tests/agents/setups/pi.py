from typing import ClassVar

from model import Use

from .base import Agent, write


class Pi(Agent):
    """It needs Node 22, and its search needs `rg` on PATH."""

    name = "pi"
    package = "@earendil-works/pi-coding-agent"
    moved_by: ClassVar = {"PI_CODING_AGENT_DIR": ".pi/agent"}

    def set_up(self, home, url, sandbox=False, mcp=None):
        provider = {"baseUrl": f"{url}/v1", "api": "openai-completions", "apiKey": "dummy", "models": [{"id": "mock"}]}
        write(home / ".pi/agent/models.json", {"providers": {"mock": provider}})
        if mcp:
            server = {"command": mcp[0], "args": mcp[1:], "exposure": "direct"}
            write(home / ".pi/agent/mcp.json", {"mcpServers": {"notes": server}})
        return ["pi", "--model", "mock/mock", "--tools", "+grep,+find,+ls", "-p", "go"], {"PI_OFFLINE": "1"}

    def shell(self, command):
        return Use("bash", {"command": command})

    def read(self, path):
        return Use("read", {"path": path})

    def write(self, path, text):
        return Use("write", {"path": path, "content": text})

    def edit(self, path, old, new):
        return Use("edit", {"path": path, "edits": [{"oldText": old, "newText": new}]})

    def search(self, pattern, path):
        return Use("grep", {"pattern": pattern, "path": path})

    def mcp(self, tool, arguments):
        return Use(f"mcp__notes__{tool}", arguments)
