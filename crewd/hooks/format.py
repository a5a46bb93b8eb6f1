"""The file format of Pi's conditional-hooks extension."""

import difflib
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from crewd import documents
from crewd.errors import UsageError
from crewd.hooks import patterns

TOOL_EVENTS = ("tool_result", "tool_execution_end")
EVENTS = (
    *TOOL_EVENTS,
    *("worktree_created", "worktree_prepared", "worktree_merged", "worktree_removing", "worktree_removed"),
    *("worktree_restored", "base_updated"),
)
MAX_HOOKS = 200


class Pattern(Struct, frozen=True):
    regex: str = ""


class When(Struct, frozen=True, rename="camel"):
    tool_name: Pattern = Pattern()
    command: Pattern = Pattern()
    repo_contains: str = ""


class Run(Struct, frozen=True, rename="camel"):
    command: str = ""
    cwd: str = ""
    timeout: Annotated[float, Meta(ge=0, le=86_400_000)] = 60_000
    print: bool = False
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


def _hook(raw: dict[str, object]) -> tuple[Hook, list[str]]:
    definition = msgspec.convert(raw, Definition)
    if not definition.enabled:
        return Hook(definition), []
    if not definition.run.command.strip() or "\0" in definition.run.command:
        raise ValueError("it has no run.command")
    notes = [] if definition.events else ["has no events, so it never fires"]
    for event in sorted(set(definition.events) - set(EVENTS))[:10]:
        nearest = difflib.get_close_matches(event[:40], EVENTS, n=1, cutoff=0)[0]
        notes.append(f"names the unknown event {event[:40]}; did you mean {nearest}?")
    for part, shape in ("when", When), ("run", Run):
        given = raw.get(part)
        unknown = set(given) - set(shape.__struct_encode_fields__) if isinstance(given, dict) else set()
        notes += (f"has the unknown key {part}.{key[:40]}, which is ignored" for key in sorted(unknown)[:10])
    matchers = []
    for key, pattern in ("toolName", definition.when.tool_name), ("command", definition.when.command):
        try:
            matchers.append(patterns.compile(pattern.regex) if pattern.regex else None)
        except ValueError as error:
            raise ValueError(f"when.{key}.regex is not valid: {error}") from None
    return Hook(definition, *matchers), notes
