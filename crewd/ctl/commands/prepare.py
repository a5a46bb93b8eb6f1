"""`prepare`: prepare a worktree again, or show how it would be."""

import sys
from argparse import Namespace

from crewd.ctl import client, naming, terminal
from crewd.ctl.commands.wait import finish, until_ended
from crewd.ctl.terminal import short


def prepare(arguments: Namespace) -> None:
    if not arguments.dry_run:
        path = client.call("prepare", path=naming.worktree(arguments.path))["path"]
        finish(arguments, until_ended(path, None, progress=sys.stderr.isatty() and not arguments.json))
        return
    plan = client.call("plan", path=naming.worktree(arguments.path))
    lines = [short(plan["workdir"])]
    lines += ["  held: it has someone else's commits, so this happens only on `crewctl prepare`"] * plan["held"]
    lines += (f"  copy  {file['path']}{' (already there, so left alone)' * file['present']}" for file in plan["files"])
    lines += (
        f"  run   {step['command']}  [layer: {step['layer']}, runner: {step['runner']}]" for step in plan["commands"]
    )
    if not plan["commands"]:
        lines.append(f"  {plan['skipped'] or 'no hook is set, so nothing runs'}")
    terminal.report(arguments, plan, *lines)
