"""`done`: move worktrees into the trash now, merged or not, clean or not."""

from argparse import Namespace

from crewd.ctl import client, naming, own_processes, terminal
from crewd.ctl.terminal import quoted
from crewd.ctl.views import worktree
from crewd.files import paths
from crewd.wire.replies import Retired


def done(arguments: Namespace) -> int:
    here = naming.here()
    chosen = naming.worktrees(arguments.paths or ["."])
    result = client.call(
        "done", paths=chosen, stop=arguments.stop, own_pids=own_processes.pids(), from_hook=client.in_hook()
    )
    lines = []
    for tree in result["collected"]:
        lines += _stopped(tree) + worktree.collected(tree)
        if paths.within(here, tree["path"]):
            lines += terminal.paragraph(f"Your shell was in it, so run `cd {quoted(tree['repo'])}`.")
    for tree in result["kept"]:
        lines += _stopped(tree) + worktree.kept(tree)
        if _stop_would_help(tree) and not arguments.stop:
            lines += terminal.paragraph(f"`crewctl done --stop {quoted(tree['path'])}` ends its processes", "  ", 4)
    terminal.report(arguments, result, *lines)
    return 1 if result["kept"] else 0


def _stop_would_help(tree: Retired) -> bool:
    """It does not end an agent's session, nor anything while another guard holds."""
    return all(reason["code"] == "in_use" and "using it" in reason["detail"] for reason in tree["gc"]["reasons"])


def _stopped(tree: Retired) -> list[str]:
    return [f"Stopped {process['name']} (pid {process['pid']})" for process in tree["stopped"]]
