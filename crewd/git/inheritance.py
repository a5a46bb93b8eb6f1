"""Did a worktree make its commits, check them out for review, or merely start from someone else's branch or a tag?"""

import functools
import re
from collections.abc import Sequence

from crewd.git import reflog
from crewd.git.command import fields, git
from crewd.git.reader import Reader
from crewd.git.reflog import Line
from crewd.model import Repo

_NAMES_A_SOURCE = re.compile(
    r"branch: (?:Created from|Reset to) (.+)|reset: moving to (.+)|checkout: moving from .+ to (.+)"
    r"|merge (.+): Fast-forward"
)
_NO_NAME = re.compile(r"[0-9a-f]{7,64}|(ORIG_)?HEAD|@|")


class Inheritance:
    def __init__(self, repo: Repo, reader: Reader) -> None:
        self._repo, self._reader = repo, reader
        self._holders: dict[str, list[str]] = {}

    def is_inherited(self, ref: str, head: str, log: list[Line], head_log: list[Line], once_empty: bool) -> bool:
        """`log` is that of `ref`, the worktree's branch or else its HEAD; `head_log` is that of its HEAD."""
        if any(line.made_here and line.commit == head for line in head_log if not line.only_replays):
            return False
        source = _source(log) if log else ""  # a bare repo logs nothing until a worktree commits
        if source == "HEAD" and log is not head_log:
            switch = f" to {ref.removeprefix('refs/heads/')}"
            switches = [line.message for line in head_log if line.message.endswith(switch)]
            if not switches:
                return True  # `git worktree add -b`, from wherever another checkout stood
            source = switches[-1].removesuffix(switch).removeprefix("checkout: moving from ")
        if source is None:
            return False
        name = re.split(r"[~^]|@\{", source)[0]
        if _NO_NAME.fullmatch(name):
            return once_empty or head in self._tagged or bool(self._made_on.get(head, set()) - {ref})
        return f"refs/heads/{name}" != ref and self._is_local(name)

    def holder(self, ref: str, head: str) -> str | None:
        """A tag, or another branch with work of its own, that has `head` in its history."""
        if head not in self._holders:
            options = ("--format=%(refname)", f"--contains={head}", "refs/heads", "refs/tags")
            self._holders[head] = fields(git(self._repo.common, "for-each-ref", *options), "\n")
        for other in self._holders[head]:
            # Two fresh branches do not vouch for each other.
            source = _source(self._log(other))
            if other != ref and (source is None or not (_NO_NAME.fullmatch(source) or self._is_local(source))):
                return other
        return None

    def _is_local(self, name: str) -> bool:
        """True too for a name that no longer means anything, as a parent's does once it has been collected."""
        resolve = self._reader.resolve
        for ref in name, f"refs/tags/{name}", f"refs/heads/{name}":
            if ref.startswith(("refs/heads/", "refs/tags/")) and resolve(ref):
                return not any(line.fetched_a_request for line in self._log(ref)[:1])
        remote = f"remote.{name.partition('/')[0]}.url" in self._reader.config
        other_ref = name.startswith(("refs/", "remotes/")) and not name.startswith(("refs/heads/", "refs/tags/"))
        return not (remote or other_ref or name == "FETCH_HEAD" or resolve(f"refs/{name}"))

    def _log(self, ref: str) -> list[Line]:
        return reflog.recent(self._repo.common, [ref]).get(ref, [])

    @functools.cached_property
    def _tagged(self) -> set[str]:
        if not any(name.startswith("refs/tags/") for name in self._refs):
            return set()
        return set(git(self._repo.common, "for-each-ref", "--format=%(objectname) %(*objectname)", "refs/tags").split())

    @functools.cached_property
    def _made_on(self) -> dict[str, set[str]]:
        """For each commit, the branches on which it was made."""
        made: dict[str, set[str]] = {}
        branches = [name for name in self._refs if name.startswith("refs/heads/")]
        for ref, log in reflog.recent(self._repo.common, branches).items():
            for line in log:
                if line.made_here:
                    made.setdefault(line.commit, set()).add(ref)
        return made

    @functools.cached_property
    def _refs(self) -> list[str]:
        return self._reader.names()


def this_use(log: Sequence[Line]) -> list[Line]:
    """A log back to where its name was last created, reset or checked out. What came before is another's."""
    for number, (line, earlier) in enumerate(zip(log, [*log[1:], None], strict=False)):
        moved = earlier is None or earlier.commit != line.commit
        if line.message.startswith("branch: ") or (line.message.startswith("checkout: ") and moved):
            return list(log[: number + 1])
    return list(log)


def _source(log: Sequence[Line]) -> str | None:
    """What a ref with no commit of its own was last moved to, as its user wrote it. Empty when git noted no name."""
    lines = this_use(log)
    if any(line.made_here and not line.only_replays for line in lines):
        return None
    for line, earlier in zip(lines, [*lines[1:], None], strict=False):
        if line.only_replays or (earlier and earlier.commit == line.commit):
            continue
        if match := _NAMES_A_SOURCE.fullmatch(line.message):
            return match[match.lastindex or 0]
        return None if line.message else ""
    return None
