"""crewd's hooks in the user's Claude Code settings. Everything else in the file stays as it was."""

import codecs
import json
import os
import re
import shlex
import stat
from typing import Any

from crewd.ctl.install import shipped
from crewd.ctl.terminal import short
from crewd.files import documents, paths
from crewd.messages.errors import CrewdError

_EVENTS = {
    "SessionStart": {},
    "SubagentStart": {},
    "PostToolUse": {"matcher": ".*"},
    "PostToolUseFailure": {"matcher": ".*"},
}


def file() -> str:
    return os.path.realpath(paths.claude("settings.json"))  # through a dotfile manager's link, not over it


def _is_ours(hook: object) -> bool:
    """A longer command line that happens to call crewctl is the user's own."""
    try:
        words = shlex.split(str(hook.get("command"))) if isinstance(hook, dict) else []
    except ValueError:
        return False
    program, *arguments = [word for word in words if not word.startswith("CREWD_HOME=")] or [""]
    if os.path.basename(program) == "crewctl":
        return arguments == ["hook", "claude"]
    return arguments == ["-P", "-m", "crewd.ctl", "hook", "claude"]


def _without_ours(groups: list[Any]) -> list[Any]:
    kept = []
    for group in groups:
        hooks = group.get("hooks") if isinstance(group, dict) else None
        if not isinstance(hooks, list) or not any(map(_is_ours, hooks)):
            kept.append(group)
        elif others := [hook for hook in hooks if not _is_ours(hook)]:
            kept.append(group | {"hooks": others})
    return kept


def _with_ours(groups: list[Any], ours: dict[str, Any]) -> list[Any]:
    others = _without_ours(groups)
    in_place = ours in groups and [group for group in groups if group != ours] == others
    return groups if in_place else [*others, ours]


def _edit(command: str | None) -> bool:
    """Leave exactly `command` as crewd's hook, or none. Returns whether that changed the file."""
    content = documents.read_bytes(file()) or b""
    settings = documents.parse_json(content, file()) if content.removeprefix(codecs.BOM_UTF8).strip() else {}
    before = settings.get("hooks", {}) if isinstance(settings, dict) else None
    if not isinstance(before, dict) or not all(isinstance(before.get(event, []), list) for event in _EVENTS):
        raise CrewdError(f"{file()} does not have the shape of Claude Code's settings", "mend it and try again")
    hooks = dict(before)
    for event, matcher in _EVENTS.items():
        groups = before.get(event, [])
        if command:
            ours = {**matcher, "hooks": [{"type": "command", "command": command, "timeout": 600}]}
            hooks[event] = _with_ours(groups, ours)
        elif groups:
            hooks[event] = _without_ours(groups)
            if not hooks[event]:
                del hooks[event]
    if hooks == before:
        return False
    settings["hooks"] = hooks
    if not hooks:
        del settings["hooks"]
    mode = stat.S_IMODE(os.stat(file()).st_mode) if os.path.exists(file()) else 0o600
    documents.write_whole(file(), _in_the_style_of(content, settings), mode=mode)
    return True


def _in_the_style_of(original: bytes, settings: dict[str, Any]) -> bytes:
    indent = re.search(rb'^([ \t]+)"', original, re.M)
    written = json.dumps(settings, indent=indent[1].decode() if indent else 2, ensure_ascii=False)
    if not original.endswith(b"}"):
        written += "\n"
    if b"\r\n" in original:
        written = written.replace("\n", "\r\n")
    return written.encode("utf-8-sig" if original.startswith(codecs.BOM_UTF8) else "utf-8", "backslashreplace")


def install() -> tuple[str, str]:
    assignments = [f"{name}={shlex.quote(value)}" for name, value in shipped.whereabouts().items()]
    _edit(" ".join([*assignments, shlex.join([*shipped.command("crewctl"), "hook", "claude"])]))
    return file(), f"Claude Code now waits for its worktree. The hooks are in {short(file())}."


def uninstall() -> tuple[str, str]:
    return file(), f"crewd's hooks are {'no longer' if _edit(None) else 'not'} in {short(file())}."
