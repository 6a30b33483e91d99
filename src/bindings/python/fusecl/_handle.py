"""The library's handles. None is released while it is in use, by any thread, even at exit."""

import atexit
import contextlib
import os
import threading
import weakref
from collections.abc import Iterator
from ctypes import c_void_p

from . import _c
from ._errors import InvalidArgumentError


class Guard:
    """Has a lock, which is new in the child of a fork, where the thread that held it is gone."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        GUARDS.add(weakref.ref(self, GUARDS.discard))


class Caller(threading.local):
    def __init__(self) -> None:
        self.guard = Guard()  # held for as long as this thread uses the library


GUARDS: set[weakref.ref[Guard]] = set()  # a WeakSet takes several times as long, and a run may add dozens
CALLER = Caller()
exiting_thread: int | None = None


def guards() -> list[Guard]:
    """Those of this moment, though other threads come and go."""
    return [guard for reference in GUARDS.copy() if (guard := reference())]


def is_left_behind() -> bool:
    """Whether this is a daemon thread, and Python is exiting."""
    return exiting_thread is not None and exiting_thread != threading.get_ident()


def thread_lock() -> contextlib.AbstractContextManager[bool]:
    """The first lock to take in any use of a handle."""
    if _c.THREAD.is_calling:
        raise InvalidArgumentError("a callback must not call fusecl")
    return CALLER.guard.lock


def stop_if_left_behind() -> None:
    """Comes once the locks have been taken, since Python may have begun to exit in the meantime."""
    if is_left_behind():
        raise SystemExit  # which ends a thread in silence


@contextlib.contextmanager
def using(*guarded: Guard) -> Iterator[None]:
    """Goes round a use of handles. It locks those that only one thread may use at a time."""
    held = []  # a run may have dozens, for which an ExitStack is slow
    with thread_lock():
        try:
            for guard in sorted(guarded, key=id):
                (lock := guard.lock).acquire()
                held.append(lock)
            stop_if_left_behind()
            yield
        finally:
            for lock in held:
                lock.release()


class Handle(Guard):
    """Releases one of the library's handles when it is collected, or at exit. It keeps `needs` alive."""

    def __init__(self, kind: str, pointer: c_void_p, *needs: object):
        self._as_parameter_, self.kind, self.needs = pointer, kind, needs
        super().__init__()

    def release(self) -> None:
        # A later exit handler gets an error, and not a crash.
        pointer, self._as_parameter_ = self._as_parameter_, c_void_p()
        with CALLER.guard.lock:
            if not is_left_behind():
                _c.invoke(f"fusecl_{self.kind}_release", pointer)

    def __del__(self) -> None:
        if not self._as_parameter_:
            return
        if _c.THREAD.is_calling:  # The collector has run in a callback, where the device is locked.
            _c.THREAD.garbage.append(Handle(self.kind, self._as_parameter_, *self.needs))
        else:
            self.release()


@atexit.register
def release_all() -> None:
    """Waits for other threads' calls first, which would also crash as the driver shuts down."""
    global exiting_thread
    exiting_thread = threading.get_ident()
    for guard in guards():
        if not isinstance(guard, Handle):
            with guard.lock:
                pass
    for handle in guards():
        if isinstance(handle, Handle):
            handle.release()


def renew_locks() -> None:
    for guard in guards():
        guard.lock = threading.RLock()


if os.name != "nt":
    os.register_at_fork(after_in_child=renew_locks)
