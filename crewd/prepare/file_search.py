"""Finding the files in a checkout that `prepare.copy` and `.worktreeinclude` name."""

import fnmatch
import itertools
import os
from collections.abc import Callable, Iterator

from crewd.config.schema import RepoSettings
from crewd.files import documents, folders
from crewd.git.command import fields, git
from crewd.messages.errors import CrewdError
from crewd.prepare.source import Source

MAX_FILES = 10_000
_NEVER_SEARCHED = (".git", folders.SIDE_FOLDER)


class Search:
    """Finds files and links, never through a link, and never in a dependency folder or another checkout."""

    def __init__(self, source: Source, settings: RepoSettings) -> None:
        self._source = source
        self._settings = settings
        self._roots = set(settings.roots())
        self._listings: dict[str, folders.Listing] = {}
        self._barred: dict[str, str] = {}
        self.left_out: list[str] = []

    def files(self) -> list[str]:
        """A group that would pass the limit is left out whole, the largest first: half a build folder is no use."""
        starts = dict.fromkeys(["", os.path.normpath(self._settings.workdir).strip(".")])
        globs = [f"{start}/{glob}".lstrip("/") for start in starts for glob in self._settings.prepare.copy]
        groups = [(glob, _bounded(self._glob(glob))) for glob in globs]
        try:
            groups += self._included().items()
        except CrewdError as error:
            self.left_out.append(f"what .worktreeinclude lists ({error})")
        found: set[str] = set()
        for name, files in sorted(groups, key=lambda group: len(group[1])):
            if len(found) + len(files - found) > MAX_FILES:
                self.left_out.append(f"{name} (it would pass the limit of {MAX_FILES:,} copied files)")
            else:
                found |= files
        return sorted(found)

    def ignored(self) -> list[str]:
        """What git ignores. A folder that is ignored whole is named once."""
        tree, git_dir = self._source
        listed = git(git_dir, "ls-files", "-zoi", "--exclude-standard", "--directory", tree=tree)
        return [path.rstrip("/") for path in fields(listed)]

    def _list(self, folder: str) -> folders.Listing:
        if folder not in self._listings:
            self._listings[folder] = self._read(folder)
        return self._listings[folder]

    def _read(self, folder: str) -> folders.Listing:
        path = os.path.join(self._source.tree, folder).rstrip("/")
        if folder and path in self._roots:
            return {}
        try:
            names = folders.listing(path)
            if folder and folders.is_repo(names):
                self._barred[folder] = "it is another checkout"
            elif folder and folders.cache_parts(path, names):
                self._barred[folder] = "it is a dependency folder or a cache"
            else:
                return {name: entry for name, entry in names.items() if name not in _NEVER_SEARCHED}
        except OSError as error:
            self._barred[folder] = str(error.strerror)
        return {}

    def _glob(self, pattern: str) -> Iterator[str]:
        pending = [("", [part for part in pattern.split("/") if part not in ("", ".")] or ["/"])]
        for folder, (part, *rest) in pending:
            if part == "**":
                pending.append((folder, rest or ["*"]))
            names = self._list(folder)
            for name in fnmatch.filter(names, part):
                path = os.path.join(folder, name)
                if not names[name].is_dir(follow_symlinks=False):
                    if not rest:
                        yield path
                elif part == "**":
                    pending.append((path, ["**", *rest]))
                elif rest:
                    pending.append((path, rest))

    def _included(self) -> dict[str, set[str]]:
        """The matches of `.worktreeinclude`, by the ignored file or folder that they are in."""
        file = f"{self._source.tree}/.worktreeinclude"
        if not (patterns := documents.read_text(file)):
            return {}
        import pathspec  # slow to import, and few repos need it

        try:
            spec = pathspec.GitIgnoreSpec.from_lines(patterns.splitlines())
        except ValueError as error:
            raise CrewdError(f"{file}: {error}") from None
        ignored = self.ignored()
        # git also names a folder that merely holds nothing but ignored files.
        parents = folders.ancestors(ignored)
        tops = [path for path in ignored if path not in parents and self._entry(path)]
        groups = {top: _bounded(self._matches(top, spec.match_file)) for top in tops}
        listed = [
            f"{folder} ({why})"
            for folder, why in self._barred.items()
            if spec.match_file(f"{folder}/") and not spec.match_file(f"{os.path.dirname(folder)}/")
        ]
        self.left_out += sorted(listed)
        return groups

    def _entry(self, path: str) -> os.DirEntry[str] | None:
        """None when the search does not go there."""
        folder, name = os.path.split(path)
        return self._list(folder).get(name) if not folder or self._entry(folder) else None

    def _matches(self, top: str, is_listed: Callable[[str], bool]) -> Iterator[str]:
        pending = [(top, self._entry(top))]
        for path, entry in pending:
            if entry and entry.is_dir(follow_symlinks=False):
                pending += ((f"{path}/{name}", child) for name, child in self._list(path).items())
            elif is_listed(path):
                yield path


def _bounded(files: Iterator[str]) -> set[str]:
    return set(itertools.islice(files, MAX_FILES + 1))
