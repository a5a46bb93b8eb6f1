"""The `crewctl` command. What agents and prompts call constantly is answered before argparse is imported."""

from __future__ import annotations

import os
import sys
from types import SimpleNamespace

from crewd.ctl import HOOKED_AGENTS
from crewd.files import paths
from crewd.messages.errors import CrewdError, UsageError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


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
    if len(words) == 2 and words[0] == "hook" and words[1] in HOOKED_AGENTS:
        from crewd.ctl import agent_events

        return agent_events.hook(words[1])
    then: list[str] = []
    if words[:1] == ["wait"] and "--" in words:
        words, then = words[: words.index("--")], words[words.index("--") + 1 :]
        if not then:
            raise UsageError("there is no command after --")
    if words[:1] == ["wait"] and len(words) <= 2 and not words[-1].startswith("-"):
        from crewd.ctl.commands.wait import wait

        return wait(_parsed(path=words[1] if words[1:] else None, timeout=None, json=False, then=then))
    if words[:1] == ["status"] and set(words[1:]) <= {"--json", "--refresh"}:
        from crewd.ctl.commands.status import status

        status(_parsed(path=None, watch=False, json="--json" in words, refresh="--refresh" in words))
        return 0
    from crewd.ctl import arguments

    return arguments.run(words, then)


def _parsed(**values: object) -> Any:
    """What argparse would give."""
    return SimpleNamespace(**values)
