"""Reading `secrets.env`, and finding the values in a repo's env files."""

import pytest

from crewd.config import secrets
from crewd.messages.errors import UsageError
from tests.lab import write


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.setenv("CREWD_HOME", str(tmp_path))

    def read(content):
        write(tmp_path / "secrets.env", content).chmod(0o600)
        return secrets.read_file()

    return read


def test_values_are_taken_as_written(read):
    content = "\ufeff# note\r\nexport A = \"x\\n $HOME\"  # why\r\n\r\nB=a#b\\c\r\nC='\\\\'\r\nD=\r\n"
    assert read(content) == {"A": "x\\n $HOME", "B": "a#b\\c", "C": "\\\\", "D": ""}


@pytest.mark.parametrize("line", ["hunter2", 'A="hunter2', "A-B=hunter2", "A=hun\0ter2", "A=hun\u00a0ter2"])
def test_a_bad_line_is_named_but_not_shown(read, line):
    with pytest.raises(UsageError, match="line 2") as raised:
        read(f"OK=1\n{line}\n")
    assert "ter2" not in str(raised.value)


def test_an_env_files_values_are_found_despite_a_stray_quote():
    found = secrets.assignments(b'\xef\xbb\xbfKEY="one\ntwo"\nBAD="x\nTOKEN=two words\nLAST="y"\n')
    assert found == {"KEY": "one\ntwo", "TOKEN": "two words", "LAST": "y"}
