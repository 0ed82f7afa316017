from typing import ClassVar

from model import Use

from .base import Agent, write


class Cline(Agent):
    name = "cline"
    package = "cline"
    moved_by: ClassVar = {"CLINE_DIR": ".cline"}

    def set_up(self, home, url, sandbox=False, mcp=None):
        settings = home / ".cline/data/settings"
        provider = {"provider": "openai-compatible", "apiKey": "dummy", "model": "mock", "baseUrl": f"{url}/v1"}
        providers = {"openai-compatible": {"settings": provider, "updatedAt": "2026-01-01T00:00:00.000Z", "tokenSource": "manual"}}
        write(settings / "providers.json", {"version": 1, "lastUsedProvider": "openai-compatible", "providers": providers})
        write(settings / "global-settings.json", {"telemetryOptOut": True, "autoUpdateEnabled": False})
        if mcp:
            write(settings / "cline_mcp_settings.json", {"mcpServers": {"notes": {"command": mcp[0], "args": mcp[1:]}}})
        # A prompt of one word is taken for a mistyped subcommand. Without `--act` it has fewer tools.
        return ["cline", "--act", "--auto-approve", "true", "go on"], {"CLINE_NO_AUTO_UPDATE": "1"}

    def shell(self, command):
        return Use("run_commands", {"commands": [command]})

    def read(self, path):
        return Use("read_files", {"files": [{"path": path}]})

    def write(self, path, text):
        return Use("editor", {"path": path, "new_text": text})

    def edit(self, path, old, new):
        return Use("editor", {"path": path, "old_text": old, "new_text": new})

    def search(self, pattern, path):
        """It always searches the whole project."""
        return Use("search_codebase", {"queries": [pattern]})

    def mcp(self, tool, arguments):
        return Use(f"notes__{tool}", arguments)
