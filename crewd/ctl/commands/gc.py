"""`force-gc`, or `gc`: fetch and sweep now."""

import os
from argparse import Namespace

from crewd.ctl import client, naming, terminal
from crewd.ctl.terminal import short
from crewd.wire.replies import Sweep

_DONE = {"collect": "Collected", "shelve": "Shelved", "strip": "Freed the dependencies of"}
_WOULD = {"collect": "Would collect", "shelve": "Would shelve", "strip": "Would free the dependencies of"}


def gc(arguments: Namespace) -> None:
    result = client.call(
        "gc",
        paths=[naming.worktree(path) for path in arguments.paths],
        dry_run=arguments.dry_run,
        ignore_activity=arguments.ignore_activity,
        from_hook=os.environ.get("CREWD_EVENT", "").startswith(("worktree_", "base_")),
    )
    terminal.report(arguments, result, *describe_sweep(result))


def describe_sweep(result: Sweep) -> list[str]:
    lines = []
    for tree in result["kept"]:
        reasons = (f"{reason['code']}: {reason['detail']}" for reason in tree["gc"]["reasons"])
        lines += [
            f"Kept {short(tree['path'])}",
            *(f"  {reason.replace('locked: locked', 'locked')}" for reason in reasons),
        ]
    for tree in result["collected"]:
        merge = tree["merge"]
        lines.append(f"{(_WOULD if result['dry_run'] else _DONE)[tree['done'] or 'collect']} {short(tree['path'])}")
        evidence = f"{merge['method']} in {merge['commit'][:10]}" if merge["commit"] else f"{merge['state']} and idle"
        lines.append(f"  {evidence}" + (f"; undo with `crewctl restore {tree['trash']}`" if tree["trash"] else ""))
    lines += (f"warning: {warning}" for warning in result["warnings"])
    done = "would go" if result["dry_run"] else "collected"
    return [*lines, f"{len(result['collected'])} {done}, {len(result['kept'])} kept."]
