"""The `crewctl` command. What agents and prompts call constantly is answered before argparse is imported."""

import json
import os
import sys

from crewd.ctl import client
from crewd.files import paths
from crewd.messages.errors import CrewdError


def main() -> int:
    paths.insist_on_utf8()
    try:
        code = _run(sys.argv[1:])
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        return 0
    except KeyboardInterrupt:
        return 130
    except (CrewdError, OSError) as error:
        from crewd.messages import text

        print(f"crewctl: {text.printable(str(error))}", file=sys.stderr)
        return error.exit_code if isinstance(error, CrewdError) else 1
    return code


def _run(words: list[str]) -> int:
    if len(words) == 2 and words[0] == "hook" and words[1] in ("claude", "codex", "gemini", "copilot", "opencode"):
        from crewd.ctl import agent_events

        return agent_events.hook(words[1])
    if words[:1] == ["status"] and "--json" in words and set(words[1:]) <= {"--json", "--refresh"}:
        print(json.dumps(client.call("status", refresh="--refresh" in words)))
        return 0
    from crewd.ctl import arguments

    return arguments.run(words)
