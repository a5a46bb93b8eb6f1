"""Which values are secret, and who may see them."""

import fnmatch
import os
import re
from collections.abc import Mapping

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
_ASSIGNMENT = re.compile(
    r"""(?:export\s+)?([A-Za-z_][A-Za-z0-9_]*)\s*=\s*(?:"([^"\0]*)"|'([^'\0]*)'|([^\s"'\0]*))(?:\s+\#.*)?"""
)
_SHORTEST_SECRET = 4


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
    values = {}
    for number, line in enumerate(map(str.strip, content.splitlines()), 1):
        if found := _assignment(line):
            if fault := text.command_fault(found[1]):
                raise UsageError(f"{path}: line {number} {fault}")
            values[found[0]] = found[1]
        elif line and not line.startswith("#"):
            # The line itself stays out of the message.
            raise UsageError(f"{path}: line {number} is not NAME=value", "put quotes round a value that has spaces")
    return values


def _assignment(line: str) -> tuple[str, str] | None:
    match = _ASSIGNMENT.fullmatch(line)
    return (match[1], match[2] or match[3] or match[4] or "") if match else None


def assignments(content: bytes) -> dict[str, str]:
    """The plain `NAME=value` lines of any env file."""
    return dict(filter(None, (_assignment(line.strip()) for line in os.fsdecode(content).splitlines())))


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
