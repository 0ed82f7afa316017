from typing import ClassVar

from model import Use

from .base import Agent, write


class Copilot(Agent):
    name = "copilot"
    package = "@github/copilot"
    moved_by: ClassVar = {"COPILOT_HOME": ".copilot", "COPILOT_CACHE_HOME": ".cache/copilot"}
    disabled_by = ".github/copilot/settings.json", '{"disableAllHooks": true}'

    loses_hook = True

    def set_up(self, home, url, sandbox=False, mcp=None):
        if mcp:
            server = {"type": "local", "command": mcp[0], "args": mcp[1:], "tools": ["*"]}
            write(home / ".copilot/mcp-config.json", {"mcpServers": {"notes": server}})
        variables = {"COPILOT_PROVIDER_BASE_URL": f"{url}/v1", "COPILOT_MODEL": "mock", "COPILOT_OFFLINE": "true"}
        # Spelled "true", this also trusts the folder, so that the project's settings count.
        return ["copilot", "-p", "go", "--allow-all"], variables | {"COPILOT_ALLOW_ALL": "true"}

    def shell(self, command):
        return Use("bash", {"command": command, "description": "A step"})

    def read(self, path):
        return Use("view", {"path": path})

    def write(self, path, text):
        return Use("create", {"path": path, "file_text": text})

    def edit(self, path, old, new):
        return Use("edit", {"path": path, "old_str": old, "new_str": new})

    def search(self, pattern, path):
        return Use("grep", {"pattern": pattern, "paths": path, "output_mode": "content"})

    def mcp(self, tool, arguments):
        return Use(f"notes-{tool}", arguments)
