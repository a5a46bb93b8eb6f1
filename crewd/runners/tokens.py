"""Telling literal tokens in a settings file from the settings around them."""

import os
import re

from crewd.files import documents
from crewd.messages import text
from crewd.messages.errors import UsageError

_REFERENCE = r"\$\{\w+[?]?\}"
_SETTING = re.compile(r"""\s*(?P<key>[^=]{1,300}?)\s*(?:=|:\s|\s)\s*["']?(?P<value>.*?)["',\s]*""")
_LONGEST_SETTING = 4000
_LARGEST_FILE = 20_000_000  # git's config grows with the branches
_HARMLESS_KEY = re.compile(r"(?i)signingkey|auth-type|authenticate|keyring-provider|authors?")
_HARMLESS_VALUE = re.compile(rf"{_REFERENCE}|true|false|")
_SECRET_WORD = re.compile(r"(?i)(token|secret|passw\w*|_auth\w*|npmAuth\w*|api_?key)[\"']?\s*[=:]\s*(?![\"']?\$\{)\S")
_KNOWN_TOKEN = re.compile(r"\b(gh[pousr]_|github_pat_|glpat-|npm_|pypi-|sk-)[A-Za-z0-9_-]{20}")
# References to variables, or a user name that is too short to be a token.
_HARMLESS_LOGIN = re.compile(rf"(?:[\w.-]+:)?(?:{_REFERENCE}:?)+@|[\w.-]{{1,19}}@")


def read(file: str) -> str:
    """Empty for a file that is absent or that a hook could not have used either."""
    try:
        return os.fsdecode(documents.read_bytes(file, _LARGEST_FILE) or b"").removeprefix("\ufeff")
    except UsageError:
        return ""


def _without_logins(content: str) -> str:
    return text.URL_LOGIN.sub(lambda login: login[0] if _HARMLESS_LOGIN.fullmatch(login[0]) else "", content)


def _is_secret(line: str) -> bool:
    if len(line) > _LONGEST_SETTING or _SECRET_WORD.search(line) or _KNOWN_TOKEN.search(line):
        return True
    if line.lstrip().startswith("[") or not text.SECRET_NAME.search(line) or not (setting := _SETTING.fullmatch(line)):
        return False
    key = setting["key"].rpartition(":")[2]  # npm puts the registry's address first
    harmless = _HARMLESS_KEY.fullmatch(key) or _HARMLESS_VALUE.fullmatch(setting["value"])
    return bool(text.SECRET_NAME.search(key)) and not harmless


def without_tokens(content: str) -> str:
    """References to variables, like `${NPM_TOKEN}`, stay: they resolve only to the build secrets."""
    return "".join(line for line in _without_logins(content).splitlines(keepends=True) if not _is_secret(line))


def in_settings(file: str) -> bool:
    content = read(file)
    return without_tokens(content) != content


def in_manifest(file: str) -> bool:
    """Names prove nothing in a manifest, where `keywords` and `tokenizers` are ordinary."""
    content = read(file)
    return _without_logins(content) != content or bool(_KNOWN_TOKEN.search(content))
