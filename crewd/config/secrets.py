"""Which values are secret, and who may see them."""

import fnmatch
import io
import os
import re
from collections.abc import Mapping

from dotenv.parser import parse_stream

from crewd.config.schema import Defaults
from crewd.files import documents, paths
from crewd.messages import text
from crewd.messages.errors import UsageError

_AGENT_KEYS = (
    *("ANTHROPIC_*", "CLAUDE_CODE_*", "CLAUDE_API_KEY", "AWS_BEARER_TOKEN_BEDROCK"),
    *("OPENAI_*", "AZURE_OPENAI_*", "CODEX_*", "GEMINI_API_KEY", "GOOGLE_API_KEY", "GOOGLE_GENERATIVE_AI_API_KEY"),
    *("CURSOR_API_KEY", "COPILOT_*", "AMP_API_KEY", "OPENROUTER_API_KEY", "XAI_API_KEY", "GROQ_API_KEY"),
    *("MISTRAL_API_KEY", "DEEPSEEK_API_KEY", "CEREBRAS_API_KEY", "ZAI_API_KEY", "AI_GATEWAY_API_KEY"),
)
_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_SHORTEST_SECRET = 4
_LONGEST_TEXT = 128 * 1024
"""Linux passes on no longer variable, and dotenv takes 150 bytes of memory for each byte in quotes."""


def build_secrets(settings: Defaults) -> dict[str, str]:
    available = {**os.environ, **read_file()}
    return {name: available[name] for name in settings.build_secrets if name in available}


def read_file() -> dict[str, str]:
    path = paths.config("secrets.env")
    content = documents.read_text(path)
    if content is None:
        return {}
    if os.stat(path).st_mode & 0o077:
        raise UsageError(f"{path} can be read by other users", f"run: chmod 600 {path}")
    values: dict[str, str] = {}
    for number, line in enumerate(map(str.strip, content.splitlines()), 1):
        if not line or line.startswith("#"):
            continue
        found = _as_written(line)
        if not found:  # the line itself stays out of the message
            hint = "check its name, close its quotes, and keep it under 128 kB"
            raise UsageError(f"{path}: line {number} is not NAME=value", hint)
        if fault := text.command_fault("".join(found.values())):
            raise UsageError(f"{path}: line {number} {fault}")
        values |= found
    return values


def assignments(content: bytes) -> dict[str, str]:
    """The values in any env file. Each line is also read alone, so that a stray quote hides none of the others."""
    whole = os.fsdecode(content).removeprefix("\ufeff")
    values = _parse(whole)
    for line in whole.splitlines():
        if "=" in line:
            values |= _as_written(line)
    return values


def _as_written(line: str) -> dict[str, str]:
    """A backslash in a token is part of it, but dotenv would take it for an escape."""
    if "\0" in line:
        return {}
    return {name: value.replace("\0", "\\") for name, value in _parse(line.replace("\\", "\0")).items()}


def _parse(content: str) -> dict[str, str]:
    if len(content) > _LONGEST_TEXT:
        return {}
    bindings = parse_stream(io.StringIO(content))
    return {
        item.key: item.value for item in bindings if item.key and _NAME.fullmatch(item.key) and item.value is not None
    }


def without_agent_keys(env: Mapping[str, str], settings: Defaults) -> dict[str, str]:
    barred = re.compile("|".join(map(fnmatch.translate, _AGENT_KEYS + settings.pre_launch_env)))
    return {name: value for name, value in env.items() if not barred.match(name)}


def values_to_hide(env: Mapping[str, str], settings: Defaults) -> set[str]:
    """What must not reach a log. Values too short to be secrets would only garble it."""
    named = {
        value
        for name, value in env.items()
        if name in settings.build_secrets or (text.SECRET_NAME.search(name) and len(value) >= 8 and value[0] != "/")
    }
    logins = {login[:-1].rpartition(":")[2] for value in env.values() for login in text.URL_LOGIN.findall(value)}
    return {value for value in named | logins if len(value) >= _SHORTEST_SECRET}
