"""Real npm, pnpm and uv, in the sandboxes and through warm spares. They download from the registries."""

import json
import os
import shutil

import pytest

from crewd.prepare import environment
from crewd.runners import known_paths
from tests.lab import eventually, read, write
from tests.sandboxes import detail, each_runner, ready, spares, start  # noqa: F401

pytestmark = pytest.mark.installers
NODE_SOURCES = {
    "packages/lib/package.json": json.dumps({"name": "lib", "version": "1.0.0", "bin": {"where": "cli.js"}}),
    "packages/lib/index.js": "module.exports = __dirname\n",
    "packages/lib/cli.js": "#!/usr/bin/env node\nconsole.log(require('lib'))\n",
}
PYPROJECT = """
[project]
name = "{name}"
version = "1.0"
authors = [{{name = "Dev"}}]
keywords = ["example"]
requires-python = ">=3.11"
dependencies = {dependencies}
scripts = {{{name} = "{name}:main"}}

[build-system]
requires = ["hatchling"]
build-backend = "hatchling.build"
"""
UV_WORKSPACE = '[tool.uv.workspace]\nmembers = ["packages/*"]\n[tool.uv.sources]\nlib = {workspace = true}\n'


@pytest.fixture(autouse=True)
def online(lab):
    """This machine's way to the registries, and none of its caches or toolchain folders."""
    own = {"PATH", "HOME", *known_paths.CACHE_VARIABLES, *known_paths.TOOLCHAIN_VARIABLES}
    lab.env |= {k: v for k, v in environment.ambient(()).items() if k not in own and not k.startswith("XDG_")}
    write(lab.home / ".npmrc", "audit=false\nfund=false\nupdate-notifier=false\n")
    write(lab.home / ".config/uv/uv.toml", 'python-downloads = "never"\n')


def node_project(lab, lib, **more):
    manifest = {"name": "app", "private": True, "dependencies": {"lib": lib, "semver": "7.6.3"}, **more}
    for name, content in (NODE_SOURCES | {"package.json": json.dumps(manifest)}).items():
        write(lab.repo / name, content)
    (lab.repo / "packages/lib/cli.js").chmod(0o755)


def check_node(lab, tree):
    assert lab.sh("node -p \"require('lib')\"", tree) == f"{tree}/packages/lib"
    assert lab.sh("node_modules/.bin/where", tree) == f"{tree}/packages/lib"
    assert lab.sh("node_modules/.bin/semver 1.2.3", tree) == "1.2.3"


def npm(lab, **more):
    node_project(lab, "*", workspaces=["packages/*"], **more)
    lab.sh("npm install --package-lock-only --ignore-scripts")
    return "npm ci", check_node, "npm install ms@2.1.3"


def pnpm(lab):
    node_project(lab, "workspace:*")
    write(lab.repo / "pnpm-workspace.yaml", "packages:\n  - packages/*\n")
    lab.sh("pnpm install --lockfile-only")
    return "pnpm install --frozen-lockfile", check_node, "pnpm add -w ms@2.1.3"


def uv(lab):
    for name, folder, dependencies, more in (
        ("app", ".", ["lib", "idna"], UV_WORKSPACE),
        ("lib", "packages/lib", [], ""),
    ):
        write(lab.repo / folder / "pyproject.toml", PYPROJECT.format(name=name, dependencies=dependencies) + more)
        write(lab.repo / folder / f"src/{name}/__init__.py", "def main():\n    print(__file__)\n")
    write(lab.repo / ".gitignore", read(lab.repo / ".gitignore") + "__pycache__/\n")
    lab.sh("uv lock")

    def check(lab, tree):
        assert lab.sh(".venv/bin/app", tree) == f"{tree}/src/app/__init__.py"
        assert lab.sh(".venv/bin/lib", tree) == f"{tree}/packages/lib/src/lib/__init__.py"
        imported = lab.sh(". .venv/bin/activate; python -c 'import idna; print(idna.__file__)'", tree)
        assert imported.startswith(f"{tree}/.venv/")

    return "uv sync --frozen --compile-bytecode", check, "uv add six"


@pytest.fixture(params=[npm, pnpm, uv], ids=lambda make: make.__name__)
def project(request, lab, need):
    """Its hook, a check that a worktree runs its own code, and a command that adds a dependency."""
    need(shutil.which(request.param.__name__, path=lab.env["PATH"]), request.param.__name__)
    made = request.param(lab)
    lab.publish()
    for cache in ".npm", ".cache", ".local":
        shutil.rmtree(lab.home / cache, ignore_errors=True)
    return made


def test_an_install_works_outside_the_sandbox(lab, runner, project):
    command, check, add = project
    start(lab, runner, command)
    tree = ready(lab)
    assert lab.git("status", "--porcelain", cwd=tree) == ""
    check(lab, tree)
    lab.sh(add, tree)
    check(lab, tree)


def test_a_spare_becomes_the_worktrees_own(lab, runner, project):
    command, check, add = project
    start(lab, runner, command, "prepare.warm = true")
    eventually(lambda: (found := spares(lab)) and (found["ready"] or found["detail"]), 110)
    tree = ready(lab)
    assert detail(lab, tree) == "from a warm spare"
    for path in tree.rglob("*"):
        if path.is_symlink():
            assert "/spares/" not in os.readlink(path) and path.exists()
        elif path.is_file():
            assert b"state/spares/" not in path.read_bytes(), path
    check(lab, tree)
    lab.sh(add, tree)
    check(lab, tree)


def test_a_detected_install_outlives_a_commit_and_runs_the_worktrees_own_code(lab, project):
    _, check, add = project
    if (manifest := lab.repo / "package.json").exists():
        scripts = {"scripts": {"postinstall": "cat lines >>node_modules/own"}}
        lab.publish({"package.json": json.dumps(json.loads(read(manifest)) | scripts)})
    lab.start('runner = "auto"', "prepare.detect = true")
    check(lab, ready(lab, "first"))
    eventually(lambda: (found := spares(lab)) and (found["ready"] or found["detail"]), 110)
    lab.publish({"lines": "new\n"})
    tree = ready(lab)
    assert detail(lab, tree) == "from a warm spare"
    assert not manifest.exists() or read(tree / "node_modules/own") == "new\n"
    assert lab.git("status", "--porcelain", cwd=tree) == ""
    check(lab, tree)
    lab.sh(add, tree)
    check(lab, tree)


def test_husky_does_not_fail_the_install(lab, runner, need):
    need(shutil.which("npm"), "npm")
    command, check, _ = npm(lab, devDependencies={"husky": "8.0.3"}, scripts={"prepare": "husky install"})
    lab.publish()
    start(lab, runner, command)
    check(lab, ready(lab))
    assert "hooksPath" not in read(lab.repo / ".git/config")
