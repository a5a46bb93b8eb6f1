"""The variables that a preparation hook gets: an allow-list, plus the build secrets."""

import fnmatch
import os
import re

from crewd.config import secrets
from crewd.config.schema import RepoSettings
from crewd.messages import text
from crewd.runners import known_paths

_GENERAL = (
    *("PATH", "HOME", "USER", "LOGNAME", "SHELL", "TZ", "TMPDIR", "LANG", "LANGUAGE", "LC_*", "SDKROOT"),
    "DEVELOPER_DIR",
    *("XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "PYENV_VERSION", "UV_NATIVE_TLS", "UV_SYSTEM_CERTS"),
    *("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "all_proxy", "no_proxy"),
    *("COREPACK_ENABLE_*", "COREPACK_DEFAULT_TO_LATEST", "COREPACK_INTEGRITY_KEYS", "COREPACK_ENV_FILE", "GEM_PATH"),
)
_REGISTRIES = (
    *("NPM_CONFIG_REGISTRY", "npm_config_registry", "COREPACK_NPM_REGISTRY", "YARN_NPM_REGISTRY_SERVER", "GOPROXY"),
    *("PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "UV_INDEX", "UV_INDEX_URL", "UV_DEFAULT_INDEX", "UV_EXTRA_INDEX_URL"),
    *("GOPRIVATE", "GONOSUMDB", "GOSUMDB", "YARN_REGISTRY", "BUN_CONFIG_REGISTRY", "ELECTRON_MIRROR"),
    *("PLAYWRIGHT_DOWNLOAD_HOST", "PUPPETEER_DOWNLOAD_BASE_URL", "CYPRESS_DOWNLOAD_MIRROR", "PRISMA_ENGINES_MIRROR"),
)
ALLOWED = _GENERAL + known_paths.TOOLCHAIN_VARIABLES + known_paths.CERTIFICATE_VARIABLES + known_paths.CACHE_VARIABLES


def ambient(extra: tuple[str, ...]) -> dict[str, str]:
    """The allowed part of this process's environment. A registry's address passes, but not a login in it."""
    allowed = re.compile("|".join(map(fnmatch.translate, ALLOWED + extra)))
    registries = {name: text.without_logins(os.environ[name]) for name in _REGISTRIES if name in os.environ}
    return registries | {name: value for name, value in os.environ.items() if allowed.match(name)}


def for_hook(settings: RepoSettings) -> dict[str, str]:
    return secrets.without_agent_keys(ambient(settings.prepare.env) | secrets.build_secrets(settings), settings)
