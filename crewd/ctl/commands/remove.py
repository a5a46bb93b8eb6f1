"""`remove`: stop watching repos."""

from argparse import Namespace

from crewd.config import added, load
from crewd.ctl import repos, terminal
from crewd.ctl.terminal import short
from crewd.files import paths
from crewd.messages.errors import CrewdError


def remove(arguments: Namespace) -> None:
    entries = [added.find(repos.named(path)) for path in arguments.paths]
    in_file = f"delete its entry in {paths.config('config.toml')}"
    known = {repo.path for repo in load.load().settings.repos}
    for entry in entries:
        if not entry.watch:
            raise CrewdError(f"{entry.path} was not added with `crewctl add`", in_file if entry.path in known else "")
    for entry in entries:
        entry.watch, entry.trusted_hooks = False, ""
        added.save(entry)
    repos.tell_daemon()
    still = {repo.path for repo in load.load().settings.repos}
    lines = []
    for entry in entries:
        lines.append(f"Removed {short(entry.path)}" + f", but it is still watched; {in_file}" * (entry.path in still))
    terminal.report(arguments, {"removed": [entry.path for entry in entries]}, *lines)
