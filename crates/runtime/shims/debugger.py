"""Runs the script in its arguments once a debugger has attached through debugpy."""

from __future__ import annotations

import contextlib
import importlib
import os
import runpy
import socket
import sys
import threading

LOOPBACK = "127.0.0.1"


def copy(source: socket.socket, target: socket.socket) -> None:
    target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    with contextlib.suppress(OSError):
        while chunk := source.recv(1 << 16):
            target.sendall(chunk)
    with contextlib.suppress(OSError):
        target.shutdown(socket.SHUT_WR)


def bridge(port: int, relay_port: int, listening: int) -> None:
    """Brings debuggers in. It has a process of its own, since a breakpoint stops every thread."""
    os.read(listening, 1)
    while (outer := socket.create_connection((LOOPBACK, relay_port))).recv(1):
        inner = socket.create_connection((LOOPBACK, port))
        for ends in ((outer, inner), (inner, outer)):
            threading.Thread(target=copy, args=ends, daemon=True).start()


def main() -> None:
    port, relay_port = map(int, os.environ.pop("SKILLCELL_DEBUGGER").split())
    listening, announcement = os.pipe()
    if os.fork() == 0:
        try:
            os.close(announcement)
            bridge(port, relay_port, listening)
        finally:
            os._exit(0)
    os.environ["PYDEVD_DISABLE_FILE_VALIDATION"] = "1"
    debugpy = importlib.import_module("debugpy")
    debugpy.configure(subProcess=False)
    debugpy.listen((LOOPBACK, port))
    os.write(announcement, b"1")
    debugpy.wait_for_client()
    del sys.argv[0]
    sys.path[0] = os.path.dirname(sys.argv[0])
    runpy.run_path(sys.argv[0], run_name="__main__")


main()
