"""Enough of macOS's sandbox to run hooks on Linux: it reads a profile, and has Landlock enforce what that allows.

Landlock only adds rights, so the profile's denials are left to `allows`.
"""

import os
import re
import struct

from crewd.system import confine
from crewd.system.libc import checked, libc

CONNECT_TCP, RULE_FOR_A_PORT = 2, 2


def parse(profile):
    """Each rule as nested lists of words. Unbalanced brackets are an error."""
    stack = [[]]
    for token in re.findall(r'#?"(?:[^"\\]|\\.)*"|[()]|[^\s()]+', profile):
        if token == "(":
            stack.append([])
        elif token == ")":
            done = stack.pop()
            stack[-1].append(done)
        else:
            stack[-1].append(re.sub(r"\\(.)", r"\1", token[1:-1]) if token[0] == '"' else token)
    (rules,) = stack
    return rules


def filters(rules, verdict, operation):
    chosen = (rule for rule in rules if rule[0] == verdict and operation in rule)
    return [part for rule in chosen for part in rule if isinstance(part, list)]


def allows(profile, operation, path):
    """The verdict of the last rule that names this very operation and covers `path`."""
    verdict = False
    for rule in parse(profile):
        for kind, top, *_ in filters([rule], rule[0], operation):
            if path.is_relative_to(top) if kind == "subpath" else str(path) == top:
                verdict = rule[0] == "allow"
    return verdict


def enforce(profile):
    rules = parse(profile)
    read, write = (
        [path for kind, path in filters(rules, "allow", operation) if kind == "subpath"]
        for operation in ("file-read-data", "file-write*")
    )
    confine.apply(
        confine.abi(), read, [path for path in write if os.path.isdir(path) or path == "/dev/null"], False, True
    )
    remotes = filters(rules, "allow", "network-outbound")
    if ["remote", "ip"] not in remotes:
        ruleset = checked(libc.syscall(444, struct.pack("QQ", 0, CONNECT_TCP), 16, 0))
        for port in (int(remote[2].removeprefix("localhost:")) for remote in remotes if remote[1] == "tcp"):
            checked(libc.syscall(445, ruleset, RULE_FOR_A_PORT, struct.pack("QQ", CONNECT_TCP, port), 0))
        checked(libc.syscall(446, ruleset, 0))
