"""crewctl's command line. `docs/commands.md` is tested against it."""

import argparse
import importlib
from collections.abc import Sequence

from crewd import __version__
from crewd.config.runner_names import RUNNER_NAMES
from crewd.ctl import HOOKED_AGENTS
from crewd.messages import text
from crewd.messages.errors import UsageError

_EXAMPLES = """\
examples:
  crewctl setup                      set up the whole machine
  crewctl add . --prepare 'npm ci'   watch one repo
  crewctl status                     every worktree, and what happens to it next
  crewctl wait -- codex              start an agent once its worktree is ready
  crewctl done                       put this worktree in the trash now
  crewctl clean                      clear all the finished and idle ones
  crewctl restore PATH               undo a collection
"""
_LIST_OPTIONS = {
    "root": ("DIR", "another folder or glob for worktrees; a relative one starts at the repo"),
    "host": ("HOST", "let the hook reach this host, *.domain or host:port"),
    "read": ("PATH", "let the hook read this"),
    "write": ("PATH", "let the hook write this"),
}
_COMPLETE_FOLDERS = {"bash": "_shtab_compgen_dirs", "zsh": "_files -/", "fish": "(__fish_complete_directories)"}


def _duration(value: str) -> float:
    return _age(f"{value}s" if value.replace(".", "", 1).isdigit() else value)


def _age(value: str) -> float:
    """A bare 30 is refused: it is meant as days, and as seconds it would take every worktree."""
    try:
        return 0 if value == "0" else text.parse_duration(value)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _count(value: str) -> int:
    if not value.isascii() or not value.isdigit():
        raise argparse.ArgumentTypeError(f"{value!r} is not a whole number")
    return int(value)


def _flag(command: argparse.ArgumentParser, *names: str, about: str) -> None:
    command.add_argument(*names, action="store_true", help=about)


def _repeatable(command: argparse.ArgumentParser, name: str, metavar: str, about: str) -> None:
    command.add_argument(name, action="append", default=[], metavar=metavar, help=about)


def _paths(
    command: argparse.ArgumentParser, about: str, *, name: str = "paths", nargs: str = "*", metavar: str = "PATH"
) -> None:
    action = command.add_argument(name, nargs=nargs, metavar=metavar, help=about)
    action.complete = _COMPLETE_FOLDERS  # type: ignore[attr-defined]  # shtab's convention


def _path(command: argparse.ArgumentParser, about: str = "a worktree or its branch (default: here)") -> None:
    _paths(command, about, name="path", nargs="?")


