"""The part of the user's shell environment that the service gets."""

import os

from crewd.config import secrets
from crewd.config.schema import Settings
from crewd.ctl.install import shipped
from crewd.files import paths
from crewd.messages import text
from crewd.prepare import environment

_FOR_THE_DAEMON = (
    *("XDG_CONFIG_HOME", "XDG_STATE_HOME", "XDG_DATA_HOME"),
    *("CLAUDE_CONFIG_DIR", "CODEX_HOME", "COPILOT_HOME", "GEMINI_CLI_HOME"),
    *("GIT_CONFIG_GLOBAL", "GIT_SSH_COMMAND", "WORKTREE_GC", "WORKTREE_BOOTSTRAP"),
    *("WORKTREE_GC_GRACE_MIN", "AGENTIC_WORKTREE_BOOTSTRAP_CMD", "AGENTIC_WORKTREE_ENV_GLOBS"),
)
_SET_BY_THE_MANAGER = ("USER", "LOGNAME", "SHELL", "TMPDIR")


def variables(settings: Settings) -> dict[str, str]:
    """No secret is among them: they go into a file that other users can read."""
    scopes = settings.defaults, *settings.repos
    env = environment.ambient(())
    for scope in scopes:
        asked_for = environment.ambient(scope.prepare.env)
        env |= {name: value for name, value in asked_for.items() if not text.SECRET_NAME.search(name)}
    for scope in scopes:
        env = secrets.without_agent_keys(env, scope)
    env |= {name: os.environ[name] for name in _FOR_THE_DAEMON if name in os.environ}
    barred = {*_SET_BY_THE_MANAGER, *(name for scope in scopes for name in scope.build_secrets)}
    env = {name: text.without_logins(value) for name, value in env.items() if name not in barred}
    return env | shipped.whereabouts() | _lasting_ssh_agent()


def left_out(settings: Settings) -> list[str]:
    """Names that hooks would get from this shell, but not from the service, or not whole."""
    carried, in_file = variables(settings), secrets.read_file()
    names = set()
    for scope in settings.defaults, *settings.repos:
        here = environment.ambient(scope.prepare.env + scope.build_secrets)
        here = secrets.without_agent_keys(here, scope)
        names |= {name for name in here if name not in carried or text.URL_LOGIN.search(os.environ.get(name, ""))}
    return sorted(names - {*in_file, *_SET_BY_THE_MANAGER})


def _lasting_ssh_agent() -> dict[str, str]:
    """A socket made for one login would be stale at the next, and hide the one that the manager provides."""
    socket = os.environ.get("SSH_AUTH_SOCK", "")
    lasting = paths.within(socket, paths.home()) or paths.within(socket, "/run/user")
    return {"SSH_AUTH_SOCK": socket} if lasting and not paths.within(socket, f"{paths.home()}/.ssh/agent") else {}
