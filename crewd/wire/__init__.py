"""The socket's wire format: JSON-RPC 2.0, one message a line. On the client's hot path."""

import json

SOCKET_NAME = "crewd.sock"
MAX_REQUEST_BYTES = 4_000_000
MAX_CLIENTS = 256
UNDER_WAY = ("queued", "running")
"""The states of a preparation that has not ended."""

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
NO_SUCH_METHOD = -32601
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603


def encode(**fields: object) -> bytes:
    # ASCII escapes carry file names that are not UTF-8.
    return json.dumps({"jsonrpc": "2.0", **fields}, separators=(",", ":")).encode() + b"\n"
