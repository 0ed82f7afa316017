from model import Use

from .base import Agent, write


class Aider(Agent):
    """It has no tools. It acts on the text of one reply, so a run takes only one use."""

    name = "aider"
    # From PyPI, so it is not in `node_modules`.
    package = "aider-chat"
    has_hook = False
    takes_one_use = True

    def set_up(self, home, url, sandbox=False, mcp=None):
        metadata = home / ".aider.model.metadata.json"
        write(metadata, {"openai/mock": {"max_input_tokens": 200000, "litellm_provider": "openai", "mode": "chat"}})
        quiet = ["--no-check-update", "--no-analytics", "--no-show-release-notes", "--no-show-model-warnings", "--no-gitignore"]
        options = ["--model", "openai/mock", "--edit-format", "diff", "--map-tokens", "0", "--no-pretty", "--no-fancy-input", *quiet]
        # With no input each question gets its default, which is yes. `--yes-always` would refuse every shell command.
        variables = {"OPENAI_API_BASE": f"{url}/v1", "OPENAI_API_KEY": "dummy", "LITELLM_LOCAL_MODEL_COST_MAP": "True"}
        return ["aider", *options, "--message", "go"], variables

    def shell(self, command):
        return Use("reply", f"```bash\n{command}\n```\n")

    def write(self, path, text):
        return self.edit(path, "", text)

    def edit(self, path, old, new):
        """`old` and `new` are whole lines."""
        old, new = ("".join(f"{line}\n" for line in text.splitlines()) for text in (old, new))
        return Use("reply", f"{path}\n```\n<<<<<<< SEARCH\n{old}=======\n{new}>>>>>>> REPLACE\n```\n")