class _Commands:
    def __init__(self, top: argparse.ArgumentParser) -> None:
        self._parsers = top.add_subparsers(title="commands", metavar="COMMAND", dest="name")

    def add(
        self, name: str, summary: str, example: str = "", *, handler: str = "", alias: str = "", json: bool = True
    ) -> argparse.ArgumentParser:
        """Unless `handler` names another, the command NAME is the function NAME in `commands/NAME.py`."""
        command = self._parsers.add_parser(
            name,
            aliases=[alias] if alias else [],
            help=summary,
            description=summary,
            epilog=f"example:\n  crewctl {name} {example}".rstrip(),
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        command.set_defaults(handler=handler or f"commands.{name}:{name}")
        if json:
            command.add_argument("--json", action="store_true", help="print JSON")
        return command


def _looking(commands: _Commands) -> None:
    command = commands.add("status", "show every worktree and what happens to it next", "--watch")
    _path(command, "only this repo or worktree")
    _flag(command, "--refresh", about="look at the disk again first")
    _flag(command, "--watch", about="keep it live: scroll, sort, filter and act")

    _path(commands.add("why", "explain one worktree's verdict in full", ".claude/worktrees/fix"))

    command = commands.add("logs", "show the daemon's events, or a worktree's hook output", "-f .")
    _path(command, "a worktree or repo")
    _flag(command, "-f", "--follow", about="keep printing")
    command.add_argument("-n", "--lines", type=_count, default=50, metavar="N", help="past lines (default: 50)")


def _preparing(commands: _Commands) -> None:
    command = commands.add("wait", "wait until a worktree is ready, then run COMMAND", "-- npm test")
    _path(command)
    command.add_argument("--timeout", type=_duration, metavar="D", help="give up after this long, such as 90s")

    command = commands.add("prepare", "prepare again, or release a held or adopted worktree", "--dry-run")
    _path(command)
    _flag(command, "-n", "--dry-run", about="only show the files, commands and runner")

    command = commands.add("task", "record a task's policy before its worktree exists", "eng-1 --from issue.json")
    command.add_argument("branch", metavar="BRANCH")
    _repeatable(command, "--label", "L", "one of the task's labels")
    command.add_argument("--from", dest="file", metavar="FILE", help="the issue as JSON; - is stdin")
    command.add_argument("--repo", metavar="PATH", help="the repo (default: here)")


def _collecting(commands: _Commands) -> None:
    command = commands.add("done", "move worktrees into the trash now, merged or not", "--stop")
    _paths(command, "worktrees or their branches (default: here)")
    _flag(command, "--stop", about="end the processes that are in the way")

    command = commands.add("clean", "clear every worktree that is finished or long idle", "--older-than 30d")
    _paths(command, "only these repos or worktrees")
    about = "how long an unfinished worktree must have been idle (default: 14d)"
    command.add_argument("--older-than", type=_age, default="14d", metavar="D", help=about)
    _flag(command, "-n", "--dry-run", about="only show the plan")
    _flag(command, "-y", "--yes", about="do not ask first")

    summary = "fetch and sweep now; every guard holds"
    command = commands.add("force-gc", summary, "--dry-run", handler="commands.gc:gc", alias="gc")
    _paths(command, "only these repos or worktrees")
    _flag(command, "-n", "--dry-run", about="only say what would go")
    _flag(command, "--ignore-activity", about="waive the activity window, and nothing else")

    command = commands.add("trash", "list what can be restored, or delete it for good", "empty 3fa9c2d1")
    command.add_argument("action", nargs="?", choices=("list", "empty"), default="list")
    command.add_argument("entries", nargs="*", metavar="PATH|ID", help="only these entries")
    _flag(command, "-y", "--yes", about="do not ask first")

    command = commands.add("restore", "bring worktrees back from the trash, pinned", ".claude/worktrees/fix")
    command.add_argument("entries", nargs="+", metavar="PATH|ID", help="paths, ids or branches")

    _path(commands.add("pin", "keep a worktree, whatever its state"))
    _path(commands.add("unpin", "let a pinned worktree be collected", handler="commands.pin:pin"))
    commands.add("pause", "stop all automatic work")
    commands.add("resume", "carry on after a pause", handler="commands.pause:pause")


def _configuring(commands: _Commands) -> None:
    command = commands.add("setup", "set up the whole machine: repos, service and agents", "~/dev")
    _paths(command, "also search these folders for repos", name="dirs", metavar="DIR")
    _flag(command, "-n", "--dry-run", about="only show the plan")
    _flag(command, "-y", "--yes", about="do not ask first")
    _flag(command, "--no-service", about="do not install the user service")
    _flag(command, "--undo", about="reverse what setup did")

    command = commands.add("add", "watch repos, or change their settings", "~/dev/app --prepare 'npm ci'")
    _paths(command, "any folder in a repo (default: here)")
    command.add_argument("--prepare", metavar="COMMAND", help="the hook that prepares each new worktree")
    command.add_argument("--runner", choices=RUNNER_NAMES, help="the sandbox that the hook runs in")
    command.add_argument("--detect", action=argparse.BooleanOptionalAction, help="install from the lockfiles")
    command.add_argument("--warm", action=argparse.BooleanOptionalAction, help="keep a spare for the next worktree")
    command.add_argument("--manage", choices=("roots", "agents", "all"), help="which worktrees crewd manages")
    for option, (metavar, about) in _LIST_OPTIONS.items():
        _repeatable(command, f"--{option}", metavar, about)
        _repeatable(command, f"--no-{option}", metavar, "take one out again")
    options = ("prepare", "runner", "detect", "warm", "manage", *_LIST_OPTIONS)
    about = f"go back to the default for one of: {', '.join(options)}"
    command.add_argument("--unset", action="append", default=[], choices=options, metavar="OPTION", help=about)

    _paths(commands.add("remove", "stop watching repos; nothing is deleted", "~/dev/app"), "a repo", nargs="+")
    _path(commands.add("trust", "let a repo's conditional hooks run, as they are now"), "a repo")
    _path(commands.add("untrust", "stop running a repo's conditional hooks", handler="commands.trust:trust"), "a repo")
    commands.add("reload", "read the settings again now")

    handler = "commands.conditional_hooks:conditional_hooks"
    _path(commands.add("conditional-hooks", "show the conditional hooks in force", handler=handler), "a repo")


def _installing(commands: _Commands) -> None:
    for name, summary in ("install", "set up the service, or an agent's hooks"), ("uninstall", "reverse install"):
        command = commands.add(name, summary, "claude", handler="commands.install:install")
        command.add_argument("what", nargs="?", choices=("service", "pi", *HOOKED_AGENTS), default="service")

    command = commands.add("doctor", "check the set-up, and say how to mend it")
    _flag(command, "--self-test", about="run the main job on a scratch repo")

    summary = "handle an agent's hook event from stdin"
    command = commands.add("hook", summary, "claude < event.json", json=False)
    command.add_argument("agent", choices=HOOKED_AGENTS)
    command.add_argument("--timeout", type=_duration, metavar="D", help="the longest wait (default: 570s)")

    commands.add("emit", "handle another agent's tool event from stdin", "< event.json")

    command = commands.add("completions", "print a shell's completion script", "zsh", json=False)
    command.add_argument("shell", choices=("bash", "zsh", "fish"))


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(
        "crewctl",
        description="Talk to crewd, which prepares new git worktrees and collects the merged ones.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    top.add_argument("--version", action="version", version=f"crewctl {__version__}")
    commands = _Commands(top)
    for add_group in _looking, _preparing, _collecting, _configuring, _installing:
        add_group(commands)
    return top


def run(words: list[str], then: Sequence[str] = ()) -> int:
    """`then` is the command after `wait --`."""
    top = parser()
    arguments = top.parse_args(words, argparse.Namespace(then=list(then)))
    if arguments.name is None:
        top.print_help()
        return UsageError.exit_code
    module, function = arguments.handler.split(":")  # by name, so that only one command's imports are paid for
    return int(getattr(importlib.import_module(f"crewd.ctl.{module}"), function)(arguments) or 0)
