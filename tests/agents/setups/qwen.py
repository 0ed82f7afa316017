from typing import ClassVar

from model import Use

from .base import Agent, write


class Qwen(Agent):
    """It needs Node 22, and edits or overwrites only a file that it has read."""

    name = "qwen"
    package = "@qwen-code/qwen-code"
    moved_by: ClassVar = {"QWEN_HOME": ".qwen"}
    disabled_by = ".qwen/settings.json", '{"disableAllHooks": true}'

    def set_up(self, home, url, sandbox=False, mcp=None):
        settings = {
            "security": {"auth": {"selectedType": "openai"}},
            "privacy": {"usageStatisticsEnabled": False},
            "general": {"enableAutoUpdate": False},
            # Its memory's own agent would be handed the uses too.
            "memory": {"enableManagedAutoMemory": False},
        }
        if mcp:
            settings["mcpServers"] = {"notes": {"command": mcp[0], "args": mcp[1:], "alwaysLoadTools": True}}
        write(home / ".qwen/settings.json", settings)
        return ["qwen", "--yolo", "-p", "go"], {"OPENAI_BASE_URL": f"{url}/v1", "OPENAI_API_KEY": "dummy", "OPENAI_MODEL": "mock"}

    def shell(self, command):
        return Use("run_shell_command", {"command": command, "is_background": False})

    def read(self, path):
        return Use("read_file", {"file_path": path})

    def write(self, path, text):
        return Use("write_file", {"file_path": path, "content": text})

    def edit(self, path, old, new):
        return Use("edit", {"file_path": path, "old_string": old, "new_string": new})

    def search(self, pattern, path):
        return Use("grep_search", {"pattern": pattern, "path": path})

    def mcp(self, tool, arguments):
        return Use(f"mcp__notes__{tool}", arguments)
