"""Where toolchains, package caches and credentials live. Relative paths are under the home directory."""

import os
import re
import sys

from crewd.files import paths

SYSTEM = (
    *("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc", "/opt", "/sys", "/nix", "/gnu", "/snap"),
    *("/home/linuxbrew/.linuxbrew", "/run/current-system", "/var/lib/ca-certificates", "/var/lib/dpkg"),
)
TOOLCHAINS = (
    *(".nvm", ".volta", ".fnm", ".nodenv", ".bun/bin", ".deno/bin", ".yarn/bin", ".asdf", ".pyenv", ".rbenv", ".rvm"),
    *(".rustup", ".cargo/bin", ".sdkman/candidates", ".goenv", "go/bin", ".nix-profile", ".local/bin", ".local/lib"),
    *(".local/pipx", ".local/state/mise", ".local/state/fnm_multishells", "{data}/pipx", "{data}/fnm", "{data}/mise"),
    *("{pnpm}", "{data}/uv/python", "{data}/uv/tools", ".gem", "{data}/gem"),
    *(".tool-versions", ".python-version", ".nvmrc", ".gitignore", ".gitignore_global", ".gitattributes"),
)
VERSION_CHOICES = (
    *(".tool-versions", ".mise.toml", "{config}/mise/config.toml", "{data}/mise/installs/*", ".asdf/installs/*"),
    *(".pyenv/version", ".python-version", "{config}/uv/.python-version", "{data}/uv/python/[a-z]*"),
    *(".rbenv/version", ".ruby-version", ".nodenv/version", ".node-version", ".volta/tools/user/platform.json"),
    "{cache}/node/corepack/lastKnownGood.json",
)
"""Globs for what changes when a version manager makes its shims start another version."""
TOOLCHAIN_VARIABLES = (
    *("NVM_DIR", "VOLTA_HOME", "FNM_DIR", "PNPM_HOME", "PYENV_ROOT", "RBENV_ROOT", "RUSTUP_HOME", "CARGO_HOME"),
    *("MISE_DATA_DIR", "ASDF_DIR", "ASDF_DATA_DIR", "JAVA_HOME", "GOROOT", "UV_PYTHON_INSTALL_DIR"),
    *("GEM_HOME", "COREPACK_ROOT"),
)
CERTIFICATE_VARIABLES = (
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "PIP_CERT"),
    *("GIT_SSL_CAINFO", "NIX_SSL_CERT_FILE", "CARGO_HTTP_CAINFO"),
)
REGISTRY_VARIABLE = re.compile(r"REGISTRY|INDEX|MIRROR|GOPROXY|FIND_LINKS|DOWNLOAD_|BINARY_(HOST|SITE)|DIST_?URL", re.I)
CACHE_VARIABLES = (
    *("npm_config_cache", "NPM_CONFIG_CACHE", "UV_CACHE_DIR", "PIP_CACHE_DIR", "YARN_CACHE_FOLDER", "COREPACK_HOME"),
    *("GOMODCACHE", "GOCACHE"),
)
CACHES: dict[str, tuple[str, ...]] = {
    "npm": (
        *(".npm", "{cache}/node-gyp", "{cache}/node", "{cache}/ms-playwright", "{cache}/Cypress", "{cache}/prisma"),
        *("{cache}/puppeteer", "{cache}/electron"),
        *("{cache}/pnpm", "{cache}/yarn", ".yarn/berry"),  # these two may arrive through corepack or npx
    ),
    "pnpm": ("{cache}/pnpm",),
    "bun": (".bun/install/cache",),
    "deno": ("{cache}/deno",),
    "uv": ("{cache}/uv",),
    "pip": ("{cache}/pip",),
    "poetry": ("{cache}/pypoetry", "{cache}/virtualenv"),
    "pipenv": ("{cache}/pipenv", "{cache}/virtualenv"),
    "virtualenv": ("{cache}/virtualenv", "{data}/virtualenv"),
    "mise": ("{cache}/mise",),
    "cargo": ("{cargo}/registry", "{cargo}/git"),
    "go": ("go/pkg", "{cache}/go-build"),
    "bundle": (".bundle/cache", "{cache}/gem"),
    "composer": ("{cache}/composer",),
    "corepack": ("{cache}/node",),
    "buf": ("{cache}/buf",),
}
"""By the program that uses them. A hook cannot make these itself, so they are made when that program is on PATH."""
ROOTS_YARN_CACHE = "/usr/local/share/.cache/yarn"
CREDENTIALS = (
    *(".ssh", ".gnupg", ".aws", ".azure", ".kube", ".docker", ".netrc", ".pypirc", ".git-credentials"),
    *(".claude", ".claude.json", ".codex", ".gemini", ".cursor", ".pi", ".local/share/keyrings"),
    *("{config}/gcloud", "{config}/gh", "{config}/glab-cli", "{cargo}/credentials", "{cargo}/credentials.toml"),
    *(".gem/credentials", "{data}/gem/credentials"),
)
MANIFESTS = ("pyproject.toml", "package.json", "pnpm-workspace.yaml", "Cargo.toml", "go.work", "tsconfig.json")
FOLDER_SETTINGS = (
    *(".python-version", ".nvmrc", ".node-version", ".tool-versions", "rust-toolchain.toml", ".npmrc", ".yarnrc"),
    *(".yarnrc.yml", ".cargo/config.toml", "uv.toml", "mise.toml", ".mise.toml", ".editorconfig"),
)
_IN_SYSTEM = tuple(f"{folder}/" for folder in SYSTEM)
_BASES = {
    "{cache}": ("XDG_CACHE_HOME", ".cache"),
    "{config}": ("XDG_CONFIG_HOME", ".config"),
    "{data}": ("XDG_DATA_HOME", ".local/share"),
    "{cargo}": ("CARGO_HOME", ".cargo"),
    "{pnpm}": ("PNPM_HOME", "Library/pnpm" if sys.platform == "darwin" else "{data}/pnpm"),
}


def at_home(place: str) -> str:
    """The full path of an entry in these tables."""
    first, _, rest = place.partition("/")
    if first not in _BASES:
        return os.path.normpath(f"{paths.home()}/{place}")
    variable, default = _BASES[first]
    base = os.environ.get(variable, "")
    return os.path.normpath(f"{base if os.path.isabs(base) else at_home(default)}/{rest}")


def settings_file(name: str) -> str:
    """Where a tool's settings are, given their name under `~/.config`. On macOS some tools keep them in `~/Library`."""
    usual = at_home(f"{{config}}/{name}")
    on_a_mac = (at_home(f"Library/{folder}/{name}") for folder in ("Preferences", "Application Support"))
    return next(filter(os.path.exists, [usual, *on_a_mac]), usual)


def is_system(path: str) -> bool:
    return path.startswith(_IN_SYSTEM) and not paths.within(path, paths.home())
