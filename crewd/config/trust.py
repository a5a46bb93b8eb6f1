"""Trust in a project's conditional hooks is trust in one exact content."""

import hashlib


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
