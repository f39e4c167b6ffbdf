#!/usr/bin/env python3
"""Runs a command as on a host that has no use of user namespaces: restricted_host.py container|no-mounts COMMAND...

container: as under Docker's default seccomp profile and capabilities, where no namespace can be created.
no-mounts: as on Ubuntu 24.04, where a namespace can be created but nothing can be mounted in it.
"""

from __future__ import annotations

import ctypes
import errno
import os
import platform
import signal
import struct
import sys

# By name: the numbers on x86-64 and on aarch64.
CALLS = {
    "add_key": (248, 217),
    "bpf": (321, 280),
    "clone": (56, 220),
    "clone3": (435, 435),
    "fsconfig": (431, 431),
    "fsmount": (432, 432),
    "fsopen": (430, 430),
    "fspick": (433, 433),
    "io_uring_setup": (425, 425),
    "kcmp": (312, 272),
    "keyctl": (250, 219),
    "mount": (165, 40),
    "mount_setattr": (442, 442),
    "move_mount": (429, 429),
    "open_tree": (428, 428),
    "pidfd_getfd": (438, 438),
    "pivot_root": (155, 41),
    "sethostname": (170, 161),
    "setns": (308, 268),
    "umount2": (166, 39),
    "unshare": (272, 97),
}
MOUNTING = "fsconfig fsmount fsopen fspick mount mount_setattr move_mount open_tree pivot_root umount2"
PRIVILEGED = "add_key bpf io_uring_setup kcmp keyctl pidfd_getfd sethostname setns unshare"
NAMESPACE_FLAGS = 0x7E020000
CONTAINER_CAPABILITIES = {0, 1, 3, 4, 5, 6, 7, 8, 10, 13, 18, 27, 29, 31}
LOAD, IF_EQUAL, IF_ANY, RETURN = 0x20, 0x15, 0x45, 0x06
ALLOW, FAIL = 0x7FFF0000, 0x50000
PR_SET_SECCOMP, PR_CAPBSET_DROP, PR_SET_NO_NEW_PRIVS, FILTER_MODE = 22, 24, 38, 2

Step = tuple[int, int, int, int]


def number(name: str) -> int:
    return CALLS[name][platform.machine() == "aarch64"]


def refuse(names: str, error: int) -> list[Step]:
    return [step for name in names.split() for step in [(IF_EQUAL, 0, 1, number(name)), (RETURN, 0, 0, FAIL | error)]]


def program(is_container: bool) -> bytes:
    steps: list[Step] = [(LOAD, 0, 0, 0), *refuse(MOUNTING, errno.EPERM if is_container else errno.EACCES)]
    if is_container:
        steps += refuse(PRIVILEGED, errno.EPERM) + refuse("clone3", errno.ENOSYS)
        steps += [(IF_EQUAL, 0, 3, number("clone")), (LOAD, 0, 0, 16), (IF_ANY, 0, 1, NAMESPACE_FLAGS)]
        steps += [(RETURN, 0, 0, FAIL | errno.EPERM)]
    return b"".join(struct.pack("HBBI", *step) for step in [*steps, (RETURN, 0, 0, ALLOW)])


def prctl(*arguments: int) -> bool:
    padded = [ctypes.c_ulong(argument) for argument in [*arguments, 0, 0, 0, 0][:5]]
    return bool(ctypes.CDLL(None).prctl(*padded) == 0)


def main() -> None:
    if len(sys.argv) < 3 or sys.argv[1] not in ("container", "no-mounts"):
        sys.exit(__doc__)
    is_container = sys.argv[1] == "container"
    for capability in set(range(64)) - CONTAINER_CAPABILITIES if is_container else ():
        prctl(PR_CAPBSET_DROP, capability)
    code = program(is_container)
    steps = ctypes.create_string_buffer(code)
    header = ctypes.create_string_buffer(struct.pack("HP", len(code) // 8, ctypes.addressof(steps)))
    if not (prctl(PR_SET_NO_NEW_PRIVS, 1) and prctl(PR_SET_SECCOMP, FILTER_MODE, ctypes.addressof(header))):
        sys.exit("cannot load the seccomp filter")
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execvp(sys.argv[2], sys.argv[2:])


main()
