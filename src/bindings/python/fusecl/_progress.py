"""A session's progress callback. Every session has one, since it is also where Python runs the handlers of
signals during a compile.

A handler runs as soon as Python code does. In a function that is before any `try`, and ctypes would print
the KeyboardInterrupt and drop it. A generator resumes inside its `try`, so the callback is a generator's
`send`, with the generator as its `user`.
"""

import types
from collections.abc import Callable, Generator

from . import _c, _handle

CALLBACK = _c.Progress(types.GeneratorType.send)


def relay(progress: Callable[[float], object] | None) -> Generator[bool, float, None]:
    goes_on = True
    while True:
        try:
            done = yield goes_on
            while True:
                _handle.stop_if_left_behind()
                if progress:
                    progress(done)
                done = yield not _c.THREAD.raised
        except GeneratorExit:
            return
        except BaseException as error:
            _c.THREAD.raised.append(error)
            goes_on = False


def listener(progress: Callable[[float], object] | None) -> Generator[bool, float, None]:
    """The `user` for CALLBACK."""
    generator = relay(progress)
    next(generator)
    return generator
