"""Real coding agents behind the gate, against a mock model.

`run.py list [PATTERN]` names the trials, and `run.py run NAME` runs one. scripts/test-agents gives each its own /tmp, network
and processes, so that no daemon outlives it.
"""

import fnmatch
import sys

import daemons
import headless
import interactive
from scene import scene_of, version


def main():
    verb, wanted = sys.argv[1], sys.argv[2] if sys.argv[2:] else "*"
    for agent, title, trial in [*headless.trials(), *interactive.trials(), *daemons.trials()]:
        name = f"{agent.name} {version(agent)}, {title}"
        if verb == "list" and fnmatch.fnmatch(name, wanted):
            print(name)
        elif verb == "run" and name == wanted:
            with scene_of(agent) as scene:
                try:
                    trial(scene)
                except AssertionError as problem:
                    sys.exit(f"FAILED: {name}, in {scene.home}\n{problem}")
            print(f"ok: {name}")


main()
