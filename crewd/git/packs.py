"""Copying objects between a repo and the object folders that crewd keeps outside its refs."""

from collections.abc import Collection, Sequence

from crewd.files import folders, paths
from crewd.git.command import fields, git, lines
from crewd.git.unregistered import quoted
from crewd.messages.errors import GitError

_SECONDS = 3600


def also_reading(object_folders: Sequence[str]) -> dict[str, str]:
    """The environment in which git reads these as well as its own."""
    return {"GIT_ALTERNATE_OBJECT_DIRECTORIES": ":".join(map(quoted, object_folders))}


def write(
    common: str,
    into: str,
    wanted: Collection[str],
    known: Collection[str],
    *,
    sources: Sequence[str],
    name: str = "pack",
) -> str:
    """Pack what `wanted` reaches and `known` does not into the object folder `into`. Returns its hash, if any."""
    paths.make_private(f"{into}/pack")
    options = ("--quiet", "--revs", "--non-empty", "--window=0", "--compression=1", "--missing=allow-promisor")
    revisions = lines([*wanted, *(f"^{oid}" for oid in known)])
    env = also_reading(sources) | {"GIT_OBJECT_DIRECTORY": into}
    command = ("-c", "pack.packSizeLimit=0", "pack-objects", *options, f"{into}/pack/{name}")
    return git(common, *command, stdin=revisions, env=env, timeout=_SECONDS).strip()


def present(common: str, oids: Collection[str], sources: Sequence[str] = ()) -> set[str]:
    query = ("cat-file", "--buffer", "--batch-check=%(objectname)")
    # A submodule's config names a work tree, which may not be there.
    rows = fields(git(common, *query, tree=common, stdin=lines(oids), env=also_reading(sources)), "\n") if oids else []
    return {row for row in rows if " " not in row}


def are_whole(common: str, wanted: Collection[str], known: Collection[str], sources: Sequence[str] = ()) -> bool:
    """Whether all is there that `wanted` reaches and `known` does not."""
    revisions = lines([*wanted, *(f"^{oid}" for oid in known)])
    # A partial clone lacks files by design. Newer gits let `--missing` excuse missing commits too.
    is_partial = any(file.endswith(".promisor") for file in folders.children(f"{common}/objects/pack"))
    query = ("rev-list", "--quiet", "--stdin", *(() if is_partial else ["--objects"]))
    try:
        git(common, *query, stdin=revisions, env=also_reading(sources), timeout=_SECONDS)
    except GitError:
        return False
    return not is_partial or present(common, wanted, sources) == set(wanted)


def tips(common: str) -> set[str]:
    places = ("refs/heads", "refs/remotes", "refs/tags", "refs/crewd/remotes")
    return set(git(common, "for-each-ref", "--format=%(objectname)", *places).split())


def only_in_the_index(git_dir: str, head: str) -> list[str]:
    """The objects that a checkout's index names and its last commit does not."""
    query = ("rev-list", "--objects", "--no-object-names", "--single-worktree", "--indexed-objects")
    return git(git_dir, *query, "--missing=allow-any", f"^{head}^{{tree}}").split()
