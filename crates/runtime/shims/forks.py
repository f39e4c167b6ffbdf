"""Imports a script's libraries once, and then runs the script in a new fork for each call.

Arguments: perhaps a protocol's shim, then the script. The standard streams are a socket to the supervisor.
A fork's standard input starts with words: their length in 8 hex digits, and each with a NUL after it. They are the
names and values of the call's variables, an empty one, and its arguments.
Whenever a call would not go as it does in a new interpreter, this exits, and the skill's calls start cold.
"""

from __future__ import annotations

import _ast
import _signal  # type: ignore[import-not-found]
import _socket
import _thread
import atexit
import builtins
import gc
import os
import sys

TYPE_CHECKING = False  # Whatever is imported here makes every fork slower.
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import CodeType, ModuleType
    from typing import Any, NoReturn

# These keep no state that forks must not share, once they are seeded anew. Other libraries are imported by each fork.
FORKS_SAFELY = {"numpy", *getattr(sys, "stdlib_module_names", ())}
# Their objects finish writing only when they are freed.
CLOSE_ON_SHUTDOWN = {"_dbm", "_gdbm", "_sqlite3"}
PLAIN_KINDS: set[type] = set()
READY = 4
ANY_KIND_OF_CHILD = 0x40000000
Module: type[ModuleType] = type(sys)


class Script:
    def __init__(self, path: str) -> None:
        self.path, self.folder = path, os.path.dirname(path)
        self.own_modules = {name.partition(".")[0] for name in os.listdir(self.folder)}
        with open(path, "rb") as file:
            tree: Any = compile(file.read(), path, "exec", _ast.PyCF_ONLY_AST, dont_inherit=True)
        self.code: CodeType = compile(tree, path, "exec", dont_inherit=True)
        self.shared_imports: list[CodeType] = []
        self.other_imports: list[CodeType] = []
        for statement in tree.body:
            if isinstance(statement, _ast.Expr) and isinstance(statement.value, _ast.Constant):
                continue
            packages = packages_in(statement)
            if not packages or packages & self.own_modules:
                break
            code = compile(_ast.Module([statement], []), path, "exec", dont_inherit=True)
            is_shared = packages <= FORKS_SAFELY and not self.other_imports
            (self.shared_imports if is_shared else self.other_imports).append(code)

    def preload(self, imports: list[CodeType]) -> None:
        """The skill's folder is not on the path yet, so nothing of the skill's runs."""
        if not imports:
            return
        before = set(sys.modules)
        for code in imports:
            exec(code, {"__name__": "__main__"})
        if any(name in self.own_modules for name in set(sys.modules) - before):
            os._exit(1)


def packages_in(statement: object) -> set[str]:
    if isinstance(statement, _ast.Import):
        return {alias.name.partition(".")[0] for alias in statement.names}
    if isinstance(statement, _ast.ImportFrom) and statement.module and not statement.level:
        return {statement.module.partition(".")[0]}
    return set()


def has_shared_state() -> bool:
    """Whether forks could pass something to each other, through an open file or a mapping."""
    with open("/proc/self/maps", "rb") as file:
        shares_memory = b" rw-s " in file.read()
    # The standard streams, and the listing itself.
    return shares_memory or len(os.listdir("/proc/self/fd")) > 4


def prepare_reseeding() -> Callable[[], None]:
    """`random` sees to itself. numpy's own `seed()` would take a tenth of the whole call."""
    if "numpy.random" not in sys.modules:
        return lambda: None
    numpy, words = sys.modules["numpy"], 624
    key = bytearray(4 * words)
    state = ("MT19937", memoryview(key).cast("I"), words)

    def reseed() -> None:
        key[:] = os.urandom(len(key))
        numpy.random.set_state(state)

    return reseed


def fork_for_each_call() -> None:
    """Returns in each fork, with the call's streams in place."""
    supervisor = _socket.socket(_socket.AF_UNIX, _socket.SOCK_STREAM, 0, 0)
    _signal.pthread_sigmask(_signal.SIG_SETMASK, _signal.valid_signals())
    is_first = True
    while True:
        numbers, [(_, _, rights)], _, _ = supervisor.recvmsg(16, 256)
        streams = memoryview(rights).cast("i").tolist()
        child = os.fork()
        if child == 0:
            supervisor.detach()
            take_streams(dict(zip(numbers, streams)))
            _signal.pthread_sigmask(_signal.SIG_SETMASK, ())
            return
        # Only now, since a library with fork handlers stops its threads first.
        if is_first and len(os.listdir("/proc/self/task")) > 1:
            os._exit(1)
        is_first = False
        for stream in streams:
            os.close(stream)
        while (ended := os.waitpid(-1, ANY_KIND_OF_CHILD))[0] != child:
            pass
        supervisor.send((ended[1] | kill_leftovers() << 32).to_bytes(8, "little"))


