"""The last check before a strip or a removal: its own guards, from the disk, with nothing remembered."""

from crewd.collect import observe
from crewd.collect.decide import Facts
from crewd.collect.guards import Guards
from crewd.collect.inspection import Inspection
from crewd.collect.observe import Observer
from crewd.collect.remove import Refused
from crewd.config.schema import RepoSettings
from crewd.git import base, registry
from crewd.git.reader import reading
from crewd.git.view import View
from crewd.model import Reason

CHANGED = Reason("recent", "it changed just now")


def fresh_facts(
    view: View, settings: RepoSettings, proven: Facts, own_pids: tuple[int, ...]
) -> tuple[Facts, Inspection]:
    """Only the merge state is carried over, and only while the worktree is at the commit that it was proved for."""
    was = proven.worktree
    with reading(view.repo) as reader:
        now = registry.read(was.admin, reader)
        if base.find(view.repo, reader, settings.base).commits != view.base.commits:
            raise Refused(Reason("recent", "the base moved just now"))
    if now is None or (now.id, now.path, now.branch, now.head) != (was.id, was.path, was.branch, was.head):
        raise Refused(CHANGED)
    # Reading every checkout for each removal would be quadratic. `stacks` mends a branch that one has just moved to.
    guards = Guards(settings, view.base, [now], [now.branch])
    observer = Observer(view.repo)
    [facts] = observer.complete([observe.glance(now, proven.merge, guards.of(now))], {now.id}, own_pids=own_pids)
    if not facts.inspected:
        raise Refused(*facts.guards or [CHANGED])
    return facts, observer.inspection(now)
