"""Following one file of a branch to the base commits that brought its changes in."""

from collections.abc import Sequence
from typing import NamedTuple

from crewd.errors import GitError
from crewd.git.content import Contents
from crewd.git.history import Version


class Touch(NamedTuple):
    """A base commit's change to a file."""

    age: int
    """The commit's place on the base, 0 being the newest."""
    old: Version
    new: Version


def trace(contents: Contents, start: Version, versions: list[Version], touches: Sequence[Touch]) -> list[int] | None:
    """The ages of the witnesses that take a file from `start` to the last of `versions`; None if they stop short.

    Each step goes to the furthest version that landed, and what the branch did next must land from there. So a
    squash is one step, commits picked one by one are several, and undoing part of a merge is unmerged work.
    """
    witnesses: list[int] = []
    while step := _furthest(contents, start, versions, touches):
        index, witness = step
        witnesses.append(witness.age)
        start, versions = versions[index], versions[index + 1 :]
        touches = [touch for touch in touches if touch.age < witness.age]
    return witnesses if not versions or versions[-1] == start else None


def _furthest(
    contents: Contents, start: Version, versions: list[Version], touches: Sequence[Touch]
) -> tuple[int, Touch] | None:
    unreadable = None
    for index in reversed(range(len(versions) if touches else 0)):
        version, earlier = versions[index], versions[:index]
        if version == start or version in earlier:
            continue
        for touch in sorted(touches, key=lambda touch: touch.new != version):
            try:
                if _brings(contents, start, version, touch) and not _undoes(contents, start, earlier, version, touch):
                    return index, touch
            except GitError as error:  # a partial clone lacks the blob; another witness may need none
                unreadable = error
    if unreadable:
        raise unreadable
    return None


def _brings(contents: Contents, start: Version, version: Version, touch: Touch) -> bool:
    return contents.holds(start, version, touch.new) and not contents.holds(start, version, touch.old)


def _undoes(contents: Contents, start: Version, earlier: list[Version], version: Version, touch: Touch) -> bool:
    """Whether the witness also has something that the branch once had and then took back."""
    return touch.new != version and any(
        other != start and contents.holds(start, other, touch.new) and not contents.holds(other, version, touch.new)
        for other in earlier
    )
