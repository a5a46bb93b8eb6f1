"""Lockfiles that crewd recognises. It only ever suggests their commands."""

import os
from typing import NamedTuple


class Lockfile(NamedTuple):
    name: str
    install: str
    folder: str = ""
    """Where the install puts dependencies, if that is in the checkout."""


_KNOWN = (
    Lockfile("pnpm-lock.yaml", "pnpm install --frozen-lockfile", "node_modules"),
    Lockfile("package-lock.json", "npm ci", "node_modules"),
    Lockfile("yarn.lock", "yarn install --frozen-lockfile", "node_modules"),
    Lockfile("bun.lock", "bun install --frozen-lockfile", "node_modules"),
    Lockfile("uv.lock", "uv sync --frozen", ".venv"),
    Lockfile("poetry.lock", "poetry install"),
    Lockfile("Cargo.lock", "cargo fetch --locked"),
    Lockfile("go.sum", "go mod download"),
    Lockfile("Gemfile.lock", "bundle install"),
)


def found_in(folder: str) -> list[Lockfile]:
    return [lockfile for lockfile in _KNOWN if os.path.isfile(os.path.join(folder, lockfile.name))]
