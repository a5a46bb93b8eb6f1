"""`restore`: bring worktrees back from the trash."""

from argparse import Namespace

from crewd.ctl import client, naming, terminal
from crewd.ctl.views import trash as view
from crewd.messages.errors import CrewdError, NoDaemonError
from crewd.wire.replies import Restored, TrashEntry


def restore(arguments: Namespace) -> int:
    entries = client.call("trash")["entries"]
    exit_code = 0
    for given in arguments.entries:
        try:
            result = _restore(given, entries)
        except NoDaemonError:
            raise
        except CrewdError as error:  # one failure does not keep the others in the trash
            terminal.warn(str(error))
            exit_code = error.exit_code
            continue
        terminal.report(arguments, result, *view.restored(result))
        if result["missing"]:
            exit_code = 1
    return exit_code


def _restore(given: str, entries: list[TrashEntry]) -> Restored:
    found = naming.trash_entries(given, entries)
    if not found:  # it may be a worktree that has only lost its dependencies
        return client.call("restore", path=naming.worktree(given), id=given)
    return restore_entry(max(found, key=lambda entry: entry["removed_at"])["id"])


def restore_entry(id: str) -> Restored:
    # Given the entry's own path too, the daemon would take the newest entry from there instead.
    return client.call("restore", path="/", id=id)
