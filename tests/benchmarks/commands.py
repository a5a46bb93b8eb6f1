"""Every quick command, through the real client, beside starting Python."""

import json
import sys

from tests.benchmarks import inputs
from tests.benchmarks.timing import as_long, command, median, set_up, until_idle


def commands(lab, _):
    set_up(lab)
    tree, *_ = inputs.check_out(lab, inputs.generate(lab, files=100, commits=50, branches=20)[0])
    lab.start()
    until_idle(lab)
    call = {"cwd": str(tree), "hook_event_name": "PostToolUse", "tool_name": "Bash", "tool_input": {"command": "ls"}}
    bare = median(21, command, lab, sys.executable, "-c", "pass")
    for argv in (
        *(["hook", "claude"], ["--help"], ["status"], ["wait", tree], ["why", tree], ["pin", tree], ["logs"]),
        *(["trash"], ["gc", "-n"], ["clean", "-n"], ["prepare", "-n", tree], ["add", lab.repo], ["doctor"]),
    ):
        ours = median(11, lambda argv: command(lab, "crewctl", *argv, stdin=json.dumps(call).encode()), argv)
        yield as_long(f"`crewctl {' '.join(word for word in argv if isinstance(word, str))}`", ours, bare)
