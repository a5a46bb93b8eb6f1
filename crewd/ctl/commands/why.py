"""`why`: one worktree's verdict in full."""

from argparse import Namespace

from crewd.ctl import client, naming, terminal
from crewd.ctl.views import worktree


def why(arguments: Namespace) -> None:
    tree = client.call("why", path=naming.worktree(arguments.path))
    terminal.report(arguments, tree, *worktree.explanation(tree))
