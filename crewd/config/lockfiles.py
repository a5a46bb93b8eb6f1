"""The package managers that crewd knows, by their lockfiles. Detection, spares and staleness all read this table."""

from typing import NamedTuple


class Manager(NamedTuple):
    program: str
    lockfiles: tuple[str, ...]
    manifest: str
    """Managers with the same manifest are rivals: only one of them installs a folder."""
    install: str
    folder: str = ""
    """Where the install puts dependencies, or its record of them, if that is in the checkout."""
    receipt: str = ""
    """A glob for what each install writes anew, whoever runs it."""
    inputs: tuple[str, ...] = ()
    """Globs for the other files that the dependencies depend on, in any folder."""
    dependencies_only: str = ""
    """The install without the project's own code, where the manager has an option for that."""
    again: str = ""
    """What adds the project's own part to installed dependencies, if `install` would not."""
    own_part: bytes | None = None
    """A pattern that its lockfile matches when a spare is not the whole install. Empty matches always."""
    repeats_members_scripts: bool = True
    """Whether a second install runs the install scripts of a workspace's members."""
    runtime: str = ""
    signature: bytes = b""
    """What the start of its lockfile holds, where two managers use one name."""

    @property
    def programs(self) -> list[str]:
        return [self.program, self.runtime] if self.runtime else [self.program]


_NODE = (
    *(".npmrc", ".nvmrc", ".node-version", "*.patch", "patches/*", "binding.gyp"),
    *("*.prisma", "prisma.config.*"),  # Prisma's own install script generates code from these
)
_YARN = (*_NODE, ".yarnrc", ".yarnrc.yml", ".yarn/*")
_PYTHON = (".python-version", "*.whl", "*.tar.gz")
_PYTHON_RECEIPT = ".venv/lib/*/site-packages/*.dist-info"
# Bundler would install beside Ruby itself, where a sandbox cannot write.
_GEMS_INSIDE = (
    "{ test -e .bundle/config || "
    "{ mkdir -p .bundle && echo '*' >.bundle/.gitignore && bundle config set --local path .bundle; }; }"
)

MANAGERS = (
    Manager(
        "pnpm",
        ("pnpm-lock.yaml",),
        "package.json",
        "pnpm install --frozen-lockfile",
        folder="node_modules",
        receipt="node_modules/.modules.yaml",
        inputs=(*_NODE, "pnpm-workspace.yaml", ".pnpmfile.*"),
        again="pnpm install --frozen-lockfile --config.optimistic-repeat-install=false",
        runtime="node",
    ),
    Manager(
        "bun",
        ("bun.lock", "bun.lockb"),
        "package.json",
        "bun install --frozen-lockfile",
        folder="node_modules",
        receipt="node_modules/[!.]*",
        inputs=(*_NODE, "bunfig.toml"),
        runtime="node",
    ),
    Manager(
        "yarn",
        ("yarn.lock",),
        "package.json",
        "yarn install --immutable",
        folder=".yarn/install-state.gz",
        receipt=".yarn/install-state.gz",
        inputs=_YARN,
        own_part=b"",  # its install state holds paths, compressed
        runtime="node",
        signature=b"\n__metadata:",
    ),
    Manager(
        "yarn",
        ("yarn.lock",),
        "package.json",
        "yarn install --frozen-lockfile",
        folder="node_modules",
        receipt="node_modules/.yarn-integrity",
        inputs=_YARN,
        repeats_members_scripts=False,
        runtime="node",
    ),
    Manager(
        "npm",
        ("npm-shrinkwrap.json", "package-lock.json"),
        "package.json",
        "npm ci",
        folder="node_modules",
        receipt="node_modules/.package-lock.json",
        inputs=_NODE,
        again="npm install --no-save --no-audit --no-fund",
        runtime="node",
    ),
    Manager(
        "uv",
        ("uv.lock",),
        "pyproject.toml",
        "uv sync --frozen",
        folder=".venv",
        receipt=_PYTHON_RECEIPT,
        inputs=(*_PYTHON, "uv.toml"),
        dependencies_only="uv sync --frozen --no-install-workspace",
        own_part=rb"source = \{ (editable|directory) ",
    ),
    Manager(
        "poetry",
        ("poetry.lock",),
        "pyproject.toml",
        "poetry install",
        folder=".venv",
        receipt=_PYTHON_RECEIPT,
        inputs=(*_PYTHON, "poetry.toml"),
        dependencies_only="poetry install --no-root --no-directory",
        own_part=b"",
        runtime="python3",
    ),
    Manager("go", ("go.sum",), "go.mod", "go mod download", own_part=b""),
    Manager("cargo", ("Cargo.lock",), "Cargo.toml", "cargo fetch --locked", own_part=b""),
    Manager(
        "bundle",
        ("Gemfile.lock",),
        "Gemfile",
        f"{_GEMS_INSIDE} && BUNDLE_FROZEN=true bundle install",
        folder=".bundle",
        receipt=".bundle/ruby/*/specifications",
        inputs=(".ruby-version", "*.gemspec", ".bundle/config", "vendor/cache/*"),
        runtime="ruby",
    ),
    Manager(
        "composer",
        ("composer.lock",),
        "composer.json",
        "composer install --no-interaction",
        folder="vendor",
        receipt="vendor/composer/installed.json",
        inputs=("*.patch",),
        dependencies_only="composer install --no-interaction --no-scripts --no-autoloader",
        own_part=b"",
        runtime="php",
    ),
)
"""Where rivals' lockfiles lie side by side, the first wins: npm's is the one that gets left behind by accident."""

NAMES = frozenset(name for manager in MANAGERS for name in manager.lockfiles)
OTHER_NAMES = frozenset(
    {"requirements.txt", "Pipfile.lock", "pdm.lock", "pixi.lock", "deno.lock", "mix.lock", "pubspec.lock"}
)
"""Lockfiles whose install is not detected. A new one still makes a written hook's install stale."""
