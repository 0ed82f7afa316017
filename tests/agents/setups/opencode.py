from typing import ClassVar

from model import Use

from .base import Agent, write


class OpenCode(Agent):
    name = "opencode"
    package = "opencode-linux-x64"
    moved_by: ClassVar = {
        "XDG_CONFIG_HOME": ".config",
        "XDG_CACHE_HOME": ".cache",
        "XDG_DATA_HOME": ".local/share",
        "XDG_STATE_HOME": ".local/state",
    }

    def set_up(self, home, url, sandbox=False, mcp=None):
        provider = {"npm": "@ai-sdk/anthropic", "options": {"baseURL": f"{url}/v1", "apiKey": "dummy"}, "models": {"mock": {}}}
        config = {"provider": {"mock": provider}, "model": "mock/mock", "autoupdate": False, "permission": "allow"}
        if mcp:
            config["mcp"] = {"notes": {"type": "local", "command": mcp}}
        write(home / ".config/opencode/opencode.json", config)
        # Before it loads any plugin it tries to install its plugin package, which is slow to fail without a network.
        quiet = {"OPENCODE_DISABLE_MODELS_FETCH": "1", "OPENCODE_DISABLE_DEFAULT_PLUGINS": "1", "npm_config_offline": "true"}
        return ["opencode", "run", "go"], quiet

    def shell(self, command):
        return Use("bash", {"command": command, "description": "A step"})

    def read(self, path):
        return Use("read", {"filePath": path})

    def write(self, path, text):
        return Use("write", {"filePath": path, "content": text})

    def edit(self, path, old, new):
        return Use("edit", {"filePath": path, "oldString": old, "newString": new})

    def search(self, pattern, path):
        return Use("grep", {"pattern": pattern, "path": path})

    def mcp(self, tool, arguments):
        return Use(f"notes_{tool}", arguments)
