"""Changing the values in a JSON file's text, while its comments and layout stay as their author left them."""

import json
import re
from typing import Any, NamedTuple

_STRING_OR_COMMENT = re.compile(r'"(?:[^"\\]|\\.)*+"?|//[^\r\n]*+|/\*.*?(?:\*/|\Z)', re.S)
_SPACE = re.compile(r"[ \t\r\n]*")
_DECODER = json.JSONDecoder()


def without_comments(text: str) -> str:
    """Comments become spaces, so that every position stays the same."""
    return _STRING_OR_COMMENT.sub(lambda m: m[0] if m[0][0] == '"' else re.sub(r"[^\r\n]", " ", m[0]), text)


class _Member(NamedTuple):
    key: str | int
    start: int
    value_start: int
    end: int


def rewrite(text: str, wanted: Any) -> str:
    """`text`, edited until it holds `wanted`. New keys and items go last."""
    while True:
        document = _Document(text)
        start = document.skip_space(0)
        present, end = _DECODER.raw_decode(document.bare, start)
        if _same(present, wanted):
            return text
        text = document.with_one_edit(start, end, present, wanted)


def _same(one: Any, other: Any) -> bool:
    return type(one) is type(other) and bool(one == other)


class _Document:
    def __init__(self, text: str) -> None:
        self.text, self.bare = text, without_comments(text)
        indent = re.search(r'^([ \t]+)"', self.bare, re.M)
        self._indent = indent[1] if indent else "  "
        self._newline = "\r\n" if "\r\n" in text else "\n"

    def skip_space(self, position: int) -> int:
        space = _SPACE.match(self.bare, position)
        return space.end() if space else position

    def with_one_edit(self, start: int, end: int, present: Any, wanted: Any, depth: int = 0) -> str:
        """The text, one step nearer to having `wanted` between `start` and `end`."""
        if type(present) is not type(wanted) or not isinstance(present, dict | list):
            return self.text[:start] + self._written(wanted, depth) + self.text[end:]
        members = self._members(start, keyed=isinstance(present, dict))
        for member in {member.key: member for member in members}.values():  # of a repeated key, the last one counts
            key: Any = member.key
            if key not in wanted if isinstance(wanted, dict) else key >= len(wanted):
                return self._without(members, member, start, end)
            if not _same(present[key], wanted[key]):
                if isinstance(present, list) and len(present) > len(wanted) and present[key] not in wanted:
                    return self._without(members, member, start, end)
                return self.with_one_edit(member.value_start, member.end, present[key], wanted[key], depth + 1)
        if isinstance(present, list):
            added = self._written(wanted[len(present)], depth + 1)
        else:
            key = next(key for key in wanted if key not in present)
            added = f"{json.dumps(key)}: {self._written(wanted[key], depth + 1)}"
        added = self._line_start(depth + 1) + added
        if not members:
            inside = self.text[start + 1 : end - 1]
            return self.text[: start + 1] + added + (inside or self._line_start(depth)) + self.text[end - 1 :]
        last = members[-1].end
        remark = re.match(r"(?:[ \t]*//[^\r\n]*)?", self.text[last:])  # it stays on the line that it is about
        after = last + (remark.end() if remark else 0)
        return f"{self.text[:last]},{self.text[last:after]}{added}{self.text[after:]}"

    def _members(self, start: int, *, keyed: bool) -> list[_Member]:
        members: list[_Member] = []
        position = self.skip_space(start + 1)
        while self.bare[position] not in "]}":
            key, value_start = len(members), position
            if keyed:
                key, key_end = _DECODER.raw_decode(self.bare, position)
                value_start = self.skip_space(self.skip_space(key_end) + 1)
            end = _DECODER.raw_decode(self.bare, value_start)[1]
            members.append(_Member(key, position, value_start, end))
            position = self.skip_space(end)
            if self.bare[position] == ",":
                position = self.skip_space(position + 1)
        return members

    def _without(self, members: list[_Member], member: _Member, start: int, end: int) -> str:
        before, after = self.text[: member.start].rstrip(), self.text[member.end :]
        if len(members) == 1 and len(before) == start + 1 and not self.text[member.end : end - 1].strip():
            return before + self.text[end - 1 :]
        if self.bare[len(before) - 1] == " " and not re.match(r"[ \t]*[\r\n]", after):
            before = self.text[: member.start]  # or the rest of this line would join the comment before it
        if member is not members[0]:
            comma = self.bare.rindex(",", 0, member.start)
            return before[:comma] + before[comma + 1 :] + after
        if len(members) > 1:
            comma = self.skip_space(member.end) - member.end
            return before + after[:comma] + after[comma + 1 :]
        return before + after

    def _line_start(self, depth: int) -> str:
        return self._newline + self._indent * depth

    def _written(self, value: Any, depth: int) -> str:
        return json.dumps(value, indent=self._indent, ensure_ascii=False).replace("\n", self._line_start(depth))
