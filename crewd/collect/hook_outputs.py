"""Which files a hook is known to write.

No filesystem says who wrote a file, and an agent may be at work while the hook runs. So a file's time alone never
makes it the hook's: the hook must name it as something that it writes, or a package manager must own the name.
"""

import contextlib
import os
import re
from collections.abc import Iterator, Sequence

from crewd.files import documents
from crewd.messages.errors import CrewdError

INSTALLER_OUTPUTS = (
    *("package-lock.json", "npm-shrinkwrap.json", "pnpm-lock.yaml", "yarn.lock", "bun.lock", "bun.lockb", "deno.lock"),
    *("uv.lock", "poetry.lock", "pdm.lock", "Pipfile.lock", "Cargo.lock", "go.sum", "Gemfile.lock", "composer.lock"),
    *("mix.lock", "pubspec.lock", ".pnp.cjs", ".pnp.js", ".pnp.loader.mjs", ".pnp.data.json", ".yarn/cache"),
    *(".yarn/unplugged", ".yarn/install-state.gz", ".husky/_", ".pdm-python", "vendor/bundle", ".dart_tool"),
)
_MOST_SCRIPTS, _LONGEST_SCRIPT = 20, 100_000
_INSTALL_SCRIPTS = {"preinstall", "install", "postinstall", "prepare"}
_WORD = re.compile(r"[^\s\"'`;&|<>(),=]+")
_STATEMENT_END = re.compile(r"[;\n|&]")
_WRITTEN = re.compile(
    r"""(?:(?<![=-])>\s*|\s(?:-o|--out[\w-]{0,20})[=\s]\s*)["']?([^\s"'`;&|<>()]+)"""
    r"""|(?:write|append)File\w{0,4}\(\s*["'`]([^"'`\n]{1,300})"""
    r"""|open\(\s*["']([^"'\n]{1,300})["'],\s*["'][wax]"""
    r"""|Path\(["']([^"'\n]{1,300})["']\)\.write_"""
)
_WRITES_ALL_ARGUMENTS = re.compile(r"\b(?:tee|touch|chmod|(?:sed|perl) (?:-\w+ ){0,3}-\w{0,3}i\S*)\s(.*)")
_WRITES_LAST_ARGUMENT = re.compile(r"\b(?:cp|mv|ln|rsync)\s(.*)")
_WORKTREE_PREFIX = re.compile(r"^\$\{?(?:CREWD_WORKTREE|PWD)\}?/")


def named(tree: str, workdir: str, commands: Sequence[str]) -> list[str]:
    """Paths in `tree` that `commands`, or the project's scripts that they run, say that they write."""
    words = [word for script in _scripts(os.path.join(tree, workdir), commands) for word in _targets(script)]
    paths = {_relative(workdir, word) for word in (*words, *INSTALLER_OUTPUTS)}
    return sorted(path for path in paths if path and os.path.lexists(os.path.join(tree, path)))


def _relative(workdir: str, word: str) -> str:
    """Empty for a word that names nothing inside the worktree."""
    word, from_top = _WORKTREE_PREFIX.subn("", word)
    path = os.path.normpath(word if from_top else os.path.join(workdir, word))
    return "" if path.split("/")[0] in ("", ".", "..") or "\0" in path else path


def _targets(script: str) -> Iterator[str]:
    for match in _WRITTEN.finditer(script):
        yield next(filter(None, match.groups()))
    for statement in _STATEMENT_END.split(script):
        if found := _WRITES_ALL_ARGUMENTS.search(statement):
            yield from _WORD.findall(found[1].partition("<")[0])
        elif found := _WRITES_LAST_ARGUMENT.search(statement):
            yield from _WORD.findall(re.split(r"\d?>", found[1])[0])[-1:]


def _scripts(folder: str, commands: Sequence[str]) -> list[str]:
    scripts, read = list(commands), set[str]()
    package_scripts = _package_scripts(folder)
    for script in scripts:
        words = set(_WORD.findall(script))
        if words & {"npm", "pnpm", "yarn", "bun"}:
            scripts += [package_scripts.pop(name) for name in package_scripts.keys() & (words | _INSTALL_SCRIPTS)]
        files = {word for word in words if word.endswith((".sh", ".js", ".mjs", ".cjs", ".ts", ".py"))}
        files |= {word for word in words if word.startswith(("./", "bin/", "script/", "scripts/"))}
        if "make" in words:
            files.add("Makefile")
        for file in sorted(files - read - set(_targets(script)))[: _MOST_SCRIPTS - len(read)]:
            read.add(file)
            scripts.append(os.fsdecode(_read(folder, file)))
    return scripts


def _read(folder: str, file: str) -> bytes:
    with contextlib.suppress(CrewdError, ValueError):
        return documents.read_bytes(os.path.join(folder, file), _LONGEST_SCRIPT) or b""
    return b""


def _package_scripts(folder: str) -> dict[str, str]:
    try:
        scripts = documents.parse_json(_read(folder, "package.json"), "package.json")["scripts"]
        return {name: script for name, script in scripts.items() if isinstance(script, str)}
    except (CrewdError, LookupError, TypeError, AttributeError):
        return {}
