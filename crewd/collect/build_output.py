"""Which ignored files a build or a test run wrote. A name alone proves nothing, so it takes a second sign."""

import os
import re
from collections.abc import Collection

OF_ONE_TOOL = (
    *(".next", ".nuxt", ".output", ".svelte-kit", ".astro", ".turbo", ".parcel-cache", ".vite", ".nyc_output"),
    *(".gradle", ".tox", ".nox", ".hypothesis", "htmlcov"),
)
_PYTHON = ("pyproject.toml", "setup.py", "setup.cfg")
MADE_BY = {
    "dist": ("package.json", "deno.json", "go.mod", *_PYTHON),
    "build": (
        "package.json",
        "build.gradle",
        "build.gradle.kts",
        "CMakeLists.txt",
        "meson.build",
        "pubspec.yaml",
        *_PYTHON,
    ),
    "target": ("Cargo.toml", "pom.xml", "build.sbt", "project.clj"),
    "coverage": ("package.json", "Gemfile", "pubspec.yaml"),
    "_build": ("mix.exs", "rebar.config", "dune-project", "conf.py"),
}
_COMPILED = re.compile(r".*\.([cm]?js|map|d\.[cm]?ts|css|html|wasm|o|a|so|dylib|class|jar|whl|tar\.gz|info|log)", re.S)
_WRITTEN_BY_PEOPLE = re.compile(r"\.env.*|.*\.(md|pem|key|ipynb|patch|diff)", re.S | re.I)
_ANYWHERE = re.compile(r".*\.(pyc|tsbuildinfo)|\.coverage|\.eslintcache|\.DS_Store", re.S)
_AMONG_SOURCES = re.compile(r"(logs?/)?[^/]*\.log|[^/]*\.(o|class)")


def matches(path: str, tracked: Collection[str], tracked_folders: Collection[str]) -> bool:
    name = os.path.basename(path)
    if _WRITTEN_BY_PEOPLE.fullmatch(name):
        return False
    project = os.path.dirname(path)
    while project not in tracked_folders:
        project = os.path.dirname(project)
    rest = path[len(project) :].lstrip("/")
    if _ANYWHERE.fullmatch(name) or _AMONG_SOURCES.fullmatch(rest):
        return True
    folder, _, inside = rest.partition("/")
    if not inside:
        return False
    if folder not in MADE_BY:
        return folder in OF_ONE_TOOL or folder.endswith(".egg-info")
    return any(os.path.join(project, file) in tracked for file in MADE_BY[folder]) or bool(_COMPILED.fullmatch(name))
