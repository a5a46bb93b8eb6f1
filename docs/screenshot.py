"""Draw `docs/status.svg` from a real daemon's status on a throwaway repo: `python -m docs.screenshot`."""

import io
import os
import tempfile
from pathlib import Path

from rich.console import Console

from crewd.ctl import terminal
from crewd.ctl.views.status import page
from tests.lab import Lab, eventually, write
from tests.test_guards import backdate

HOOK = (
    "mkdir -p node_modules/pkg; head -c 140M /dev/urandom >node_modules/pkg/blob; "
    "case $CREWD_BRANCH in bump-*) exit 1;; search-*) sleep 60;; esac"
)


def stage(lab):
    lab.new_repo("app")
    lab.start("gc.auto = true", 'gc.activity_window = "30m"', f"hooks.prepare_worktree = '{HOOK}'")
    failed, unmerged = lab.create("bump-node"), lab.create("dark-mode")
    lab.commit(unmerged, {"theme.css": "body {}\n"})
    write(unmerged / "PLAN.md")
    dirty, merged, *gone = (lab.landed(name) for name in ("retry-uploads", "fix-login", "old", "older"))
    for name in "abc":
        write(dirty / name)
    for tree, minutes in (failed, 4), (unmerged, 190), (dirty, 2900), (merged, 18), *((tree, 60) for tree in gone):
        lab.prepared(tree)
        backdate(lab, tree, minutes * 60)
    lab.gc()
    lab.trash()
    running = lab.create("search-index")
    eventually(lambda: lab.status(running)["prepare"]["state"] == "running")
    lab.json("clean", "--dry-run")  # it waits for the sizes


with tempfile.TemporaryDirectory() as top:
    lab = Lab(top)
    try:
        stage(lab)
        os.environ["HOME"] = str(lab.home)
        console = Console(record=True, width=80, file=io.StringIO())
        console.print(terminal.styled(*page(lab.json("status", "--refresh"), 80)))
    finally:
        lab.close()
print(console.export_text(clear=False))
picture = console.export_svg(title="crewctl status", unique_id="status")
picture = picture.replace("<text ", '<text xml:space="preserve" ')
# Without the web font, so that the picture loads nothing.
start, end = picture.index("@font-face"), picture.index(".status-matrix")
Path(__file__).with_name("status.svg").write_text(picture[:start] + picture[end:])
