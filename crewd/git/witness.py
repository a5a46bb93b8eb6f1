"""Following one file of a branch to the base commits that brought its changes in."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

from crewd.git.content import Contents
from crewd.git.history import Version
from crewd.messages.errors import GitError


class Touch(NamedTuple):
    """A base commit's change to a file."""

    age: int
    """The commit's place on the base, 0 being the newest."""
    old: Version
    new: Version


class Origin(Protocol):
    """Whether a base commit came from this branch, given the `witnesses` of the file so far."""

    def may_be_ours(self, touch: Touch, witnesses: list[int]) -> bool:
        """A quick test, which only rules commits out."""

    def is_ours(self, touch: Touch, witnesses: list[int]) -> bool: ...


def trace(
    contents: Contents, start: Version, versions: list[Version], touches: Sequence[Touch], origin: Origin
) -> list[int] | None:
    """The ages of the witnesses that take a file from `start` to the last of `versions`; None if they stop short.

    Each step goes to the furthest version that landed, and what the branch did next must land from there. So a
    squash is one step, commits picked one by one are several, and undoing part of a merge is unmerged work.
    """
    witnesses: list[int] = []
    while any(version != start for version in versions):
        if start == versions[-1]:  # it has arrived; only the branch's own detours can take it away again
            touches = [touch for touch in touches if origin.may_be_ours(touch, witnesses)]
            step = _furthest(contents, start, versions, touches, lambda touch: origin.is_ours(touch, witnesses))
        else:
            step = _furthest(contents, start, versions, touches, bool)
        if step is None:
            return witnesses if start == versions[-1] else None
        index, witness = step
        witnesses.append(witness.age)
        start, versions = versions[index], versions[index + 1 :]
        touches = [touch for touch in touches if touch.age < witness.age]
    return witnesses


def _furthest(
    contents: Contents,
    start: Version,
    versions: list[Version],
    touches: Sequence[Touch],
    counts: Callable[[Touch], bool],
) -> tuple[int, Touch] | None:
    unreadable = None
    for version in dict.fromkeys(reversed(versions)):
        if version == start:
            continue
        index = versions.index(version)  # its first appearance: a return to it is a step of its own
        for touch in sorted(touches, key=lambda touch: touch.new != version):
            try:
                brings = contents.holds(start, version, touch.new) and not contents.holds(start, version, touch.old)
                if brings and not _undoes(contents, start, versions[:index], version, touch) and counts(touch):
                    return index, touch
            except GitError as error:  # a partial clone lacks the blob; another witness may need none
                unreadable = error
    if unreadable:
        raise unreadable
    return None


def _undoes(contents: Contents, start: Version, earlier: list[Version], version: Version, touch: Touch) -> bool:
    """Whether the witness also has something that the branch once had and then took back."""
    if touch.new == version:
        return False
    if earlier and not contents.holds(start, version, earlier[-1]):
        earlier = earlier[:-1]  # the witness has what only the last commit added, so that commit was merged
    return any(
        other != start and contents.holds(start, other, touch.new) and not contents.holds(other, version, touch.new)
        for other in earlier
    )
