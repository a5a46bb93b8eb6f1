"""crewd's hooks in the user's Claude Code settings. Everything else in the file stays as it was."""

import json
import os
import re
import shlex
import stat
from typing import Any

from crewd import documents, paths
from crewd.ctl.setup import shipped
from crewd.ctl.terminal import short
from crewd.errors import CrewdError

_EVENTS = {
    "SessionStart": {},
    "SubagentStart": {},
    "PostToolUse": {"matcher": ".*"},
    "PostToolUseFailure": {"matcher": ".*"},
}
_OURS = re.compile(r"""(crewctl'?|crewd\.ctl) hook claude$""")


def file() -> str:
    return os.path.realpath(paths.claude("settings.json"))  # through a dotfile manager's link, not over it


def _is_ours(hook: object) -> bool:
    return isinstance(hook, dict) and bool(_OURS.search(str(hook.get("command"))))


def _without_ours(groups: list[Any]) -> list[Any]:
    kept = []
    for group in groups:
        hooks = group.get("hooks") if isinstance(group, dict) else None
        if not isinstance(hooks, list) or not any(map(_is_ours, hooks)):
            kept.append(group)
        elif others := [hook for hook in hooks if not _is_ours(hook)]:
            kept.append(group | {"hooks": others})
    return kept


def _edit(command: str | None) -> None:
    content = documents.read_bytes(file()) or b""
    settings = documents.parse_json(content, file()) if content.strip() else {}
    before = settings.get("hooks", {}) if isinstance(settings, dict) else None
    if not isinstance(before, dict) or not all(isinstance(before.get(event, []), list) for event in _EVENTS):
        raise CrewdError(f"{file()} does not have the shape of Claude Code's settings", "mend it and try again")
    hooks = dict(before)
    for event, matcher in _EVENTS.items():
        ours = {**matcher, "hooks": [{"type": "command", "command": command, "timeout": 600}]}
        if ours not in before.get(event, []):
            hooks[event] = _without_ours(before.get(event, [])) + ([ours] if command else [])
        if not hooks[event] and before.get(event) != []:
            del hooks[event]
    if hooks == before:
        return
    settings["hooks"] = hooks
    if not hooks:
        del settings["hooks"]
    indent = re.search(rb'^([ \t]+)"', content, re.M)
    written = json.dumps(settings, indent=indent[1].decode() if indent else 2, ensure_ascii=False) + "\n"
    written = written.replace("\n", "\r\n") if b"\r\n" in content else written
    mode = stat.S_IMODE(os.stat(file()).st_mode) if content else 0o600
    documents.write_whole(file(), written.encode(errors="backslashreplace"), mode=mode)


def install() -> tuple[str, str]:
    home = f"CREWD_HOME={shlex.quote(os.path.dirname(paths.runtime()))} " if os.environ.get("CREWD_HOME") else ""
    _edit(home + shlex.join([*shipped.command("crewctl"), "hook", "claude"]))
    return file(), f"Claude Code now waits for its worktree. The hooks are in {short(file())}."


def uninstall() -> tuple[str, str]:
    _edit(None)
    return file(), f"crewd's hooks are no longer in {short(file())}."
