from typing import ClassVar

from model import Use

from .base import Agent, write


class Droid(Agent):
    name = "droid"
    package = "droid"
    moved_by: ClassVar = {"FACTORY_HOME_OVERRIDE": ""}
    disabled_by = ".factory/settings.json", '{"hooks": {"hooksDisabled": true}}'

    def set_up(self, home, url, sandbox=False, mcp=None):
        model = {"model": "mock", "id": "custom:mock", "baseUrl": url, "apiKey": "dummy", "provider": "anthropic"}
        write(home / ".factory/settings.json", {"customModels": [model]})
        if mcp:
            write(home / ".factory/mcp.json", {"mcpServers": {"notes": {"type": "stdio", "command": mcp[0], "args": mcp[1:]}}})
        return ["droid", "exec", "--skip-permissions-unsafe", "-m", "custom:mock", "go"], {"FACTORY_AIRGAP_ENABLED": "1"}

    def shell(self, command):
        return Use("Execute", {"command": command, "summary": "A step"})

    def read(self, path):
        return Use("Read", {"file_path": path})

    def write(self, path, text):
        return Use("Create", {"file_path": path, "content": text})

    def edit(self, path, old, new):
        return Use("Edit", {"file_path": path, "old_str": old, "new_str": new})

    def search(self, pattern, path):
        return Use("Grep", {"pattern": pattern, "path": path})

    def mcp(self, tool, arguments):
        return Use(f"notes___{tool}", arguments)
