"""Which programs a shell line needs on PATH, as far as that can be told without running it."""

import re
import shlex
import shutil

_BUILT_IN = {
    *("alias", "break", "case", "cd", "continue", "done", "echo", "esac", "eval", "exit", "export", "fi", "for"),
    *("local", "read", "readonly", "return", "set", "shift", "test", "trap", "ulimit", "umask", "unset", "wait"),
}
_BEFORE_A_COMMAND = {"if", "then", "else", "elif", "do", "while", "until", "!", "exec", "{"}
_BETWEEN_COMMANDS = {";", "&&", "||", "|", "&", "("}
_SEES_TO_ITSELF = {".", "source", "command", "type", "which", "hash"}
"""After one of these, the line has extended its PATH or is checking it."""


def missing(line: str, search_path: str) -> list[str]:
    return [name for name in dict.fromkeys(_needed(line)) if not shutil.which(name, path=search_path)]


def _needed(line: str) -> list[str]:
    lexer = shlex.shlex(line.replace("\\\n", "").replace("\n", "\n;"), posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    try:
        words = list(lexer)
    except ValueError:
        return []
    names: list[str] = []
    first = True
    for word in words:
        if word == "()":  # the word before names a function
            return names[:-1]
        if word.startswith(("PATH=", "<<")) or (first and word in _SEES_TO_ITSELF):
            return names
        if first and (word in _BEFORE_A_COMMAND or "=" in word):
            continue
        if first and re.fullmatch(r"\w[\w.+-]*", word) and word not in _BUILT_IN:
            names.append(word)
        first = word in _BETWEEN_COMMANDS
    return names
