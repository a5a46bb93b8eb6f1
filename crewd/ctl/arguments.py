"""crewctl's command line. `docs/commands.md` is tested against it."""

import argparse
import importlib
from collections.abc import Callable
from typing import Any

from crewd import __version__
from crewd.config.runner_names import RUNNER_NAMES
from crewd.messages import text
from crewd.messages.errors import UsageError

_EXAMPLES = """\
examples:
  crewctl install                    run crewd as a user service
  crewctl add . --prepare 'npm ci'   watch this repo
  crewctl status                     every worktree, and what happens to it next
  crewctl wait -- codex              start an agent once its worktree is ready
  crewctl restore PATH               undo a collection
"""
_Add = Callable[..., argparse.Action]


def _duration(value: str) -> float:
    try:
        return text.parse_duration(f"{value}s" if value.replace(".", "", 1).isdigit() else value)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _count(value: str) -> int:
    if not value.isascii() or not value.isdigit():
        raise argparse.ArgumentTypeError(f"{value!r} is not a whole number")
    return int(value)


def _path(
    add: _Add, name: str = "path", nargs: str | None = "?", about: str = "a worktree or its branch (default: here)"
) -> None:
    action: Any = add(name, nargs=nargs, metavar="PATH", help=about)
    action.complete = {"bash": "_shtab_compgen_dirs", "zsh": "_files -/", "fish": "(__fish_complete_directories)"}


