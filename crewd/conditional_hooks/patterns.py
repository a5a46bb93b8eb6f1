"""JavaScript regular expressions, matched within a time limit."""

import re
from collections.abc import Callable

MAX_LENGTH = 2000
MAX_REPEATS = 20_000
_SECONDS = 0.25
_TOKEN = re.compile(r"\\k<(\w+)>|\\c([A-Za-z])|\\.|\[\^?(?:\\.|[^\]\\])*\]|\$|\{([0-9]*)(,?)([0-9]*)\}|\{", re.S)
_SPELLED_DIFFERENTLY = {"$": r"\Z", "[^]": r"[\s\S]", "[]": "(?!)", "{": r"\{"}
_LETTER_ESCAPES = "bBdDfnrsStuvwWx"

Matcher = Callable[[str], bool]


def _translate(token: re.Match[str]) -> str:
    whole = token[0]
    if token[1]:
        return f"(?P={token[1]})"
    if token[2]:
        return re.escape(chr(ord(token[2]) % 32))
    if whole[0] == "\\" and whole[1].isalpha() and whole[1] not in _LETTER_ESCAPES:
        return whole[1]
    if whole[0] == "{" and not token[3]:
        return re.escape(whole)
    if whole[0] == "[" and whole not in _SPELLED_DIFFERENTLY:
        return "[" + re.sub(r"(\\.)|\[", lambda inner: inner[1] or r"\[", whole[1:])
    return _SPELLED_DIFFERENTLY.get(whole, whole)


def compile(pattern: str) -> Matcher:
    """Raises ValueError for a bad pattern. The matcher raises TimeoutError for a slow one."""
    import regex  # only those with conditional hooks pay for it

    if len(pattern) > MAX_LENGTH:
        raise ValueError(f"it is longer than {MAX_LENGTH} characters")
    repeats = 1
    for token in _TOKEN.finditer(pattern):
        repeats *= max(1, int(token[3] or 1))
    if repeats > MAX_REPEATS:  # the compiler unrolls them
        raise ValueError(f"its counted repeats multiply to more than {MAX_REPEATS:,}")
    try:
        compiled = regex.compile(_TOKEN.sub(_translate, pattern), regex.ASCII)
    except (regex.error, RecursionError, OverflowError, KeyError) as error:
        raise ValueError(str(error)) from None
    return lambda subject: compiled.search(subject, timeout=_SECONDS, concurrent=True) is not None
