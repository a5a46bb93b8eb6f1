"""`why`: one worktree's verdict in full."""

from argparse import Namespace

from crewd.ctl import client, naming, terminal
from crewd.ctl.commands.status import what_next
from crewd.ctl.terminal import short


def _labelled(label: str, lines: list[str]) -> list[str]:
    return [f"  {'' if number else label:<8} {line}" for number, line in enumerate(lines)]


def why(arguments: Namespace) -> None:
    tree = client.call("why", path=naming.worktree(arguments.path))
    merge, prepare, gc = tree["merge"], tree["prepare"], tree["gc"]
    evidence = [f"{merge['state']}: {merge['detail']}"]
    if merge["state"] == "merged":
        evidence = [
            f"merged into {tree['base']} by {merge['method']}: {merge['detail']}",
            f"landed in {merge['commit']}",
        ]
    outlook = what_next(tree, tree["auto"])[0] if gc["action"] else "it stays until the reasons above are gone"
    kept = [f"{reason['code']}: {reason['detail']}" for reason in gc["reasons"]]
    terminal.report(
        arguments,
        tree,
        short(tree["path"]),
        f"  branch   {tree['branch'] or 'detached'} at {(tree['head'] or 'no commit')[:12]}",
        f"  prepare  {': '.join(filter(None, [prepare['state'], prepare['detail']]))}",
        *_labelled("merge", evidence),
        *_labelled("kept", kept),
        f"  next     {outlook}",
    )
