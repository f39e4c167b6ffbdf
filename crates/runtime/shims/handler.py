"""Calls a skill's `invoke(input, context)`.

Standard input holds two lines of JSON: the call, then the input. The reply goes to descriptor 3.
With `--resident`, it closes descriptor 4 and answers call after call, each reply in a frame.
"""

from __future__ import annotations

import json
import os
import sys
import types

TYPE_CHECKING = False  # Importing `typing` would slow every call.
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import Any


def plain(value: object) -> object:
    """What JSON can hold of a log's fields or an error's details."""
    try:
        return json.loads(json.dumps(value, default=str, allow_nan=False))
    except (TypeError, ValueError, RecursionError):
        return {"value": repr(value)}


class Logger:
    def __getattr__(self, level: str) -> Any:
        if level not in ("debug", "info", "warn", "warning", "error", "exception", "critical"):
            raise AttributeError(level)

        def log(*values: object, **fields: object) -> None:
            if len(values) == 2 and isinstance(values[1], dict):
                fields, values = {**values[1], **fields}, values[:1]
            try:
                message = str(values[0]) % values[1:] if values[1:] else str(values[0])
            except (IndexError, TypeError, ValueError):
                message = " ".join(map(str, values))
            line: Any = plain(fields)
            print(json.dumps({**line, "level": level, "message": message}), file=sys.stderr)

        return log


class Cache(dict):  # type: ignore[type-arg]
    def set(self, key: str, value: object) -> None:
        self[key] = value

    def delete(self, key: str) -> None:
        self.pop(key, None)

    def changes(self, before: dict[str, object]) -> list[list[object]]:
        changes: list[list[object]] = [[key] for key in before if key not in self]
        for key, value in self.items():
            try:
                text = json.dumps(value, allow_nan=False)
                if not isinstance(key, str):
                    raise TypeError
            except (TypeError, ValueError, RecursionError):
                Logger().warn(f"context.cache keeps only JSON under text keys, so it drops {key!r}")
                changes.append([str(key)])
            else:
                if key not in before or json.dumps(before[key]) != text:
                    changes.append([key, value])
        return changes


class CallError(Exception):
    """Left uncaught, it becomes the handler's own failure."""

    def __init__(self, error: dict[str, Any]) -> None:
        super().__init__(error["message"])
        self.code: str = error["code"]
        self.retryable: bool = error.get("retryable", False)
        self.hint: str | None = error.get("hint")
        self.details: object = error.get("details")


class Context:
    def __init__(self, call: dict[str, Any]) -> None:
        self.call_id: str = call["callId"]
        self.secrets: dict[str, str] = call["secrets"]
        self.logger = Logger()
        self.cache = Cache(call["cache"] or ())
        self.cost_used: float | None = None
        self._calls: list[Any] | None = call.get("calls")

    def call(self, skill: str, data: object = None) -> Any:
        import socket

        if not self._calls:
            raise CallError({"code": "PERMISSION_DENIED", "message": f"list `{skill}` under `calls` in the manifest"})
        request = " ".join(skill.split()).encode() + b"\n" + encode({} if data is None else data) + b"\n"
        with socket.socket() as line:
            line.connect(tuple(self._calls))
            line.sendall(request)
            with line.makefile("rb") as answer:
                body = answer.read().partition(b"\n")[2]
        reply = json.loads(body or '{"error": {"code": "RESOURCE_EXHAUSTED", "message": "too many calls wait"}}')
        if "error" in reply:
            raise CallError(reply["error"])
        return reply["result"]

    def progress(self, done: float, total: float | None = None, message: str = "") -> None:
        self.logger.info(message, progress=done, **({} if total is None else {"total": total}))

    def __getitem__(self, name: str) -> Any:
        return getattr(self, name)


def load(path: str, code: types.CodeType | None) -> Any:
    sys.argv = [path]
    sys.path[0] = os.path.dirname(path)
    name = os.path.splitext(os.path.basename(path))[0]
    # Under its own name, so that `pickle` finds it, unless a loaded module has that name.
    module = types.ModuleType("skill" if name in sys.modules else name)
    module.__file__ = path
    sys.modules[module.__name__] = module
    if not code:
        with open(path, "rb") as file:
            code = compile(file.read(), path, "exec", dont_inherit=True)
    exec(code, vars(module))
    if not callable(getattr(module, "invoke", None)):
        raise TypeError(f"{path} defines no function `invoke`")
    return module


def check_health(module: Any, context: Context, run_coroutine: Callable[[Any], object]) -> object:
    import inspect

    check: Any = getattr(module, "healthCheck", None) or getattr(module, "health_check", lambda: {"status": "ok"})
    result = check(context) if inspect.signature(check).parameters else check()
    return run_coroutine(result) if isinstance(result, types.CoroutineType) else result


