"""Preparing one worktree, once its checkout is whole."""

import contextlib
from collections.abc import Iterator

from crewd.daemon.jobs.job import Context, Job, Message
from crewd.daemon.repo.state import Tree
from crewd.model import Repo
from crewd.prepare.preparation import Outcome, Task, prepare


class Prepare(Job[Outcome | None], frozen=True):
    workers = 96
    repo: Repo
    tree: Tree
    admitted: Message
    hook_began: Message

    def run(self, context: Context) -> Outcome | None:
        snapshot, id, record = context.snapshot, self.tree.worktree.id, self.tree.record

        def admit(branch: str | None) -> int:
            with context.shared.ports.choose(id, record.port) as port:
                context.send(self.admitted, id, branch, port)
            return port

        @contextlib.contextmanager
        def slot() -> Iterator[None]:
            with context.shared.hook_slots.one_of(snapshot.config.settings.max_hooks, context.cancel):
                context.send(self.hook_began, id)
                yield

        task = Task(self.tree.worktree, record, snapshot.config, snapshot.memory.tasks, admit, slot)
        return prepare(self.repo, snapshot.settings, task, context.caches.stock, context.cancel)
