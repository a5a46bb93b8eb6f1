"""`clean`: `done` for every worktree that is finished or has long been idle, after showing the plan."""

import sys
from argparse import Namespace
from collections.abc import Iterator

from crewd.ctl import client, confirm, naming, terminal
from crewd.ctl.views import clean as view
from crewd.messages import text
from crewd.wire.replies import Candidate, Clean, Done

_BATCH = 16


def clean(arguments: Namespace) -> int:
    plan = client.call("clean", paths=naming.worktrees(arguments.paths), older_than=arguments.older_than)
    going = plan["worktrees"]
    if not arguments.json:
        terminal.say(*view.plan(plan, arguments.older_than))
    if arguments.dry_run or not going or not (arguments.yes or confirm.can_ask()):
        summary = f"Would clear {view.total(going)}." if going else _nothing_to_do(arguments.older_than)
        terminal.report(arguments, plan, *terminal.paragraph(summary))
        if not arguments.dry_run and not arguments.yes:
            confirm.require_terminal()
        return 0
    confirm.require(f"Move {view.total(going)} into the trash?", yes=arguments.yes)

    result: Done = {"collected": [], "kept": []}
    try:
        for batch in _batches(going, show_progress=sys.stderr.isatty() and not arguments.json):
            # Standing in a worktree keeps it: unlike `done`, this command did not name it.
            answer = client.call(
                "done", paths=batch, own_pids=[], older_than=arguments.older_than, from_hook=client.in_hook()
            )
            result["collected"] += answer["collected"]
            result["kept"] += answer["kept"]
    finally:  # after Ctrl-C or an error too, the user must learn what went
        _report(arguments, plan, result)
    return 1 if result["kept"] else 0


def _nothing_to_do(older_than: float) -> str:
    return f"Nothing to clear: no worktree that may go is finished, or idle for {text.span(older_than)}."


def _batches(going: list[Candidate], *, show_progress: bool) -> Iterator[list[str]]:
    paths = [tree["path"] for tree in going]
    if not show_progress:
        yield paths
        return
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress

    with Progress("Clearing", BarColumn(), MofNCompleteColumn(), console=Console(stderr=True)) as progress:
        task = progress.add_task("", total=len(paths))
        for start in range(0, len(paths), _BATCH):
            batch = paths[start : start + _BATCH]
            yield batch
            progress.advance(task, len(batch))


def _report(arguments: Namespace, plan: Clean, result: Done) -> None:
    ids = {tree["path"]: tree["trash"] for tree in result["collected"]}
    cleared = [tree for tree in plan["worktrees"] if tree["path"] in ids]
    size = sum(tree["size"] for tree in cleared)
    as_json = {
        "worktrees": [{**tree, "trash": ids[tree["path"]]} for tree in cleared],
        "size": size,
        "kept": [*plan["kept"], *result["kept"]],
        "warnings": plan["warnings"],
    }
    terminal.report(arguments, as_json, *view.outcome(result["collected"], size, result["kept"]))
