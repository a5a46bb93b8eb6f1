"""The agents that `crewctl install` can hook into."""

import contextlib
import json
import os
import shutil
from collections.abc import Callable

from msgspec import Struct

from crewd.ctl.agent_events import GIVES_UP_AFTER
from crewd.ctl.install import codex_trust
from crewd.ctl.install.hook_files import InSettings, OwnFile, command_line, script
from crewd.ctl.terminal import short
from crewd.files import paths
from crewd.messages.errors import CrewdError
from crewd.tools import codex, copilot, gemini


class Agent(Struct, frozen=True):
    title: str
    program: str
    home: Callable[[], str]
    hooks: InSettings | OwnFile
    effect: str = "waits for its worktree"
    step_needed: Callable[[], str] = lambda: ""
    """What only its user can do, before the installed hooks run."""

    def is_present(self) -> bool:
        return os.path.isdir(self.home()) or shutil.which(self.program) is not None

    def install(self) -> str:
        self.hooks.install()
        if step := self.step_needed():
            return f"crewd's hook is in {short(self.hooks.file())}. {step}"
        return f"{self.title} now {self.effect}, through {short(self.hooks.file())}."

    def uninstall(self) -> str:
        if not self.hooks.are_installed():
            return f"crewd is not installed in {self.title}."
        self.hooks.uninstall()
        return f"crewd's hooks are no longer in {short(self.hooks.file())}."


def _opencode_home() -> str:
    return f"{paths.xdg('XDG_CONFIG_HOME', '.config')}/opencode"


def _pi_home() -> str:
    return os.path.expanduser(os.environ.get("PI_CODING_AGENT_DIR") or f"{paths.home()}/.pi/agent")


def _copilot_hooks() -> bytes:
    hook = {"type": "command", "bash": command_line("copilot"), "timeoutSec": GIVES_UP_AFTER}
    return json.dumps({"version": 1, "hooks": {"sessionStart": [hook]}}, indent=2).encode() + b"\n"


_EVERY_TOOL = {"matcher": ".*"}
_CLAUDE_EVENTS: dict[str, dict[str, str]] = {
    "SessionStart": {},
    "SubagentStart": {},
    "UserPromptSubmit": {},
    "PostToolUse": _EVERY_TOOL,
    "PostToolUseFailure": _EVERY_TOOL,
}
_CLAUDE = InSettings("claude", lambda: paths.claude("settings.json"), _CLAUDE_EVENTS, GIVES_UP_AFTER)
_CODEX = InSettings("codex", lambda: codex.home("hooks.json"), {"SessionStart": {}}, GIVES_UP_AFTER)
# In a terminal, Gemini does not wait for its SessionStart hooks. Its timeouts are in milliseconds.
_GEMINI = InSettings(
    "gemini", lambda: gemini.home("settings.json"), {"BeforeAgent": {}}, GIVES_UP_AFTER * 1000, allows_comments=True
)
_COPILOT = OwnFile(lambda: copilot.home("hooks", "crewd.json"), _copilot_hooks)
_OPENCODE = OwnFile(lambda: f"{_opencode_home()}/plugins/crewd.js", lambda: script("opencode-plugin.js"))
_PI = OwnFile(lambda: f"{_pi_home()}/extensions/crewd.ts", lambda: script("pi-extension.ts"))

AGENTS = {
    agent.program: agent
    for agent in (
        Agent("Claude Code", "claude", paths.claude, _CLAUDE),
        Agent("Codex", "codex", codex.home, _CODEX, step_needed=lambda: codex_trust.step_needed(_CODEX)),
        Agent("Gemini CLI", "gemini", gemini.home, _GEMINI),
        Agent("Copilot", "copilot", copilot.home, _COPILOT),
        Agent("OpenCode", "opencode", _opencode_home, _OPENCODE),
        Agent("Pi", "pi", _pi_home, _PI, effect="sends its tool events to crewd"),
    )
}


def advice() -> list[str]:
    """A sentence for each installed hook that waits for a step by the user."""
    steps = []
    for agent in AGENTS.values():
        with contextlib.suppress(CrewdError):  # broken settings are for the agent itself to report
            if agent.hooks.are_installed() and (step := agent.step_needed()):
                steps.append(step)
    return steps
