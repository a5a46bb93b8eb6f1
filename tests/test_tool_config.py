"""Which lines of a tool's settings reach a hook, and how grants are split round secrets."""

import pytest

from crewd.runners import grants, tokens
from tests.lab import write


@pytest.mark.parametrize(
    "line",
    [
        "@org:registry=https://npm.example.invalid/",
        "//npm.example.invalid/:_authToken=${NPM_TOKEN}",
        '//npm.example.invalid/:_authToken = "${NPM_TOKEN}"',
        "//auth.example.invalid/:always-auth=true",
        "auth-type=legacy",
        'npmAuthToken: "${NPM_TOKEN}"',
        "index-url = https://me:${PIP_TOKEN}@py.example.invalid/simple",
        'keyring-provider = "subprocess"',
        "\turl = https://dev@git.example.invalid/app.git",
        "\turl = ssh://git@git.example.invalid/app.git",
        "\tsigningkey = ABCD1234",
        '[branch "fix-auth-token"]',
        "\tmerge = refs/heads/fix-auth-token",
    ],
)
def test_a_setting_passes(line):
    assert tokens.without_tokens(f"{line}\n") == f"{line}\n"


@pytest.mark.parametrize(
    "line",
    [
        "//npm.example.invalid/:_authToken=LITERAL",
        "//npm.example.invalid:8443/:_password = 'LITERAL'",
        "//npm.example.invalid/:_authToken=${PREFIX}LITERAL",
        "_auth=LITERAL==",
        'key="-----BEGIN PRIVATE KEY-----\\nLITERAL"',
        "; _authToken=LITERAL",
        "    npmAuthIdent: me:LITERAL",
        '"//npm.example.invalid/:_authToken" "LITERAL"',
        'registries = { own = { index = "x", token = "LITERAL" } }',
        "index-url = https://me:LITERAL@py.example.invalid/simple",
        "index-url = https://me:p@LITERAL@py.example.invalid/simple",
        "index-url = https://py.example.invalid/simple?token=LITERAL",
        '[url "https://LITERAL0123456789abcdef@git.example.invalid/"]',
        "\textraheader = Authorization: Basic LITERAL",
        "\thelper = !echo password=LITERAL",
        'ANYTHING = "ghp_LITERAL01234567890123456789"',
    ],
)
def test_a_literal_token_does_not(line):
    kept = tokens.without_tokens(f"before=1\r\n{line}\r\nafter=1")
    assert "LITERAL" not in kept
    assert kept.startswith("before=1\r\n") and kept.endswith("after=1")


def test_a_manifest_is_judged_by_its_values(tmp_path):
    ordinary = 'authors = ["Dev"]\nkeywords = ["auth"]\ntokenizers = "1"\n'
    assert not tokens.in_manifest(str(write(tmp_path / "a.toml", ordinary)))
    assert tokens.in_manifest(str(write(tmp_path / "b.toml", 'url = "https://me:LITERAL@example.invalid"')))


def test_a_grant_is_split_round_secrets_and_does_not_follow_links_out(tmp_path):
    top = tmp_path.resolve()
    for name in "tool/bin/run", "tool/conf/plain", "tool/conf/secret", "home/letter":
        write(top / name)
    (top / "tool/out").symlink_to(top / "home/letter")
    (top / "alias").symlink_to(top / "tool/conf/secret")
    granted = [str(top / name) for name in ("tool", "tool/bin/run", "alias", "home", "absent")]
    pieces = grants.carve(granted, [str(top / "tool/conf/secret")], [str(top / "home")])
    assert sorted(pieces) == [str(top / "tool/bin"), str(top / "tool/conf/plain")]
