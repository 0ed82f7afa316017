from typing import ClassVar

from model import Use

from .base import Agent, write


class Crush(Agent):
    """Its npm package only downloads it from elsewhere. conda-forge's build is from before its hooks."""

    name = "crush"
    package = "crush"
    has_hook = False
    # It starts programs with no shell, and drops the output of one that did not start.
    refusal = "operation not permitted"
    moved_by: ClassVar = {"XDG_CONFIG_HOME": ".config", "XDG_CACHE_HOME": ".cache", "XDG_DATA_HOME": ".local/share"}

    def set_up(self, home, url, sandbox=False, mcp=None):
        model = {"id": "mock", "name": "mock", "context_window": 200000, "default_max_tokens": 1000}
        provider = {"type": "openai-compat", "base_url": f"{url}/v1", "api_key": "dummy", "models": [model]}
        config = {
            "providers": {"mock": provider},
            "models": {size: {"provider": "mock", "model": "mock"} for size in ("large", "small")},
            "options": {"disable_provider_auto_update": True, "disable_metrics": True},
        }
        if mcp:
            config["mcp"] = {"notes": {"type": "stdio", "command": mcp[0], "args": mcp[1:]}}
        write(home / ".config/crush/crush.json", config)
        # `run` asks no questions.
        return ["crush", "run", "--quiet", "go"], {}

    def shell(self, command):
        return Use("bash", {"command": command, "description": "A step"})

    def read(self, path):
        return Use("view", {"file_path": path})

    def write(self, path, text):
        return Use("write", {"file_path": path, "content": text})

    def edit(self, path, old, new):
        return Use("edit", {"file_path": path, "old_string": old, "new_string": new})

    def search(self, pattern, path):
        return Use("grep", {"pattern": pattern, "path": path})

    def mcp(self, tool, arguments):
        return Use(f"mcp_notes_{tool}", arguments)
