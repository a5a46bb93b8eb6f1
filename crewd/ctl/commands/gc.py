"""`force-gc`, or `gc`: fetch and sweep now."""

from argparse import Namespace

from crewd.ctl import client, naming, terminal
from crewd.ctl.views import worktree


def gc(arguments: Namespace) -> None:
    result = client.call(
        "gc",
        paths=naming.worktrees(arguments.paths),
        dry_run=arguments.dry_run,
        ignore_activity=arguments.ignore_activity,
        from_hook=client.in_hook(),
    )
    lines = []
    for tree in result["kept"]:
        lines += worktree.kept(tree)
    for tree in result["collected"]:
        lines += worktree.collected(tree, dry_run=result["dry_run"])
    for warning in result["warnings"]:
        lines += terminal.paragraph(f"warning: {warning}", indent=2)
    stripped = sum(tree["done"] == "strip" for tree in result["collected"])
    gone = f"{len(result['collected']) - stripped} {'would go' if result['dry_run'] else 'collected'}"
    terminal.report(arguments, result, *lines, f"{gone}, {len(result['kept']) + stripped} kept.")
