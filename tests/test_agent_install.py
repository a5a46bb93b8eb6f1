"""`crewctl install AGENT`: what it does to the agents' files. tests/agents has the real clients."""

import codecs
import json
import random
import stat
from pathlib import Path

import pytest

from crewd.ctl.install import json_text
from tests.lab import BIN, read, write

THEIRS = {
    "model": "opus",
    "env": {"GREETING": "héllo 👋"},
    "hooks": {
        "SessionStart": [{"hooks": [{"type": "command", "command": "date >>log; crewctl hook claude"}]}],
        "Stop": [{"hooks": [{"type": "prompt", "prompt": "Isn't it done?"}]}],
    },
    "cleanupPeriodDays": 7,
}


def commands_in(file):
    hooks = json.loads(file.read_bytes())["hooks"]
    return {event: [hook.get("command") for group in hooks[event] for hook in group["hooks"]] for event in hooks}


@pytest.mark.parametrize(
    "original",
    [
        (json.dumps(THEIRS, indent=2, ensure_ascii=False) + "\n").encode(),
        json.dumps(THEIRS, indent="\t", ensure_ascii=False).encode(),
        codecs.BOM_UTF8 + (json.dumps(THEIRS, indent=4, ensure_ascii=False) + "\n").replace("\n", "\r\n").encode(),
    ],
    ids=["plain", "tabs", "windows"],
)
def test_install_claude_is_idempotent_and_reversible_to_the_byte(lab, original):
    target = write(lab.home / "dotfiles/claude.json", original)
    target.chmod(0o640)
    link = lab.home / ".claude/settings.json"
    link.parent.mkdir()
    link.symlink_to(target)
    lab.ctl("install", "claude")
    ours = f"CREWD_HOME={lab.crewd_home} {BIN}/crewctl hook claude"
    assert commands_in(link) == {
        "SessionStart": ["date >>log; crewctl hook claude", ours],
        "Stop": [None],
        **{event: [ours] for event in ("SubagentStart", "UserPromptSubmit", "PostToolUse", "PostToolUseFailure")},
    }
    written = target.stat()
    lab.ctl("install", "claude")
    assert target.stat().st_ino == written.st_ino
    lab.ctl("uninstall", "claude")
    assert link.is_symlink() and target.read_bytes() == original and stat.S_IMODE(target.stat().st_mode) == 0o640


def test_install_claude_replaces_its_older_self(lab):
    old = ["'/old place/crewctl' hook claude", "/usr/bin/python3 -P -m crewd.ctl hook claude", "their-own"]
    group = {"matcher": "Bash", "hooks": [{"type": "command", "command": command} for command in old]}
    file = write(lab.top / "profile/settings.json", json.dumps({"hooks": {"PostToolUse": [group]}}))
    lab.env |= {"CLAUDE_CONFIG_DIR": str(file.parent), "CREWD_HOME": str(lab.top / "it's $here")}
    lab.ctl("install", "claude")
    theirs, ours = commands_in(file)["PostToolUse"]
    assert theirs == "their-own"
    assert lab.run("sh", "-c", ours, stdin="{}").stderr == ""
    lab.ctl("uninstall", "claude")
    assert commands_in(file) == {"PostToolUse": ["their-own"]}


def test_claude_settings_are_made_only_to_install(lab):
    file = lab.home / ".claude/settings.json"
    lab.ctl("uninstall", "claude")
    assert not file.parent.exists()
    assert lab.json("install", "claude") == {"what": "claude", "installed": True, "file": str(file)}
    lab.ctl("uninstall", "claude")
    assert read(file) == "{}\n"


@pytest.mark.parametrize("content", ['{"model": "opus",}', "[]", '{"hooks": []}', '{"hooks": {"PostToolUse": {}}}'])
def test_claude_settings_that_make_no_sense_are_left_alone(lab, content):
    file = write(lab.home / ".claude/settings.json", content)
    done = lab.ctl("install", "claude", check=False)
    assert done.returncode and str(file) in done.stderr and read(file) == content


def test_install_pi(lab):
    other = write(lab.home / ".pi/agent/extensions/other.ts")
    file = Path(lab.json("install", "pi")["file"])
    crewctl = {"argv": [str(BIN / "crewctl")], "env": {"CREWD_HOME": str(lab.crewd_home)}}
    assert file.parent == other.parent and f"const crewctl = {json.dumps(crewctl)};" in read(file)
    lab.ctl("uninstall", "pi")
    assert list(other.parent.iterdir()) == [other]
    assert "not installed" in lab.ctl("uninstall", "pi").stdout
    moved = lab.json("install", "pi", env={"PI_CODING_AGENT_DIR": "~/pi"})
    assert moved["file"] == str(lab.home / "pi/extensions/crewd.ts")


def test_comments_and_layout_stay_in_geminis_settings(lab):
    original = """// mine
{
  "ui": {"theme": "a // b", "list": [1, 2]}, /* "hooks": {} */
  "hooks": {
    "BeforeAgent": [
      {"hooks": [{"type": "command", "command": "theirs"}]} // first
    ]
  } // last
}
"""
    file = write(lab.home / ".gemini/settings.json", original)
    lab.ctl("install", "gemini")
    _, ours = json.loads(json_text.without_comments(read(file)))["hooks"]["BeforeAgent"]
    assert ours["hooks"][0]["command"].endswith("crewctl hook gemini") and ours["hooks"][0]["timeout"] == 600_000
    lab.ctl("uninstall", "gemini")
    assert read(file) == original


def test_any_json_can_be_rewritten_into_any_other():
    dice = random.Random(16)

    def value(depth):
        kind = dice.randrange(4 if depth else 2)
        if kind < 2:
            return dice.choice([None, 2, "", "//", '"/*', "é,]"])
        items = [value(depth - 1) for _ in range(dice.randrange(4))]
        return items if kind == 2 else dict(zip(dice.sample("abcd", len(items)), items, strict=True))

    for _ in range(2000):
        lines = json.dumps(value(3), indent=1).splitlines()
        text = "".join(line + dice.choice(["", "\n", "\r\n", " // , }\n", "/* ] */"]) for line in lines)
        wanted = value(3)
        assert json.loads(json_text.without_comments(json_text.rewrite(text, wanted))) == wanted, text


def test_codex_keeps_its_users_hooks_in_their_places_and_asks_for_trust(lab):
    old, theirs = ({"hooks": [{"type": "command", "command": line}]} for line in ("/old/crewctl hook codex", "theirs"))
    file = write(lab.top / "profile/hooks.json", json.dumps({"hooks": {"SessionStart": [old, theirs]}}))
    assert "until you trust it" in lab.ctl("install", "codex", env={"CODEX_HOME": str(file.parent)}).stdout
    assert commands_in(file) == {"SessionStart": [f"CREWD_HOME={lab.crewd_home} {BIN}/crewctl hook codex", "theirs"]}
    assert list(file.parent.iterdir()) == [file]
