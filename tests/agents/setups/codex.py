import json
from typing import ClassVar

from model import Use

from .base import Agent, write


def patch(*lines):
    return Use("apply_patch", "\n".join(["*** Begin Patch", *lines, "*** End Patch", ""]))


class Codex(Agent):
    """It reads and searches through its shell."""

    name = "codex"
    package = "@openai/codex"
    moved_by: ClassVar = {"CODEX_HOME": ".codex"}
    has_sandbox = True
    disabled_by = ".codex/config.toml", "features.hooks = false\n"

    def set_up(self, home, url, sandbox=False, mcp=None):
        # It offers `apply_patch` only to a model that it knows. The notice keeps it from proposing a newer one.
        config = 'model = "gpt-5.5"\nmodel_provider = "mock"\nnotice.model_migrations."gpt-5.5" = "gpt-6-sol"\n'
        config += "check_for_update_on_startup = false\nanalytics.enabled = false\nfeatures.plugins = false\n"
        config += f'[model_providers.mock]\nname = "mock"\nbase_url = "{url}/v1"\nwire_api = "responses"\nenv_key = "KEY"\n'
        if mcp:
            config += f"[mcp_servers.notes]\ncommand = {json.dumps(mcp[0])}\nargs = {json.dumps(mcp[1:])}\n"
            config += 'required = true\ndefault_tools_approval_mode = "approve"\n'
        write(home / ".codex/config.toml", config)
        return ["codex", "exec", "--sandbox", "workspace-write" if sandbox else "danger-full-access", "go"], {"KEY": "dummy"}

    def set_up_terminal(self, home, project):
        config = home / ".codex/config.toml"
        unasked = 'sandbox_mode = "danger-full-access"\napproval_policy = "never"\n'
        write(config, f'{unasked}{config.read_text()}[projects."{project}"]\ntrust_level = "trusted"\n')
        return ["codex"]

    def shell(self, command):
        return Use("exec_command", {"cmd": command})

    def write(self, path, text):
        return patch(f"*** Add File: {path}", *(f"+{line}" for line in text.splitlines()))

    def edit(self, path, old, new):
        """`old` has to be whole lines."""
        removed, added = (f"-{line}" for line in old.splitlines()), (f"+{line}" for line in new.splitlines())
        return patch(f"*** Update File: {path}", "@@", *removed, *added)

    def mcp(self, tool, arguments):
        return Use(tool, arguments, "mcp__notes")
