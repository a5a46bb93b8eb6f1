"""`task`: record whether a task opts out of preparation."""

import sys
from argparse import Namespace
from typing import Any

from crewd.ctl import client, naming, terminal
from crewd.files import documents
from crewd.messages import text
from crewd.messages.errors import UsageError

SKIP_LABEL = "groundcrew-skip-prepare"


def task(arguments: Namespace) -> None:
    if not arguments.label and not arguments.file:
        raise UsageError("the task has no policy", "give --label or --from")
    skip = SKIP_LABEL in arguments.label or (bool(arguments.file) and _opts_out(_issue(arguments.file)))
    branch = arguments.branch.removeprefix("refs/heads/")
    result = client.call("task", path=naming.absolute(arguments.repo), branch=branch, skip=skip)
    terminal.report(arguments, result, f"{branch}: {'prepareWorktree skipped' if skip else 'prepared as usual'}")


def _issue(file: str) -> dict[str, Any]:
    source = "the issue on stdin" if file == "-" else file
    with sys.stdin.buffer if file == "-" else open(file, "rb") as stream:
        content = stream.read(documents.MAX_BYTES + 1)
    if len(content) > documents.MAX_BYTES:
        raise UsageError(f"{source} is larger than the limit of {text.size(documents.MAX_BYTES)}")
    issue = documents.parse_json(content, source)
    for wrapper in "data", "issue":  # Linear's API and webhooks wrap it
        if isinstance(issue, dict) and isinstance(issue.get(wrapper), dict) and "id" not in issue:
            issue = issue[wrapper]
    if not isinstance(issue, dict):
        raise UsageError(f"{source} must be one JSON object")
    if issue.get("worktreePreparation") not in (None, "skip"):
        raise UsageError(f'{source}: worktreePreparation can only be "skip"')
    return issue


def _opts_out(issue: dict[str, Any]) -> bool:
    labels = issue.get("labels")
    labels = labels.get("nodes") if isinstance(labels, dict) else labels
    names = (
        [label.get("name") if isinstance(label, dict) else label for label in labels]
        if isinstance(labels, list)
        else []
    )
    return issue.get("worktreePreparation") == "skip" or SKIP_LABEL in names
