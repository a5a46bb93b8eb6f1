"""`remove`: stop watching repos."""

from argparse import Namespace

from crewd.config import added
from crewd.ctl import naming, repos, terminal
from crewd.ctl.terminal import quoted, short
from crewd.files import paths
from crewd.git import locate
from crewd.messages.errors import CrewdError, UsageError


def remove(arguments: Namespace) -> None:
    chosen = list(dict.fromkeys(map(_repo, arguments.paths)))
    config = repos.config()
    watched = {settings.path for settings in config.settings.repos} - config.discovered
    in_file = f"delete its entry in {paths.config('config.toml')}"
    for path in chosen:
        if added.find(path).watch:
            continue
        if path in watched:
            raise CrewdError(f"{path} was not added with `crewctl add`", in_file)
        if not config.settings.discover:
            raise CrewdError(f"{path} was not added with `crewctl add`", "`crewctl status` lists the repos")
    for path in chosen:
        added.remove(path)
    by_daemon = repos.tell_daemon() or []
    by_file = {settings.path for settings in repos.config().settings.repos}
    lines = []
    for path in chosen:
        line = f"Removed {short(path)}"
        if path in by_file:
            line += f", but it is still watched; {in_file}"
        elif path in by_daemon:
            line += ", but it is watched until crewd restarts, since crewd's command line names it"
        lines += terminal.paragraph(line)
    terminal.report(arguments, {"removed": chosen}, *lines)


def _repo(given: str) -> str:
    path = naming.worktree(given)
    repo, checkout = repos.named(path), locate.checkout_around(path)
    if path != repo and checkout and locate.git_dir_of(checkout) != locate.repo_at(checkout).common:
        raise UsageError(
            f"{short(checkout)} is a worktree, and `remove` stops watching a whole repo",
            f"`crewctl done {quoted(checkout)}` removes the worktree, and `crewctl remove {quoted(repo)}` the repo",
        )
    return repo
