"""`prepare`: prepare a worktree again, or show how it would be."""

from argparse import Namespace

from crewd.ctl import client, naming, terminal
from crewd.ctl.commands import wait
from crewd.wire.replies import Plan


def prepare(arguments: Namespace) -> None:
    path = naming.worktree(arguments.path)
    if arguments.dry_run:
        plan = client.call("plan", path=path)
        terminal.report(arguments, plan, *_describe(plan))
    else:
        queued = client.call("prepare", path=path)
        wait.report(arguments, wait.until_ended(arguments, queued["path"], None))


def _describe(plan: Plan) -> list[str]:
    lines = [terminal.short(plan["workdir"])]
    if plan["held"]:
        command = f"crewctl prepare {terminal.quoted(plan['path'])}"
        lines += terminal.paragraph(f"it has someone else's commits, so this happens only on `{command}`", "  held: ")
    for file in plan["files"]:
        lines.append(f"  copy  {file['path']}" + (" (already there, so left alone)" if file["present"] else ""))
    for file_and_reason in plan["left_out"]:
        lines += terminal.paragraph(file_and_reason, "  skip  ")
    for step in plan["commands"]:
        lines.append(f"  run   {step['command']}  [layer: {step['layer']}, runner: {step['runner']}]")
    if not plan["commands"]:
        lines.append(f"  {plan['skipped'] or 'no hook is set, so nothing runs'}")
    return lines
