"""The user's tool settings, such as private registries, copied for a hook without the literal tokens in them."""

import os
import re
import shutil
from collections.abc import Mapping
from pathlib import Path

from crewd.files import folders, paths
from crewd.runners import known_paths, tokens
from crewd.runners.request import Request

_IN_CONFIG_HOME = (
    *("uv/uv.toml", "pip/pip.conf", "pnpm/rc", "pnpm/config.yaml", "pnpm/auth.ini", "go/env", "mise/config.toml"),
    *("pypoetry/config.toml", "git/config", "git/ignore", "git/attributes"),
)
_REDIRECTED = {
    ".npmrc": "NPM_CONFIG_USERCONFIG",
    ".gitconfig": "GIT_CONFIG_GLOBAL",
    ".pip/pip.conf": "PIP_CONFIG_FILE",
    ".bundle/config": "BUNDLE_USER_CONFIG",
}
_NOT_XDG_ON_A_MAC = {
    "go/env": ("GOENV", "go/env"),
    "pip/pip.conf": ("PIP_CONFIG_FILE", "pip/pip.conf"),
    "pypoetry/config.toml": ("POETRY_CONFIG_DIR", "pypoetry"),
}
_IN_PLACE = ("{cargo}/config.toml", "{cargo}/config", ".yarnrc", ".yarnrc.yml", ".bunfig.toml", ".gemrc", ".condarc")
# A comment may hold an old token under any name.
_COMMENT = re.compile(r"^[ \t]*[#;].*\n?", re.M)
# git gives up on an include that it may not read.
_GIT_INCLUDE = re.compile(r"^[ \t]*\[include[^\n]*\n?(?:(?![ \t]*\[).*\n?)*", re.M | re.I)
PROXY_SETTING = re.compile(
    r"""^[ \t]*(?:https?|all|(?P<no>no))?[-_]?proxy[ \t]*[=: ][ \t]*["']?(?P<value>[^"'\r\n]*).*\n?""", re.M | re.I
)
_SYSTEM_WIDE = ("/etc/npmrc", "/etc/pip.conf", "/etc/xdg/pip/pip.conf", "/etc/uv/uv.toml", "/etc/gemrc")
_CA_FILE = re.compile(r"""^[ \t]*(?:cafile|cert|sslCAInfo)[ \t]*=[ \t]*["']?([/~][^"'\r\n]+)""", re.M | re.I)


def _original(name: str) -> str:
    return os.environ.get(_REDIRECTED[name]) or f"{paths.home()}/{name}"


def in_place(env: Mapping[str, str]) -> list[str]:
    """Settings that tools read from where they are."""
    files = [*map(known_paths.at_home, _IN_PLACE)]
    if node := shutil.which("node", path=env.get("PATH")):
        files.append(os.path.normpath(f"{os.path.realpath(node)}/../../etc/npmrc"))  # `npm config set --global`
    if git := shutil.which("git", path=env.get("PATH")):
        # A git from conda or Homebrew has its own system files, and gives up on one that it may not read.
        files += (
            os.path.normpath(f"{os.path.realpath(git)}/../../etc/{name}") for name in ("gitconfig", "gitattributes")
        )
    return list(filter(os.path.isfile, files))


def of_package_managers(env: Mapping[str, str]) -> list[str]:
    """The user's own files that may name a registry."""
    names = [name for name in _IN_CONFIG_HOME if not name.startswith("git/")]
    redirected = [_original(name) for name in _REDIRECTED if name != ".gitconfig"]
    composer = map(known_paths.at_home, ("{config}/composer/config.json", ".composer/config.json"))
    return [*redirected, *map(known_paths.settings_file, names), *in_place(env), *composer, *_SYSTEM_WIDE]


def of_users_git() -> list[str]:
    return [_original(".gitconfig"), known_paths.at_home("{config}/git/config")]


def certificates() -> list[str]:
    """The CA files that the settings name."""
    files = [*map(_original, _REDIRECTED), known_paths.settings_file("pip/pip.conf")]
    return [os.path.expanduser(path.strip()) for file in files for path in _CA_FILE.findall(tokens.read(file))]


def of_git(request: Request) -> list[str]:
    """The repo's own settings, where a remote's URL can carry a token."""
    git_dirs = (request.common, request.admin, *folders.submodule_repos(request.common))
    return [f"{git_dir}/{name}" for git_dir in git_dirs for name in ("config", "config.worktree")]


def withheld(request: Request, files: list[str]) -> list[str]:
    """Those of `files` that a hook may not read as they are."""
    return [file for file in files if tokens.in_settings(file) and not request.operator_grants(file)]


def cleaned(request: Request, file: str) -> str:
    content = tokens.read(file)
    if request.fenced:  # the fence uses the user's proxy; a tool that tried to would find no route
        content = PROXY_SETTING.sub("", content)
    if request.operator_grants(file):
        return content
    return _GIT_INCLUDE.sub("", tokens.without_tokens(_COMMENT.sub("", content)))


def copy(request: Request, file: str, name: str, extra: str = "") -> str:
    """Returns the copy's path."""
    target = f"{request.scratch}/config/{name}"
    paths.make_private(os.path.dirname(target))
    Path(target).write_bytes(os.fsencode(f"{cleaned(request, file)}\n{extra}"))
    return target


def stage(request: Request, extras: dict[str, str]) -> dict[str, str]:
    """Copy the settings, adding `extras` to the files that it names. Returns the variables that lead to the copies."""
    env = {"XDG_CONFIG_HOME": f"{request.scratch}/config"}
    for name in _IN_CONFIG_HOME:
        file = known_paths.settings_file(name)
        if name in extras or os.path.exists(file):
            copy(request, file, name, extras.get(name, ""))
            if name in _NOT_XDG_ON_A_MAC:
                variable, place = _NOT_XDG_ON_A_MAC[name]
                env[variable] = f"{request.scratch}/config/{place}"
    for name, variable in _REDIRECTED.items():
        if os.path.exists(file := _original(name)):
            env[variable] = copy(request, file, name)
    return env