def parser() -> argparse.ArgumentParser:
    layout = argparse.RawDescriptionHelpFormatter
    about = "Talk to crewd, which prepares new git worktrees and collects the merged ones."
    top = argparse.ArgumentParser("crewctl", description=about, epilog=_EXAMPLES, formatter_class=layout)
    top.add_argument("--version", action="version", version=f"crewctl {__version__}")
    commands = top.add_subparsers(title="commands", metavar="COMMAND", dest="name")

    def command(name: str, handler: str, summary: str, example: str, *aliases: str, json: bool = True) -> _Add:
        epilog = f"example:\n  crewctl {name} {example}".rstrip()
        sub = commands.add_parser(
            name, aliases=aliases, help=summary, description=summary, epilog=epilog, formatter_class=layout
        )
        sub.set_defaults(handler=handler)
        if json:
            sub.add_argument("--json", action="store_true", help="print JSON")
        return sub.add_argument

    add = command("status", "status:status", "show every worktree and what happens to it next", "--watch")
    _path(add, about="only this repo or worktree")
    add("--refresh", action="store_true", help="look at the disk again first")
    add("--watch", action="store_true", help="keep it live")
    _path(command("why", "status:why", "explain one worktree's verdict in full", ".claude/worktrees/fix"))
    add = command("force-gc", "collecting:force_gc", "fetch and sweep now; every guard holds", "--dry-run", "gc")
    _path(add, "paths", "*", "only these repos or worktrees")
    add("-n", "--dry-run", action="store_true", help="only say what would go")
    add("--ignore-activity", action="store_true", help="waive the activity window, and nothing else")
    add = command("logs", "logs:logs", "show the daemon's events, or one worktree's and its hook's output", "-f .")
    _path(add, about="a worktree or repo")
    add("-f", "--follow", action="store_true", help="keep printing")
    add("-n", "--lines", type=_count, default=50, metavar="N", help="how many past lines (default: 50)")
    add = command("wait", "preparing:wait", "wait for a worktree's preparation, then run COMMAND", "-- npm test")
    _path(add)
    add("--timeout", type=_duration, metavar="D", help="give up after this long, such as 90s")
    add = command("prepare", "preparing:prepare", "prepare again, or release a held or adopted worktree", "--dry-run")
    _path(add)
    add("-n", "--dry-run", action="store_true", help="only show the files, commands and runner")
    add = command(
        "task", "preparing:task", "record a task's policy before its worktree exists", "eng-1 --from issue.json"
    )
    add("branch", metavar="BRANCH")
    add("--label", action="append", default=[], metavar="L", help="one of the task's labels")
    add("--from", dest="file", metavar="FILE", help="the issue as JSON; - is stdin")
    add("--repo", metavar="PATH", help="the repo (default: here)")
    add = command("trash", "collecting:trash", "list what can be restored, or delete it for good", "empty 3fa9c2d1")
    add("action", nargs="?", choices=("list", "empty"), default="list")
    add("entries", nargs="*", metavar="PATH|ID", help="only these entries")
    add("-y", "--yes", action="store_true", help="do not ask first")
    add = command(
        "restore", "collecting:restore", "bring a worktree back from the trash, pinned", ".claude/worktrees/fix"
    )
    add("entry", metavar="PATH|ID")
    _path(command("pin", "collecting:pin", "keep a worktree, whatever its state", ""))
    _path(command("unpin", "collecting:pin", "let a pinned worktree be collected", ""))
    command("pause", "collecting:pause", "hold all automatic work", "")
    command("resume", "collecting:pause", "carry on after a pause", "")
    add = command("add", "commands.repos:add", "watch repos", "~/dev/app --prepare 'npm ci'")
    _path(add, "paths", "*", "any folder in a repo (default: here)")
    add("--prepare", metavar="COMMAND", help="the hook that prepares each new worktree")
    add("--runner", choices=RUNNER_NAMES, help="the sandbox that the hook runs in")
    add("--root", action="append", default=[], metavar="DIR", help="another folder that holds worktrees")
    add("--warm", action=argparse.BooleanOptionalAction, help="keep the hook's result ready for the next worktree")
    _path(
        command("remove", "commands.repos:remove", "stop watching repos; nothing is deleted", "~/dev/app"),
        "paths",
        "+",
        "a repo",
    )
    _path(
        command("trust", "commands.repos:trust", "let a repo's conditional hooks run, as they are now", ""),
        about="a repo",
    )
    _path(command("untrust", "commands.repos:trust", "stop running a repo's conditional hooks", ""), about="a repo")
    command("reload", "commands.repos:reload", "read the settings again now", "")
    _path(
        command("conditional-hooks", "commands.repos:conditional_hooks", "show the conditional hooks in force", ""),
        about="a repo",
    )
    add = command(
        "hook", "agents:hook", "handle a Claude Code hook event from stdin", "claude < event.json", json=False
    )
    add("agent", choices=("claude",))
    add("--timeout", type=_duration, metavar="D", help="wait at most this long for preparation (default: 570s)")
    command("emit", "agents:emit", "handle another agent's tool event from stdin", "< event.json")
    for name, summary in ("install", "set up the service, or an agent's hooks"), ("uninstall", "reverse install"):
        add = command(name, "commands.install:install", summary, "claude")
        add("what", nargs="?", choices=("service", "claude", "pi"), default="service")
    command("doctor", "commands.doctor:doctor", "check the set-up, and say how to mend it", "")
    add = command("completions", "arguments:completions", "print a shell's completion script", "zsh", json=False)
    add("shell", choices=("bash", "zsh", "fish"))
    return top


def completions(arguments: argparse.Namespace) -> int:
    import shtab

    print(shtab.complete(parser(), arguments.shell))
    return 0


def run(words: list[str]) -> int:
    then: list[str] = []
    if words[:1] == ["wait"] and "--" in words:
        words, then = words[: words.index("--")], words[words.index("--") + 1 :]
        if not then:
            raise UsageError("there is no command after --")
    top = parser()
    arguments = top.parse_args(words, argparse.Namespace(then=then))
    if arguments.name is None:
        top.print_help()
        return UsageError.exit_code
    module, function = arguments.handler.split(":")  # by name, so that only one command's imports are paid for
    return int(getattr(importlib.import_module(f"crewd.ctl.{module}"), function)(arguments) or 0)
