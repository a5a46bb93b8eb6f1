"""Durations, sizes and other people's text, to and from words."""

import re

_SECONDS = {"w": 604800, "d": 86400, "h": 3600, "m": 60, "s": 1, "ms": 0.001}
_DURATION_PART = re.compile(r"([0-9]{1,9}(?:\.[0-9]{1,9})?) *(ms|[wdhms]) *")
_LONGEST = 3650 * 86400
_STYLE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_ODD_SPACE = re.compile("[\u00a0\u2000-\u200b\u202f\u3000]")
SECRET_NAME = re.compile(r"auth(?!or\b)|token|secret|passw|credential|(?<![a-z])key|key\b|extraheader|cookie", re.I)
URL_LOGIN = re.compile(r"(?<=://)(?!git@)[^/\s]+@")


def parse_duration(text: str) -> float:
    if not text.strip() or _DURATION_PART.sub("", text.strip()):
        raise ValueError(f'{text[:40]!r} is not a duration; write one like "90s", "30m", "1h30m" or "7d"')
    seconds = sum(float(number) * _SECONDS[unit] for number, unit in _DURATION_PART.findall(text))
    if seconds > _LONGEST:
        raise ValueError(f"{text[:40]!r} is longer than the limit of ten years")
    return seconds


def span(seconds: float) -> str:
    for unit in "dhm":
        if seconds >= _SECONDS[unit] * (1 if unit == "m" else 2):
            return f"{round(seconds / _SECONDS[unit])}{unit}"
    return f"{max(0, round(seconds))}s"


def size(amount: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if amount < 999.5:
            return f"{amount:.1f} {unit}" if amount < 9.95 and unit != "B" else f"{amount:.0f} {unit}"
        amount /= 1000
    return f"{amount:.1f} TB"


def count(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"


def some(names: list[str] | tuple[str, ...], most: int = 3) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def command_fault(command: str) -> str | None:
    """A space pasted from a web page looks like any other, but the shell does not split words on it."""
    odd = _ODD_SPACE.search(re.sub(r"'[^']*'|\"[^\"]*\"", "", command))
    return f"has the special space U+{ord(odd[0]):04X}; retype it as a plain space" if odd else None


def without_logins(text: str) -> str:
    return URL_LOGIN.sub("", text)


def printable(text: str) -> str:
    """One line that cannot steer a terminal: controls and undecodable bytes become escapes."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else _escape(c) for c in text)


def _escape(character: str) -> str:
    if "\udc80" <= character <= "\udcff":
        return f"\\x{ord(character) - 0xDC00:02x}"
    return character.encode("unicode_escape").decode()


def shell_word(text: str) -> str:
    """For a command in a message: printable, and read by a shell as exactly `text`."""
    import shlex  # not on the client's hot path

    if text.isprintable():
        return shlex.quote(text)
    # `printable` would show escapes, which plain quotes would pass on as they stand.
    raw = text.encode(errors="surrogateescape")
    return (
        "$'"
        + "".join(chr(byte) if 32 <= byte < 127 and byte not in b"\\'`" else f"\\x{byte:02x}" for byte in raw)
        + "'"
    )


def output_lines(output: bytes) -> list[str]:
    """A program's output as printable lines, without its colours."""
    text = _STYLE.sub("", output.decode(errors="surrogateescape"))
    return [printable(line.expandtabs()) for line in text.replace("\r\n", "\n").replace("\r", "\n").split("\n") if line]