def call(invoke: Any, data: object, context: Context, run_coroutine: Callable[[Any], object]) -> object:
    takes_varargs = 0x04
    code = invoke.__code__ if isinstance(invoke, types.FunctionType) else None
    takes_only_input = code and code.co_argcount == 1 and not code.co_flags & takes_varargs
    result = invoke(data) if takes_only_input else invoke(data, context)
    if isinstance(result, types.CoroutineType):
        return run_coroutine(result)
    return result


def describe(error: Exception) -> dict[str, object]:
    import traceback

    code = getattr(error, "code", None)
    has_code = isinstance(code, str)
    # An error with a code was raised on purpose, so where does not matter.
    traceback.print_exc(limit=0 if has_code else None)
    return {
        "code": code if has_code else None,
        "message": str(error) if has_code else f"{type(error).__name__}: {error}",
        "retryable": getattr(error, "retryable", False) is True,
        "hint": error.hint if isinstance(error, CallError) else None,
        "details": plain(getattr(error, "details", None)),
    }


def exact(value: Any) -> str:
    """A decimal goes out as a marked string, and then loses its quotes."""
    if type(value).__name__ == "Decimal" and value.is_finite():
        return f"{MARK}{value}{MARK}"
    raise TypeError(f"{type(value).__name__} is not JSON")


MARK = os.urandom(8).hex()
ENCODER = json.JSONEncoder(default=exact, allow_nan=False, ensure_ascii=False, separators=(",", ":"))


def encode(value: object) -> bytes:
    return ENCODER.encode(value).replace(f'"{MARK}', "").replace(f'{MARK}"', "").encode()


CALL_VARIABLES: list[str] = []


def set_variables(variables: Iterable[tuple[str, str]]) -> None:
    """A process that is reused must not keep those of its last call."""
    while CALL_VARIABLES:
        os.environ.pop(CALL_VARIABLES.pop(), None)
    for name, value in variables:
        os.environ[name] = value
        CALL_VARIABLES.append(name)


def answer(header: bytes, body: bytes, find_module: Callable[[], Any], run_coroutine: Callable[[Any], object]) -> bytes:
    details = json.loads(header.decode())
    set_variables(details.get("variables", ()))
    context = Context(details)
    cache = context.cache
    reply: dict[str, object]
    try:
        data = json.loads(body.decode())
        if "isHealthCheck" in details:
            reply = {"result": check_health(find_module(), context, run_coroutine)}
        else:
            reply = {"result": call(find_module().invoke, data, context, run_coroutine)}
    except Exception as error:  # noqa: BLE001 - whatever the skill raises is its reply
        reply = {"error": describe(error)}
    # Read again, since the handler may have changed a value in place.
    changes = cache.changes(json.loads(header)["cache"] if details["cache"] else {})
    reply["meta"] = {"costUsed": context.cost_used, "cache": changes}
    try:
        return encode(reply)
    except (TypeError, ValueError, RecursionError) as error:
        message = f"the result cannot be written as JSON: {error}"
        return json.dumps({"error": {"code": "INVALID_OUTPUT", "message": message}}).encode()


def send(reply: bytes) -> None:
    rest = memoryview(reply)
    while rest:
        rest = rest[os.write(3, rest) :]


def run_once(coroutine: Any) -> object:
    import asyncio

    return asyncio.run(coroutine)


def main(path: str, code: types.CodeType | None = None) -> None:
    os.set_inheritable(3, False)
    sys.stdout = sys.stderr
    header, _, body = sys.stdin.buffer.read().partition(b"\n")
    send(answer(header, body, lambda: load(path, code), run_once))
    threading = sys.modules.get("threading")
    if threading and sum(not thread.daemon for thread in threading.enumerate()) > 1:
        # Python would wait for a thread that the handler left running.
        os._exit(0)


class Resident:
    """Keeps the skill's module and its event loop from one call to the next."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.module: Any = None
        self.loop: Any = None

    def find_module(self) -> Any:
        self.module = self.module or load(self.path, None)
        return self.module

    def run_coroutine(self, coroutine: Any) -> object:
        import asyncio

        self.loop = self.loop or asyncio.new_event_loop()
        return self.loop.run_until_complete(coroutine)

    def serve(self) -> None:
        os.set_inheritable(3, False)
        sys.stdout = sys.stderr
        with open(os.dup(0), "rb") as calls, open(os.devnull, "rb") as nothing:
            os.dup2(nothing.fileno(), 0)
            os.close(4)
            for header in calls:
                reply = answer(header, calls.readline(), self.find_module, self.run_coroutine)
                sys.stderr.flush()
                send(b"0 %d\n%b" % (len(reply), reply))


if __name__ == "__main__":
    Resident(sys.argv[1]).serve() if sys.argv[2:] == ["--resident"] else main(sys.argv[1])
