from typing import ClassVar

from model import Use

from .base import Agent, write


class Gemini(Agent):
    name = "gemini"
    package = "@google/gemini-cli"
    moved_by: ClassVar = {"GEMINI_CLI_HOME": ""}

    def set_up(self, home, url, sandbox=False, mcp=None):
        settings = {
            "security": {"auth": {"selectedType": "gemini-api-key"}, "folderTrust": {"enabled": False}},
            "context": {"includeDirectories": [str(home.parent)]},
            "general": {"enableAutoUpdate": False},
            "privacy": {"usageStatisticsEnabled": False},
            "telemetry": {"enabled": False},
        }
        if mcp:
            settings["mcpServers"] = {"notes": {"command": mcp[0], "args": mcp[1:]}}
        write(home / ".gemini/settings.json", settings)
        return ["gemini", "--yolo", "-m", "gemini-2.5-flash", "-p", "go"], {"GEMINI_API_KEY": "dummy", "GOOGLE_GEMINI_BASE_URL": url}

    def shell(self, command):
        return Use("run_shell_command", {"command": command})

    def read(self, path):
        return Use("read_file", {"file_path": path})

    def write(self, path, text):
        return Use("write_file", {"file_path": path, "content": text})

    def edit(self, path, old, new):
        return Use("replace", {"file_path": path, "instruction": "A step", "old_string": old, "new_string": new})

    def search(self, pattern, path):
        return Use("grep_search", {"pattern": pattern, "dir_path": path})

    def mcp(self, tool, arguments):
        return Use(f"mcp_notes_{tool}", arguments)
