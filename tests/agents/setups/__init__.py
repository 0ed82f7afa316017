"""Sets each agent up in a scratch home, to talk to the mock model."""

from .aider import Aider
from .claude import Claude
from .cline import Cline
from .codex import Codex
from .copilot import Copilot
from .crush import Crush
from .droid import Droid
from .gemini import Gemini
from .opencode import OpenCode
from .pi import Pi
from .qwen import Qwen

claude, codex, gemini = Claude(), Codex(), Gemini()
AGENTS = [claude, codex, gemini, OpenCode(), Copilot(), Qwen(), Pi(), Cline(), Droid(), Crush(), Aider()]
