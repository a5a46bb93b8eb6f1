"""The two ways to hook into an agent: an entry in its settings, or a file that is crewd's alone."""

import codecs
import json
import os
import shlex
import stat
from collections.abc import Callable
from typing import Any

from msgspec import Struct

from crewd.ctl.install import json_text, shipped
from crewd.files import documents
from crewd.messages.errors import CrewdError

_PLACEHOLDER = b'{ argv: ["crewctl"], env: {} }'


def command_line(agent: str) -> str:
    assignments = [f"{name}={shlex.quote(value)}" for name, value in shipped.whereabouts().items()]
    return " ".join([*assignments, shlex.join([*shipped.command("crewctl"), "hook", agent])])


def script(template: str) -> bytes:
    """One of the shipped plugins, told how to start crewctl."""
    crewctl = json.dumps({"argv": shipped.command("crewctl"), "env": shipped.whereabouts()})
    return shipped.template(f"ctl/install/{template}").replace(_PLACEHOLDER, crewctl.encode())


class OwnFile(Struct, frozen=True):
    file: Callable[[], str]
    content: Callable[[], bytes]

    def are_installed(self) -> bool:
        return os.path.lexists(self.file())

    def install(self) -> None:
        documents.write_whole(self.file(), self.content(), mode=0o644)

    def uninstall(self) -> None:
        os.unlink(self.file())


class InSettings(Struct, frozen=True):
    """Settings in Claude Code's shape: `{"hooks": {EVENT: [{"matcher": ..., "hooks": [HOOK]}]}}`."""

    agent: str
    path: Callable[[], str]
    events: dict[str, dict[str, str]]
    """Each event, with the other keys of its group."""
    timeout: int
    allows_comments: bool = False

    def file(self) -> str:
        return os.path.realpath(self.path())  # through a dotfile manager's link, not over it

    def are_installed(self) -> bool:
        return any(map(self.find, self.events))

    def find(self, event: str) -> list[tuple[int, int, dict[str, Any]]]:
        """The place of each of crewd's hooks, as its group's number, its own number, and the group."""
        groups = self._read()[2].get("hooks", {}).get(event, [])
        return [
            (group_number, number, group)
            for group_number, group in enumerate(groups)
            for number, hook in enumerate(_hooks_in(group))
            if self._is_ours(hook)
        ]

    def install(self) -> None:
        self._edit({"type": "command", "command": command_line(self.agent), "timeout": self.timeout})

    def uninstall(self) -> None:
        self._edit(None)

    def _read(self) -> tuple[bytes, str, dict[str, Any]]:
        """The file's byte order mark, its text and its settings."""
        file = self.file()
        content = documents.read_bytes(file) or b""
        text = documents.decode(content, file)
        if not (json_text.without_comments(text) if self.allows_comments else text).strip():
            text = (text + "\n").lstrip() + "{}\n"
        bare = json_text.without_comments(text) if self.allows_comments else text
        settings = documents.parse_json(bare.encode(), file)
        hooks = settings.get("hooks", {}) if isinstance(settings, dict) else None
        if not isinstance(hooks, dict) or not all(isinstance(hooks.get(event, []), list) for event in self.events):
            raise CrewdError(f'{file} must hold an object whose "hooks" has a list for each event', "mend it")
        return codecs.BOM_UTF8 if content.startswith(codecs.BOM_UTF8) else b"", text, settings

    def _edit(self, ours: dict[str, Any] | None) -> None:
        """Leave exactly `ours` as crewd's hook, or none."""
        mark, text, settings = self._read()
        before = settings.get("hooks", {})
        hooks = dict(before)
        for event, matcher in self.events.items():
            groups = self._with_only(before.get(event, []), {**matcher, "hooks": [ours]} if ours else None)
            if groups:
                hooks[event] = groups
            elif before.get(event):
                del hooks[event]
        if hooks == before:
            return
        settings["hooks"] = hooks
        if not hooks:
            del settings["hooks"]
        mode = stat.S_IMODE(os.stat(self.file()).st_mode) if os.path.exists(self.file()) else 0o600
        content = json_text.rewrite(text, settings).encode(errors="backslashreplace")
        documents.write_whole(self.file(), mark + content, mode=mode)

    def _with_only(self, groups: list[Any], ours: dict[str, Any] | None) -> list[Any]:
        """`ours` takes the place of an older self, since Codex files its user's trust by each group's position."""
        kept = []
        for group in groups:
            others = [hook for hook in _hooks_in(group) if not self._is_ours(hook)]
            if others == _hooks_in(group):
                kept.append(group)
            elif others:
                kept.append(group | {"hooks": others})
            elif ours:
                kept.append(ours)
                ours = None
        return [*kept, ours] if ours else kept

    def _is_ours(self, hook: object) -> bool:
        """A longer command line that happens to call crewctl is the user's own."""
        try:
            words = shlex.split(str(hook.get("command"))) if isinstance(hook, dict) else []
        except ValueError:
            return False
        program, *arguments = [word for word in words if not word.startswith("CREWD_HOME=")] or [""]
        if os.path.basename(program) == "crewctl":
            return arguments == ["hook", self.agent]
        return arguments == ["-P", "-m", "crewd.ctl", "hook", self.agent]


def _hooks_in(group: object) -> list[Any]:
    hooks = group.get("hooks") if isinstance(group, dict) else None
    return hooks if isinstance(hooks, list) else []