def take_streams(streams: dict[int, int]) -> None:
    # Upwards, each arrived above its own number and above those before it.
    for number, stream in streams.items():
        os.dup2(stream, number)
    for stream in streams.values():
        if stream not in streams:
            os.close(stream)


def kill_leftovers() -> int:
    count = 0
    try:
        os.kill(-1, _signal.SIGKILL)
        while os.waitpid(-1, ANY_KIND_OF_CHILD):
            count += 1
    except (ProcessLookupError, ChildProcessError):
        pass
    return count


def await_arguments() -> list[str]:
    os.close(READY)
    length = int(os.read(0, 8), 16)
    text = b""
    while len(text) < length:
        text += os.read(0, length - len(text)) or os._exit(1)
    words = text.split(b"\0")
    while name := words.pop(0):
        os.environb[name] = words.pop(0)
    return [os.fsdecode(argument) for argument in words[:-1]]


def new_main(path: str) -> ModuleType:
    module = Module("__main__")
    loader = type(__loader__)("__main__", path)  # type: ignore[name-defined]
    vars(module).update(__file__=path, __cached__=None, __builtins__=builtins, __annotations__={}, __loader__=loader)
    sys.modules["__main__"] = module
    return module


def exit_status(error: BaseException) -> int:
    if not isinstance(error, SystemExit):
        trace = error.__traceback__ and error.__traceback__.tb_next
        sys.excepthook(type(error), error.with_traceback(trace), trace)
        return 1
    if error.code is None or isinstance(error.code, int):
        return (error.code or 0) & 0xFF
    print(error.code, file=sys.stderr)
    return 1


def finish(status: int, has_extensions: bool) -> NoReturn:
    """Skips the interpreter's shutdown, which takes longer than most calls, where that would do nothing visible."""
    if not _thread._count() and not has_extensions:
        atexit._run_exitfuncs()
        if not sys.modules.keys() & CLOSE_ON_SHUTDOWN and not has_finalisers() and flush_streams():
            os._exit(status)
    gc.unfreeze()
    sys.exit(status)


def is_foreign_extension(module: ModuleType) -> bool:
    is_extension = type(module) is Module and str(vars(module).get("__file__")).endswith(".so")
    return is_extension and module.__name__.partition(".")[0] not in FORKS_SAFELY


def has_finalisers() -> bool:
    """Among the objects made since the fork. A closed file needs none."""
    objects = gc.get_objects()
    kinds = {kind for kind in set(map(type, objects)) - PLAIN_KINDS if hasattr(kind, "__del__")}
    try:
        return bool(kinds) and not all(kept.closed is True for kept in objects if type(kept) in kinds)
    except (AttributeError, ValueError):
        return True


def flush_streams() -> bool:
    try:
        for stream in {sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__}:
            stream.flush()  # type: ignore[union-attr]
        if "ctypes" in sys.modules:
            sys.modules["ctypes"].pythonapi.fflush(None)
    except (AttributeError, OSError, TypeError, ValueError):
        return False
    return True


def main() -> None:
    del sys.path[0]
    shim: Any = sys.modules.setdefault("_skillcell", Module("_skillcell")) if sys.argv[2:] else None
    if shim:
        exec(Script(sys.argv[1]).code, vars(shim))
    script = Script(sys.argv[-1])
    sys.argv = [script.path]
    script.preload(script.shared_imports)
    if has_shared_state():
        os._exit(1)
    reseed = prepare_reseeding()
    ours, module = sys.modules["__main__"], new_main(script.path)
    sys.modules["_skillcell_forks"] = ours
    # Work done here, once, is not done in each fork.
    PLAIN_KINDS.update(kind for kind in set(map(type, gc.get_objects())) if not hasattr(kind, "__del__"))
    reseed()
    flush_streams()
    gc.collect()
    gc.freeze()
    shared_count = len(sys.modules)

    fork_for_each_call()
    reseed()
    script.preload(script.other_imports)
    sys.path.insert(0, script.folder)
    sys.argv += await_arguments()
    status = 0
    try:
        shim.main(script.path, script.code) if shim else exec(script.code, vars(module))
    except KeyboardInterrupt:
        raise
    except BaseException as error:  # noqa: BLE001 - reported as the interpreter would
        status = exit_status(error)
    del module
    newest_first = zip(range(len(sys.modules) - shared_count), reversed(sys.modules.values()))
    finish(status, any(is_foreign_extension(added) for _, added in list(newest_first)))


main()
