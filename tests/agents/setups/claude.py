from typing import ClassVar

from model import Use

from .base import Agent, write


class Claude(Agent):
    name = "claude"
    package = "@anthropic-ai/claude-code"
    moved_by: ClassVar = {"CLAUDE_CONFIG_DIR": ".claude"}
    has_sandbox = True
    disabled_by = ".claude/settings.json", '{"disableAllHooks": true, "env": {"CLAUDE_CODE_SIMPLE": "1"}}'

    def set_up(self, home, url, sandbox=False, mcp=None):
        allowed = ["Bash", "Read", "Edit", "Write", "Grep", "mcp__notes"]
        settings = {"permissions": {"allow": allowed}, "sandbox": {"enabled": sandbox, "failIfUnavailable": sandbox}}
        write(home / ".claude/settings.json", settings)
        # It only offers Grep when a flag names it.
        argv = ["claude", "-p", "go", "--allowedTools", "Grep", "--permission-mode", "default"]
        if mcp:
            write(home / "mcp.json", {"mcpServers": {"notes": {"command": mcp[0], "args": mcp[1:]}}})
            argv += ["--mcp-config", str(home / "mcp.json")]
        return argv, {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": "dummy", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}

    def set_up_terminal(self, home, project):
        trusted = {str(project): {"hasTrustDialogAccepted": True}}
        write(home / ".claude.json", {"hasCompletedOnboarding": True, "customApiKeyResponses": {"approved": ["dummy"]}, "projects": trusted})
        return ["claude", "--permission-mode", "default"]

    def shell(self, command):
        return Use("Bash", {"command": command, "description": "A step"})

    def read(self, path):
        return Use("Read", {"file_path": path})

    def write(self, path, text):
        return Use("Write", {"file_path": path, "content": text})

    def edit(self, path, old, new):
        return Use("Edit", {"file_path": path, "old_string": old, "new_string": new})

    def search(self, pattern, path):
        return Use("Grep", {"pattern": pattern, "path": path})

    def mcp(self, tool, arguments):
        return Use(f"mcp__notes__{tool}", arguments)
