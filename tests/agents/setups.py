"""Sets each agent up in a scratch home to talk to the mock model. Each gives its headless command and its variables."""

import json
import shutil
import socket
import sys
from pathlib import Path


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))


def claude(home, url, sandbox):
    settings = {"permissions": {"allow": ["Bash"]}, "sandbox": {"enabled": sandbox, "failIfUnavailable": sandbox}}
    write(home / ".claude/settings.json", settings)
    variables = {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": "dummy", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}
    return ["claude", "-p", "go", "--permission-mode", "default"], variables


def codex(home, url, sandbox):
    provider = f'[model_providers.mock]\nname = "mock"\nbase_url = "{url}/v1"\nwire_api = "responses"\nenv_key = "KEY"\n'
    quiet = "check_for_update_on_startup = false\nanalytics.enabled = false\nfeatures.plugins = false\n"
    write(home / ".codex/config.toml", f'model = "mock"\nmodel_provider = "mock"\n{quiet}{provider}')
    return ["codex", "exec", "--sandbox", "workspace-write" if sandbox else "danger-full-access", "go"], {"KEY": "dummy"}


def gemini(home, url, _):
    security = {"auth": {"selectedType": "gemini-api-key"}, "folderTrust": {"enabled": False}}
    quiet = {"privacy": {"usageStatisticsEnabled": False}, "telemetry": {"enabled": False}}
    write(home / ".gemini/settings.json", {"security": security, "general": {"enableAutoUpdate": False}, **quiet})
    return ["gemini", "--yolo", "-m", "gemini-2.5-flash", "-p", "go"], {"GEMINI_API_KEY": "dummy", "GOOGLE_GEMINI_BASE_URL": url}


def opencode(home, url, _):
    provider = {"npm": "@ai-sdk/anthropic", "options": {"baseURL": f"{url}/v1", "apiKey": "dummy"}, "models": {"mock": {}}}
    config = {"provider": {"mock": provider}, "model": "mock/mock", "autoupdate": False, "permission": "allow"}
    write(home / ".config/opencode/opencode.json", config)
    return ["opencode", "run", "go"], {"OPENCODE_DISABLE_MODELS_FETCH": "1", "OPENCODE_DISABLE_DEFAULT_PLUGINS": "1"}


PACKAGES = {claude: "@anthropic-ai/claude-code", codex: "@openai/codex", gemini: "@google/gemini-cli", opencode: "opencode-linux-x64"}


# For each agent: the variables that move its files, each with the directory that it stands for in the home.
MOVED_BY = {
    claude: {"CLAUDE_CONFIG_DIR": ".claude"},
    codex: {"CODEX_HOME": ".codex"},
    gemini: {"GEMINI_CLI_HOME": ""},
    opencode: {
        "XDG_CONFIG_HOME": ".config",
        "XDG_CACHE_HOME": ".cache",
        "XDG_DATA_HOME": ".local/share",
        "XDG_STATE_HOME": ".local/state",
    },
}


def set_up_moved(agent, home, url, sandbox):
    """Sets the agent up outside its usual place, behind a symbolic link."""
    (home / "elsewhere").mkdir()
    (home / "link").symlink_to("elsewhere")
    argv, variables = agent(home / "link", url, sandbox)
    return argv, variables | {name: str(home / "link" / inside) for name, inside in MOVED_BY[agent].items()}


def version(modules, agent):
    return json.loads((modules / PACKAGES[agent] / "package.json").read_text())["version"]


def search_path(modules, tools):
    node = Path(shutil.which("node")).parent
    return ":".join(map(str, [modules / ".bin", modules / "opencode-linux-x64/bin", tools, node, "/usr/bin", "/bin"]))


def require_isolation():
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("this only runs in a network namespace with nothing but loopback; use scripts/test-agents")
