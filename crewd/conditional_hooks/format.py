"""The file format of Pi's conditional-hooks extension."""

import difflib
import threading
from collections.abc import Iterator
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from crewd.conditional_hooks import patterns
from crewd.files import documents
from crewd.messages.errors import UsageError

TOOL_EVENTS = ("tool_result", "tool_execution_end")
EVENTS = (
    *TOOL_EVENTS,
    *("worktree_created", "worktree_prepared", "worktree_merged", "worktree_removing", "worktree_removed"),
    *("worktree_restored", "base_updated"),
)
MAX_HOOKS = 200
_MAX_NOTES = 10
_REMARKS = ("description", "comment", "$comment", "_comment", "//")


class Pattern(Struct, frozen=True):
    regex: str = ""


class When(Struct, frozen=True, rename="camel"):
    tool_name: Pattern = Pattern()
    command: Pattern = Pattern()
    repo_contains: str = ""


class Run(Struct, frozen=True, rename="camel"):
    command: str = ""
    cwd: str = ""
    timeout: Annotated[float, Meta(ge=0, le=86_400_000)] = 0
    """Milliseconds. Zero stands for the default."""
    print: bool | None = None
    append_to_tool_result: bool = False
    ignore_failure: bool = False
    run_on_error: bool = False


class Definition(Struct, frozen=True, rename="camel"):
    name: str
    enabled: bool = True
    events: tuple[str, ...] = ()
    when: When = When()
    run: Run = Run()
    run_on_error: bool = False


class Hook(Struct, frozen=True):
    definition: Definition
    tool_name: patterns.Matcher | None = None
    command: patterns.Matcher | None = None
    was_slow: threading.Event = msgspec.field(default_factory=threading.Event)
    """Set once a pattern has run out of time. An edit to the file makes a new hook, and so clears it."""


def parse(content: bytes, file: str) -> tuple[dict[str, Hook], list[str]]:
    """The hooks by name, and warnings. A faulty hook is left disabled, so that it still overrides its namesake."""
    document = documents.parse_json(content, file)
    if not isinstance(document, dict) or not isinstance(document.get("hooks"), list):
        raise UsageError(f'{file} must hold an object with a "hooks" array')
    if len(document["hooks"]) > MAX_HOOKS:
        raise UsageError(f"{file} has more than the limit of {MAX_HOOKS} hooks")
    hooks: dict[str, Hook] = {}
    warnings: list[str] = []
    for number, raw in enumerate(document["hooks"]):
        name = raw["name"].strip() if isinstance(raw, dict) and isinstance(raw.get("name"), str) else ""
        if not name:
            warnings.append(f"{file}: hooks[{number}] must be an object with a name")
            continue
        try:
            hooks[name], notes = _hook(raw | {"name": name})
        except (msgspec.ValidationError, ValueError) as error:
            hooks[name], notes = Hook(Definition(name, enabled=False)), [f"is disabled: {error}"]
        warnings += (f'{file}: hook "{name}" {note}' for note in notes)
    return hooks, warnings


def _hook(raw: dict[str, Any]) -> tuple[Hook, list[str]]:
    raw = _without_nulls(raw)
    definition = msgspec.convert(raw, Definition)
    if not definition.enabled:
        return Hook(definition), []
    if not definition.run.command.strip():
        raise ValueError("it has no run.command")
    if "\0" in definition.run.command:
        raise ValueError("run.command has a NUL character")
    when = definition.when
    hook = Hook(definition, _matcher("toolName", when.tool_name), _matcher("command", when.command))
    return hook, [*_doubts(definition), *_unknown_keys(raw)][:_MAX_NOTES]


def _without_nulls(raw: dict[str, Any]) -> dict[str, Any]:
    return {
        key: _without_nulls(value) if isinstance(value, dict) else value
        for key, value in raw.items()
        if value is not None
    }


def _matcher(key: str, pattern: Pattern) -> patterns.Matcher | None:
    try:
        return patterns.compile(pattern.regex) if pattern.regex else None
    except ValueError as error:
        raise ValueError(f"when.{key}.regex is not valid: {error}") from None


def _doubts(definition: Definition) -> Iterator[str]:
    if not definition.events:
        yield "has no events, so it never fires"
    for event in sorted(set(definition.events) - set(EVENTS))[:_MAX_NOTES]:
        nearest = difflib.get_close_matches(event[:40], EVENTS, n=1, cutoff=0)[0]
        yield f"names the unknown event {event[:40]}; did you mean {nearest}?"
    if definition.run.cwd not in ("", "repoRoot"):
        yield 'has a run.cwd other than "repoRoot", which is ignored'
    for pattern in definition.when.tool_name, definition.when.command:
        if "\b" in pattern.regex:
            yield r"has a backspace in a regex; in JSON, a word boundary is \\b"


def _unknown_keys(raw: dict[str, Any]) -> Iterator[str]:
    """A misspelt condition would otherwise match everything, unnoticed."""
    when = raw.get("when", {})
    parts: list[tuple[str, dict[str, Any], type[Struct]]] = [
        ("", raw, Definition),
        ("when.", when, When),
        ("when.toolName.", when.get("toolName", {}), Pattern),
        ("when.command.", when.get("command", {}), Pattern),
        ("run.", raw["run"], Run),
    ]
    for prefix, given, shape in parts:
        for key in sorted(set(given) - {*shape.__struct_encode_fields__, *_REMARKS}):
            yield f"has the unknown key {prefix}{key[:40]}, which is ignored"
