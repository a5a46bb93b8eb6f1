"""The references stay in step with the code."""

import argparse
import inspect
import re
import tomllib
from pathlib import Path

import msgspec

from crewd.collect import build_output
from crewd.config import tables
from crewd.config.schema import RepoSettings, Settings
from crewd.ctl import arguments
from crewd.daemon.rpc.handlers import Handlers

PROJECT = Path(__file__).parents[1]


def rows(page, heading):
    """The tables under a heading, by the code in their first column."""
    section = (PROJECT / "docs" / page).read_text().split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return dict(re.findall(r"^\| `([^`]+)` \|(.*)\|$", section, re.M))


def test_every_setting_is_documented_with_its_default():
    top = rows("settings.md", "Top-level keys")
    entry = rows("settings.md", "Keys for `[defaults]` and repo entries") | rows(
        "settings.md", "Keys for repo entries only"
    )
    assert set(top) == {key for key in tables.keys(Settings) if not key.startswith(("defaults.", "repos"))}
    assert set(entry) == set(tables.keys(RepoSettings))
    for documented, shape, required in (top, Settings, {}), (entry, RepoSettings, {"path": "/"}):
        literals = {key: re.fullmatch(r" `(.*)` ", rest.split("|")[0]) for key, rest in documented.items()}
        table = tomllib.loads("".join(f"{key} = {value[1]}\n" for key, value in literals.items() if value))
        assert tables.convert(table | required, shape, "the docs") == msgspec.convert(required, shape)


def test_every_command_and_option_is_documented():
    documented = {usage.split()[0]: usage for usage in rows("commands.md", "crewctl")}
    documented["add"] += " ".join(rows("commands.md", "Options of `add`"))
    [commands] = [action for action in arguments.parser()._actions if isinstance(action, argparse._SubParsersAction)]
    assert set(documented) == set(commands.choices) - {"gc"}
    for name, usage in documented.items():
        options = {option for action in commands.choices[name]._actions for option in action.option_strings}
        assert set(re.findall(r"--[\w-]+", usage)) == {o for o in options if o[1] == "-"} - {"--help", "--json"}, name


def test_every_method_and_param_is_documented():
    documented = {
        name: re.findall(r"`(\w+)`", rest.split("|")[0]) for name, rest in rows("protocol.md", "Methods").items()
    }
    methods = {name: method for name, method in vars(Handlers).items() if not name.startswith("_")}
    assert documented == {name: list(inspect.signature(method).parameters)[1:] for name, method in methods.items()}


def test_the_architecture_page_matches_the_folders():
    present = {path.name + "/" * path.is_dir() for path in (PROJECT / "crewd").iterdir() if path.name[0] not in "_."}
    assert set(rows("architecture.md", "Layout")) == present - {"py.typed"}


def test_all_that_expires_is_listed():
    page = (PROJECT / "docs/deletion.md").read_text()
    assert [name for name in (*build_output.OF_ONE_TOOL, *build_output.MADE_BY) if f"`{name}`" not in page] == []


def test_links_lead_somewhere():
    for page in PROJECT / "README.md", *PROJECT.glob("docs/*.md"):
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name}: {target}"
