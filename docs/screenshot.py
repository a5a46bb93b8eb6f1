"""Draw `docs/status.svg` from a real daemon's status on a throwaway repo: `python -m docs.screenshot`."""

import io
import os
import tempfile
from pathlib import Path

from rich.console import Console

from crewd.ctl import terminal
from crewd.ctl.commands import status
from tests.lab import Lab, eventually, write
from tests.test_guards import backdate

HOOK = "case $CREWD_BRANCH in bump-*) exit 1;; search-*) sleep 60;; esac"


def stage(lab):
    lab.new_repo("app")
    lab.elsewhere("git commit -q --allow-empty -m theirs; git push -q origin HEAD:refs/pull/482/head")
    lab.start("gc.auto = true", 'gc.activity_window = "30m"', f"hooks.prepare_worktree = '{HOOK}'")
    lab.git("fetch", "-q", "origin", "refs/pull/482/head")
    lab.prepared(lab.create("pr-482", "FETCH_HEAD"))
    lab.prepared(lab.create("bump-node"))
    lab.commit(unmerged := lab.create("dark-mode"), {"theme.css": "body {}\n"})
    dirty, merged, gone = (lab.landed(name) for name in ("retry-uploads", "fix-login", "old"))
    for name in "abc":
        write(dirty / name)
    for tree, minutes in (unmerged, 190), (dirty, 2900), (merged, 18), (gone, 60):
        lab.prepared(tree)
        backdate(lab, tree, minutes * 60)
    lab.gc()
    lab.trash()
    running = lab.create("search-index")
    eventually(lambda: lab.status(running)["prepare"]["state"] == "running")


with tempfile.TemporaryDirectory() as top:
    lab = Lab(top)
    try:
        stage(lab)
        os.environ["HOME"] = str(lab.home)
        console = Console(record=True, width=80, file=io.StringIO())
        console.print(terminal.styled(status.table(lab.json("status", "--refresh"), 80)))
    finally:
        lab.close()
picture = console.export_svg(title="crewctl status", unique_id="status").replace(
    "<text ", '<text xml:space="preserve" '
)
# Without the web font, so that the picture loads nothing.
start, end = picture.index("@font-face"), picture.index(".status-matrix")
Path(__file__).with_name("status.svg").write_text(picture[:start] + picture[end:])
