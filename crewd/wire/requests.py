"""The serving side of the format: from a request's line, through a method whose types check it, to the reply's line."""

import functools
import inspect
import os
import typing
from collections.abc import Callable
from typing import Annotated, Any, NewType

import msgspec

from crewd import __version__, wire
from crewd.files import documents
from crewd.messages import text
from crewd.messages.errors import CrewdError, UnexpectedError, UsageError

Path = NewType("Path", str)
"""An absolute path."""
Seconds = Annotated[float, msgspec.Meta(ge=0, le=10**9)]
_LONGEST_PATH = 4096


def _refusal(code: int, message: str) -> dict[str, object]:
    return {"error": {"code": code, "message": message}}


TOO_MANY_CLIENTS = wire.encode(
    id=None, **_refusal(1, f"crewd already has its limit of {wire.MAX_CLIENTS} clients; try again")
)
TOO_LARGE = wire.encode(
    id=None,
    **_refusal(wire.INVALID_REQUEST, f"the request is larger than the limit of {text.size(wire.MAX_REQUEST_BYTES)}"),
)


def answer(line: bytes, methods: object, attempt: Callable[..., object]) -> bytes:
    """`attempt` makes the call, and returns its result or a `CrewdError`. A notification's answer is empty."""
    try:
        request = documents.parse_json(line, "the request")
    except UsageError as error:
        return _reply(None, _refusal(wire.PARSE_ERROR, error.cause))
    if not isinstance(request, dict) or request.get("jsonrpc") != "2.0" or not isinstance(request.get("method"), str):
        return _reply(
            None, _refusal(wire.INVALID_REQUEST, 'a request is one object with "jsonrpc": "2.0" and a method')
        )
    outcome = _outcome(methods, request["method"], request.get("params", {}), attempt)
    return _reply(request["id"], outcome) if "id" in request else b""


def _reply(id: object, outcome: dict[str, object]) -> bytes:
    return wire.encode(id=id, crewd=__version__, **outcome)


def _outcome(methods: object, name: str, params: object, attempt: Callable[..., object]) -> dict[str, object]:
    method = getattr(methods, name, None) if name.isidentifier() and not name.startswith("_") else None
    if method is None:
        return _refusal(wire.NO_SUCH_METHOD, f"there is no method {name[:80]}")
    try:
        arguments = _arguments(method, params)
    except (TypeError, ValueError, OverflowError, msgspec.ValidationError) as error:
        return _refusal(wire.INVALID_PARAMS, f"bad params for {name}: {str(error)[:200]}")
    result = attempt(functools.partial(method, **arguments), method=name)
    if not isinstance(result, CrewdError):
        return {"result": result}
    code = wire.INTERNAL_ERROR if isinstance(result, UnexpectedError) else result.exit_code
    return {"error": {"code": code, "message": result.cause, "data": {"hint": result.hint}}}


@functools.cache
def _signature(method: Callable[..., object]) -> tuple[inspect.Signature, dict[str, Any]]:
    return inspect.signature(method), typing.get_type_hints(method, include_extras=True)


def _arguments(method: Callable[..., object], params: object) -> dict[str, Any]:
    if not isinstance(params, dict):
        raise TypeError("params must be an object")
    signature, types = _signature(method)
    signature.bind(**params)
    arguments = {key: msgspec.convert(value, types[key]) for key, value in params.items()}
    for path in [arguments.get("path"), *arguments.get("paths", ())]:
        if path is not None and (not os.path.isabs(path) or "\0" in path or len(os.fsencode(path)) > _LONGEST_PATH):
            raise ValueError(f"a path must be absolute, with no NUL and at most {_LONGEST_PATH} bytes")
    return arguments
