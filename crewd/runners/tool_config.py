"""The user's tool settings, such as private registries, without the literal tokens in them."""

import os
import re

from crewd import documents, paths, text
from crewd.errors import UsageError
from crewd.runners.request import Request

_IN_CONFIG_HOME = ("uv/uv.toml", "pip/pip.conf", "pnpm/rc", "pnpm/config.yaml", "go/env", "mise/config.toml")
_GIT_FILES = ("git/config", "git/ignore", "git/attributes")
_REDIRECTED = {".npmrc": "NPM_CONFIG_USERCONFIG", ".gitconfig": "GIT_CONFIG_GLOBAL", ".pip/pip.conf": "PIP_CONFIG_FILE"}
_REFERENCE = r"\$\{\w+[?]?\}"
_SETTING = re.compile(r"""\s*(?P<key>[^=]{1,300}?)\s*(?:=|:\s|\s)\s*["']?(?P<value>.*?)["',\s]*""")
_SECRET_WORD = re.compile(r"(?i)(token|secret|passw\w*|_auth\w*|npmAuth\w*|api_?key)[\"']?\s*[=:]\s*(?![\"']?\$\{)\S")
_KNOWN_TOKEN = re.compile(r"\b(gh[pousr]_|github_pat_|glpat-|npm_|pypi-|sk-)[A-Za-z0-9_-]{20}")
_ONLY_REFERENCES = re.compile(rf"(?:[\w.-]+:)?(?:{_REFERENCE}:?)+@")
_PNPM_STORE = re.compile(r"""^(?:store-dir\s*=|storeDir:)\s*["']?([^"'\r\n]+)""", re.M)


def without_tokens(content: str) -> str:
    """References to variables, like `${NPM_TOKEN}`, stay: they resolve only to the build secrets."""
    kept = []
    for line in content.splitlines():
        setting = _SETTING.fullmatch(line) if len(line) < 4000 else None
        line = text.URL_LOGIN.sub(lambda login: login[0] if _ONLY_REFERENCES.fullmatch(login[0]) else "", line)
        name = setting["key"].rpartition(":")[2] if setting and not line.lstrip().startswith("[") else ""
        literal = setting and not re.fullmatch(rf"{_REFERENCE}|true|false|", setting["value"])
        if not ((literal and text.SECRET_NAME.search(name)) or _SECRET_WORD.search(line) or _KNOWN_TOKEN.search(line)):
            kept.append(line)
    return "".join(f"{line}\n" for line in kept)


def _read(file: str) -> str | None:
    try:
        content = documents.read_bytes(file)
    except UsageError:
        return None
    return None if content is None else os.fsdecode(content)


def holds_tokens(file: str) -> bool:
    content = _read(file) or ""
    return without_tokens(content).splitlines() != content.splitlines()


def copy_without_tokens(file: str, target: str, *, granted: bool = False, extra: str = "") -> str:
    content = _read(file) or ""
    if not granted:
        # git gives up on an include that it may not read.
        pattern = r"^\s*path\s*=" if "git" in os.path.basename(target) or "/git/" in target else r"^\s*[#;]"
        content = "".join(line for line in without_tokens(content).splitlines(True) if not re.match(pattern, line))
    documents.write_whole(target, os.fsencode(f"{content}\n{extra}"), durable=False)
    return target


def pnpm_store(default: str) -> str:
    config = paths.xdg("XDG_CONFIG_HOME", ".config")
    for file in f"{paths.home()}/.npmrc", f"{config}/pnpm/rc", f"{config}/pnpm/config.yaml":
        if found := _PNPM_STORE.search(_read(file) or ""):
            return os.path.expanduser(found[1].strip())
    return default


def stage(request: Request, store: str | None) -> dict[str, str]:
    """Write the copies into the scratch folder. Returns the variables that point tools at them."""
    granted = [request.settings.expand(path) for path in request.settings.sandbox.read + request.settings.sandbox.write]
    config_home, staged = paths.xdg("XDG_CONFIG_HOME", ".config"), f"{request.scratch}/config"
    env = {"XDG_CONFIG_HOME": staged}

    def copy(file: str, name: str, extra: str = "") -> bool:
        if extra or os.path.exists(file):
            copy_without_tokens(
                file, f"{staged}/{name}", granted=any(paths.within(file, g) for g in granted), extra=extra
            )
            return True
        return False

    # Left to itself, pnpm finds that it cannot hard-link and quietly makes a store inside the worktree.
    extras = {}
    if store and store == pnpm_store(store) != pnpm_store(""):
        extras = {
            "pnpm/rc": f"store-dir={store}\n",
            "pnpm/config.yaml": f"storeDir: '{store.replace(chr(39), 2 * chr(39))}'\n",
        }
    for name in _IN_CONFIG_HOME + _GIT_FILES:
        copy(f"{config_home}/{name}", name, extras.get(name, ""))
    for name, variable in _REDIRECTED.items():
        if copy(os.environ.get(variable) or f"{paths.home()}/{name}", name):
            env[variable] = f"{staged}/{name}"
    return env
